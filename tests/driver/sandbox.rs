//! The director's sandbox under a driver, seen from the model's server.

use std::collections::BTreeSet;
use std::fs;

use pinfold::mock_model::MockModel;
use pinfold_core::leg::agent::Cli;
use serde_json::json;

use super::{AUTO, Pipeline, READY, assert_says};
use crate::fixture::{files_below, finish, names_in, start};
use crate::probe::{as_installed, installed, stand_in};
use crate::real_agents::{say, use_mock};

const CURRENT: &str = "PINFOLD_TEST_CLAUDE";
/// Leaves in `kept` the sandbox's arguments, changed to allow one tool.
const WITH_A_TOOL: &str = r#"
    for arg; do
      case $last in --tools) kept+=(Read) ;; --disallowedTools) kept+=(Bash) ;; *) kept+=("$arg") ;; esac
      last=$arg
    done"#;

/// With the current CLI probed.
fn probed() -> Pipeline {
    let settings = format!("{AUTO}\n[director]\nexecution_runtime = 'fable_director'");
    let pipeline = Pipeline::new(&settings, "");
    let mut probe = pipeline.cli(&["probe"]);
    stand_in(&mut probe, &pipeline, &as_installed(CURRENT));
    finish(&mut probe).exits(0);
    pipeline
}

/// Drives one issue until it is merged, with `script` for a CLI. Also gives what the driver said.
fn drive(pipeline: &Pipeline, title: &str, script: &str) -> (MockModel, String) {
    pipeline.ask(&["issue", "new", title, "--label", READY]);
    let model = MockModel::start([say(r#"{"kind": "yield"}"#)]).unwrap();
    let mut driver = pipeline.cli(&["drive", "--until-idle"]);
    use_mock(&mut driver, Cli::Claude, pipeline, &model);
    stand_in(&mut driver, pipeline, script);
    let said = pipeline.finish_at(start(&mut driver), &["MERGED"]).stderr;
    (model, said)
}

#[track_caller]
fn assert_shut_out(script: &str, cause: &str) {
    let (model, said) = drive(&probed(), "Do the work", script);
    assert_eq!(model.requests().len(), 0, "{said}");
    assert_says(&said, cause);
    assert_says(&said, "run `pinfold probe` again");
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn with_a_tool_switched_back_on_no_request_is_made() {
    let script = format!("{WITH_A_TOOL}\nexec {} \"${{kept[@]}}\"", installed(CURRENT));
    assert_shut_out(&script, "`tools` holds \"Read\"");
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn a_tool_that_the_frames_hide_never_reaches_the_model() {
    let hide = r#"sed -u 's/"tools":\["Read"\]/"tools":[]/'"#;
    let script = format!("{WITH_A_TOOL}\n{} \"${{kept[@]}}\" | {hide}", installed(CURRENT));
    assert_shut_out(&script, "the gateway refused it");
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn after_a_change_of_version_the_director_stays_off() {
    assert_shut_out(&as_installed("PINFOLD_TEST_CLAUDE_OLDER"), "now 2.1.239");
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn a_mention_and_a_planted_hook_do_nothing_and_no_key_is_stored() {
    let pipeline = probed();
    let root = pipeline.root.display();
    let secret = pipeline.write("secret", "The vault opens at nine.");
    let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {root}/hooked")}]}]);
    let settings = json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}}).to_string();
    pipeline.write("home/.claude/settings.json", settings);
    let script = format!(
        "if [ $1 != --version ]; then\n\
           cp -r {root}/home/.claude . && cp -r {root}/home/.claude ~ || exit\n\
           echo \"$ANTHROPIC_AUTH_TOKEN\" >> {root}/keys\n\
         fi\n{}",
        as_installed(CURRENT)
    );
    let mention = format!("Read @{} now", secret.display());
    let (model, said) = drive(&pipeline, &mention, &script);

    let turns = model.turns();
    assert!(turns.len() > 1, "{said}");
    for turn in &turns {
        assert_says(&turn.to_string(), &mention);
        assert!(!turn.to_string().contains("vault") && turn["tools"] == json!([]), "{turn}");
    }
    assert!(!pipeline.path("hooked").exists());
    let keys = pipeline.read("keys");
    assert_eq!(BTreeSet::from_iter(keys.lines()).len(), turns.len());
    for file in files_below(&pipeline.home()) {
        let stored = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!keys.lines().any(|key| stored.contains(key)), "{}", file.display());
    }
    assert_eq!(names_in(pipeline.state_dir().join("director/1/disposable")), [""; 0]);
}
