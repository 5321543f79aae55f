//! What became of a request.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::{Id, ModelRequirement, Text, Version, WorkerRole};
use crate::money::Money;
use crate::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RejectionReason {
    StopFence,
    Draining,
    SandboxUnverified,
    DriverIdentityMismatch,
    StaleEpoch,
    StalePhaseAttempt,
    LeaseExpired,
    LiveLabelChanged,
    /// Never given: every role that can be parsed is in the catalog.
    RoleNotInCatalog,
    RolePhaseForbidden,
    RoleNotInCapsule,
    LineageUnknown,
    SelfReviewForbidden,
    RoutePolicyRevisionStale,
    DuplicateIdempotencyKey,
    WriterLeaseHeld,
    FanoutOverflow,
    BudgetExhausted,
    ModelRequirementUnsatisfiable,
    RouteUnavailable,
    WorkerTimeout,
    CanarySlotHeld,
    WorktreeDigestStale,
    BranchMismatch,
    WorktreeUnmeasured,
    Hibernating,
    OutsideCanaryBound,
}

impl fmt::Display for RejectionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
pub enum Depth {
    Child = 1,
    Grandchild = 2,
}

impl From<Depth> for u8 {
    fn from(depth: Depth) -> u8 {
        depth as u8
    }
}

impl TryFrom<u8> for Depth {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Depth, Self::Error> {
        [Depth::Child, Depth::Grandchild]
            .into_iter()
            .find(|&depth| depth as u8 == number)
            .ok_or("a depth is 1 or 2")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkerLineage {
    #[serde(default)]
    pub schema_version: Version,
    pub driver_id: Id,
    pub epoch: u64,
    pub parent_spawn_id: Option<Id>,
    pub child_spawn_id: Id,
    pub depth: Depth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReceiptStatus {
    Accepted,
    Rejected,
    Expired,
    Superseded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    #[default]
    Brokered,
    NativeTask,
}

/// A receipt before its rules have been checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReceiptFields {
    #[serde(default)]
    pub schema_version: Version,
    pub request_id: Id,
    pub idempotency_key: Id,
    pub status: ReceiptStatus,
    pub reason_code: Option<RejectionReason>,
    pub lineage: Option<WorkerLineage>,
    pub worker_role: WorkerRole,
    #[serde(default)]
    pub transport: Transport,
    pub requested_model: ModelRequirement,
    /// As the gateway saw it, never as it was asked for.
    pub served_model: Option<Text<0, 128>>,
    pub route_policy_revision: Text<1, 64>,
    pub artifact_digest: Option<Text<0, 128>>,
    pub output_contract_ok: Option<bool>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub usd_cost: Money,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "ReceiptFields")]
pub struct WorkerReceipt(ReceiptFields);

impl TryFrom<ReceiptFields> for WorkerReceipt {
    type Error = &'static str;

    fn try_from(fields: ReceiptFields) -> Result<WorkerReceipt, Self::Error> {
        let accepted = fields.status == ReceiptStatus::Accepted;
        if accepted == fields.reason_code.is_some() {
            Err("a receipt has a reason exactly if it is not accepted")
        } else if accepted && (fields.lineage.is_none() || fields.served_model.is_none()) {
            Err("an accepted receipt has a lineage and a served model")
        } else if fields
            .served_model
            .as_ref()
            .is_some_and(|served| !fields.requested_model.is_satisfied_by(served))
        {
            Err("the served model is not the kind that was requested")
        } else {
            Ok(WorkerReceipt(fields))
        }
    }
}

impl Deref for WorkerReceipt {
    type Target = ReceiptFields;

    fn deref(&self) -> &ReceiptFields {
        &self.0
    }
}
