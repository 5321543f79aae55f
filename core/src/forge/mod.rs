//! Where issues, labels and pull requests live.
//!
//! A forge has no compare-and-swap and no transactions. A write that fails may still have landed,
//! or may land later, so no implementation retries one: the driver looks first.

pub mod local;

pub mod hosted;
pub mod text;

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use local::{Local, LocalIssue};

use crate::Result;
use crate::effect::Io;
use crate::repo::Sha;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct IssueNumber(pub u64);

impl fmt::Display for IssueNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullNumber(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommentId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub number: IssueNumber,
    pub open: bool,
    pub title: String,
    pub labels: BTreeSet<String>,
    /// How many comments it has.
    pub comments: u64,
    /// Changes when anything about the issue does.
    pub revision: String,
}

/// What agents are told to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub title: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Someone with write access set the label, on this text.
    Trusted(Request),
    /// The same, but the text may have changed since. This says what to do about that.
    Edited(String),
    /// Why work may not start, and what would let it.
    Refused(String),
}

/// An instruction from someone with write access. Ids rise with time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub id: CommentId,
    pub text: String,
}

/// Its `title` and `body` hold agents' text, which the forge must make inert.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    pub issue: IssueNumber,
    pub branch: String,
    pub title: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pull {
    /// With the writers' requests for changes that come after the given id.
    Open(Vec<Remark>),
    Merged,
    /// By a person, without merging.
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Checks {
    None,
    Pending,
    Green,
    /// What failed.
    Red(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merging {
    Merged,
    /// The branch or the base has moved, or the forge is still making up its mind.
    NotYet,
    /// Why a person has to step in.
    Refused(String),
}

#[expect(async_fn_in_trait, reason = "protocols never leave their thread")]
pub trait Forge {
    /// How long after a write was sent it can still land.
    fn settle_time(&self) -> Duration;

    /// Checks access, and creates whichever of the pipeline's labels are missing.
    async fn prepare(&self, io: &Io, labels: &[String]) -> Result<()>;

    /// The open issues that have any of `labels`. Only a hint: it may be stale.
    async fn list(&self, io: &Io, labels: &[String]) -> Result<Vec<Issue>>;

    /// A fresh read. `None` if the issue has been deleted or moved away.
    async fn get(&self, io: &Io, issue: IssueNumber) -> Result<Option<Issue>>;

    /// Whether the issue's `label` may start work.
    async fn admit(&self, io: &Io, issue: IssueNumber, label: &str) -> Result<Admission>;

    /// Oldest first.
    async fn corrections(
        &self,
        io: &Io,
        issue: IssueNumber,
        after: CommentId,
    ) -> Result<Vec<Remark>>;

    /// Succeeds only if the issue now has the label. Gives all that it has.
    async fn add_label(&self, io: &Io, issue: IssueNumber, label: &str)
    -> Result<BTreeSet<String>>;

    /// Succeeds if the issue no longer has the label, whether or not it did.
    async fn remove_label(&self, io: &Io, issue: IssueNumber, label: &str) -> Result<()>;

    /// Sets the issue's one status comment. Without an id, looks for it before creating it.
    /// `text` is Markdown in which agents' words appear only inside code fences.
    async fn post_status(
        &self,
        io: &Io,
        issue: IssueNumber,
        known: Option<CommentId>,
        text: &str,
    ) -> Result<CommentId>;

    async fn close(&self, io: &Io, issue: IssueNumber) -> Result<()>;

    /// Opens a pull request for the branch, or adopts the one that is open.
    async fn open_pull(&self, io: &Io, proposal: &Proposal) -> Result<PullNumber>;

    async fn pull(&self, io: &Io, pull: PullNumber, after: CommentId) -> Result<Pull>;

    /// The forge's own checks on a commit, read afresh. Our verdict is not one of them.
    async fn checks(&self, io: &Io, commit: &Sha) -> Result<Checks>;

    /// Shows the reviewer's verdict on a commit. Repeating it changes nothing.
    async fn post_verdict(&self, io: &Io, commit: &Sha, approved: bool) -> Result<()>;

    /// Merges the pull request only if its branch is at `commit`.
    async fn merge(&self, io: &Io, pull: PullNumber, commit: &Sha) -> Result<Merging>;
}
