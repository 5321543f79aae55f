//! SIGKILL for a real process before each of its effects in turn, and then a real recovery.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use pinfold_core::driver::state::Stage;
use pinfold_core::driver::timeline::{self, Event, JobResult};
use serde_json::{Value, json};

use crate::fixture::{
    NOTIFIER, PINFOLD, Round, RouteBack, Sandbox, assert_has, finish, leg, names_in,
};

/// Cases mostly wait, for the disk or for a grace to pass.
const CASES_AT_ONCE: usize = 4;
/// The quick tests take every so many effects.
const SAMPLE: usize = 23;

fn mortal(sandbox: &Sandbox, doom: &str, args: &[&str]) -> Command {
    let program = Path::new(PINFOLD).with_file_name("examples/mortal");
    assert!(program.exists(), "build it with `cargo build --example mortal`");
    let mut command = sandbox.command(program.to_str().unwrap(), args);
    command.env("DOOM", doom);
    command
}

fn has_died(sandbox: &Sandbox, victim: &str) -> bool {
    sandbox.path(&format!("death-of-{victim}")).exists()
}

/// Tries effects `stride` apart until `case` says that its victim outlived the number.
fn at_every(stride: usize, victim: &str, case: impl Fn(&str) -> bool + Sync) {
    let (next, deaths) = (AtomicUsize::new(1), AtomicUsize::new(0));
    let work = || {
        loop {
            let doom = format!("{victim}={}", next.fetch_add(stride, Ordering::Relaxed));
            let named = thread::Builder::new().name(doom.clone());
            let died =
                thread::scope(|scope| named.spawn_scoped(scope, || case(&doom)).unwrap().join());
            if !died.unwrap_or_else(|_| panic!("no sound recovery from {doom}")) {
                break;
            }
            deaths.fetch_add(1, Ordering::Relaxed);
        }
    };
    thread::scope(|scope| (0..CASES_AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    let deaths = deaths.into_inner();
    println!("{victim}: recovered from {deaths} kills");
    assert!(deaths > 0, "{victim} never died");
}

fn is_victim_dead(sandbox: &Sandbox, doom: &str) -> bool {
    has_died(sandbox, doom.rsplit([' ', '=']).nth(1).unwrap())
}

const WORK: &str = r#"echo ran >>"$SANDBOX/runs-of-$PINFOLD_LABEL"
verdict; mkdir "$out/more"; echo notes >"$out/more/notes.md"; echo said
: >"$SANDBOX/files-of-$PINFOLD_LABEL""#;

fn killed_round(doom: &str) -> bool {
    let sandbox = Sandbox::new();
    let legs = [leg("a", &format!("{WORK}\nescape")), leg("b", &format!("{WORK}\nexit 3"))];
    finish(&mut mortal(&sandbox, doom, &["submit", sandbox.manifest(&legs), "--notify", NOTIFIER]));
    let runs = sandbox.home().join("runs");
    let Some(id) = runs.exists().then(|| names_in(&runs).pop()).flatten() else {
        sandbox.assert_quiet();
        assert!(has_died(&sandbox, "command") && !sandbox.path("runs-of-a").exists());
        return true;
    };
    let round = sandbox.round(&json!({"run_id": id, "run_dir": runs.join(&id)}));
    // One death needs nobody's help. After two, the next reader finishes the run.
    if doom.contains(' ') {
        [round.runner(), round.reaper()].iter().for_each(|process| process.await_exit());
        // A child that the reaper had just forked holds the claim for a moment, and `reap` does
        // not wait for a claim.
        sandbox.assert_quiet();
        sandbox.pinfold(&["reap"]).exits(0);
    }
    sandbox.hear("notice");
    sandbox.assert_quiet();
    assert_sound_end(&sandbox, &round, doom);
    is_victim_dead(&sandbox, doom)
}

fn assert_sound_end(sandbox: &Sandbox, round: &Round, doom: &str) {
    let artifacts = round.artifacts();
    for (label, status, code) in [("a", "succeeded", 0), ("b", "failed", 3)] {
        let record = round.record(label);
        let runs =
            fs::read_to_string(sandbox.path(&format!("runs-of-{label}"))).unwrap_or_default();
        let left_files = sandbox.path(&format!("files-of-{label}")).exists();
        assert!(runs.lines().count() <= 1, "{label} ran twice");
        if left_files {
            assert_eq!(
                round.artifact(&format!("{label}/verdict.md")),
                format!("verdict of {label}\n")
            );
            assert!(artifacts.contains(&format!("{label}/more/notes.md")), "{record:#}");
        }
        let struck = [format!("keeper-{label}="), "runner=".to_owned()];
        let is_spared = doom.starts_with("runner=Lock") || !struck.iter().any(|s| doom.contains(s));
        if is_spared || record["status"] == "succeeded" {
            assert_has!(record, {"status": status, "exit_code": code});
            assert!(left_files, "{record:#}");
        }
        assert!(
            record["status"].is_string() && record["harvest_state"] != "harvest_failed",
            "{record:#}"
        );
        assert!(!round.scratch(label).exists(), "{record:#}");
    }
    let result = if round.record("a")["status"] == "succeeded" { "partial" } else { "failed" };
    assert_has!(round.file("round.json"), {"round_state": "complete", "result": result});
    assert_has!(round.file("end.json"), {"status": result, "outcome": "failed"});
    assert_has!(round.file("notice.json"), {"delivered": true});
    let notices: Vec<Value> = sandbox.read("notices").lines().map(|l| l.parse().unwrap()).collect();
    let notice = json!({"run_id": round.id, "status": result, "outcome": "failed"});
    assert!(notices.len() <= 2 && notices.iter().all(|sent| *sent == notice), "{notices:?}");
    crate::flight_recordings::assert_all_replay(&round.dir);
}

/// The last is a reaper that is finalizing, because the runner died as it reached for the claim.
const ROUND_VICTIMS: [&str; 6] =
    ["command", "runner", "keeper-a", "keeper-b", "reaper", "runner=Lock reaper"];

#[test]
fn a_round_recovers_from_a_sample_of_kills() {
    ROUND_VICTIMS.iter().for_each(|victim| at_every(SAMPLE, victim, killed_round));
}

#[test]
#[ignore = "slow: .ci/run runs it"]
fn a_round_recovers_from_a_kill_at_every_effect_of_every_process() {
    ROUND_VICTIMS.iter().for_each(|victim| at_every(1, victim, killed_round));
}

fn killed_driver(doom: &str) -> bool {
    let project = RouteBack::new("text");
    let sandbox = &project.sandbox;
    let mut doomed = mortal(sandbox, doom, &["drive", "--until-idle"]);
    finish(doomed.env("DOOM_CHANGES_ONLY", "1").current_dir(sandbox.path("repo")));
    let issues = project.json(&["drive", "--until-idle"]).exits(0).data()["issues"].take();
    sandbox.assert_quiet();

    assert_has!(issues[0], {"state": "MERGED", "laps": 1, "labels": []});
    assert_eq!(sandbox.sh("cd repo; git show main:work; git status --porcelain -uno"), "0\n1\n");
    let timeline = timeline::parse(&fs::read(project.file("timeline.jsonl")).unwrap(), &[]);
    let (mut moves, mut answers) = (Vec::new(), 0);
    for entry in timeline {
        match entry.event {
            Event::Checkpoint { to, .. } => moves.push(to),
            Event::Finished { result: JobResult::Answered, .. } => answers += 1,
            Event::Finished { result, .. } => assert_eq!(result, JobResult::CutShort),
            _ => {}
        }
    }
    assert_eq!((moves, answers), (vec![Stage::Review, Stage::Ready, Stage::Review], 6));
    let jobs = sandbox.read("jobs");
    let mut jobs: Vec<&str> = jobs.lines().collect();
    assert!(jobs.len() <= 5, "more than the job that was cut short ran again: {jobs:?}");
    jobs.dedup();
    assert_eq!(jobs, ["implement 0", "review 0", "implement 1", "review 1"]);
    has_died(sandbox, "driver")
}

#[test]
fn a_route_back_recovers_from_a_sample_of_kills() {
    at_every(4 * SAMPLE, "driver", killed_driver);
}

#[test]
#[ignore = "slow: .ci/run runs it"]
fn a_route_back_recovers_from_a_kill_at_every_change_that_the_driver_makes() {
    let stride = std::env::var("DRIVER_KILL_STRIDE").map_or(1, |stride| stride.parse().unwrap());
    at_every(stride, "driver", killed_driver);
}
