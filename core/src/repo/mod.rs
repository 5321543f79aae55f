//! The code that issues change: commits, a branch for each issue, and its worktree.
//!
//! The driver may die inside any of these calls, so each can be made again, and none destroys work.

mod git;
mod steps;
mod worktree;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use git::{Call, Git, LOCATING_VARIABLES, Origin};

use crate::Result;
use crate::effect::Io;
use crate::forge::IssueNumber;
use crate::round::RunId;

/// A commit's full id. It is hexadecimal, so it can never be taken for an option or a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Sha(String);

impl Sha {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

impl TryFrom<String> for Sha {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Sha, Self::Error> {
        let valid = matches!(text.len(), 40 | 64) && text.bytes().all(|b| b.is_ascii_hexdigit());
        valid.then_some(Sha(text)).ok_or("not a commit id")
    }
}

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

pub fn branch(issue: IssueNumber) -> String {
    format!("pinfold/issue-{issue}")
}

/// Where the origin's branches are now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tips {
    pub base: Sha,
    /// The issue's branch, if the origin has it.
    pub branch: Option<Sha>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckedOut {
    pub path: String,
    /// The worktree did not exist before.
    pub is_new: bool,
    /// Where the uncommitted changes that were in it have been kept, if there were any.
    pub saved_as: Option<String>,
}

/// A merge that an agent has to finish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// A merge commit whose files have conflict markers. It is never published.
    pub marked: Sha,
    pub files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Theirs already has every change of ours, by whatever history, or had and has edited it since.
    Contained,
    /// It does not, and ours already has theirs in its history.
    UpToDate,
    Clean(Sha),
    Conflict(Conflict),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Commit {
    Made(Sha),
    Unchanged,
    /// These files still have conflict markers.
    Unresolved(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// A patch against the base, new files included. It may be cut short.
    pub patch: String,
    /// If it was: where in the worktree the whole of it can be read.
    pub whole_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorktreeState {
    pub branch: String,
    /// Where `head` parted from the base.
    pub base: Sha,
    pub head: Sha,
    /// Of everything that is not ignored, tracked or not.
    pub tree: Sha,
}

#[expect(async_fn_in_trait, reason = "protocols never leave their thread")]
pub trait Repo {
    /// Sets up what is missing, and outwaits whatever an earlier driver left running.
    async fn prepare(&self, io: &Io) -> Result<()>;

    async fn fetch(&self, io: &Io, issue: IssueNumber) -> Result<Tips>;

    /// Makes the issue's worktree match `commit`, leaving ignored files alone.
    async fn check_out(&self, io: &Io, issue: IssueNumber, commit: &Sha) -> Result<CheckedOut>;

    /// Commits the worktree, durably, on top of `start`, which is what was checked out. If that
    /// is a conflict's marked commit, the new one takes its place and its parents.
    async fn commit(
        &self,
        io: &Io,
        issue: IssueNumber,
        start: &Sha,
        conflict: Option<&Conflict>,
        message: &str,
    ) -> Result<Commit>;

    /// Touches no worktree. A commit that it makes is durable.
    async fn merge(&self, io: &Io, ours: &Sha, theirs: &Sha, message: &str) -> Result<Merge>;

    /// What `head`, which is checked out, changes since it parted from `base`.
    async fn change(&self, io: &Io, issue: IssueNumber, base: &Sha, head: &Sha) -> Result<Change>;

    /// Moves the origin's branch for the issue forward to `commit`. It never forces.
    async fn publish(&self, io: &Io, issue: IssueNumber, commit: &Sha) -> Result<()>;

    /// Removes the issue's worktree. Uncommitted changes are kept elsewhere first, and their place
    /// is given. The origin's branch goes too, if it is at `merged`.
    async fn discard(
        &self,
        io: &Io,
        issue: IssueNumber,
        merged: Option<&Sha>,
    ) -> Result<Option<String>>;

    /// Reads the issue's worktree, and changes nothing that another call goes by.
    async fn measure(&self, io: &Io, issue: IssueNumber) -> Result<WorktreeState>;

    /// Makes a private copy of `commit` for one worker, and gives its path.
    async fn lend(&self, io: &Io, worker: &RunId, commit: &Sha) -> Result<String>;

    /// What the worker has changed in its copy of `commit`, new files included.
    async fn patch(&self, io: &Io, worker: &RunId, commit: &Sha) -> Result<Vec<u8>>;

    /// Removes the worker's copy, if there is one.
    async fn take_back(&self, io: &Io, worker: &RunId) -> Result<()>;
}
