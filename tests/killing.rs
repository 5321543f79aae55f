//! `pinfold kill`.

use pinfold_core::effect::{Answer, Effect, Io, Pid, Program};
use pinfold_core::role::Role;
use pinfold_core::round::load::Caller;
use pinfold_core::round::{Home, Options, submit};

use crate::fixture::{
    Next, Process, Sandbox, Signal, assert_has, await_child, leg, names_in, step,
};

#[test]
fn a_leg_gets_to_save_its_work_and_queued_legs_never_start() {
    let sandbox = Sandbox::new();
    let legs = [
        leg("saves", "trap 'verdict; exit 0' TERM; sleep 600 & ready; wait"),
        leg("queued", "touch ran"),
    ];
    let round = sandbox.submit_with(&legs, &["--max-concurrent", "1"]);
    sandbox.hear("saves");
    round.json("kill", &[]).exits(0);

    round.assert_ends("cancelled", "failed");
    assert_has!(round.record("saves"), {"status": "cancelled", "exit_code": 0});
    assert_has!(round.record("queued"), {"status": "cancelled", "started_at": null});
    assert_eq!(round.artifacts(), ["saves/verdict.md"]);
    assert!(names_in(sandbox.path("trees/queued")).is_empty());
}

#[test]
fn a_stopped_runner_is_replaced_once_the_grace_is_over() {
    let sandbox = Sandbox::new();
    let round = sandbox.submit(&[leg("a", "verdict; escape; ready; hang")]);
    sandbox.hear("a");
    round.runner().signal(Signal::STOP);

    assert_has!(round.json("kill", &["--grace", "1"]).exits(0).data(), {"terminal": true});
    round.assert_ends("cancelled", "failed");
    assert_has!(round.record("a"), {"status": "cancelled"});
    // Any reaper that finds the runner dead may win the claim, so which one is not fixed.
    assert_ne!(round.record("a")["recorded_by"], "runner");
    assert_eq!(round.artifacts(), ["a/verdict.md"]);
}

/// A real runner starts its first leg too soon to be caught, so one that never does stands in.
#[test]
fn a_kill_before_any_leg_starts_is_the_only_cancelled_outcome() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.path(sandbox.manifest(&[leg("a", "touch ran")])).display().to_string();
    let home = Home { path: sandbox.home().display().to_string() };
    let caller = Caller { cwd: "/".to_owned(), ..Caller::default() };
    let mut runner = sandbox.command("sleep", &["600"]).spawn().unwrap();
    let mut reaper = sandbox.command("true", &[]).spawn().unwrap();
    let protocol = async |io: &Io| submit(io, &home, &caller, &manifest, &Options::default()).await;
    let submitted = step(protocol, |effect| {
        let Effect::Spawn(launch) = effect else { return Next::Perform };
        let is_runner = matches!(launch.program, Program::Role(Role::Runner { .. }));
        Next::Answer(Ok(Answer::Pid(Pid(if is_runner { runner.id() } else { reaper.id() }))))
    });
    assert!(matches!(submitted, Some(Ok(_))));

    let data = sandbox.json(&["kill", "last"]).exits(0).data();
    assert_has!(data, {"status": "cancelled", "outcome": "cancelled"});
    assert_has!(sandbox.round(&data).record("a"), {"status": "cancelled", "started_at": null});
    assert!(names_in(sandbox.path("trees/a")).is_empty());
    assert_eq!([&mut runner, &mut reaper].map(await_child), [None, Some(0)]);
}

#[test]
fn killing_a_finished_round_changes_nothing() {
    let sandbox = Sandbox::new();
    let round = sandbox.submit(&[leg("a", "verdict")]);
    round.assert_ends("completed", "succeeded");
    let before = round.json("output", &[]).data();

    assert_has!(round.json("kill", &[]).exits(0).data(), {"outcome": "succeeded"});
    assert_eq!(round.json("output", &[]).data(), before);
}

#[test]
fn a_kill_spares_another_round_and_a_bystander_in_the_same_directory() {
    let sandbox = Sandbox::new();
    let doomed = sandbox.submit(&[leg("doomed", "ready; hang").cwd("shared")]);
    let spared = sandbox.submit(&[leg("spared", "ready; hold; verdict").cwd("shared")]);
    let mut bystander = sandbox.command("sleep", &["600"]);
    let mut bystander = bystander.current_dir(sandbox.path("shared")).spawn().unwrap();
    sandbox.hear("doomed");
    sandbox.hear("spared");

    doomed.json("kill", &[]).exits(0);
    sandbox.release(1);
    spared.json("wait", &[]).exits(0);
    assert_eq!(spared.artifacts(), ["spared/verdict.md"]);
    assert!(Process::of(&bystander).is_alive());
    bystander.kill().unwrap();
    bystander.wait().unwrap();
}
