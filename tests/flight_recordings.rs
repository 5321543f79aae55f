//! Recordings of real processes: they replay, they outlive a kill, and they hold no secret.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pinfold_core::flight::Recording;
use pinfold_sim::flight::{Replay, replay};
use serde_json::json;

use crate::fixture::{
    PINFOLD, Process, Round, RouteBack, Sandbox, files_below, finish, leg, names_in, read,
};

const SECRET: &str = "hush-hush";

fn recording_of(round: &Round, subject: &str) -> String {
    let dir = round.dir.join("flight");
    read(dir.join(names_in(&dir).iter().find(|name| name.contains(subject)).unwrap()))
}

fn replayed(text: &str) -> Replay {
    replay(&Recording::parse(text.as_bytes()).unwrap())
}

#[track_caller]
pub fn assert_all_replay(run_dir: &Path) {
    for path in files_below(&run_dir.join("flight")) {
        assert_eq!(replayed(&read(&path)).difference, None, "{}", path.display());
    }
}

#[test]
fn every_process_of_a_round_replays_to_its_end() {
    let sandbox = Sandbox::new();
    let hostile =
        r#"echo out; echo err >&2; ln -s / "$out/root"; : >"$out/$(printf '\377\233')"; escape"#;
    let round = sandbox.submit(&[leg("a", "verdict"), leg("b", hostile)]);
    round.assert_ends("completed", "succeeded");
    for subject in ["runner", "reaper", "keeper-a", "keeper-b"] {
        let replay = replayed(&recording_of(&round, subject));
        assert_eq!((replay.difference, replay.finished), (None, true), "{subject}");
    }
}

#[test]
fn replay_names_the_first_step_that_differs() {
    let sandbox = Sandbox::new();
    let round = sandbox.run(&[leg("a", "echo out; exit 3")], 1);
    let edited = recording_of(&round, "keeper-a").replace(r#"{"code":3}]"#, r#"{"code":4}]"#);
    let difference = replayed(&edited).difference.unwrap();
    assert_eq!(edited.lines().nth(difference.line - 1), Some(&*difference.recorded));
    assert!(difference.recorded.contains(r#"{"exited":{"code":3}}"#), "{difference:?}");
    assert!(difference.replayed.contains(r#"{"exited":{"code":4}}"#), "{difference:?}");
    assert_eq!(difference.stand_in, None);
}

#[test]
fn a_killed_runner_leaves_a_recording_that_reaches_its_last_fork() {
    let sandbox = Sandbox::new();
    let round = sandbox.submit(&[leg("a", "ready; hang")]);
    sandbox.hear("a");
    Process::kill(round.runner());
    round.assert_ends("failed", "failed");
    let recording = recording_of(&round, "runner");
    assert!(recording.contains("> Fork(a)\n") && !replayed(&recording).finished);
    assert_all_replay(&round.dir);
}

#[test]
fn no_secret_reaches_a_recording() {
    let sandbox = Sandbox::new();
    let frame = json!({"type": "result", "subtype": "success", "is_error": false, "num_turns": 1,
        "result": SECRET, "permission_denials": [{"tool_name": SECRET, "tool_input": SECRET}]});
    let script = format!(
        "#!/bin/sh\ncd $LIONAGI_LEG_ARTIFACTS; echo \"$KEY $INHERITED\" >&2; echo '{frame}'
        mkdir legs; for f in job.json legs/a.json .gitignore; do echo '{{\"cwd\":\"{SECRET}\"}}' >$f; done"
    );
    let claude = sandbox.write("bin/claude", &script);
    fs::set_permissions(&claude, fs::Permissions::from_mode(0o700)).unwrap();
    let profile = format!("---\nmodel: claude\nargs: [--key, {SECRET}]\n---\n{SECRET}\n");
    sandbox.write(".pinfold/agents/spy.md", profile);
    let (brief, cwd) = (sandbox.write("brief.md", &script), &sandbox.root);
    let legs = [("a", "model", "sh"), ("b", "agent", "spy")].map(|(label, key, value)| {
        json!({"label": label, key: value, "brief": brief, "cwd": cwd, "env": {"KEY": SECRET}})
    });
    sandbox
        .write("m.yaml", format!("# {SECRET}\n{}", json!({"manifest_version": 1, "legs": legs})));
    let notifier = format!("echo {SECRET}");
    let mut run = sandbox.command(PINFOLD, &["run", "m.yaml", "--json", "--notify", &notifier]);
    run.env("INHERITED", SECRET).env("PATH", format!("{}/bin:/usr/bin:/bin", cwd.display()));
    let round = sandbox.round(&finish(&mut run).exits(0).data());
    sandbox.assert_quiet();

    for name in ["job.json", "plan.json", "journal.jsonl", "legs/b.json", "artifacts/b/job.json"] {
        assert!(read(round.dir.join(name)).contains(SECRET), "{name} should have tempted it");
    }
    assert_eq!(assert_discreet(&round.dir), 4);
    assert_eq!(replayed(&recording_of(&round, "runner")).difference, None);
    // What an agent said decides its report, and replay owns up to not knowing it.
    assert!(replayed(&recording_of(&round, "keeper-b")).difference.unwrap().stand_in.is_some());
}

#[test]
fn a_driver_keeps_every_text_to_itself_and_replays_until_it_needs_one() {
    let project = RouteBack::new(SECRET);
    project.json(&["drive", "--until-idle"]).exits(0);
    project.sandbox.assert_quiet();
    assert!(read(project.file("ledger.json")).contains(SECRET));
    assert_eq!(assert_discreet(&project.sandbox.home()), 1 + 6 * 3);

    let dir = project.file("epoch.json").with_file_name("flight");
    let recording = read(&files_below(&dir)[0]);
    let Replay { agreed, difference, .. } = replayed(&recording);
    assert!(recording.ends_with("\ndone\n"));
    assert!(difference.is_none_or(|difference| difference.stand_in.is_some()));
    let saves = |line: &str| line.starts_with("> Rename") && line.contains("ledger.json");
    assert!(recording.lines().take(agreed).any(saves), "it did not even take the issue up");
}

/// Gives how many recordings there are below `dir`.
fn assert_discreet(dir: &Path) -> usize {
    let mut recordings = files_below(dir);
    recordings.retain(|path| path.parent().unwrap().ends_with("flight"));
    let as_numbers = format!("{:?}", SECRET.as_bytes()).replace(['[', ']', ' '], "");
    for path in &recordings {
        let text = read(path).replace(' ', "");
        assert!(!text.contains(SECRET) && !text.contains(&as_numbers), "{}", path.display());
    }
    recordings.len()
}

#[test]
fn recording_can_be_turned_off() {
    let sandbox = Sandbox::new();
    let mut run =
        sandbox.command(PINFOLD, &["run", sandbox.manifest(&[leg("a", "true")]), "--json"]);
    let round = sandbox.round(&finish(run.env("PINFOLD_FLIGHT", "off")).exits(0).data());
    assert!(!round.dir.join("flight").exists());
}
