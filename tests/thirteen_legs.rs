//! The job that pinfold is for: thirteen worktrees, and legs that misbehave in every common way.

use crate::fixture::{Leg, Round, Sandbox, assert_has, leg, names_in};

const INSTANT: [&str; 3] = ["instant-1", "instant-2", "instant-3"];
const SLOW: [&str; 4] = ["slow-1", "slow-2", "slow-3", "slow-4"];
const LITTERING: [&str; 3] = ["leaves-child", "leaves-stdout-open", "leaves-session"];
const HUNG: [&str; 2] = ["hangs", "ignores-term"];

/// Returns once every leg that can end by itself has ended, and the slow ones are held.
fn submit_job(sandbox: &Sandbox, hung_timeout_seconds: u32) -> Round<'_> {
    sandbox.git_init("repo");
    for label in labels() {
        sandbox.sh(&format!("git -C repo worktree add -q --detach ../trees/{label}"));
    }
    let mut legs: Vec<Leg> = INSTANT.map(|label| leg(label, "verdict; ready")).into();
    legs.extend(SLOW.map(|label| leg(label, "verdict draft; ready; hold; verdict")));
    legs.extend([
        leg("exits-3", "ready; exit 3"),
        leg("hangs", "ready; hang").timeout(hung_timeout_seconds),
        leg("ignores-term", "trap '' TERM; ready; hang").timeout(hung_timeout_seconds),
        leg("leaves-child", "sleep 600 >/dev/null 2>&1 & witness $!; verdict; ready"),
        leg("leaves-stdout-open", "sleep 600 & witness $!; verdict; ready"),
        leg("leaves-session", "escape; verdict; ready"),
    ]);
    let round = sandbox.submit(&legs);
    [INSTANT, LITTERING].concat().iter().for_each(|label| sandbox.await_leg(label));
    sandbox.await_leg("exits-3");
    SLOW.iter().chain(&HUNG).for_each(|label| sandbox.hear(label));
    assert_eq!(sandbox.witnessed().len(), 13 + 3, "each leg, and the three children");
    round
}

fn labels() -> Vec<&'static str> {
    [&INSTANT[..], &SLOW, &LITTERING, &HUNG, &["exits-3"]].concat()
}

/// `slow` is the status of the slow legs and what their verdicts say.
fn assert_true_records(sandbox: &Sandbox, round: &Round, slow: (&str, &str), hung: &str) {
    assert_eq!(names_in(round.dir.join("legs")).len(), 13);
    assert_eq!(round.artifacts().len(), 10);
    for label in [INSTANT, LITTERING].concat() {
        assert_has!(round.record(label), {
            "status": "succeeded", "exit_code": 0, "harvest_state": "harvested-1",
        });
        assert_eq!(round.artifact(&format!("{label}/verdict.md")), format!("verdict of {label}\n"));
    }
    for label in SLOW {
        let (status, text) = slow;
        assert_has!(round.record(label), {"status": status, "harvest_state": "harvested-1"});
        assert_eq!(round.artifact(&format!("{label}/verdict.md")), format!("{text} of {label}\n"));
    }
    assert_has!(round.record("exits-3"), {
        "status": "failed", "exit_code": 3, "harvest_state": "dir-empty",
    });
    assert_has!(round.record("hangs"), {"status": hung, "signal": 15});
    assert_has!(round.record("ignores-term"), {"status": hung, "signal": 9});
    for label in labels() {
        assert_eq!(names_in(sandbox.path(&format!("trees/{label}"))), [".git", "tracked.txt"]);
    }
}

#[test]
fn left_alone_it_gives_every_record_and_verdict_one_notice_and_no_survivor() {
    let sandbox = Sandbox::new();
    let round = submit_job(&sandbox, 3);
    sandbox.release(SLOW.len());

    round.assert_ends("partial", "failed");
    assert_true_records(&sandbox, &round, ("succeeded", "verdict"), "timed_out");
    assert_has!(round.file("round.json"), {
        "result": "partial", "legs_total": 13, "legs_succeeded": 10, "planner_invocations": 0,
    });
}

#[test]
fn after_a_kill_likewise() {
    let sandbox = Sandbox::new();
    let round = submit_job(&sandbox, 600);

    assert_has!(round.json("kill", &[]).exits(0).data(), {"terminal": true});
    sandbox.assert_quiet();
    round.assert_ends("cancelled", "failed");
    assert_true_records(&sandbox, &round, ("cancelled", "draft"), "cancelled");
}

#[test]
fn after_a_sigkill_of_the_runner_likewise_with_no_further_command() {
    let sandbox = Sandbox::new();
    let round = submit_job(&sandbox, 600);
    round.runner().kill();

    round.assert_ends("partial", "failed");
    assert_true_records(&sandbox, &round, ("killed", "draft"), "killed");
    assert_has!(round.record("instant-1"), {"recorded_by": "orphan-reaper"});
}
