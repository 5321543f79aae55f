//! What the loopback gateway lets through. It stands between a sandboxed CLI and the model's
//! provider, so that the CLI holds only a key that is worth one session.

mod events;
mod meter;
mod price;
mod route;
mod screen;
mod strict;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use meter::{Meter, UNNAMED_MODEL};
pub use route::{Endpoint, is_forwarded, is_returned};
pub use screen::screen;
pub use strict::strict_json;

use crate::money::Money;

/// The variables of a grant's `env_file`.
pub const VARIABLES: [&str; 2] = ["ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"];
const MAX_SERVED_MODELS: usize = 8;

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

impl Metered {
    pub fn add_reply(&mut self, meter: &Meter) {
        self.cost += meter.cost();
        let Some(model) = meter.served_model() else { return };
        // A model that there is no room for must not pass unnoticed.
        let fits =
            self.served_models.len() < MAX_SERVED_MODELS || self.served_models.contains(&model);
        let model = if fits { model } else { UNNAMED_MODEL.to_owned() };
        if !self.served_models.contains(&model) {
            self.served_models.push(model);
        }
    }

    pub fn add_refusal(&mut self, refusal: Refusal) {
        if !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    /// A tool outside the grant, or a key or a block that could carry one.
    CapabilityOffered,
    ModelNotBound,
    BudgetSpent,
    PathNotAllowed,
    TooLarge,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Refusal::CapabilityOffered => "the request offers, or could hide, a tool not granted",
            Refusal::ModelNotBound => "the key is for another model",
            Refusal::BudgetSpent => "the key's budget is spent",
            Refusal::PathNotAllowed => "the method or the path is not allowed",
            Refusal::TooLarge => "the request is too large",
        })
    }
}
