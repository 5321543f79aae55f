//! Claude Code: `claude --print --output-format stream-json`.

use serde_json::Value;

use super::event::{call, items, number, status_after, text};
use super::{Conclusion, Dialect, Event, FailureClass, Mentions, Preset, Tokens, Trouble, words};
use crate::money::Money;
use crate::time::Timestamp;

/// A token that is being refreshed is refused once or twice. Claude Code would try for 3 minutes.
const SIGN_IN_ATTEMPTS: u64 = 3;

pub(super) const DIALECT: Dialect = Dialect {
    name: "claude",
    npm_package: "@anthropic-ai/claude-code",
    presets: &[
        Preset { args: &["--print", "--output-format", "stream-json", "--verbose"], unless: &[] },
        Preset {
            args: &["--permission-mode", "acceptEdits"],
            unless: &["--permission-mode", "--dangerously-skip-permissions"],
        },
    ],
    reserved: &[
        "--output-format",
        "--input-format",
        "--append-system-prompt",
        "--append-system-prompt-file",
    ],
    efforts: &["low", "medium", "high", "xhigh", "max"],
    effort_args: |effort| words(&["--effort", effort]),
    instruction_args: |text| words(&["--append-system-prompt", text]),
    // A background task would keep the CLI alive after its final frame.
    variables: &[("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")],
    session_variables: &[
        "CLAUDECODE",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_SSE_PORT",
        "CLAUDE_CODE_SESSION_ATTENDED",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_CHILD_NOTES_DIR",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "CLAUDE_CODE_EXECPATH",
        "CLAUDE_EFFORT",
        "CLAUDE_PID",
    ],
    max_brief_bytes: None,
    mentions: Mentions::OffWithVariable("CLAUDE_CODE_DISABLE_ATTACHMENTS"),
    isolation: &[
        Preset { args: &["--setting-sources", "user"], unless: &["--setting-sources"] },
        Preset { args: &["--strict-mcp-config"], unless: &["--strict-mcp-config"] },
    ],
    read,
    class_of_exit: |_| None,
    how_to_sign_in: "run `claude` and sign in with /login, or set a valid ANTHROPIC_API_KEY",
};

fn read(frame: &Value) -> Vec<Event> {
    match (text(&frame["type"]), text(&frame["subtype"])) {
        ("system", "init") => vec![Event::Began],
        ("system", "api_retry") => retry(frame),
        ("system", "model_fallback") => vec![Event::Warned(text(&frame["content"]).into())],
        ("system", "permission_denied") => vec![Event::Denied {
            id: text(&frame["tool_use_id"]).into(),
            why: text(&frame["message"]).into(),
        }],
        ("assistant", _) if frame["error"].is_string() => {
            let message = prose(&frame["message"]["content"]);
            let status = frame["api_error_status"].as_u64();
            let class = class(frame, status.or_else(|| status_after("API Error: ", &message)));
            vec![Event::Troubled(Trouble { class, message })]
        }
        ("assistant", _) => reply(&frame["message"], frame["parent_tool_use_id"].is_null()),
        ("user", _) => (items(&frame["message"]["content"]).iter())
            .filter(|block| block["type"] == "tool_result")
            .map(|block| Event::Returned(prose(&block["content"])))
            .collect(),
        ("rate_limit_event", _) => {
            let limit = &frame["rate_limit_info"];
            let seconds = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
            let at = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
            at.map(Event::LimitResets).into_iter().collect()
        }
        ("result", _) => vec![Event::Concluded(conclusion(frame))],
        _ => Vec::new(),
    }
}

/// Content is a string, or a list of blocks.
fn prose(content: &Value) -> String {
    let blocks = items(content).iter().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

fn class(frame: &Value, status: Option<u64>) -> FailureClass {
    match text(&frame["error"]) {
        "authentication_failed" => FailureClass::Authentication,
        "rate_limit" => FailureClass::RateLimit,
        "billing_error" => FailureClass::Credit,
        _ => FailureClass::of_status(status),
    }
}

fn retry(frame: &Value) -> Vec<Event> {
    let (status, attempt) = (frame["error_status"].as_u64(), number(&frame["attempt"]));
    let class = class(frame, status);
    let reply = status.map_or("no reply".to_owned(), |status| format!("HTTP {status}"));
    let message = format!("{reply} on attempt {attempt} ({})", text(&frame["error"]));
    let hopeless = class == FailureClass::Authentication && attempt >= SIGN_IN_ATTEMPTS;
    let troubled = Event::Troubled(Trouble { class, message });
    [troubled].into_iter().chain(hopeless.then_some(Event::Hopeless)).collect()
}

fn reply(message: &Value, is_main_agent: bool) -> Vec<Event> {
    let usage = &message["usage"];
    let tokens = Tokens {
        input: number(&usage["input_tokens"]),
        output: number(&usage["output_tokens"]),
        cache_read: number(&usage["cache_read_input_tokens"]),
        cache_write: number(&usage["cache_creation_input_tokens"]),
    };
    // The CLI words some replies itself.
    let served = message["model"].as_str().filter(|&model| model != "<synthetic>").map(|model| {
        let model = is_main_agent.then(|| model.to_owned());
        Event::Served { id: text(&message["id"]).into(), model, tokens }
    });
    let blocks = items(&message["content"]).iter().filter_map(|block| match text(&block["type"]) {
        "text" if is_main_agent => Some(Event::Said(text(&block["text"]).into())),
        "tool_use" => Some(Event::Called {
            id: text(&block["id"]).into(),
            call: call(text(&block["name"]), &block["input"]),
        }),
        _ => None,
    });
    served.into_iter().chain(blocks).collect()
}

/// `subtype` is no guide: it is `success` after any error of the API.
fn conclusion(frame: &Value) -> Conclusion {
    let trouble = match frame["is_error"].as_bool() {
        Some(false) if frame["num_turns"] == 0 => Some(Trouble::brief_swallowed()),
        Some(false) => None,
        Some(true) => {
            let accounts = [&frame["errors"][0], &frame["result"], &frame["subtype"]];
            let message = accounts.into_iter().map(text).find(|account| !account.is_empty());
            let class = FailureClass::of_status(frame["api_error_status"].as_u64());
            Some(Trouble { class, message: message.unwrap_or("the turn failed").into() })
        }
        None => Some(Trouble::other("its final frame has no `is_error`")),
    };
    let by_model = frame["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
    let tokens = by_model.map(|usage| Tokens {
        input: number(&usage["inputTokens"]),
        output: number(&usage["outputTokens"]),
        cache_read: number(&usage["cacheReadInputTokens"]),
        cache_write: number(&usage["cacheCreationInputTokens"]),
    });
    Conclusion {
        trouble,
        answer: frame["result"].as_str().filter(|_| frame["is_error"] != true).map(str::to_owned),
        cost: frame["total_cost_usd"].as_f64().and_then(|dollars| Money::try_from(dollars).ok()),
        tokens: tokens.fold(Tokens::default(), Tokens::plus),
        models: Vec::new(),
        denied: (items(&frame["permission_denials"]).iter())
            .map(|denial| call(text(&denial["tool_name"]), &denial["tool_input"]))
            .collect(),
    }
}
