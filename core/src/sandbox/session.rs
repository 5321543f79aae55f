//! One sandboxed run of the agent CLI: a director's turn, or a brokered worker.

use std::cell::Cell;
use std::time::Duration;

use super::evidence::Evidence;
use super::surface::Verified;
use crate::Result;
use crate::effect::{Fd, Identity, Io};
use crate::gateway::Upstream;
use crate::money::Money;
use crate::round::load::Caller;
use crate::round::{Home, RunId};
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
    /// The leg's label: `director`, or a worker's role.
    pub name: String,
    /// A full id.
    pub model: String,
    pub reach: Reach,
    pub system_prompt: String,
    pub prompt: String,
    pub timeout: Duration,
    pub budget: Money,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    TimedOut,
    /// The driver was stopped.
    CutShort,
    MalformedOutput(String),
    SandboxUnverified(String),
    /// It failed without any reply from a model.
    ResumeLoss(String),
    TurnError(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The final message, which is only ever given beside the proof.
    pub answer: Result<(String, Verified), Fault>,
    /// Each model that the gateway saw answer.
    pub served_models: Vec<String>,
    /// As the gateway metered it, whatever became of the run.
    pub cost: Money,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

/// What every session of one driver shares.
#[derive(Clone, Copy)]
pub struct Sandbox<'a> {
    pub io: &'a Io,
    pub caller: &'a Caller,
    pub evidence: &'a Evidence,
    pub upstream: &'a Upstream,
    /// Sessions end when this process dies.
    pub owner: Identity,
    /// Once set, nothing starts.
    pub stopping: &'a Cell<bool>,
    /// Becomes readable when running sessions are to be stopped too.
    pub abort: Fd,
}

impl Sandbox<'_> {
    /// The fence at boot: the CLI on `PATH` is the version that was probed, and a key can be minted.
    pub async fn preflight(&self) -> Result<()> {
        todo!()
    }

    /// Its run is kept in `home`. Whatever this gives, its key is revoked. After an error something
    /// of it may be alive, until [`settle`] succeeds.
    pub async fn run(&self, _home: &Home, _session: Session) -> Result<Outcome> {
        todo!()
    }
}

/// Succeeds once nothing of a session is alive, whoever started it, and its disposable folders are
/// gone. Says whether its process ever started.
pub async fn settle(_io: &Io, _home: &Home, _run_id: &RunId) -> Result<bool> {
    todo!()
}
