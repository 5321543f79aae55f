//! All that the director knows of one issue. It is one file, replaced whole.
//!
//! Spend, claimed keys, lineage and the writer's lease all follow from its spawns, and a spawn is
//! durable here before it starts. So no crash resets any of them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::BoundaryKey;
use super::adjudicate::Ground;
use super::contracts::{
    CommandKind, Depth, DriverCheckpoint, DriverPhase, ReceiptFields, ReceiptStatus,
    RejectionReason, Text, Transport, Version, WorkerDispatchRequest, WorkerLineage, WorkerReceipt,
};
use super::tier::{self, TierDecision};
use crate::driver::answer::Recommendation;
use crate::forge::IssueNumber;
use crate::money::Money;
use crate::round::RunId;
use crate::sandbox::Outcome;
use crate::time::Timestamp;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub number: IssueNumber,
    /// One for each turn that was attempted.
    pub observations: Vec<Observation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
    pub at: Timestamp,
    pub boundary: BoundaryKey,
    /// Where the driver stood, and the digest of the capsule that the turn was shown.
    pub checkpoint: DriverCheckpoint,
    pub turn: Spawn,
    pub agreement: Agreement,
    pub command: Option<CommandKind>,
    pub rationale: String,
    pub failure: Option<(TurnFailure, String)>,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Agreed,
    Diverged,
    NoCommand,
    /// The turn has not ended, or the driver ended before it did.
    Unscored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnFailure {
    TimedOut,
    MalformedOutput,
    SandboxUnverified,
    ResumeLoss,
    TurnError,
}

/// One sandboxed run of the CLI.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawn {
    pub id: RunId,
    /// It may be alive.
    pub is_open: bool,
    /// All that it was allowed to spend, unless it is metered.
    pub usd: Money,
    pub is_metered: bool,
    pub served_models: Vec<String>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

/// What became of one request. With neither a spawn nor a receipt, it would have been dispatched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispatch {
    pub request: WorkerDispatchRequest,
    pub tier: TierDecision,
    pub spawn: Option<Spawn>,
    pub receipt: Option<WorkerReceipt>,
    /// A file beside the record. Only an accepted worker has one.
    pub artifact: Option<String>,
    /// Of a worker that judged a change.
    pub verdict: Option<(Recommendation, Ground)>,
}

impl Record {
    pub fn new(number: IssueNumber) -> Record {
        Record { format: FORMAT, number, observations: Vec::new() }
    }

    pub(super) fn latest(&mut self) -> &mut Observation {
        self.observations.last_mut().expect("a turn is on record before it starts")
    }

    pub fn spend(&self) -> Money {
        self.observations.iter().map(Observation::spend).sum()
    }

    pub fn dispatches(&self) -> impl Iterator<Item = &Dispatch> {
        self.observations.iter().flat_map(|observation| &observation.dispatches)
    }

    pub fn claimed_keys(&self) -> BTreeSet<String> {
        let claimed = self.dispatches().filter(|dispatch| dispatch.spawn.is_some());
        claimed.map(|dispatch| dispatch.request.idempotency_key.to_string()).collect()
    }

    /// A superseded worker's answer is discarded, so no later turn hears of it.
    pub fn standing_receipts(&self) -> impl Iterator<Item = &WorkerReceipt> {
        let receipts = self.dispatches().filter_map(|dispatch| dispatch.receipt.as_ref());
        receipts.filter(|receipt| receipt.status != ReceiptStatus::Superseded)
    }

    pub fn implementer_spawn_ids(&self) -> BTreeSet<String> {
        let wrote = |receipt: &&WorkerReceipt| {
            receipt.status == ReceiptStatus::Accepted && receipt.worker_role.entry().writes()
        };
        let lineages = self.standing_receipts().filter(wrote).flat_map(|receipt| &receipt.lineage);
        lineages.map(|lineage| lineage.child_spawn_id.to_string()).collect()
    }
}

