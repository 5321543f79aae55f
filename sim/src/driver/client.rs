//! Core's `Forge` and `Repo`, as requests that the workload answers one step at a time.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use pinfold_core::Result;
use pinfold_core::driver::state::Stage;
use pinfold_core::effect::Io;
use pinfold_core::forge::{
    Admission, Checks, CommentId, Forge, Issue, IssueNumber, Merging, Proposal, Pull, PullNumber,
    Remark,
};
use pinfold_core::repo::{
    Change, CheckedOut, Commit, Conflict, Merge, Repo, Sha, Tips, WorktreeState,
};
use pinfold_core::round::RunId;

use super::forge;
use super::git::{CommitId, CopyId};
use super::project::{self, LABEL_PREFIX};
use crate::call::Call;
use crate::step::Verb;

/// What the method that asked returns.
pub type Response = Result<Box<dyn Any>>;

/// A number is an issue's.
#[derive(Clone, Copy, Debug)]
pub enum Request {
    Prepare,
    List,
    Get(u64),
    Admit(u64),
    Corrections(u64, CommentId),
    AddLabel(u64, Stage),
    RemoveLabel(u64, Stage),
    PostStatus(u64, Option<CommentId>),
    Close(u64),
    OpenPull(u64),
    Pull(PullNumber),
    Checks(CommitId),
    PostVerdict,
    MergePull(PullNumber, CommitId),
    Fetch(u64),
    CheckOut(u64, CommitId),
    /// On top of this commit, and whether that is a conflict's.
    Commit(u64, CommitId, bool),
    Merge(CommitId, CommitId),
    Diff(u64, CommitId),
    Push(u64, CommitId),
    Discard(u64, Option<CommitId>),
    Measure(u64),
    Lend(CopyId, CommitId),
    Patch(CopyId, CommitId),
    TakeBack(CopyId),
}

impl Request {
    /// Its verb, and the issue that it is about if it names one.
    pub fn about(self) -> (Verb, Option<u64>) {
        match self {
            Request::Prepare => (Verb::Prepare, None),
            Request::List => (Verb::ListIssues, None),
            Request::Get(issue) => (Verb::GetIssue, Some(issue)),
            Request::Admit(issue) => (Verb::Admit, Some(issue)),
            Request::Corrections(issue, _) => (Verb::GetCorrections, Some(issue)),
            Request::AddLabel(issue, _) => (Verb::AddLabel, Some(issue)),
            Request::RemoveLabel(issue, _) => (Verb::RemoveLabel, Some(issue)),
            Request::PostStatus(issue, _) => (Verb::PostStatus, Some(issue)),
            Request::Close(issue) => (Verb::CloseIssue, Some(issue)),
            Request::OpenPull(issue) => (Verb::OpenPull, Some(issue)),
            Request::Pull(pull) => (Verb::GetPull, Some(forge::issue_of(pull))),
            Request::Checks(_) => (Verb::GetChecks, None),
            Request::PostVerdict => (Verb::PostVerdict, None),
            Request::MergePull(pull, _) => (Verb::MergePull, Some(forge::issue_of(pull))),
            Request::Fetch(issue) => (Verb::Fetch, Some(issue)),
            Request::CheckOut(issue, _) => (Verb::CheckOut, Some(issue)),
            Request::Commit(issue, ..) => (Verb::Commit, Some(issue)),
            Request::Merge(..) => (Verb::Merge, None),
            Request::Diff(issue, _) => (Verb::Diff, Some(issue)),
            Request::Push(issue, _) => (Verb::Push, Some(issue)),
            Request::Discard(issue, _) => (Verb::Discard, Some(issue)),
            Request::Measure(issue) => (Verb::Measure, Some(issue)),
            Request::Lend(..) => (Verb::Lend, None),
            Request::Patch(..) => (Verb::Patch, None),
            Request::TakeBack(_) => (Verb::TakeBack, None),
        }
    }
}

/// Every call of a simulation, by number, with its response until that is collected.
pub type Calls = Rc<RefCell<Vec<(Request, Option<Response>)>>>;

pub struct Client {
    pub calls: Calls,
    pub settle_time: Duration,
}

impl Client {
    async fn call<T: 'static>(&self, io: &Io, request: Request) -> Result<T> {
        let (verb, issue) = request.about();
        let subject = match request {
            Request::AddLabel(_, stage) | Request::RemoveLabel(_, stage) => stage.to_string(),
            _ => issue.map(|issue| issue.to_string()).unwrap_or_default(),
        };
        let number = self.calls.borrow().len();
        self.calls.borrow_mut().push((request, None));
        let _ = io.all([Call::effect(verb, number, subject)]).await;
        let response = self.calls.borrow_mut()[number].1.take().expect("the call was served");
        Ok(*response?.downcast().expect("a request has one type of response"))
    }
}

fn stage(label: &str) -> Stage {
    let stages = Stage::among(&[label.to_owned()].into(), LABEL_PREFIX);
    stages.first().copied().expect("the driver writes only the pipeline's labels")
}

impl Forge for Client {
    fn settle_time(&self) -> Duration {
        self.settle_time
    }

    async fn prepare(&self, io: &Io, _labels: &[String]) -> Result<()> {
        self.call(io, Request::Prepare).await
    }

