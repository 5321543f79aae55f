//! From a change to a merge. Each step is derived from what the ledger knows of the head commit,
//! so a new head, by whoever made it, repeats exactly the steps that it invalidates.

use super::board::Standing;
use super::config::MergePolicy;
use super::ledger::{Move, Setback};
use super::state::{Job, Phase, State};
use super::turn::{Step, Turn};
use crate::forge::{Checks, Forge, Merging, Proposal, Pull, PullNumber};
use crate::mark::Mark;
use crate::quote::clip;
use crate::repo::{self, Conflict, Merge, Repo, Sha, Tips};
use crate::{Error, Result};

const MAX_CONFLICTS: u32 = 5;
/// A change that waits for a person is looked at once in this many polls.
const POLLS_PER_LOOK: u32 = 5;

impl<F: Forge, R: Repo> Turn<'_, F, R> {
    pub(super) async fn review_step(&mut self) -> Result<Step> {
        if let Some(step) = self.follow_pull().await? {
            return Ok(step);
        }
        if !self.book.guidance.pending().is_empty() {
            return Ok(self.go(Move::to(State::Ready, "a person sent a correction")));
        }
        let base = self.follow_branch().await?;
        if let Some(step) = self.merge_base(base).await? {
            return Ok(step);
        }
        let head = self.book.work.head.clone().expect("there is a head to merge the base into");
        let pull = self.publish(&head).await?;
        if self.config.check.is_some() && self.book.work.checked.as_ref() != Some(&head) {
            return Ok(Step::Run(Job::Check, Some(head)));
        }
        let checks = self.forge.checks(self.io, &head).await?;
        self.book.work.pending_since.take_if(|_| checks != Checks::Pending);
        let is_green = match checks {
            Checks::Green => true,
            Checks::None => self.config.check.is_some(),
            Checks::Pending => return Ok(self.await_checks().await),
            Checks::Red(failures) => {
                self.diagnose(&failures).await;
                return Ok(Step::Again);
            }
        };
        if self.book.work.approved.as_ref() != Some(&head) {
            return Ok(Step::Run(Job::Agent(Phase::Review), Some(head)));
        }
        match self.config.merge {
            MergePolicy::Auto if is_green => self.merge(pull, &head).await,
            MergePolicy::Auto => {
                Ok(self.park("it is approved, but no check has passed it", true).await)
            }
            MergePolicy::Manual => {
                Ok(self.park("it is approved, and waits to be merged", true).await)
            }
        }
    }

    /// A check that nothing will ever finish needs a person, though it is still followed.
    async fn await_checks(&mut self) -> Step {
        let now = self.io.now().await.wall;
        self.book.work.pending_since.get_or_insert(now);
        if self.book.work.awaits_checks(self.config.script_timeout_seconds, now) {
            return self.park("its checks are running", false).await;
        }
        self.park("its checks have been pending for longer than script_timeout", true).await
    }

    /// Follows whatever a person has done to the pull request.
    async fn follow_pull(&mut self) -> Result<Option<Step>> {
        let Some(pull) = self.book.work.pull else { return Ok(None) };
        if let Some((commit, approved)) = &self.book.work.unposted_verdict {
            self.forge.post_verdict(self.io, commit, *approved).await?;
            self.book.work.unposted_verdict = None;
        }
        match self.forge.pull(self.io, pull, self.book.guidance.last_change_request).await? {
            Pull::Merged => Ok(Some(self.end(State::Merged, "its pull request was merged").await)),
            Pull::Closed => {
                self.book.work.pull = None;
                Ok(Some(self.go(Move::to(State::HitlWait, "its pull request was closed"))))
            }
            Pull::Open(requests) => {
                for request in requests {
                    self.book.guidance.last_change_request = request.id;
                    self.book.take_correction(request.text, self.io.now().await.wall);
                }
                Ok(None)
            }
        }
    }

    /// Takes in what a person has pushed to the issue's branch. Gives the base's tip.
    pub(super) async fn follow_branch(&mut self) -> Result<Sha> {
        let tips = self.repo.fetch(self.io, self.book.number).await?;
        let work = &self.book.work;
        if work.conflict.is_some() || tips.branch == work.published {
            return Ok(tips.base);
        }
        // People delete a branch once they have merged it, which does not undo its publication.
        if let (None, Some(published)) = (&tips.branch, &work.published)
            && self.repo.merge(self.io, published, &tips.base, "Compare").await? == Merge::Contained
        {
            return Ok(tips.base);
        }
        if self.was_emptied(&tips).await? {
            self.book.work.published = None;
            return Ok(tips.base);
        }
        let work = &self.book.work;
        if let Some(pushed) = tips.branch.as_ref().filter(|&tip| Some(tip) != work.head.as_ref()) {
            self.io.mark(Mark::PushFollowed);
            let merged = match work.head.as_ref().filter(|_| work.head != work.published) {
                Some(ours) => {
                    self.repo.merge(self.io, ours, pushed, "Merge the pushed commits").await?
                }
                None => Merge::Contained,
            };
            let now = self.io.now().await.wall;
            match merged {
                Merge::UpToDate => {}
                Merge::Contained => self.book.advance(pushed.clone(), "a person pushed", now),
                Merge::Clean(commit) => self.book.advance(commit, "a person pushed", now),
                Merge::Conflict(conflict) => self.book.work.conflict = Some(conflict),
            }
        }
        self.book.work.published = tips.branch;
        Ok(tips.base)
    }

    /// Whether the branch has been reset to something that changes nothing, with our change still
    /// to be merged. That counts as deleting it. A conflict suggests a change merged with edits.
    async fn was_emptied(&self, tips: &Tips) -> Result<bool> {
        let (Some(tip), Some(published)) = (&tips.branch, &self.book.work.published) else {
            return Ok(false);
        };
        let compare = async |commit| self.repo.merge(self.io, commit, &tips.base, "Compare").await;
        Ok(Some(tip) != self.book.work.head.as_ref()
            && compare(tip).await? == Merge::Contained
            && matches!(compare(published).await?, Merge::Clean(_) | Merge::UpToDate))
    }

    /// Gives a step unless the head now has the base in it.
    async fn merge_base(&mut self, base: Sha) -> Result<Option<Step>> {
        let work = &self.book.work;
        let Some(head) = work.head.clone() else {
            return Ok(Some(self.go(Move::to(State::Ready, "there is no change to review yet"))));
        };
        let merged = match &work.conflict {
            Some(conflict) => Merge::Conflict(conflict.clone()),
            None if work.base.as_ref() == Some(&base) => return Ok(None),
            None => {
                let message =
                    format!("Merge issue {} with {}", self.book.number, self.config.forge.base);
                self.repo.merge(self.io, &head, &base, &message).await?
            }
        };
        match merged {
            Merge::UpToDate => {}
            Merge::Contained if work.published == work.head => {
                return Ok(Some(self.end(State::Merged, "its change is in the base").await));
            }
            Merge::Contained => {
                return Ok(Some(
                    self.go(Move::to(State::HitlWait, "its branch changes nothing in the base")),
                ));
            }
            Merge::Conflict(conflict) => return Ok(Some(self.send_back(conflict))),
            Merge::Clean(commit) => {
                self.io.mark(Mark::BaseMerged);
                // The driver made this commit itself, so it needs new checks but no new review.
                if work.approved == work.head {
                    self.book.work.approved = Some(commit.clone());
                    self.book.work.unposted_verdict = Some((commit.clone(), true));
                }
                self.book.advance(commit, "the base moved", self.io.now().await.wall);
            }
        }
        self.book.work.base = Some(base);
        Ok(None)
    }

    fn send_back(&mut self, conflict: Conflict) -> Step {
        self.io.mark(Mark::BaseConflicted);
        let reason = format!("it conflicts in {}", clip(&conflict.files.join(", "), 500));
        self.book.work.conflict = Some(conflict);
        let to = if self.book.patience.conflicts < MAX_CONFLICTS {
            State::Ready
        } else {
            State::HitlWait
        };
        self.go(Move { to, reason, setback: Some(Setback::Conflict) })
    }

    async fn publish(&mut self, head: &Sha) -> Result<PullNumber> {
        let (io, issue) = (self.io, self.book.number);
        if self.book.work.published.as_ref() != Some(head) {
            // Otherwise, after a crash, our own commit would look like a person's.
            self.book.save().await?;
            self.repo.publish(io, issue, head).await?;
            self.book.work.published = Some(head.clone());
        }
        if let Some(pull) = self.book.work.pull {
            return Ok(pull);
        }
        let (title, body) = (self.book.request.title.clone(), self.book.work.summary.clone());
        let proposal =
            Proposal { issue, branch: repo::branch(issue), title, body: body.unwrap_or_default() };
        Ok(*self.book.work.pull.insert(self.forge.open_pull(io, &proposal).await?))
    }

    async fn merge(&mut self, pull: PullNumber, head: &Sha) -> Result<Step> {
        self.book.save().await?;
        match self.forge.merge(self.io, pull, head).await? {
            Merging::Merged => {
                Ok(self.end(State::Merged, "it was approved, and its checks passed").await)
            }
            Merging::Refused(why) => {
                Ok(self.park(&format!("it cannot be merged: {why}"), true).await)
            }
            Merging::NotYet if !std::mem::replace(&mut self.merge_tried, true) => Ok(Step::Again),
            Merging::NotYet => Err(Error::unavailable("the forge is not ready to merge it")),
        }
    }

    /// A merge can close its issue before the driver has heard of it.
    pub(super) async fn end_closed(&mut self) -> Result<()> {
        let (io, work) = (self.io, &self.book.work);
        let mut merged = false;
        if let Some(pull) = work.pull {
            merged = self.forge.pull(io, pull, self.book.guidance.last_change_request).await?
                == Pull::Merged;
        }
        if let Some(published) = work.published.as_ref().filter(|_| !merged) {
            let base = self.repo.fetch(io, self.book.number).await?.base;
            merged = self.repo.merge(io, published, &base, "Compare").await? == Merge::Contained;
        }
        let (state, reason) = if merged {
            (State::Merged, "its change is in the base")
        } else {
            (State::Closed, "a person closed it")
        };
        self.end(state, reason).await;
        Ok(())
    }

    pub(super) async fn diagnose(&mut self, failures: &str) {
        self.book.guidance.feedback = Some(format!("A check failed:\n\n{failures}"));
        self.book.enter(State::Diagnose, "a check failed", self.io.now().await.wall);
    }

    fn go(&mut self, next: Move) -> Step {
        self.book.next = Some(next);
        Step::Again
    }

    async fn end(&mut self, state: State, reason: &str) -> Step {
        self.book.next = None;
        self.book.enter(state, reason, self.io.now().await.wall);
        Step::Again
    }

    async fn park(&mut self, reason: &str, for_person: bool) -> Step {
        self.book.enter(State::Parked, reason, self.io.now().await.wall);
        let polls = if for_person { POLLS_PER_LOOK } else { 1 };
        Step::Rest(Standing::Waiting { for_person, look_in: Some(self.config.forge.poll * polls) })
    }
}
