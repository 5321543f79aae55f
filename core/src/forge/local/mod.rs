//! A forge that needs no server. An issue is a Markdown file in the operator's checkout, and a pull
//! request is the issue's branch. Whoever can write those files is trusted.

mod document;
mod folder;
mod merge;

use std::collections::BTreeSet;
use std::time::Duration;

pub use document::MAX_BODY_BYTES;
use document::{Document, Part};
use folder::Folder;

use super::{
    Admission, Checks, CommentId, Forge, Issue, IssueNumber, Merging, Proposal, Pull, PullNumber,
    Remark, Request,
};
use crate::effect::{Io, Turnstile};
use crate::repo::{Git, Sha};
use crate::{Error, Result};

/// Within the operator's checkout.
pub const FOLDER: &str = ".pinfold/issues";
/// The status has a file of its own, so it needs no id among the corrections.
const STATUS: CommentId = CommentId(0);

pub struct Local<'a> {
    root: String,
    git: &'a Git,
    folder: Folder,
    merging: Turnstile,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalIssue {
    pub issue: Issue,
    pub body: String,
    /// Oldest first.
    pub corrections: Vec<Remark>,
    pub path: String,
}

/// From 1, and in one spelling only, so that two names never mean the same number.
fn parse_number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with(['0', '+']))
}

/// An issue's file with its state and labels, and an `x` for each byte that anyone wrote in it.
pub(crate) fn blanked(source: &[u8]) -> Option<String> {
    let Document { title, open, labels, corrections, body } = Document::parse("", source).ok()?;
    let blank = |text: String| "x".repeat(text.len());
    let corrections = corrections.into_iter().map(|(id, text)| (id, blank(text))).collect();
    Some(Document { title: blank(title), open, labels, corrections, body: blank(body) }.render())
}

fn check_labels(labels: &[String]) -> Result<BTreeSet<String>> {
    labels.iter().map(|label| Part::Label.check(label)).collect()
}

