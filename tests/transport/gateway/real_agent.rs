//! What the real Claude Code sends must pass the screen.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold::mock_model::{MockModel, Step};
use pinfold_core::gateway::{Grant, Metered, Refusal};
use pinfold_core::leg::agent::Cli;
use serde_json::{Value, json};

use super::{Key, MODEL, PRICE, grant, os};
use crate::fixture::{Sandbox, finish};
use crate::real_agents::{call, say, use_mock};

const TOOLS: &str = "Read,Edit,Write,Glob,Grep";
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Gives what was metered, and the requests that reached the model.
fn run(
    sandbox: &Sandbox,
    [switched_on, granted]: [&str; 2],
    script: Vec<Step>,
    code: i32,
) -> (Metered, Vec<Value>) {
    let (model, mut os) = (MockModel::start(script).unwrap(), os());
    let tools = granted.split_terminator(',').map(str::to_owned).collect();
    let key = Key::mint(&mut os, Grant { tools, ..grant(&model.url()) });
    let mut claude = sandbox.command("claude", &["-p", "Hello", "--model", MODEL]);
    claude.args(["--tools", switched_on, "--permission-mode", "acceptEdits"]);
    claude.args(["--strict-mcp-config", "--disable-slash-commands", "--setting-sources", ""]);
    use_mock(&mut claude, Cli::Claude, sandbox, &model);
    claude.env("ANTHROPIC_BASE_URL", &key.url).env("ANTHROPIC_AUTH_TOKEN", &key.secret);
    // As in the sandbox. Without it, 2.1.358 adds a tool of its own to those that it is given.
    claude.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    fs::create_dir_all(sandbox.path("tree")).unwrap();
    finish(claude.env_remove("ANTHROPIC_API_KEY").current_dir(sandbox.path("tree"))).exits(code);
    (key.revoke(&mut os), model.turns())
}

#[test]
#[ignore = "needs the real CLI"]
fn claude_is_served_with_no_tool_and_gives_up_when_it_offers_one() {
    let (metered, _) = run(&Sandbox::new(), ["", ""], vec![say("Done")], 0);
    assert_eq!((metered.cost.micros, metered.refusals), (PRICE, Vec::new()));
    let (metered, turns) = run(&Sandbox::new(), ["Read", ""], vec![say("Done")], 1);
    assert_eq!((metered.refusals, turns), (vec![Refusal::CapabilityOffered], Vec::new()));
}

#[test]
#[ignore = "needs the real CLI"]
fn claude_works_through_the_gateway_with_every_granted_tool() {
    let sandbox = Sandbox::new();
    let text = sandbox.write("tree/a.txt", "old");
    let image = sandbox.write("tree/a.png", BASE64_STANDARD.decode(PIXEL).unwrap());
    let document = sandbox.write("tree/a.pdf", "%PDF-1.4\n%%EOF\n");
    let mut script =
        [&text, &image, &document].map(|it| call("Read", json!({"file_path": it}))).to_vec();
    script.extend([
        call("Edit", json!({"file_path": text, "old_string": "old", "new_string": "new"})),
        call("Write", json!({"file_path": sandbox.path("tree/b.txt"), "content": "more"})),
        call("Glob", json!({"pattern": "*"})),
        call("Grep", json!({"pattern": "new"})),
        call("Bash", json!({"command": "true"})),
        say("Done"),
    ]);
    let (metered, turns) = run(&sandbox, [TOOLS, TOOLS], script, 0);
    assert_eq!((metered.cost.micros, metered.refusals), (9 * PRICE, Vec::new()));
    assert_eq!(["tree/a.txt", "tree/b.txt"].map(|file| sandbox.read(file)), ["new", "more"]);
    let history = turns[8].to_string();
    assert!(history.contains("image/png") && history.contains("application/pdf"));
}
