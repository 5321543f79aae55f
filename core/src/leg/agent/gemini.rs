//! Gemini CLI: `gemini --output-format stream-json`. Its frames name no cost.

use serde_json::Value;

use super::event::{call, number, text};
use super::{Conclusion, Dialect, Event, FailureClass, Mentions, Preset, Tokens, Trouble, words};

const NOT_SIGNED_IN_EXIT: i32 = 41;
/// Without a terminal, a tool that would need approval is not registered at all.
const DENIALS: [&str; 3] = ["policy_violation", "tool_not_registered", "path_not_in_workspace"];

pub(super) const DIALECT: Dialect = Dialect {
    name: "gemini",
    npm_package: "@google/gemini-cli",
    presets: &[
        Preset { args: &["--output-format", "stream-json"], unless: &[] },
        Preset { args: &["--skip-trust"], unless: &["--skip-trust", "--no-skip-trust"] },
        Preset {
            args: &["--approval-mode", "auto_edit"],
            unless: &["--approval-mode", "--yolo", "-y"],
        },
    ],
    reserved: &["--output-format", "-o", "--prompt", "-p", "--prompt-interactive", "-i"],
    efforts: &[],
    effort_args: |_| Vec::new(),
    // Its system prompt can be replaced but not added to. This text follows the brief instead.
    instruction_args: |text| words(&[&format!("--prompt={text}")]),
    variables: &[],
    session_variables: &["GEMINI_CLI", "GEMINI_CLI_NO_RELAUNCH", "GEMINI_CLI_IDE_SERVER_PORT"],
    max_brief_bytes: Some(8 << 20),
    mentions: Mentions::OffWithBackslash,
    isolation: &[],
    read,
    class_of_exit,
    how_to_sign_in: "run `gemini` and sign in, or set a valid GEMINI_API_KEY",
};

/// After an error of the API it exits with the HTTP status, of which the low byte survives.
fn class_of_exit(code: i32) -> Option<FailureClass> {
    match code {
        NOT_SIGNED_IN_EXIT => Some(FailureClass::Authentication),
        _ => FailureClass::of_status(u64::try_from(code + 256).ok()).if_known(),
    }
}

fn read(frame: &Value) -> Vec<Event> {
    let (id, error) = (text(&frame["tool_id"]).to_owned(), &frame["error"]);
    vec![match text(&frame["type"]) {
        "init" => Event::Began,
        "message" if frame["role"] == "assistant" => {
            Event::SaidPiece(text(&frame["content"]).into())
        }
        "tool_use" => {
            Event::Called { id, call: call(text(&frame["tool_name"]), &frame["parameters"]) }
        }
        "tool_result" if is_denial(error) => {
            Event::Denied { id, why: text(&error["message"]).into() }
        }
        "tool_result" => {
            Event::Returned(error["message"].as_str().unwrap_or(text(&frame["output"])).into())
        }
        "error" => Event::Warned(text(&frame["message"]).into()),
        "result" => Event::Concluded(conclusion(frame)),
        _ => return Vec::new(),
    }]
}

/// Some tools report a path outside the workspace as one more invalid parameter.
fn is_denial(error: &Value) -> bool {
    let kind = text(&error["type"]);
    DENIALS.contains(&kind)
        || kind == "invalid_tool_params"
            && text(&error["message"]).contains("Path not in workspace")
}

fn conclusion(frame: &Value) -> Conclusion {
    let stats = &frame["stats"];
    let cache_read = number(&stats["cached"]);
    let input = number(&stats["input_tokens"]).saturating_sub(cache_read);
    let used = stats["models"].as_object().into_iter().flatten();
    let served = used.filter(|(_, usage)| number(&usage["total_tokens"]) > 0);
    let asked_no_model = stats["models"].as_object().is_some_and(|models| models.is_empty());
    Conclusion {
        trouble: match text(&frame["status"]) {
            "success" => asked_no_model.then(Trouble::brief_swallowed),
            _ => Some(trouble(&frame["error"])),
        },
        tokens: Tokens {
            input,
            output: number(&stats["output_tokens"]),
            cache_read,
            cache_write: 0,
        },
        models: served.map(|(model, _)| model.clone()).collect(),
        ..Conclusion::default()
    }
}

fn trouble(error: &Value) -> Trouble {
    let message = error["message"].as_str().unwrap_or("its final frame does not say `success`");
    let class = match text(&error["type"]) {
        "TerminalQuotaError" | "RetryableQuotaError" => FailureClass::RateLimit,
        "FatalAuthenticationError" => FailureClass::Authentication,
        // Google answers a bad key with a 400.
        _ if message.contains("API key not valid") => FailureClass::Authentication,
        _ => FailureClass::Other,
    };
    Trouble { class, message: message.into() }
}
