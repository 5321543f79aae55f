//! Each step that the driver asks of a repository, as git commands.

use super::git::{Git, failed, remove_stale_locks};
use super::{Change, CheckedOut, Commit, Conflict, Merge, Repo, Sha, Tips, WorktreeState, branch};
use crate::durable::Batch;
use crate::effect::{Errno, Fd, Io};
use crate::error::Context;
use crate::forge::IssueNumber;
use crate::round::RunId;
use crate::{Error, Result};

const SQUASH_CANDIDATES: usize = 32;

impl Repo for Git {
    async fn prepare(&self, io: &Io) -> Result<()> {
        self.outwait_predecessor(io).await?;
        let path = self.repo_path();
        remove_stale_locks(io, &path).await.doing(format_args!("tidy {path}"))?;
        self.call_in("/", &["init", "--quiet", "--bare", "--template=", &path]).text(io).await?;
        self.fetch(io, IssueNumber(0)).await.map(drop)
    }

    async fn fetch(&self, io: &Io, issue: IssueNumber) -> Result<Tips> {
        let (base, ours) = (
            format!("+refs/heads/{}:refs/origin/base", self.base),
            format!("refs/origin/{}", branch(issue)),
        );
        // Only a pattern may match nothing.
        let branch = format!("+refs/heads/{}*:{ours}*", branch(issue));
        let refspecs = [base.as_str(), &branch];
        let options = [
            "--no-tags",
            "--prune",
            "--update-shallow",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
        ];
        let fetching = async {
            self.pack_refs_if_due(io).await;
            self.call_origin("fetch", &options, &refspecs).text(io).await?;
            // A plain name would match the refs below it too. They come in the order of their names.
            let (start, last) = ours.split_at(ours.len() - 1);
            let exact = format!("{start}[{last}]");
            self.call(&["for-each-ref", "--format=%(objectname)", "refs/origin/base", &exact])
                .text(io)
                .await
        };
        let listed = self.fetching.pass(io, fetching).await?;
        let mut tips = listed.lines().filter_map(|line| Sha::try_from(line.to_owned()).ok());
        let base = tips.next().ok_or_else(|| failed("fetch", "it did not bring the base"))?;
        Ok(Tips { base, branch: tips.next() })
    }

    async fn check_out(&self, io: &Io, issue: IssueNumber, commit: &Sha) -> Result<CheckedOut> {
        self.worktree(io, issue).check_out(commit).await
    }

    async fn commit(
        &self,
        io: &Io,
        issue: IssueNumber,
        start: &Sha,
        conflict: Option<&Conflict>,
        message: &str,
    ) -> Result<Commit> {
        self.worktree(io, issue).commit(start, conflict, message).await
    }

    async fn merge(&self, io: &Io, ours: &Sha, theirs: &Sha, message: &str) -> Result<Merge> {
        let (ours, theirs) = (ours.as_str(), theirs.as_str());
        let Trial { tree, conflicts } = self.try_merge(io, ours, theirs).await?;
        let is_contained = match conflicts.as_deref() {
            None => tree == self.tree_of(io, theirs).await?,
            Some([file, ..]) => self.was_contained(io, ours, theirs, file).await?,
            Some([]) => false,
        };
        if is_contained {
            return Ok(Merge::Contained);
        } else if self.call(&["merge-base", "--is-ancestor", theirs, ours]).verdict(io).await?.0 {
            return Ok(Merge::UpToDate);
        }
        // Theirs comes first, so that a base which is fast-forwarded to this keeps its own line.
        let commit = self.commit_tree(io, &tree, &[theirs, ours], message).await?;
        Ok(match conflicts {
            None => Merge::Clean(commit),
            Some(files) => Merge::Conflict(Conflict { marked: commit, files }),
        })
    }

    async fn change(&self, io: &Io, issue: IssueNumber, base: &Sha, head: &Sha) -> Result<Change> {
        self.worktree(io, issue).change(base, head).await
    }

    async fn publish(&self, io: &Io, issue: IssueNumber, commit: &Sha) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/{}", branch(issue));
        match self.call_origin("push", &[], &[&refspec]).text(io).await {
            Err(error) if error.message.contains("refusing to update checked out branch") => {
                let problem = format!("`{}` has a new commit, and is checked out", branch(issue));
                Err(Error::unavailable(problem).hint("switch that checkout to another branch"))
            }
            pushed => pushed.map(drop),
        }
    }

    async fn discard(
        &self,
        io: &Io,
        issue: IssueNumber,
        merged: Option<&Sha>,
    ) -> Result<Option<String>> {
        if let Some(merged) = merged {
            let name = format!("refs/heads/{}", branch(issue));
            let lease = format!("--force-with-lease={name}:{merged}");
            // A branch that has moved, is checked out or is gone already is left as it is.
            self.call_origin("push", &[&lease], &[&format!(":{name}")]).outcome(io).await?;
        }
        // No later fetch would prune it, and every ref slows each one down.
        let forget = self.call(&["update-ref", "-d", &format!("refs/origin/{}", branch(issue))]);
        self.fetching.pass(io, forget.outcome(io)).await?;
        self.worktree(io, issue).discard().await
    }

    async fn measure(&self, io: &Io, issue: IssueNumber) -> Result<WorktreeState> {
        self.worktree(io, issue).measure().await
    }

    async fn lend(&self, io: &Io, worker: &RunId, commit: &Sha) -> Result<String> {
        Ok(self.copy(io, worker).check_out(commit).await?.path)
    }

    async fn patch(&self, io: &Io, worker: &RunId, commit: &Sha) -> Result<Vec<u8>> {
        self.copy(io, worker).patch(commit).await
    }

    async fn take_back(&self, io: &Io, worker: &RunId) -> Result<()> {
        self.copy(io, worker).erase().await?;
        // Once its worker is on record as closed, nobody would come back for it.
        let (mut batch, copies) = (Batch::default(), path!("{}/worktrees", self.state_dir));
        let added = batch.add_path(io, Fd::ROOT, &copies).await.or_else(Errno::NOT_FOUND.is_fine());
        added.and(batch.finish(io).await).doing(format_args!("sync {copies}"))
    }
}

struct Trial {
    tree: Sha,
    /// `None` if it is clean.
    conflicts: Option<Vec<String>>,
}

impl Git {
    async fn try_merge(&self, io: &Io, ours: &str, theirs: &str) -> Result<Trial> {
        let args =
            ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
        let (is_clean, listed) = self.call(&args).verdict(io).await?;
        let mut fields = listed.split_terminator('\0').map(str::to_owned);
        let tree = Sha::try_from(fields.next().unwrap_or_default())
            .map_err(|why| failed("merge-tree", why))?;
        Ok(Trial { tree, conflicts: (!is_clean).then(|| fields.collect()) })
    }

    /// A change that was squashed conflicts with later edits to its lines. The squash is then one
    /// of the first commits of theirs to touch the `file` that conflicts.
    async fn was_contained(&self, io: &Io, ours: &str, theirs: &str, file: &str) -> Result<bool> {
        let (range, file) = (format!("{ours}..{theirs}"), format!(":(literal){file}"));
        let commits = self.call(&["rev-list", "--reverse", &range, "--", &file]).text(io).await?;
        for commit in commits.lines().take(SQUASH_CANDIDATES) {
            let trial = self.try_merge(io, ours, commit).await?;
            if trial.conflicts.is_none() && trial.tree == self.tree_of(io, commit).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
