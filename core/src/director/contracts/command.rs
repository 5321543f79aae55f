//! What a director is shown, and what it may answer.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::{AtMost, DriverLease, Id, Text, Tier, Version, WorkerReceipt};
use crate::money::Money;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerRole {
    Explorer,
    Planner,
    Architect,
    Implementer,
    Debugger,
    TestAdequacy,
    Reviewer,
}

impl fmt::Display for WorkerRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DirectorCapsule {
    #[serde(default)]
    pub schema_version: Version,
    pub lease: DriverLease,
    pub issue_goal: Text<1, 8000>,
    pub live_stage_label: Text<1, 64>,
    pub pr_number: Option<u64>,
    pub ci_state: Option<Text<0, 64>>,
    pub worktree_base_digest: Option<Text<0, 128>>,
    pub worktree_head_digest: Option<Text<0, 128>>,
    pub allowed_roles: BTreeSet<WorkerRole>,
    pub route_policy_revision: Text<1, 64>,
    pub remaining_usd_budget: Money,
    pub remaining_wall_clock_seconds: u64,
    #[serde(default)]
    pub prior_receipts: AtMost<WorkerReceipt, 20>,
    #[serde(default)]
    pub stop_requested: bool,
    #[serde(default)]
    pub draining: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkerDispatchRequest {
    #[serde(default)]
    pub schema_version: Version,
    pub request_id: Id,
    pub driver_id: Id,
    pub idempotency_key: Id,
    pub epoch: u64,
    pub phase_attempt: u64,
    pub worker_role: WorkerRole,
    pub model_requirement: Tier,
    pub task_contract: Text<1, 8000>,
    pub reason: Text<1, 2000>,
    pub expected_route_policy_revision: Text<1, 64>,
    /// The model's own word, on which nothing rests. The broker knows who asked.
    pub requesting_spawn_id: Option<Text<0, 128>>,
}

/// One to four requests, with distinct ids and distinct keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch(Vec<WorkerDispatchRequest>);

impl TryFrom<Vec<WorkerDispatchRequest>> for Batch {
    type Error = &'static str;

    fn try_from(requests: Vec<WorkerDispatchRequest>) -> Result<Batch, Self::Error> {
        let ids: BTreeSet<&Id> = requests.iter().map(|request| &request.request_id).collect();
        let keys: BTreeSet<&Id> = requests.iter().map(|request| &request.idempotency_key).collect();
        match requests.len() {
            0 | 5.. => Err("dispatch_workers takes one to four dispatches"),
            all if (ids.len(), keys.len()) != (all, all) => {
                Err("two dispatches share a request_id or an idempotency_key")
            }
            _ => Ok(Batch(requests)),
        }
    }
}

impl Deref for Batch {
    type Target = [WorkerDispatchRequest];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandKind {
    DispatchWorkers,
    Yield,
    Finish,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "CommandFields", try_from = "CommandFields")]
pub enum DirectorCommand {
    DispatchWorkers { batch: Batch, rationale: Text<0, 4000> },
    Yield { rationale: Text<0, 4000> },
    Finish { rationale: Text<0, 4000> },
}

impl DirectorCommand {
    pub fn kind(&self) -> CommandKind {
        match self {
            DirectorCommand::DispatchWorkers { .. } => CommandKind::DispatchWorkers,
            DirectorCommand::Yield { .. } => CommandKind::Yield,
            DirectorCommand::Finish { .. } => CommandKind::Finish,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CommandFields {
    #[serde(default)]
    schema_version: Version,
    kind: CommandKind,
    #[serde(default)]
    dispatches: Vec<WorkerDispatchRequest>,
    #[serde(default)]
    rationale: Text<0, 4000>,
}

impl TryFrom<CommandFields> for DirectorCommand {
    type Error = &'static str;

    fn try_from(
        CommandFields { kind, dispatches, rationale, .. }: CommandFields,
    ) -> Result<Self, Self::Error> {
        match kind {
            CommandKind::DispatchWorkers => {
                Ok(DirectorCommand::DispatchWorkers { batch: dispatches.try_into()?, rationale })
            }
            _ if !dispatches.is_empty() => Err("only dispatch_workers takes dispatches"),
            CommandKind::Yield => Ok(DirectorCommand::Yield { rationale }),
            CommandKind::Finish => Ok(DirectorCommand::Finish { rationale }),
        }
    }
}

impl From<DirectorCommand> for CommandFields {
    fn from(command: DirectorCommand) -> CommandFields {
        let kind = command.kind();
        let (dispatches, rationale) = match command {
            DirectorCommand::DispatchWorkers { batch, rationale } => (batch.0, rationale),
            DirectorCommand::Yield { rationale } | DirectorCommand::Finish { rationale } => {
                (Vec::new(), rationale)
            }
        };
        CommandFields { schema_version: Version, kind, dispatches, rationale }
    }
}
