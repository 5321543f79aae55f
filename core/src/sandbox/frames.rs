//! Claude Code's `stream-json`, in both directions: one JSON object on each line.

use serde_json::{Value, json};

use crate::durable::{encode_line, lines};
use crate::gateway::strict_json;

/// Makes the CLI print an init frame and a result without asking a model. The dot then leads the
/// prompt.
pub fn preflight() -> Vec<u8> {
    let message = json!({"role": "user", "content": "."});
    encode_line(&json!({"type": "user", "message": message, "shouldQuery": false}))
}

pub fn prompt(text: &str) -> Vec<u8> {
    encode_line(&json!({"type": "user", "message": {"role": "user", "content": text}}))
}

/// Each whole line, as a frame or as the reason that it is none.
pub fn read(stdout: &[u8]) -> impl Iterator<Item = Result<Value, String>> {
    whole_lines(stdout).map(parse)
}

fn whole_lines(stdout: &[u8]) -> impl Iterator<Item = &[u8]> {
    lines(stdout).filter(|line| line.ends_with(b"\n") && !line.trim_ascii().is_empty())
}

fn parse(line: &[u8]) -> Result<Value, String> {
    let frame = strict_json(line)?;
    if frame["type"].is_string() { Ok(frame) } else { Err("it has no `type`".to_owned()) }
}

/// Whether the stream ends inside a line.
pub fn is_cut(stdout: &[u8]) -> bool {
    stdout.last().is_some_and(|&byte| byte != b'\n')
}

pub fn is_init(frame: &Value) -> bool {
    frame["type"] == "system" && frame["subtype"] == "init"
}

/// The final message, if the stream ends in a turn that succeeded. `subtype` alone is no guide to
/// that, but a result that contradicts itself is not believed either way.
pub fn answer(stdout: &[u8]) -> Option<String> {
    let mut newest_first = Vec::from_iter(whole_lines(stdout)).into_iter().rev().flat_map(parse);
    let bound = newest_first.find(|frame| is_init(frame) || frame["type"] == "result");
    let last = bound.filter(|last| last["is_error"] == false && last["num_turns"] != 0)?;
    last["result"].as_str().filter(|_| last["subtype"] == "success").map(str::to_owned)
}