impl<'a> Local<'a> {
    /// `root` is the operator's checkout, and absolute.
    pub fn new(root: &str, git: &'a Git) -> Local<'a> {
        let folder = Folder::new(path!("{root}/{FOLDER}"));
        Local { root: root.to_owned(), git, folder, merging: Turnstile::default() }
    }

    /// `at_least` keeps the number of an issue whose file was deleted from being used again.
    pub async fn create(
        &self,
        io: &Io,
        title: &str,
        body: &str,
        labels: &[String],
        at_least: IssueNumber,
    ) -> Result<IssueNumber> {
        let (title, body) = (Part::Title.check(title)?, Part::Body.check(body)?);
        let labels = check_labels(labels)?;
        let document = Document { title, open: true, labels, body, ..Document::default() };
        self.folder.create(io, &document, at_least).await
    }

    /// Open and closed issues in order, and what is wrong with each file that cannot be read.
    pub async fn all(&self, io: &Io) -> Result<(Vec<Issue>, Vec<Error>)> {
        let (mut issues, mut errors) = (Vec::new(), Vec::new());
        for found in self.folder.survey(io).await?.into_values() {
            match found {
                Ok(issue) => issues.push(issue),
                Err(error) => errors.push(error),
            }
        }
        Ok((issues, errors))
    }

    pub async fn read(&self, io: &Io, number: IssueNumber) -> Result<LocalIssue> {
        let (issue, Document { body, corrections, .. }) = self.folder.require(io, number).await?;
        let corrections = corrections.into_iter().map(|(id, text)| Remark { id, text }).collect();
        Ok(LocalIssue { issue, body, corrections, path: self.folder.path_of(number) })
    }

    /// In one write. Gives the labels that the issue then has.
    pub async fn relabel(
        &self,
        io: &Io,
        number: IssueNumber,
        add: &[String],
        remove: &[String],
    ) -> Result<BTreeSet<String>> {
        let add = check_labels(add)?;
        let change = |document: &mut Document| {
            document.labels.retain(|label| !remove.contains(label));
            document.labels.extend(add);
            document.labels.clone()
        };
        self.folder.edit(io, number, change).await
    }

    pub async fn correct(&self, io: &Io, number: IssueNumber, text: &str) -> Result<CommentId> {
        let text = Part::Correction.check(text)?;
        // The time keeps ids rising even after earlier corrections have been deleted by hand.
        let now = io.now().await.wall.as_second().unsigned_abs();
        let change = |document: &mut Document| {
            let last = document.corrections.keys().last().map_or(0, |id| id.0);
            let id = CommentId(last.saturating_add(1).max(now));
            document.corrections.insert(id, text);
            id
        };
        self.folder.edit(io, number, change).await
    }

    pub async fn set_open(&self, io: &Io, number: IssueNumber, open: bool) -> Result<()> {
        self.folder.edit(io, number, |document| document.open = open).await
    }
}

impl Forge for Local<'_> {
    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }

    async fn prepare(&self, io: &Io, _: &[String]) -> Result<()> {
        self.folder.locked(io, async |_| Ok(())).await
    }

    /// A broken file might have any label. It is listed, so that `get` is asked and says why.
    async fn list(&self, io: &Io, labels: &[String]) -> Result<Vec<Issue>> {
        let wanted = |(number, found): (IssueNumber, Result<Issue>)| match found {
            Ok(issue) => (issue.open && labels.iter().any(|label| issue.labels.contains(label)))
                .then_some(issue),
            Err(Error { message: revision, .. }) => {
                let (title, labels) = Default::default();
                Some(Issue { number, open: true, title, labels, comments: 0, revision })
            }
        };
        Ok(self.folder.survey(io).await?.into_iter().filter_map(wanted).collect())
    }

    async fn get(&self, io: &Io, issue: IssueNumber) -> Result<Option<Issue>> {
        Ok(self.folder.load(io, issue).await?.map(|(issue, _)| issue))
    }

    async fn admit(&self, io: &Io, issue: IssueNumber, _: &str) -> Result<Admission> {
        let (_, Document { title, body, .. }) = self.folder.require(io, issue).await?;
        Ok(Admission::Trusted(Request { title, body }))
    }

    async fn corrections(
        &self,
        io: &Io,
        issue: IssueNumber,
        after: CommentId,
    ) -> Result<Vec<Remark>> {
        let all = self.read(io, issue).await?.corrections;
        Ok(all.into_iter().filter(|remark| remark.id > after).collect())
    }

    async fn add_label(
        &self,
        io: &Io,
        issue: IssueNumber,
        label: &str,
    ) -> Result<BTreeSet<String>> {
        self.relabel(io, issue, &[label.to_owned()], &[]).await
    }

    async fn remove_label(&self, io: &Io, issue: IssueNumber, label: &str) -> Result<()> {
        self.relabel(io, issue, &[], &[label.to_owned()]).await.map(drop)
    }

    async fn post_status(
        &self,
        io: &Io,
        issue: IssueNumber,
        _: Option<CommentId>,
        text: &str,
    ) -> Result<CommentId> {
        self.folder.set_status(io, issue, text).await.map(|()| STATUS)
    }

    async fn close(&self, io: &Io, issue: IssueNumber) -> Result<()> {
        self.set_open(io, issue, false).await
    }

    async fn open_pull(&self, _: &Io, proposal: &Proposal) -> Result<PullNumber> {
        Ok(PullNumber(proposal.issue.0))
    }

    /// A branch cannot tell a merge from a reset, and a squash leaves no trace on it. The driver
    /// finds its change in the base.
    async fn pull(&self, _: &Io, _: PullNumber, _: CommentId) -> Result<Pull> {
        Ok(Pull::Open(Vec::new()))
    }

    async fn checks(&self, _: &Io, _: &Sha) -> Result<Checks> {
        Ok(Checks::None)
    }

    async fn post_verdict(&self, _: &Io, _: &Sha, _: bool) -> Result<()> {
        Ok(())
    }

    async fn merge(&self, io: &Io, pull: PullNumber, commit: &Sha) -> Result<Merging> {
        self.merging.pass(io, self.fast_forward(io, pull, commit)).await
    }
}
