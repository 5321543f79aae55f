//! GitHub and Gitea. Their APIs look alike, but several of GitHub's calls fail silently on Gitea,
//! and in the dangerous direction, so each difference is spelled out where it arises.

mod cache;
mod checks;
mod client;
mod gitea;
mod issues;
mod operator;
mod pulls;
mod trust;
mod wire;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use client::Client;
pub use client::TIMEOUT;
use serde::{Deserialize, Serialize};

use super::{
    Admission, Checks, CommentId, Forge, Issue, IssueNumber, Merging, Proposal, Pull, PullNumber,
    Remark,
};
use crate::Result;
use crate::effect::{Io, Turnstile};
use crate::repo::Sha;
use crate::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    GitHub,
    Gitea,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MergeMethod {
    Squash,
    Merge,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    pub dialect: Dialect,
    /// Of the forge's web pages, with no slash at its end.
    pub url: String,
    /// `owner/name`, in characters that are safe in a path.
    pub repo: String,
    pub base: String,
    pub merge_method: MergeMethod,
    /// How long a commit with no checks is given to get some before it is merged.
    pub checks_grace: Duration,
    /// How long after a write was sent it can still land.
    pub settle_time: Duration,
}

impl Remote {
    pub fn api_url(&self) -> String {
        match (self.dialect, self.url.strip_prefix("https://")) {
            (Dialect::Gitea, _) => format!("{}/api/v1", self.url),
            (Dialect::GitHub, Some(host)) if host == "github.com" || host.ends_with(".ghe.com") => {
                format!("https://api.{host}")
            }
            (Dialect::GitHub, _) => format!("{}/api/v3", self.url),
        }
    }

    pub fn git_url(&self) -> String {
        format!("{}/{}.git", self.url, self.repo)
    }
}

pub struct Hosted {
    remote: Remote,
    client: Client,
    /// The token's account. An app's token has none.
    login: RefCell<Option<String>>,
    /// Gitea removes a label only by its id.
    label_ids: RefCell<BTreeMap<String, u64>>,
    /// When each commit that still has no checks was first asked about.
    unchecked_since: RefCell<BTreeMap<Sha, Instant>>,
    /// Or two changes could both find the base unmoved, and be merged without being checked together.
    one_merge_at_a_time: Turnstile,
}

impl Hosted {
    pub fn new(remote: Remote) -> Hosted {
        let client = Client::new(remote.dialect);
        Hosted {
            remote,
            client,
            login: RefCell::default(),
            label_ids: RefCell::default(),
            unchecked_since: RefCell::default(),
            one_merge_at_a_time: Turnstile::default(),
        }
    }

    /// `path` is below the repository.
    fn url(&self, path: impl std::fmt::Display) -> String {
        format!("{}/repos/{}{path}", self.remote.api_url(), self.remote.repo)
    }
}

fn escaped(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}

impl Forge for Hosted {
    fn settle_time(&self) -> Duration {
        self.remote.settle_time
    }

    async fn prepare(&self, io: &Io, labels: &[String]) -> Result<()> {
        self.check_access(io).await?;
        for label in self.missing_labels(io, labels).await? {
            self.create_label(io, &label).await?;
        }
        Ok(())
    }

    async fn list(&self, io: &Io, labels: &[String]) -> Result<Vec<Issue>> {
        self.labelled(io, labels).await
    }

    async fn get(&self, io: &Io, issue: IssueNumber) -> Result<Option<Issue>> {
        Ok(self.read_issue(io, issue).await?.map(Issue::from))
    }

    async fn admit(&self, io: &Io, issue: IssueNumber, label: &str) -> Result<Admission> {
        self.admission(io, issue, label).await
    }

    async fn corrections(
        &self,
        io: &Io,
        issue: IssueNumber,
        after: CommentId,
    ) -> Result<Vec<Remark>> {
        self.commands(io, issue, after).await
    }

    async fn add_label(
        &self,
        io: &Io,
        issue: IssueNumber,
        label: &str,
    ) -> Result<BTreeSet<String>> {
        self.attach(io, issue, label).await
    }

    async fn remove_label(&self, io: &Io, issue: IssueNumber, label: &str) -> Result<()> {
        self.detach(io, issue, label).await
    }

    async fn post_status(
        &self,
        io: &Io,
        issue: IssueNumber,
        known: Option<CommentId>,
        text: &str,
    ) -> Result<CommentId> {
        self.set_status_comment(io, issue, known, text).await
    }

    async fn close(&self, io: &Io, issue: IssueNumber) -> Result<()> {
        self.set_open(io, issue, false).await
    }

    async fn open_pull(&self, io: &Io, proposal: &Proposal) -> Result<PullNumber> {
        self.propose(io, proposal).await
    }

    async fn pull(&self, io: &Io, pull: PullNumber, after: CommentId) -> Result<Pull> {
        self.follow(io, pull, after).await
    }

    async fn checks(&self, io: &Io, commit: &Sha) -> Result<Checks> {
        self.read_checks(io, commit).await
    }

    async fn post_verdict(&self, io: &Io, commit: &Sha, approved: bool) -> Result<()> {
        self.set_verdict(io, commit, approved).await
    }

    async fn merge(&self, io: &Io, pull: PullNumber, commit: &Sha) -> Result<Merging> {
        self.merge_pinned(io, pull, commit).await
    }
}
