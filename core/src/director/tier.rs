//! From the tier that a director asked for to a full model id, with the reasons on record.

use serde::{Deserialize, Serialize};

use super::contracts::{Capability, DriverPhase, Family, RejectionReason, Tier, WorkerRole};

/// Changes whenever [`Family::model`] does. It is also the route policy's revision.
pub const REVISION: &str = "tiers-1";

impl Family {
    /// A full id, because the CLI falls back from an alias without saying so.
    pub fn model(self) -> &'static str {
        match self {
            Family::Opus => "claude-opus-5-6",
            Family::Sonnet => "claude-sonnet-5-6",
        }
    }
}

impl Tier {
    /// What the served model is held to. A capability alone would accept any.
    pub fn family(self) -> Family {
        match self {
            Tier::LiteralFamily(family) => family,
            Tier::Capability(Capability::HighReasoning) => Family::Opus,
            Tier::Capability(Capability::Balanced) => Family::Sonnet,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    WrongPhase,
    RoleNotOnMenu,
    LiteralFamily,
    CapabilityMapped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TierDecision {
    /// A hash of the rest, so equal decisions have equal ids.
    pub decision_id: String,
    pub rule: Rule,
    pub catalog_revision: String,
    pub worker_role: WorkerRole,
    pub phase: DriverPhase,
    pub requirement: Tier,
    /// `None` if the request was refused.
    pub model: Option<String>,
}

impl TierDecision {
    pub fn make(worker_role: WorkerRole, phase: DriverPhase, requirement: Tier) -> TierDecision {
        let rule = match requirement {
            _ if matches!(phase, DriverPhase::Triage | DriverPhase::Hitl) => Rule::WrongPhase,
            _ if !worker_role.is_on_menu(phase) => Rule::RoleNotOnMenu,
            Tier::LiteralFamily(_) => Rule::LiteralFamily,
            Tier::Capability(_) => Rule::CapabilityMapped,
        };
        let selects = matches!(rule, Rule::LiteralFamily | Rule::CapabilityMapped);
        let model = selects.then(|| requirement.family().model().to_owned());
        let catalog_revision = REVISION.to_owned();
        let mut decision = TierDecision {
            decision_id: String::new(),
            rule,
            catalog_revision,
            worker_role,
            phase,
            requirement,
            model,
        };
        let hash = blake3::hash(&crate::durable::encode_line(&decision));
        decision.decision_id = format!("tier_{}", &hash.to_hex()[..32]);
        decision
    }

    pub fn selected(&self) -> Result<&str, RejectionReason> {
        self.model.as_deref().ok_or(match self.rule {
            Rule::WrongPhase => RejectionReason::OutsideCanaryBound,
            _ => RejectionReason::RolePhaseForbidden,
        })
    }
}
