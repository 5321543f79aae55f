//! `command` profiles: any program as the agent.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{Finished, PINFOLD, Sandbox, assert_has, files_below, finish};

/// Runs one leg whose agent is `script`, with `INHERITED` in the submitter's environment.
fn run_agent(sandbox: &Sandbox, script: &str, brief: &[u8], env: &Value) -> Finished {
    let command = json!(["sh", sandbox.write("agent.sh", script), "two words"]);
    sandbox.write(".pinfold/agents/mine.md", format!("---\ncommand: {command}\n---\nBe brief.\n"));
    let brief = sandbox.write("tree/brief.md", brief);
    let leg = json!({
        "label": "a", "agent": "mine", "brief": brief, "cwd": sandbox.path("tree"), "env": env,
    });
    sandbox.write("manifest.json", json!({"manifest_version": 1, "legs": [leg]}).to_string());
    let mut run = sandbox.command(PINFOLD, &["run", "manifest.json", "--json"]);
    finish(run.env("INHERITED", "inherited-secret"))
}

#[test]
fn the_brief_arrives_byte_for_byte() {
    let sandbox = Sandbox::new();
    // Larger than a pipe or an argument can hold, and with no newline at its end.
    let brief = "\u{feff}---\r\n$HOME `id` \\n é\t \n\n".repeat(10_000) + "the end";
    let script = r#"cat >"$LIONAGI_LEG_ARTIFACTS/got""#;
    let data = run_agent(&sandbox, script, brief.as_bytes(), &json!({})).exits(0).data();

    let round = sandbox.round(&data);
    assert!(round.artifact("a/got") == brief);
    let hash = blake3::hash(brief.as_bytes()).to_string();
    assert_has!(round.record("a"), {"model": "command", "agent": "mine", "brief_hash": hash});
}

#[test]
fn the_agent_gets_its_arguments_its_prompt_and_its_environment() {
    let sandbox = Sandbox::new();
    let script = r#"printf '%s|' "$@" "$PINFOLD_SYSTEM_PROMPT" "$DECLARED" "$INHERITED" "$HOME" \
                      >"$LIONAGI_LEG_ARTIFACTS/got""#;
    let env = json!({"DECLARED": "a=b $c\né", "HOME": "/overridden"});
    let data = run_agent(&sandbox, script, b"brief", &env).exits(0).data();

    let got = sandbox.round(&data).artifact("a/got");
    assert_eq!(got, "two words|Be brief.|a=b $c\né|inherited-secret|/overridden|");
}

#[test]
fn values_of_variables_are_in_no_record_or_output() {
    let sandbox = Sandbox::new();
    let run = run_agent(&sandbox, "exit 1", b"brief", &json!({"TOKEN": "declared-secret"}));
    let round = sandbox.round(&run.data());

    assert_has!(round.record("a"), {"env_keys": ["TOKEN"]});
    let mut shown = vec![run, sandbox.json(&["list"]), sandbox.json(&["check", "manifest.json"])];
    shown.extend([["output", "last"], ["check", "manifest.json"]].map(|a| sandbox.pinfold(&a)));
    assert!(!format!("{shown:?}").contains("-secret"));
    let holding = |secret: &str| {
        let mut files = files_below(&sandbox.home());
        files.retain(|path| fs::read_to_string(path).unwrap().contains(secret));
        files
    };
    assert!(holding("inherited-secret").is_empty());
    let inputs = ["briefs/a.env", "manifest.yaml"].map(|name| round.dir.join(name));
    assert_eq!(holding("declared-secret"), inputs);
}

#[test]
fn the_state_is_readable_by_its_owner_alone() {
    let sandbox = Sandbox::new();
    let script = r#"echo log; cd "$LIONAGI_LEG_ARTIFACTS"; mkdir d; touch d/f; chmod -R 777 d"#;
    run_agent(&sandbox, script, b"brief", &json!({"TOKEN": "x"})).exits(0);

    assert_eq!(sandbox.sh("find state -perm /077"), "");
}

#[test]
fn a_profile_in_the_legs_own_tree_is_never_used() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/.pinfold/agents/mine.md", "---\ncommand: [\"false\"]\n---\n");
    run_agent(&sandbox, "true", b"brief", &json!({})).exits(0);
}

#[test]
fn a_script_runs_under_the_interpreter_that_it_names() {
    let sandbox = Sandbox::new();
    sandbox.write("a.sh", "#!/usr/bin/env  cat \r\nnot shell\r\n");
    finish(&mut sandbox.command(PINFOLD, &["new", "a.sh", "--model", "sh", "--run"])).exits(0);
    sandbox.write("b.sh", "#!/no/such/shell\ntrue\n");
    finish(&mut sandbox.command(PINFOLD, &["new", "b.sh", "--model", "sh", "--run"])).exits(2);
}
