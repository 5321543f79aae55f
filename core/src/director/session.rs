//! One sandboxed run of the agent CLI: a director's turn, or a brokered worker.

use std::time::Duration;

use super::contracts::Family;
use super::surface::Verified;
use crate::money::Money;
use crate::round::RunId;
use crate::time::Timestamp;

/// What the agent may touch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// No tool at all, in an empty directory.
    Nothing,
    /// It may read this private copy of the worktree, with no shell.
    Read(String),
    /// It may also edit it.
    Edit(String),
}

pub struct Session {
    /// Chosen and recorded by the caller first. It is the spawn's id.
    pub run_id: RunId,
    pub family: Family,
    pub reach: Reach,
    pub system_prompt: String,
    pub prompt: String,
    pub timeout: Duration,
    pub budget: Money,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    TimedOut,
    /// The driver died or was stopped.
    CutShort,
    MalformedOutput(String),
    SandboxUnverified(String),
    /// It failed without any reply from a model.
    ResumeLoss(String),
    TurnError(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The final message. With `Reach::Nothing` it is there only beside the proof.
    pub answer: Result<(String, Option<Verified>), Fault>,
    /// Each model that the gateway saw answer.
    pub served_models: Vec<String>,
    /// As the gateway metered it, whatever became of the run.
    pub cost: Money,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}
