//! What an agent's own frames said of its leg.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::money::Money;
use crate::time::Timestamp;

/// For a name, a tool's input or an error.
const MAX_NOTE_BYTES: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The final message or, if the leg did not get that far, the last one.
    pub answer: Option<String>,
    /// The whole answer is then in the leg's log.
    pub answer_truncated: bool,
    /// As the CLI reckons it. `None` is unknown, not free.
    #[serde(rename = "cost_usd")]
    pub cost: Option<Money>,
    pub tokens: Option<Tokens>,
    /// Those that served it, which need not be the one that was asked for.
    pub models: Vec<String>,
    /// The first few of `denied_total`.
    pub denied: Vec<Call>,
    pub denied_total: usize,
    /// A leg that was stopped has one only if its provider was refusing it at the time.
    pub failure: Option<Failure>,
}

/// No token is in two of the counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        [self.output, self.cache_read, self.cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    pub fn plus(self, more: Tokens) -> Tokens {
        Tokens {
            input: self.input.saturating_add(more.input),
            output: self.output.saturating_add(more.output),
            cache_read: self.cache_read.saturating_add(more.cache_read),
            cache_write: self.cache_write.saturating_add(more.cache_write),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub tool: String,
    pub input: String,
}

impl Call {
    pub(super) fn new(tool: &str, input: &str) -> Call {
        Call { tool: note(tool), input: note(input) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub class: FailureClass,
    pub message: String,
    pub fix: String,
    /// When a rate limit lifts, if the CLI said.
    pub resets_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureClass {
    Authentication,
    /// Too many requests, or a subscription's usage limit. Time cures it.
    RateLimit,
    Credit,
    Other,
}

impl FailureClass {
    pub(super) fn of_status(http_status: Option<u64>) -> FailureClass {
        match http_status {
            Some(401 | 403) => FailureClass::Authentication,
            Some(402) => FailureClass::Credit,
            Some(429) => FailureClass::RateLimit,
            _ => FailureClass::Other,
        }
    }

    pub(super) fn if_known(self) -> Option<FailureClass> {
        (self != FailureClass::Other).then_some(self)
    }
}

impl fmt::Display for FailureClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            FailureClass::Authentication => "authentication failed",
            FailureClass::RateLimit => "rate limited",
            FailureClass::Credit => "out of credit",
            FailureClass::Other => "the agent did not finish",
        })
    }
}

/// `text`, cut to a length that a record can afford many of.
pub(super) fn note(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_NOTE_BYTES)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.to_owned() }
}
