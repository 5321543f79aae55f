//! Codex: `codex exec --json`. Its frames name neither a cost nor a model.

use serde_json::Value;

use super::event::{call, items, number, status_after, text};
use super::{
    Call, Conclusion, Dialect, Event, FailureClass, Mentions, Preset, Tokens, Trouble, words,
};

pub(super) const DIALECT: Dialect = Dialect {
    name: "codex",
    npm_package: "@openai/codex",
    presets: &[
        Preset { args: &["exec"], unless: &[] },
        Preset { args: &["--json"], unless: &["--json"] },
        Preset { args: &["--skip-git-repo-check"], unless: &["--skip-git-repo-check"] },
        Preset {
            args: &["--sandbox", "workspace-write"],
            unless: &[
                "--sandbox",
                "-s",
                "sandbox_mode",
                "--approve-for-me",
                "--dangerously-bypass-approvals-and-sandbox",
                "--yolo",
            ],
        },
        // Of two `-c` for one key, the later wins.
        Preset { args: &["-c", "approval_policy=\"never\""], unless: &["--approve-for-me"] },
        Preset { args: &["-c", "sandbox_workspace_write.exclude_slash_tmp=true"], unless: &[] },
    ],
    reserved: &["developer_instructions"],
    efforts: &["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"],
    effort_args: |effort| words(&["-c", &setting("model_reasoning_effort", effort)]),
    instruction_args: |text| words(&["-c", &setting("developer_instructions", text), "-"]),
    variables: &[],
    session_variables: &["CODEX_SESSION_ID", "CODEX_THREAD_ID", "CODEX_TOOL_CALL_ID"],
    max_brief_bytes: None,
    mentions: Mentions::NeverExpanded,
    isolation: &[],
    read,
    class_of_exit: |_| None,
    how_to_sign_in: "run `codex login`, or give its model provider a valid API key",
};

/// Codex gives an error only as text. These are its own openings, before any word of a server's.
const OPENINGS: [(&str, FailureClass); 5] = [
    ("Quota exceeded", FailureClass::Credit),
    ("You've hit your usage limit", FailureClass::RateLimit),
    ("You’ve hit your usage limit", FailureClass::RateLimit),
    ("Your access token could not be refreshed", FailureClass::Authentication),
    ("Missing environment variable", FailureClass::Authentication),
];

/// A value is TOML, whose strings are JSON's except that DEL too must be escaped.
fn setting(key: &str, value: &str) -> String {
    format!("{key}={}", Value::from(value)).replace('\x7f', "\\u007f")
}

fn read(frame: &Value) -> Vec<Event> {
    let item = &frame["item"];
    match text(&frame["type"]) {
        "turn.started" => vec![Event::Began],
        "item.started" => called(item).into_iter().collect(),
        "item.completed" => completed(item),
        "error" => vec![Event::Troubled(trouble(text(&frame["message"])))],
        "turn.completed" => {
            let tokens = tokens(&frame["usage"]);
            vec![Event::Concluded(Conclusion { tokens, ..Conclusion::default() })]
        }
        "turn.failed" => {
            let trouble = Some(trouble(text(&frame["error"]["message"])));
            vec![Event::Concluded(Conclusion { trouble, ..Conclusion::default() })]
        }
        _ => Vec::new(),
    }
}

fn called(item: &Value) -> Option<Event> {
    let call = match text(&item["type"]) {
        "command_execution" => call("shell", item),
        "web_search" => call("search", item),
        "mcp_tool_call" => call(text(&item["tool"]), &item["arguments"]),
        "file_change" => {
            let paths = items(&item["changes"]).iter().map(|change| text(&change["path"]));
            Call::new("edit", &paths.collect::<Vec<_>>().join(" "))
        }
        _ => return None,
    };
    Some(Event::Called { id: text(&item["id"]).into(), call })
}

fn completed(item: &Value) -> Vec<Event> {
    match text(&item["type"]) {
        _ if item["status"] == "declined" => {
            vec![Event::Denied { id: text(&item["id"]).into(), why: "declined".into() }]
        }
        "agent_message" => vec![Event::Said(text(&item["text"]).into())],
        "command_execution" => vec![Event::Returned(text(&item["aggregated_output"]).into())],
        "error" => vec![Event::Warned(text(&item["message"]).into())],
        _ => Vec::new(),
    }
}

fn trouble(message: &str) -> Trouble {
    let retried = message.strip_prefix("Reconnecting").and_then(|rest| rest.split_once('('));
    let cause = retried.map_or(message, |(_, cause)| cause);
    let status = status_after("unexpected status ", cause)
        .or_else(|| status_after("exceeded retry limit, last status: ", cause));
    let worded = OPENINGS.iter().find(|(opening, _)| cause.starts_with(opening));
    let class = worded.map_or(FailureClass::of_status(status), |&(_, class)| class);
    Trouble { class, message: message.into() }
}

fn tokens(usage: &Value) -> Tokens {
    let cache_read = number(&usage["cached_input_tokens"]);
    let cache_write = number(&usage["cache_write_input_tokens"]);
    let input =
        number(&usage["input_tokens"]).saturating_sub(cache_read).saturating_sub(cache_write);
    Tokens { input, output: number(&usage["output_tokens"]), cache_read, cache_write }
}
