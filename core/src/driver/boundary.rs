//! The only code that writes a label: the boundary transaction, and its recovery.
//!
//! There is one routine for both. Every turn begins by reading the labels and resolving whatever
//! the last one left, so a crash, a lost reply and a person's drag all take the same path.

use super::ledger::{Move, Setback};
use super::reconcile::{self, Reading};
use super::state::{Band, Stage, Stages, State};
use super::turn::Turn;
use crate::Result;
use crate::forge::{Forge, Issue};
use crate::mark::Mark;
use crate::repo::Repo;
use crate::time::Timestamp;

impl<F: Forge, R: Repo> Turn<'_, F, R> {
    /// Brings the ledger into line with a fresh read of the issue, then removes what is owed.
    /// Any write that was in doubt must have had its time to land.
    pub(super) async fn reconcile(&mut self) -> Result<()> {
        let labels = self.stages();
        let now = self.io.now().await.wall;
        if let Some(to) = self.book.intent.take() {
            self.io.mark(if labels.contains(&to) {
                Mark::IntentLanded
            } else {
                Mark::IntentDiscarded
            });
            if labels.contains(&to) {
                self.book.commit(now);
            }
        }
        let is_open = self.issue.as_ref().is_some_and(|issue| issue.open);
        let state = self.book.state();
        if !state.has_ended() && !is_open {
            self.end_closed().await?;
        } else if !state.has_ended() {
            self.follow_labels(&labels, now);
        } else if let Some(&label) = labels.last()
            && is_open
            && (self.book.wound_up || state == State::Closed)
        {
            self.io.mark(Mark::IssueRevived);
            self.book.adopt(label, now);
        }
        let book = &mut *self.book;
        let ended = book.state().has_ended();
        let strays = labels.into_iter().filter(|&label| ended || label != book.stage);
        book.owed = strays.filter(|_| !book.wound_up).collect();
        if let Some(issue) = &self.issue {
            book.queue.band = Band::of(&issue.labels);
        }
        self.remove_owed().await
    }

    fn follow_labels(&mut self, labels: &Stages, now: Timestamp) {
        let book = &mut *self.book;
        match reconcile::read(book.stage, &book.owed, labels) {
            Reading::Settled => {
                drop(book.next.take_if(|next| next.setback == Some(Setback::Unlabelled)))
            }
            Reading::Moved(stage) => {
                self.io.mark(if book.next.is_some() {
                    Mark::AnswerPreempted
                } else {
                    Mark::LabelAdopted
                });
                book.adopt(stage, now);
            }
            Reading::Unlabelled => {
                self.io.mark(Mark::IssueUnlabelled);
                let next = Move::to(State::HitlWait, "its pipeline label was removed");
                book.next = Some(Move { setback: Some(Setback::Unlabelled), ..next });
            }
        }
    }

    /// Makes the ledger's next move. The labels must just have been reconciled: comparing before
    /// the intent is what keeps a person's drag from being taken for our own add.
    ///
    /// Says whether the labels were still as expected.
    pub(super) async fn commit_boundary(&mut self, next: Move) -> Result<bool> {
        let to = next.stage();
        if self.stages().contains(&to) {
            self.book.next = None;
            self.book.enter(next.to, &next.reason, self.io.now().await.wall);
            return self.book.save().await.map(|()| true);
        }
        self.book.intent = Some(to);
        self.book.save().await?;
        let label = to.label(&self.config.label_prefix);
        let labels = self.forge.add_label(self.io, self.book.number, &label).await?;
        self.book.commit(self.io.now().await.wall);
        self.issue.iter_mut().for_each(|issue| issue.labels.clone_from(&labels));
        self.remove_owed().await?;
        self.book.checkpoint().await?;
        Ok(self.stages() == [to].into())
    }

    /// A label is owed durably before it is removed, and stays owed until the forge says it is gone.
    async fn remove_owed(&mut self) -> Result<()> {
        self.book.save().await?;
        while let Some(&stage) = self.book.owed.first() {
            let label = stage.label(&self.config.label_prefix);
            self.forge.remove_label(self.io, self.book.number, &label).await?;
            if let Some(issue) = &mut self.issue {
                issue.labels.remove(&label);
            }
            self.book.owed.remove(&stage);
            self.book.save().await?;
        }
        Ok(())
    }

    /// The pipeline labels that the issue was last known to have.
    fn stages(&self) -> Stages {
        let among = |issue: &Issue| Stage::among(&issue.labels, &self.config.label_prefix);
        self.issue.as_ref().map(among).unwrap_or_default()
    }
}
