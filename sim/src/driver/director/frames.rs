//! What Claude Code prints, and what a probe of it finds.

use pinfold_core::sandbox::evidence::FORMAT;
use serde_json::{Value, json};

use super::scenario::Drift;
use crate::script::Action;

/// It is in no role's reach.
pub const NEW_TOOL: &str = "Bash";

pub fn version(release: u32) -> String {
    format!("2.1.{}", 358 + release)
}

/// Two skills stay, so that there is one to swap.
fn channels(tools: &[String]) -> Value {
    json!({
        "tools": tools, "skills": ["debug", "simplify"],
        "mcp_servers": [], "plugins": [], "agents": [], "slash_commands": [],
    })
}

pub fn moment(now_ms: u64) -> String {
    jiff::Timestamp::from_millisecond(now_ms as i64).unwrap_or_default().to_string()
}

pub fn evidence(release: u32, now_ms: u64) -> Vec<u8> {
    let evidence = json!({
        "format": FORMAT,
        "probed_at": moment(now_ms),
        "agent_cli_version": version(release),
        "builtin_plugins": [],
        "channels": channels(&[]),
        "proofs": [{"proof": "no_tools", "verdict": "pass"}],
    });
    evidence.to_string().into_bytes()
}

pub fn say(frame: impl std::fmt::Display) -> Action {
    Action::Say(format!("{frame}\n"))
}

pub fn print(frame: &Value) -> Action {
    Action::Say(serde_json::to_string(frame).expect("it is JSON already") + "\n")
}

pub fn init(release: u32, tools: &[String], mode: &str, drift: Option<Drift>) -> Action {
    let mut frame = channels(tools);
    (frame["type"], frame["subtype"]) = (json!("system"), json!("init"));
    (frame["claude_code_version"], frame["permissionMode"]) =
        (json!(version(release)), json!(mode));
    let more_tools = || json!([tools, &[NEW_TOOL.to_owned()]].concat());
    let mut take = |key| frame.as_object_mut().and_then(|fields| fields.remove(key));
    match drift {
        None => {}
        Some(Drift::NewTool) => frame["tools"] = more_tools(),
        Some(Drift::RenamedKey) => frame["tool_names"] = take("tools").unwrap_or_default(),
        Some(Drift::DroppedKey) => drop(take("mcp_servers")),
        Some(Drift::RepeatedKey) => {
            return say(format_args!("{{\"tools\":{},{}", more_tools(), &frame.to_string()[1..]));
        }
        Some(Drift::SwappedSkill) => frame["skills"][0] = json!("deploy"),
        Some(Drift::NewChannel) => frame["connectors"] = json!(["mail"]),
        Some(Drift::NewVersion) => frame["claude_code_version"] = json!("3.0.0"),
    }
    print(&frame)
}

pub fn result(turns: u32, is_error: bool, text: &str) -> Value {
    json!({
        "type": "result", "subtype": "success", "is_error": is_error,
        "num_turns": turns, "result": text,
    })
}

pub fn message(role: &str, block: &Value) -> Action {
    print(&json!({"type": role, "message": {"id": "1", "role": role, "content": [block]}}))
}

/// A call, and the proof that it ran.
pub fn tool_use() -> [Action; 2] {
    [
        message(
            "assistant",
            &json!({"type": "tool_use", "id": "1", "name": NEW_TOOL, "input": {}}),
        ),
        message("user", &json!({"type": "tool_result", "tool_use_id": "1", "content": "done"})),
    ]
}

impl Drift {
    /// It completes "though it".
    pub fn in_words(self) -> &'static str {
        match self {
            Drift::NewTool => "listed a new tool",
            Drift::RenamedKey => "renamed its list of tools",
            Drift::DroppedKey => "left out its MCP servers",
            Drift::RepeatedKey => "listed its tools twice",
            Drift::SwappedSkill => "swapped a skill",
            Drift::NewChannel => "listed a new channel",
            Drift::NewVersion => "is of a version that was never probed",
        }
    }
}
