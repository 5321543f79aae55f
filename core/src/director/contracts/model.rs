//! Which model a worker needs, and whether the one that served it qualifies.

use serde::{Deserialize, Serialize};

use super::Text;

/// Other makers' models have been served under names that start like Anthropic's.
const IMPOSTORS: [&str; 4] = ["glm", "qwen", "deepseek", "kimi"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    #[serde(rename = "claude-opus")]
    Opus,
    #[serde(rename = "claude-sonnet")]
    Sonnet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    HighReasoning,
    Balanced,
}

/// All that a director may ask for. Choosing the model itself is the broker's job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case", deny_unknown_fields)]
pub enum Tier {
    LiteralFamily(Family),
    Capability(Capability),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case", deny_unknown_fields)]
pub enum ModelRequirement {
    LiteralFamily(Family),
    Capability(Capability),
    ConcreteModel(Text<1, 64>),
}

impl From<Tier> for ModelRequirement {
    fn from(tier: Tier) -> ModelRequirement {
        match tier {
            Tier::LiteralFamily(family) => ModelRequirement::LiteralFamily(family),
            Tier::Capability(capability) => ModelRequirement::Capability(capability),
        }
    }
}

impl ModelRequirement {
    pub fn is_satisfied_by(&self, served: &str) -> bool {
        match self {
            ModelRequirement::LiteralFamily(family) => family.includes(served),
            ModelRequirement::Capability(_) => true,
            ModelRequirement::ConcreteModel(id) => id.eq_ignore_ascii_case(served),
        }
    }
}

impl Family {
    /// Whether it, and nothing else, served a session.
    pub fn served(self, models: &[String]) -> bool {
        !models.is_empty() && models.iter().all(|model| model.len() <= 128 && self.includes(model))
    }

    /// By an allow-list, so a provider that nobody has heard of yet does not pass.
    pub fn includes(self, model: &str) -> bool {
        let model = model.to_ascii_lowercase();
        let is_region = |region: &str| {
            (2..=8).contains(&region.len()) && region.bytes().all(|b| b.is_ascii_lowercase())
        };
        let is_anthropic = model.starts_with("claude-")
            || model.starts_with("anthropic.claude-")
            || model.split_once(".anthropic.claude-").is_some_and(|(region, _)| is_region(region));
        let word = if self == Family::Opus { "opus" } else { "sonnet" };
        is_anthropic && model.contains(word) && !IMPOSTORS.iter().any(|name| model.contains(name))
    }
}