    async fn list(&self, io: &Io, labels: &[String]) -> Result<Vec<Issue>> {
        let mut open: Vec<Issue> = self.call(io, Request::List).await?;
        open.retain(|issue| labels.iter().any(|label| issue.labels.contains(label)));
        Ok(open)
    }

    async fn get(&self, io: &Io, issue: IssueNumber) -> Result<Option<Issue>> {
        self.call(io, Request::Get(issue.0)).await.map(Some)
    }

    async fn admit(&self, io: &Io, issue: IssueNumber, _label: &str) -> Result<Admission> {
        self.call(io, Request::Admit(issue.0)).await
    }

    async fn corrections(
        &self,
        io: &Io,
        issue: IssueNumber,
        after: CommentId,
    ) -> Result<Vec<Remark>> {
        self.call(io, Request::Corrections(issue.0, after)).await
    }

    async fn add_label(
        &self,
        io: &Io,
        issue: IssueNumber,
        label: &str,
    ) -> Result<BTreeSet<String>> {
        let now: Issue = self.call(io, Request::AddLabel(issue.0, stage(label))).await?;
        Ok(now.labels)
    }

    async fn remove_label(&self, io: &Io, issue: IssueNumber, label: &str) -> Result<()> {
        self.call(io, Request::RemoveLabel(issue.0, stage(label))).await
    }

    async fn post_status(
        &self,
        io: &Io,
        issue: IssueNumber,
        known: Option<CommentId>,
        _text: &str,
    ) -> Result<CommentId> {
        self.call(io, Request::PostStatus(issue.0, known)).await
    }

    async fn close(&self, io: &Io, issue: IssueNumber) -> Result<()> {
        self.call(io, Request::Close(issue.0)).await
    }

    async fn open_pull(&self, io: &Io, proposal: &Proposal) -> Result<PullNumber> {
        self.call(io, Request::OpenPull(proposal.issue.0)).await
    }

    async fn pull(&self, io: &Io, pull: PullNumber, _after: CommentId) -> Result<Pull> {
        self.call(io, Request::Pull(pull)).await
    }

    async fn checks(&self, io: &Io, commit: &Sha) -> Result<Checks> {
        self.call(io, Request::Checks(commit.into())).await
    }

    async fn post_verdict(&self, io: &Io, _commit: &Sha, _approved: bool) -> Result<()> {
        self.call(io, Request::PostVerdict).await
    }

    async fn merge(&self, io: &Io, pull: PullNumber, commit: &Sha) -> Result<Merging> {
        self.call(io, Request::MergePull(pull, commit.into())).await
    }
}

impl Repo for Client {
    async fn prepare(&self, _io: &Io) -> Result<()> {
        Ok(())
    }

    async fn fetch(&self, io: &Io, issue: IssueNumber) -> Result<Tips> {
        self.call(io, Request::Fetch(issue.0)).await
    }

    async fn check_out(&self, io: &Io, issue: IssueNumber, commit: &Sha) -> Result<CheckedOut> {
        let is_new = self.call(io, Request::CheckOut(issue.0, commit.into())).await?;
        Ok(CheckedOut { path: project::worktree(issue.0), is_new, saved_as: None })
    }

    async fn commit(
        &self,
        io: &Io,
        issue: IssueNumber,
        start: &Sha,
        conflict: Option<&Conflict>,
        _message: &str,
    ) -> Result<Commit> {
        let resolves = conflict.is_some_and(|conflict| conflict.marked == *start);
        self.call(io, Request::Commit(issue.0, start.into(), resolves)).await
    }

    async fn merge(&self, io: &Io, ours: &Sha, theirs: &Sha, _message: &str) -> Result<Merge> {
        self.call(io, Request::Merge(ours.into(), theirs.into())).await
    }

    async fn change(&self, io: &Io, issue: IssueNumber, _: &Sha, head: &Sha) -> Result<Change> {
        let patch = self.call(io, Request::Diff(issue.0, head.into())).await?;
        Ok(Change { patch, whole_at: None })
    }

    async fn publish(&self, io: &Io, issue: IssueNumber, commit: &Sha) -> Result<()> {
        self.call(io, Request::Push(issue.0, commit.into())).await
    }

    async fn discard(
        &self,
        io: &Io,
        issue: IssueNumber,
        merged: Option<&Sha>,
    ) -> Result<Option<String>> {
        self.call::<()>(io, Request::Discard(issue.0, merged.map(CommitId::from))).await?;
        Ok(None)
    }

    async fn measure(&self, io: &Io, issue: IssueNumber) -> Result<WorktreeState> {
        self.call(io, Request::Measure(issue.0)).await
    }

    async fn lend(&self, io: &Io, worker: &RunId, commit: &Sha) -> Result<String> {
        self.call(io, Request::Lend(worker.into(), commit.into())).await
    }

    async fn patch(&self, io: &Io, worker: &RunId, commit: &Sha) -> Result<Vec<u8>> {
        self.call(io, Request::Patch(worker.into(), commit.into())).await
    }

    async fn take_back(&self, io: &Io, worker: &RunId) -> Result<()> {
        self.call(io, Request::TakeBack(worker.into())).await
    }
}
