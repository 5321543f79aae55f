//! Running again what did not succeed.

use std::fs;

use serde_json::json;

use crate::fixture::{Sandbox, assert_has, leg, names_in};

const UNTIL_FIXED: &str = r#"test -e "$SANDBOX/fixed""#;

#[test]
fn only_the_unsuccessful_legs_run_again_and_a_failed_harvest_is_one() {
    let sandbox = Sandbox::new();
    let lost = format!(r#"{UNTIL_FIXED} || {{ mv "$out" aside; mkdir "$out"; }}; verdict"#);
    let legs = [leg("good", "verdict"), leg("bad", UNTIL_FIXED), leg("lost", &lost)];
    let first = sandbox.run(&legs, 1);
    assert_has!(first.record("lost"), {"status": "succeeded", "harvest_state": "harvest_failed"});
    sandbox.write("fixed", "");
    let data = first.json("retry", &["--watch"]).exits(0).data();
    assert_has!(data, {"retry_of": first.id, "artifacts": ["lost/verdict.md"]});
    let second = sandbox.round(&data);
    assert_has!(second.file("round.json"), {"legs": ["bad", "lost"], "result": "completed"});
    let error = second.json("retry", &[]).exits(2).error();
    assert!(error["message"].as_str().unwrap().contains("nothing to retry"), "{error}");
}

#[test]
fn a_retry_runs_the_snapshots_and_not_the_present_files() {
    let sandbox = Sandbox::new();
    let script = format!("echo \"$WORD\" >\"$LIONAGI_LEG_ARTIFACTS/word\"\r\n{UNTIL_FIXED}\r\n");
    let (brief, env) = (sandbox.write("a.sh", script), json!({"WORD": "a=b\nc"}));
    let legs =
        [json!({"label": "a", "brief": brief, "cwd": sandbox.root, "model": "sh", "env": env})];
    sandbox.write("m.json", json!({"manifest_version": 1, "legs": legs}).to_string());
    sandbox.pinfold(&["run", "m.json"]).exits(1);
    sandbox.sh("rm m.json; echo 'exit 9' >a.sh; touch fixed");
    let second = sandbox.round(&sandbox.json(&["retry", "last", "--watch"]).exits(0).data());
    assert_eq!(second.artifact("a/word"), "a=b\nc\n");
}

#[test]
fn the_pace_and_the_notifier_carry_over_unless_replaced() {
    let sandbox = Sandbox::new();
    let pace = ["--max-concurrent", "3", "--stagger", "0.5"];
    let first = sandbox.submit_with(&[leg("a", "false")], &pace);
    first.assert_ends("failed", "failed");
    fs::remove_file(sandbox.path("notices")).unwrap();
    let mut elsewhere = sandbox.command(crate::fixture::PINFOLD, &["retry", "last", "--json"]);
    elsewhere.args(["--stagger", "0"]).current_dir(sandbox.path("briefs"));
    let second = sandbox.round(&crate::fixture::finish(&mut elsewhere).exits(0).data());
    second.assert_ends("failed", "failed");
    assert_has!(second.file("plan.json"), {"max_concurrent": 3, "stagger_ms": 0});
    assert_eq!(second.file("job.json")["notifier"], first.file("job.json")["notifier"]);
}

#[test]
fn what_cannot_run_as_it_did_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".pinfold/agents/tool.md",
        "---\ncommand: [TOOL]\n---\n".replace("TOOL", sandbox.path("tool").to_str().unwrap()),
    );
    sandbox.write("tool", "#!/bin/sh\nread -r _ <\"$SANDBOX/gate\"; exit 1\n");
    sandbox.sh("chmod +x tool; mkdir cwd; echo task >a.md");
    sandbox.pinfold(&["new", "a.md", "--agent", "tool", "--cwd", "cwd", "-o", "m.yaml"]).exits(0);
    let round = sandbox.round(&sandbox.json(&["submit", "m.yaml"]).exits(0).data());
    let refuses = |kind: &str, words: &str| {
        let error = round.json("retry", &[]).exits(2).error();
        assert!(
            error["kind"] == kind && error["message"].as_str().unwrap().contains(words),
            "{error}"
        );
        assert_eq!(names_in(sandbox.home().join("runs")), [round.id.as_str()]);
    };
    refuses("conflict", "has not ended");
    sandbox.release(1);
    round.json("wait", &[]).exits(1);
    fs::write(round.dir.join("briefs/a.md"), "another task").unwrap();
    refuses("unavailable", "briefs/a.md has changed");
    sandbox.sh("rm tool");
    refuses("invalid_input", "tool is no longer an executable file");
    sandbox.sh("rmdir cwd");
    refuses("invalid_input", "cwd does not exist");
}
