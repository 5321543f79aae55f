//! All that the director can do to the world.

use serde::{Deserialize, Serialize};

use super::Dials;
use super::fence::Footing;
use super::record::{Observation, Record};
use crate::driver::ledger::Ledger;
use crate::driver::state::State;
use crate::forge::IssueNumber;
use crate::mark::Mark;
use crate::repo::{Sha, WorktreeState};
use crate::round::RunId;
use crate::sandbox::{Outcome, Session};
use crate::time::Timestamp;
use crate::{Error, Result};

/// An issue as it is now.
pub struct Live {
    pub state: State,
    /// With no reading of the worktree.
    pub footing: Footing,
}

/// Why a boundary got no turn. Declines are counted, and never written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decline {
    Stopped,
    Disabled,
    SpendCeilingReached,
    NotABoundary,
    /// The sandbox is not verified, or the director's records cannot be read.
    Detached,
    /// The issue moved on faster than the director could follow.
    Overtaken,
}

pub enum Tidings<'a> {
    Attached,
    Detached(&'a Error),
    Declined(Decline),
    /// It is durable.
    Observed(IssueNumber, &'a Observation),
    Failed(IssueNumber, &'a Error),
}

#[expect(async_fn_in_trait, reason = "protocols never leave their thread")]
pub trait Host {
    async fn now(&self) -> Timestamp;
    async fn new_spawn_id(&self) -> RunId;
    async fn dials(&self) -> Dials;
    fn is_stopping(&self) -> bool;
    fn tell(&self, tidings: Tidings<'_>);
    fn mark(&self, mark: Mark);

    /// As its ledger has it.
    async fn state(&self, issue: IssueNumber) -> Result<State>;
    /// Fresh reads of the ledger and of the forge.
    async fn look(&self, issue: IssueNumber) -> Result<Live>;
    async fn measure(&self, issue: IssueNumber) -> Result<WorktreeState>;
    async fn plan(&self, ledger: &Ledger) -> Result<Option<String>>;
    async fn diff(&self, issue: IssueNumber, worktree: &WorktreeState) -> Result<String>;
    async fn ci_is_green(&self, ledger: &Ledger, head: &Sha) -> Result<bool>;
    fn check_command(&self) -> Option<String>;

    /// Fails unless the installed CLI is one that the probe has verified. Once a session has shown
    /// otherwise, it fails until there is new evidence.
    async fn check_sandbox(&self, dials: &Dials) -> Result<()>;
    async fn run(&self, issue: IssueNumber, dials: &Dials, session: Session) -> Result<Outcome>;
    async fn lend(&self, spawn: &RunId, commit: &Sha) -> Result<String>;
    async fn patch(&self, spawn: &RunId, commit: &Sha) -> Result<Vec<u8>>;
    /// Succeeds once nothing of the spawn is alive and its copy is gone. Says whether it ever ran.
    async fn settle(&self, issue: IssueNumber, spawn: &RunId) -> Result<bool>;

    /// The issues that the director has a record of.
    async fn issues(&self) -> Result<Vec<IssueNumber>>;
    async fn load(&self, issue: IssueNumber) -> Result<Record>;
    /// This and `keep` are durable, and write only in the director's own directory.
    async fn save(&self, record: &Record) -> Result<()>;
    async fn keep(&self, issue: IssueNumber, name: &str, artifact: Vec<u8>) -> Result<()>;
}
