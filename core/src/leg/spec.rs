//! What a leg is to run, fixed before it starts.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::Cli;
use crate::sandbox::surface::Surface;

/// Tells a leg where its scratch directory is.
pub const ARTIFACTS_VARIABLE: &str = "LIONAGI_LEG_ARTIFACTS";
pub const RUN_VARIABLE: &str = "PINFOLD_RUN_ID";
pub const LABEL_VARIABLE: &str = "PINFOLD_LABEL";
/// Inherited by every process of a run, so that a sweep can find those that left their parents.
pub const MARK_VARIABLE: &str = "PINFOLD_MARK";
/// Carries a profile's system prompt.
pub const SYSTEM_PROMPT_VARIABLE: &str = "PINFOLD_SYSTEM_PROMPT";
/// Variables that start with this are pinfold's to set.
pub const RESERVED_PREFIX: &str = "PINFOLD_";

/// A leg's name: `[a-z0-9][a-z0-9._-]{0,63}`, and so always a safe file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Label(String);

impl Label {
    pub const MAX_BYTES: usize = 64;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Label {
    type Error = &'static str;

    /// Lowercases as ASCII: under Unicode's rules the Kelvin sign would become a `k`.
    fn try_from(mut text: String) -> Result<Label, Self::Error> {
        text.make_ascii_lowercase();
        let valid = text.len() <= Label::MAX_BYTES
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        valid.then_some(Label(text)).ok_or(
            "a label is 1 to 64 of a-z, 0-9, `.`, `_` and `-`, and starts with a letter or a digit",
        )
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// How the brief reaches the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BriefAs {
    /// Byte for byte on standard input.
    Stdin,
    /// As a path after the other arguments, so that the script's commands cannot read their own
    /// text from standard input.
    Script,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LegSpec {
    pub label: Label,
    pub cwd: String,
    /// The resolved model spec, or `command` for a profile that has one.
    pub model: String,
    /// The profile's name, if there is one.
    pub agent: Option<String>,
    /// The agent CLI that `program` is, if it is one. Its frames then have a say in the result.
    #[serde(default)]
    pub cli: Option<Cli>,
    /// An absolute path, looked up at submit.
    pub program: String,
    pub args: Vec<String>,
    pub brief_as: BriefAs,
    /// BLAKE3, in hex.
    pub brief_hash: String,
    pub timeout_seconds: u32,
    /// The names that the manifest's `env` sets. Their values are in no record.
    pub env_keys: Vec<String>,
    /// What pinfold itself tells the program through the environment.
    pub variables: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Box<Confinement>>,
}

/// What makes a leg a [sandbox](crate::sandbox)'s session. It is told of no scratch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Confinement {
    /// The program runs here, so that not even the scratch is added to what it sees.
    pub workdir: String,
    /// The only variables that it takes from its keeper.
    pub inherits: Vec<String>,
    /// It gets its brief only once it has shown this.
    pub surface: Surface,
}

impl LegSpec {
    pub const MAX_TIMEOUT_SECONDS: u32 = 86_400;

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.into())
    }
}