impl Observation {
    pub fn phase(&self) -> DriverPhase {
        self.checkpoint.last_committed_phase
    }

    pub fn spend(&self) -> Money {
        let workers = self.dispatches.iter().flat_map(|dispatch| &dispatch.spawn);
        workers.chain([&self.turn]).map(|spawn| spawn.usd).sum()
    }

    /// Gives a request its one receipt. `artifact` is the digest of an accepted worker's answer,
    /// and whether that had the form asked for.
    pub(super) fn close(&mut self, index: usize, artifact: Result<(String, bool), Refused>) {
        let Dispatch { request, spawn, receipt, .. } = &mut self.dispatches[index];
        let (spawn, family) = (spawn.as_ref(), request.model_requirement.family());
        let served = spawn.and_then(|spawn| spawn.served_models.first());
        let lineage = spawn.map(|spawn| WorkerLineage {
            schema_version: Version,
            driver_id: self.checkpoint.driver_id.clone(),
            epoch: self.checkpoint.epoch,
            parent_spawn_id: Some(Text::fitted(self.turn.id.as_str())),
            child_spawn_id: Text::fitted(spawn.id.as_str()),
            depth: Depth::Child,
        });
        let (refused, accepted) = (artifact.as_ref().err().copied(), artifact.ok());
        let fields = ReceiptFields {
            schema_version: Version,
            request_id: request.request_id.clone(),
            idempotency_key: request.idempotency_key.clone(),
            status: refused.map_or(ReceiptStatus::Accepted, |refused| refused.0),
            reason_code: refused.map(|refused| refused.1),
            lineage,
            worker_role: request.worker_role,
            transport: Transport::Brokered,
            requested_model: request.model_requirement.into(),
            // A receipt cannot name a model of the wrong kind. The spawn beside it does.
            served_model: served.map(|id| Text::fitted(id)).filter(|id| family.includes(id)),
            route_policy_revision: Text::fitted(tier::REVISION),
            artifact_digest: accepted.as_ref().map(|(digest, _)| Text::fitted(digest)),
            output_contract_ok: accepted.map(|(_, is_well_formed)| is_well_formed),
            started_at: spawn.and_then(|spawn| spawn.started_at),
            finished_at: spawn.and_then(|spawn| spawn.finished_at),
            usd_cost: spawn.map(|spawn| spawn.usd).unwrap_or_default(),
        };
        *receipt = Some(fields.try_into().expect("only a worker of the right model is accepted"));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Refused(pub ReceiptStatus, pub RejectionReason);

impl Refused {
    pub const TIMED_OUT: Refused = Refused(ReceiptStatus::Expired, RejectionReason::WorkerTimeout);

    /// The worker ran, and its world had moved by the time that it came back.
    pub fn superseded(reason: RejectionReason) -> Refused {
        Refused(ReceiptStatus::Superseded, reason)
    }
}

impl From<RejectionReason> for Refused {
    fn from(reason: RejectionReason) -> Refused {
        Refused(ReceiptStatus::Rejected, reason)
    }
}

impl Spawn {
    pub(super) fn reserve(id: RunId, usd: Money) -> Spawn {
        Spawn {
            id,
            is_open: true,
            usd,
            is_metered: false,
            served_models: Vec::new(),
            started_at: None,
            finished_at: None,
        }
    }

    pub(super) fn meter(&mut self, outcome: &Outcome) {
        (self.usd, self.is_metered) = (outcome.cost, true);
        (self.started_at, self.finished_at) = (outcome.started_at, outcome.finished_at);
        self.served_models.clone_from(&outcome.served_models);
    }

    /// Nothing of it is alive. What the gateway saw of one that ran has died with its driver.
    pub(super) fn close(&mut self, has_run: bool) {
        self.is_open = false;
        if !has_run && !self.is_metered {
            (self.usd, self.is_metered) = (Money::default(), true);
        }
    }
}
