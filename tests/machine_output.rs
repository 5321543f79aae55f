//! What scripts rely on: exit codes, the JSON envelope, and ways to name a run.

use serde_json::json;

use crate::fixture::{PINFOLD, Sandbox, assert_has, leg};

#[test]
fn a_round_from_submit_to_output() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.manifest(&[leg("a", "hold; verdict")]);
    let submitted = sandbox.json(&["submit", manifest]).exits(0).data();
    let round = sandbox.round(&submitted);
    assert_eq!(round.dir, sandbox.home().join("runs").join(&round.id));
    let status = round.json("status", &[]).exits(0).data();
    let timed_out = round.json("wait", &["--timeout", "0"]).exits(124).data();
    for data in [submitted, status, timed_out] {
        assert_has!(data, {
            "run_id": round.id, "pid": round.runner().pid,
            "status": "running", "terminal": false, "outcome": null,
        });
    }

    sandbox.release(1);
    assert_has!(round.json("wait", &[]).exits(0).data(), {
        "status": "completed", "terminal": true, "outcome": "succeeded",
    });
    let record = json!({
        "label": "a", "available": true, "value": round.record("a"),
        "reason_code": null, "detail": null,
    });
    assert_has!(round.json("output", &[]).exits(0).data(), {
        "artifacts": ["a/verdict.md"],
        "artifacts_state": "ok",
        "round": {
            "available": true, "reason_code": null, "detail": null,
            "value": {"summary": round.file("round.json"), "leg_records": [record]},
        },
    });
}

#[test]
fn work_that_does_not_succeed_exits_1_and_still_gives_its_data() {
    let sandbox = Sandbox::new();
    let legs = [leg("exits", "exit 3"), leg("crashes", "ulimit -c 0; kill -SEGV $$")];
    let data = sandbox.json(&["run", sandbox.manifest(&legs)]).exits(1).data();
    let round = sandbox.round(&data);

    assert_has!(data, {"status": "failed", "outcome": "failed", "artifacts": []});
    assert_has!(round.record("crashes"), {"status": "failed", "signal": 11});
    round.json("wait", &[]).exits(1);
}

#[test]
fn a_run_is_named_by_a_unique_prefix_or_as_last() {
    let sandbox = Sandbox::new();
    let status = |name: &str| sandbox.json(&["status", name]);
    assert_has!(status("last").exits(2).error(), {"kind": "not_found"});
    let [first, second] = [(); 2].map(|()| sandbox.run(&[leg("a", "true")], 0).id);

    assert_has!(status("last").data(), {"run_id": second});
    let shared = first.bytes().zip(second.bytes()).take_while(|(a, b)| a == b).count();
    assert_has!(status(&first[..=shared]).data(), {"run_id": first});
    assert_has!(status(&first[..shared]).exits(2).error(), {"kind": "invalid_input"});
    for unknown in ["", "x", "..", &format!("../runs/{first}")] {
        assert_has!(status(unknown).exits(2).error(), {"kind": "not_found"});
    }
}

#[test]
fn a_round_holds_none_of_its_submitters_descriptors() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.manifest(&[leg("a", "hold")]);
    // `cat` ends only when nobody has the pipe open, and the leg is held until after that.
    sandbox.sh(&format!("'{PINFOLD}' submit {manifest} 2>&1 7>&1 | cat"));

    sandbox.release(1);
    sandbox.json(&["wait", "last"]).exits(0);
}

#[test]
fn the_state_goes_under_xdg_state_home_by_default() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.manifest(&[leg("a", "true")]);
    sandbox.sh(&format!(
        r#"unset PINFOLD_HOME; XDG_STATE_HOME=$SANDBOX/xdg '{PINFOLD}' run {manifest}
           test -d xdg/pinfold/runs
           '{PINFOLD}' run {manifest}; test -d home/.local/state/pinfold/runs"#
    ));
}
