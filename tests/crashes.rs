//! pinfold's own processes are killed, and the round still ends truthfully.

use crate::fixture::{PINFOLD, Process, Round, Sandbox, assert_has, leg, start};

/// Returns once `done` has finished and `busy` has run `setup`.
fn half_done<'a>(sandbox: &'a Sandbox, setup: &str) -> Round<'a> {
    let busy = format!("verdict draft; {setup}; ready; hold");
    let round = sandbox.submit(&[leg("done", "verdict; ready"), leg("busy", &busy)]);
    sandbox.await_leg("done");
    sandbox.hear("busy");
    round
}

#[track_caller]
fn assert_recovered(round: &Round, end_was_seen: bool) {
    round.assert_ends("partial", "failed");
    assert_has!(round.record("done"), {"status": "succeeded", "recorded_by": "orphan-reaper"});
    assert_has!(round.record("busy"), {"status": "killed", "status_established": end_was_seen});
    assert_eq!(round.artifacts(), ["busy/verdict.md", "done/verdict.md"]);
    assert_eq!(round.artifact("busy/verdict.md"), "draft of busy\n");
    assert!(!round.scratch("busy").exists() && !round.scratch("done").exists());
}

#[test]
fn the_runner_dies_mid_round() {
    let sandbox = Sandbox::new();
    let round = half_done(&sandbox, "escape");
    round.runner().kill();
    assert_recovered(&round, true);
}

#[test]
fn the_runner_dies_while_no_leg_is_running() {
    let sandbox = Sandbox::new();
    let legs = [leg("first", "verdict; ready"), leg("second", "verdict")];
    let round = sandbox.submit_with(&legs, &["--stagger", "600"]);
    sandbox.await_leg("first");
    round.runner().kill();

    round.assert_ends("partial", "failed");
    assert_has!(round.record("first"), {"status": "succeeded", "recorded_by": "orphan-reaper"});
    assert_has!(round.record("second"), {"status": "cancelled", "started_at": null});
    assert_eq!(round.artifacts(), ["first/verdict.md"]);
}

#[test]
fn the_runner_and_the_standby_reaper_die_together() {
    let sandbox = Sandbox::new();
    let round = half_done(&sandbox, "escape");
    Process::kill_at_once(&[round.reaper(), round.runner()]);
    assert_recovered(&round, true);
}

#[test]
fn everything_dies_and_the_next_read_finishes_the_round() {
    for read in [&["status", "last"][..], &["output", "last"], &["reap"]] {
        let sandbox = Sandbox::new();
        let round = half_done(&sandbox, "true");
        Process::kill_at_once(&sandbox.processes());
        assert_has!(round.file("round.json"), {"round_state": "pending_harvest"});

        sandbox.json(read).data();
        assert_recovered(&round, false);
    }
}

#[test]
fn a_read_ends_what_legs_left_when_all_of_pinfold_died() {
    let sandbox = Sandbox::new();
    let round = half_done(&sandbox, "setsid sleep 600 & witness $!");
    Process::kill_at_once(&[round.reaper(), round.runner(), sandbox.keeper("busy")]);
    assert!(sandbox.witnessed().iter().any(|process| process.is_alive()));

    assert_has!(round.json("status", &[]).data(), {"terminal": true});
    assert_recovered(&round, false);
}

#[test]
fn racing_readers_finalize_once() {
    let sandbox = Sandbox::new();
    let round = half_done(&sandbox, "true");
    Process::kill_at_once(&sandbox.processes());

    let wait = || start(&mut sandbox.command(PINFOLD, &["wait", "last", "--json"]));
    for reader in [(); 8].map(|()| wait()) {
        assert_has!(reader.finish().exits(1).data(), {"status": "partial"});
    }
    assert_recovered(&round, false);
}

#[test]
fn a_keeper_dies_and_only_its_own_leg_goes_with_it() {
    let sandbox = Sandbox::new();
    let legs = [leg("bereft", "verdict; escape; ready; hang"), leg("other", "hold; verdict")];
    let round = sandbox.submit(&legs);
    sandbox.hear("bereft");
    sandbox.keeper("bereft").kill();

    // They go now, not when the round ends.
    sandbox.witnessed().into_iter().for_each(Process::await_exit);
    sandbox.release(1);
    round.assert_ends("partial", "failed");
    assert_has!(round.record("bereft"), {"status": "killed", "status_established": false});
    assert_has!(round.record("other"), {"status": "succeeded", "recorded_by": "runner"});
    assert_eq!(round.artifacts(), ["bereft/verdict.md", "other/verdict.md"]);
}

#[test]
fn the_state_directory_is_deleted_mid_round() {
    let sandbox = Sandbox::new();
    let round = sandbox.submit(&[leg("a", "verdict; ready; hold")]);
    sandbox.hear("a");
    let (runner, reaper) = (round.runner(), round.reaper());
    std::fs::rename(sandbox.home(), sandbox.path("deleted")).unwrap();
    // The keeper may still be publishing the leg's first record.
    while std::fs::remove_dir_all(sandbox.path("deleted")).is_err() {}
    sandbox.release(1);

    [runner, reaper, sandbox.keeper("a")].into_iter().for_each(Process::await_exit);
    assert!(round.scratch("a").join("verdict.md").exists(), "the only copy was removed");
}
