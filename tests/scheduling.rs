//! When legs start, and how long they may run.

use crate::fixture::{PINFOLD, Sandbox, assert_has, leg};

#[test]
fn as_many_legs_run_as_the_cap_allows_and_no_more() {
    let sandbox = Sandbox::new();
    let script = r#"echo + >>"$SANDBOX/tally"; ready; hold; echo - >>"$SANDBOX/tally""#;
    let labels = ["a", "b", "c", "d", "e", "f"];
    let legs = labels.map(|label| leg(label, script));
    let round = sandbox.submit_with(&legs, &["--max-concurrent", "2"]);
    sandbox.hear("a");
    for label in &labels[1..] {
        sandbox.hear(label);
        sandbox.release(1);
    }
    sandbox.release(1);

    round.assert_ends("completed", "succeeded");
    let tally = sandbox.read("tally");
    let running = tally.lines().scan(0, |running, line| {
        *running += if line == "+" { 1 } else { -1 };
        Some(*running)
    });
    assert_eq!(running.max(), Some(2), "{tally}");
}

#[test]
fn time_in_the_queue_does_not_count_against_a_timeout() {
    let sandbox = Sandbox::new();
    let legs = [leg("hangs", "hang").timeout(2), leg("queued", "verdict").timeout(2)];
    let round = sandbox.submit_with(&legs, &["--max-concurrent", "1"]);

    round.assert_ends("partial", "failed");
    assert_has!(round.record("hangs"), {"status": "timed_out"});
    assert_has!(round.record("queued"), {"status": "succeeded"});
}

#[test]
fn a_brief_that_is_edited_after_submit_runs_as_it_was() {
    let sandbox = Sandbox::new();
    let legs = [leg("first", "hold"), leg("second", "verdict")];
    let round = sandbox.submit_with(&legs, &["--max-concurrent", "1"]);
    sandbox.write("briefs/second.sh", "exit 9\n");
    sandbox.release(1);

    round.assert_ends("completed", "succeeded");
    assert_eq!(round.artifacts(), ["second/verdict.md"]);
}

#[test]
fn a_directory_that_vanishes_before_its_turn_fails_only_its_own_leg() {
    let sandbox = Sandbox::new();
    let legs = [leg("first", "rmdir ../second; verdict"), leg("second", "verdict")];
    let round = sandbox.submit_with(&legs, &["--max-concurrent", "1"]);

    round.assert_ends("partial", "failed");
    assert_has!(round.record("second"), {"status": "failed", "started_at": null});
    assert_eq!(round.artifacts(), ["first/verdict.md"]);
}

#[test]
fn the_largest_round_fits_the_usual_descriptor_limit() {
    let sandbox = Sandbox::new();
    let legs: Vec<_> = (0..64).map(|n| leg(&format!("leg-{n}"), "echo out; verdict")).collect();
    let manifest = sandbox.manifest(&legs);
    sandbox.sh(&format!("ulimit -n 1024; '{PINFOLD}' run {manifest} --max-concurrent 64"));

    assert_eq!(sandbox.round(&sandbox.json(&["status", "last"]).data()).artifacts().len(), 64);
    sandbox.assert_quiet();
}

#[test]
fn staggered_legs_overlap_but_none_starts_before_its_turn() {
    let sandbox = Sandbox::new();
    let legs = ["a", "b", "c"].map(|label| leg(label, "ready; hold"));
    let round = sandbox.submit_with(&legs, &["--stagger", "0.3"]);
    // The last starts while the first still runs: a stagger is not a queue.
    sandbox.hear("c");
    sandbox.release(3);
    round.assert_ends("completed", "succeeded");
    let after_submit = |label: &str| {
        let time = |value: &serde_json::Value| value.as_str().unwrap().parse().unwrap();
        let submitted = time(&round.file("job.json")["submitted_at"]);
        pinfold_core::time::between(submitted, time(&round.record(label)["started_at"])).as_millis()
    };
    // A busy machine can delay any start, so only the earliest time of each is certain.
    assert!(after_submit("b") >= 299 && after_submit("c") >= 599);
}
