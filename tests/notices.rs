//! The `--notify` command.

use serde_json::Value;

use crate::fixture::{PINFOLD, Round, Sandbox, assert_has, leg};

fn submit_notifying<'a>(sandbox: &'a Sandbox, script: &str) -> Round<'a> {
    sandbox.write("notify.sh", script);
    let args = ["submit", sandbox.manifest(&[leg("a", "verdict")]), "--notify", "sh notify.sh"];
    sandbox.round(&sandbox.json(&args).exits(0).data())
}

#[test]
fn a_notifier_can_read_the_whole_result() {
    let sandbox = Sandbox::new();
    let script = format!("'{PINFOLD}' output last --json >seen.json; echo notice >events");
    submit_notifying(&sandbox, &script);
    sandbox.hear("notice");

    let seen: Value = sandbox.read("seen.json").parse().unwrap();
    assert_has!(seen["data"], {"outcome": "succeeded", "artifacts": ["a/verdict.md"]});
}

#[test]
fn a_failed_notice_is_sent_again_unasked() {
    let sandbox = Sandbox::new();
    let script = "test -e failed || { touch failed; exit 7; }; cat >>notices; echo notice >events";
    let round = submit_notifying(&sandbox, script);

    round.assert_ends("completed", "succeeded");
    assert_has!(round.json("status", &[]).data()["notice"], {"delivered": true, "attempts": 2});
}

#[test]
fn a_notifier_that_keeps_failing_changes_no_outcome_and_reap_tries_it_again() {
    let sandbox = Sandbox::new();
    let round = submit_notifying(&sandbox, "exit 7");
    round.runner().await_exit();
    // Between two attempts, so that the record is not one of an attempt in flight.
    let claim = std::fs::File::open(round.dir.join("finalize.lock")).unwrap();
    claim.lock().unwrap();
    round.reaper().kill();

    let status = round.json("status", &[]).data();
    assert_has!(status, {"outcome": "succeeded"});
    assert_has!(status["notice"], {"delivered": false});
    assert!(status["notice"]["error"].as_str().unwrap().ends_with("exit 7"), "{status:#}");
    assert!(sandbox.pinfold(&["status", "last"]).stdout.contains("exit 7"));

    sandbox.write("notify.sh", "cat >>notices; echo notice >events");
    claim.unlock().unwrap();
    sandbox.json(&["reap"]).exits(0);
    round.assert_ends("completed", "succeeded");
}

#[test]
fn the_command_is_split_into_words_and_sees_no_shell() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.manifest(&[leg("a", "true")]);
    sandbox.pinfold(&["run", manifest, "--notify", "touch 'two words' $HOME;x"]).exits(0);
    sandbox.assert_quiet();

    assert!(sandbox.path("two words").exists() && sandbox.path("$HOME;x").exists());
}
