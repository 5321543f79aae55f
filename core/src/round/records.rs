//! The files that describe a run as a whole, and the rules that fill them in.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::RunId;
use crate::effect::{Identity, Realm};
use crate::leg::harvest::{Caps, HarvestState};
use crate::leg::{Label, LegRecord, LegSpec, LegStatus, Recorder};
use crate::time::{Instant, Timestamp};

/// The version of a run directory's layout and of every file in it.
pub const FORMAT: u32 = 1;

pub const MANIFEST: &str = "manifest.yaml";
pub const JOB: &str = "job.json";
pub const PLAN: &str = "plan.json";
pub const SUMMARY: &str = "round.json";
pub const KILL: &str = "kill.json";
pub const END: &str = "end.json";
pub const NOTICE: &str = "notice.json";
pub const CLAIM: &str = "finalize.lock";

/// Who runs the round. It never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub format: u32,
    pub run_id: RunId,
    pub submitted_at: Timestamp,
    pub manifest: String,
    pub legs_total: usize,
    pub realm: Realm,
    pub runner: Identity,
    pub reaper: Identity,
    pub mark: String,
    pub notifier: Option<Notifier>,
    pub retry_of: Option<RunId>,
    /// The round is killed if this process dies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Identity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notifier {
    pub program: String,
    pub args: Vec<String>,
    /// Where the round was submitted, so that it does not matter who sends the notice.
    pub cwd: String,
}

/// What the round runs. It never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub max_concurrent: usize,
    pub stagger_ms: u64,
    pub log_limit_bytes: u64,
    pub caps: Caps,
    pub legs: Vec<LegSpec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KillRequest {
    pub kill_requested_at: Timestamp,
    /// When a reaper may take over from a runner that is still alive.
    pub deadline: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoundState {
    PendingHarvest,
    Complete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoundResult {
    Completed,
    Partial,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub round_version: u32,
    pub round_state: RoundState,
    pub result: Option<RoundResult>,
    pub legs_total: usize,
    pub legs_succeeded: usize,
    pub legs_started: usize,
    /// Whether a kill request kept any leg from finishing.
    pub cut_short: bool,
    /// Nothing stands between a brief and its leg.
    pub planner_invocations: u32,
    pub legs: Vec<Label>,
}

impl Summary {
    pub fn pending(legs: Vec<Label>) -> Summary {
        Summary {
            round_version: 1,
            round_state: RoundState::PendingHarvest,
            result: None,
            legs_total: legs.len(),
            legs_succeeded: 0,
            legs_started: 0,
            cut_short: false,
            planner_invocations: 0,
            legs,
        }
    }

    pub fn complete(legs: &[LegRecord], kill_requested: bool) -> Summary {
        let count = |status| legs.iter().filter(|leg| leg.status == Some(status)).count();
        let legs_succeeded = count(LegStatus::Succeeded);
        let lost_files = legs.iter().any(|leg| leg.harvest_state == Some(HarvestState::Failed));
        let result = match legs_succeeded {
            0 => RoundResult::Failed,
            all if all == legs.len() && !lost_files => RoundResult::Completed,
            _ => RoundResult::Partial,
        };
        Summary {
            round_state: RoundState::Complete,
            result: Some(result),
            legs_succeeded,
            legs_started: legs.iter().filter(|leg| leg.started_at.is_some()).count(),
            cut_short: kill_requested && count(LegStatus::Cancelled) > 0,
            ..Summary::pending(legs.iter().map(|leg| leg.label.clone()).collect())
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    Cancelled,
    Indeterminate,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The terminal latch: created once, by anyone, and never changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// An open vocabulary, since another program may have written it.
    pub status: String,
    pub outcome: Outcome,
    pub finished_at: Option<Timestamp>,
    /// Set by pinfold alone, which writes an end only after the round is complete.
    pub recorded_by: Option<Recorder>,
}

impl End {
    pub fn of(summary: &Summary, finished_at: Timestamp, recorder: Recorder) -> End {
        let (status, outcome) = match summary.result {
            Some(RoundResult::Completed) => ("completed", Outcome::Succeeded),
            _ if summary.cut_short && summary.legs_started == 0 => {
                ("cancelled", Outcome::Cancelled)
            }
            _ if summary.cut_short => ("cancelled", Outcome::Failed),
            Some(RoundResult::Partial) => ("partial", Outcome::Failed),
            Some(RoundResult::Failed) | None => ("failed", Outcome::Failed),
        };
        let status = status.to_owned();
        End { status, outcome, finished_at: Some(finished_at), recorded_by: Some(recorder) }
    }

    /// What a latch that cannot be understood stands for.
    pub fn unknown() -> End {
        let status = "unknown".to_owned();
        End { status, outcome: Outcome::Indeterminate, finished_at: None, recorded_by: None }
    }
}

/// How delivery has gone so far. A run with a notifier and no such record owes its notice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub delivered: bool,
    pub attempts: u32,
    pub attempted_at: Option<Timestamp>,
    pub error: Option<String>,
}
