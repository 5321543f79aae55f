//! What a failed simulation says.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Invariant {
    #[serde(rename = "invariant")]
    pub id: &'static str,
    pub rule: &'static str,
}

/// The invariants of every workload.
impl Invariant {
    pub const NO_PANIC: Invariant = Invariant { id: "no-panic", rule: "core never panics" };
    pub const DESCRIPTORS: Invariant = Invariant {
        id: "descriptors",
        rule: "a protocol closes what it opens, and uses nothing that it has closed",
    };
    pub const PROGRESS: Invariant =
        Invariant { id: "progress", rule: "a process that has nothing to do sleeps" };
    pub const EXPECTED_END: Invariant =
        Invariant { id: "expected-end", rule: "a scenario goes as its file says" };
}

impl Invariant {
    pub fn broken(self, detail: impl fmt::Display) -> Violation {
        Violation { invariant: self, detail: detail.to_string() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    #[serde(flatten)]
    pub invariant: Invariant,
    pub detail: String,
}

pub type Verdict = Result<(), Violation>;

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.invariant.id, self.detail)
    }
}

/// Returns a violation of `$invariant` unless `$holds`.
macro_rules! require {
    ($invariant:expr, $holds:expr, $($detail:tt)+) => {
        if !$holds {
            return Err($invariant.broken(format_args!($($detail)+)));
        }
    };
}

pub(crate) use require;
