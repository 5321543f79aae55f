//! What frames mean, in words that all CLIs share.

use serde_json::Value;

use super::{Call, FailureClass, Tokens};
use crate::money::Money;
use crate::time::Timestamp;

/// A longer line of output is logged, but not read as a frame.
pub const MAX_FRAME_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A turn starts, even if an earlier one was concluded.
    Began,
    /// A model replied. Frames of one reply share its `id`. A subagent's names no `model`.
    Served {
        id: String,
        model: Option<String>,
        tokens: Tokens,
    },
    Said(String),
    /// Continues the message that the pieces before it began.
    SaidPiece(String),
    Called {
        id: String,
        call: Call,
    },
    Returned(String),
    Denied {
        id: String,
        why: String,
    },
    Warned(String),
    /// A request to the provider failed. The CLI may try again.
    Troubled(Trouble),
    /// Retrying cannot help, though the CLI would go on for minutes.
    Hopeless,
    LimitResets(Timestamp),
    Concluded(Conclusion),
}

/// An error of the CLI's or its provider's own. Never anything that a model said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub class: FailureClass,
    pub message: String,
}

impl Trouble {
    pub(super) fn other(message: impl Into<String>) -> Trouble {
        Trouble { class: FailureClass::Other, message: message.into() }
    }

    pub(super) fn brief_swallowed() -> Trouble {
        Trouble::other("the brief never reached a model: the CLI took it for a slash command")
    }
}

/// A final frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conclusion {
    /// `None` only if the frame says that the turn succeeded.
    pub trouble: Option<Trouble>,
    pub answer: Option<String>,
    pub cost: Option<Money>,
    /// Of the whole session.
    pub tokens: Tokens,
    pub models: Vec<String>,
    pub denied: Vec<Call>,
}

/// Frames change with every release, so a missing field reads as empty.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The HTTP status that `message` gives straight after `prefix`.
pub(super) fn status_after(prefix: &str, message: &str) -> Option<u64> {
    message.strip_prefix(prefix)?.get(..3)?.parse().ok()
}

/// Names a call by the part of its input that tells most.
pub(super) fn call(tool: &str, input: &Value) -> Call {
    let telling = ["command", "file_path", "pattern", "path", "url", "query", "description"];
    let subject = telling.iter().find_map(|key| input[key].as_str());
    Call::new(tool, &subject.map_or_else(|| input.to_string(), str::to_owned))
}
