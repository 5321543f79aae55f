//! Fast-forwards the base in the operator's own repository.

use super::Local;
use crate::Result;
use crate::effect::Io;
use crate::forge::{IssueNumber, Merging, PullNumber};
use crate::repo::{self, Sha};

impl Local<'_> {
    fn base_ref(&self) -> String {
        format!("refs/heads/{}", self.git.base)
    }

    async fn tip(&self, io: &Io, pull: PullNumber) -> Result<Option<Sha>> {
        let name = format!("refs/heads/{}", repo::branch(IssueNumber(pull.0)));
        let call = self.git.call_in(&self.root, &["rev-parse", "--quiet", "--verify", &name]);
        Ok(call.verdict(io).await?.1.try_into().ok())
    }

    async fn is_ancestor(&self, io: &Io, older: &str, newer: &str) -> Result<bool> {
        let call = self.git.call_in(&self.root, &["merge-base", "--is-ancestor", older, newer]);
        Ok(call.verdict(io).await?.0)
    }

    pub(super) async fn fast_forward(
        &self,
        io: &Io,
        pull: PullNumber,
        commit: &Sha,
    ) -> Result<Merging> {
        let (git, base) = (self.git, self.base_ref());
        if self.tip(io, pull).await?.as_ref() != Some(commit) {
            return Ok(Merging::NotYet);
        } else if !self.is_ancestor(io, &base, commit.as_str()).await? {
            let is_merged = self.is_ancestor(io, commit.as_str(), &base).await?;
            return Ok(if is_merged { Merging::Merged } else { Merging::NotYet });
        }
        // Either command refuses, and changes nothing, rather than lose a commit or a file.
        let (commit, refspec) = (commit.as_str(), format!("{commit}:{base}"));
        let call = match self.checkout_of(io, &base).await? {
            Some(checkout) => git.call_in(
                &checkout,
                &["merge", "--quiet", "--ff-only", "--no-squash", "--no-overwrite-ignore", commit],
            ),
            None => git.call_in(
                &self.root,
                &[
                    "fetch",
                    "--no-tags",
                    "--no-write-fetch-head",
                    "--no-recurse-submodules",
                    ".",
                    &refspec,
                ],
            ),
        };
        Ok(match call.outcome(io).await? {
            (0, ..) => Merging::Merged,
            (_, _, why) => Merging::Refused(why),
        })
    }

    /// The worktree that has `branch` checked out.
    async fn checkout_of(&self, io: &Io, branch: &str) -> Result<Option<String>> {
        let call = self.git.call_in(&self.root, &["worktree", "list", "--porcelain", "-z"]);
        let (listed, wanted) = (call.text(io).await?, format!("branch {branch}"));
        let found = listed.split("\0\0").find(|entry| entry.split('\0').any(|line| line == wanted));
        Ok(found
            .and_then(|entry| Some(entry.split('\0').next()?.strip_prefix("worktree ")?.into())))
    }
}
