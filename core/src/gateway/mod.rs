//! What the loopback gateway lets through. It stands between a sandboxed CLI and the model's
//! provider, so that the CLI holds only a key that is worth one session.

mod strict;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use strict::strict_json;

use crate::money::Money;

/// The variables of a grant's `env_file`.
pub const VARIABLES: [&str; 2] = ["ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"];

/// The provider.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Upstream {
    /// With no slash at its end. If absent: this process's `ANTHROPIC_BASE_URL`, or Anthropic's API.
    pub url: Option<String>,
    /// The variable of this process that holds the real key. If absent: `ANTHROPIC_API_KEY`, or
    /// else `ANTHROPIC_AUTH_TOKEN`.
    pub key_variable: Option<String>,
}

/// All that one key is good for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grant {
    pub upstream: Upstream,
    /// A full id.
    pub model: String,
    /// The only tools that a request may offer.
    pub tools: Vec<String>,
    pub lifetime: Duration,
    /// No request is let through once this much is spent.
    pub budget: Money,
}

/// What the gateway saw of one key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Metered {
    /// As the provider's replies named them.
    pub served_models: Vec<String>,
    pub cost: Money,
    /// Each reason for which a request was turned away.
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    /// A tool outside the grant, or a key or a block that could carry one.
    CapabilityOffered,
    ModelNotBound,
    BudgetSpent,
}
