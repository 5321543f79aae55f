//! The issue's one status comment: where it stands and, at a stop, what was tried, why it stopped
//! and how to resume.

use std::fmt::Write;

use super::config::Config;
use super::ledger::Ledger;
use super::state::{Stage, State};
use super::turn::Turn;
use crate::Result;
use crate::forge::Forge;
use crate::quote::{clip, fenced};
use crate::repo::{self, Repo};

const QUOTED_BYTES: usize = 8000;

/// Markdown in which text from agents appears only inside code fences.
pub fn describe(ledger: &Ledger, config: &Config) -> String {
    let (number, state) = (ledger.number, ledger.shown_state());
    let mut text = format!("pinfold: **{state}**, lap {}.\n", ledger.laps);
    let trouble =
        ledger.trouble.as_ref().filter(|_| ledger.is_stuck()).map(|trouble| &trouble.error);
    let Some(why) = trouble.or(ledger.reason.as_ref()) else { return text };
    let _ = write!(text, "\nWhy:\n\n{}", fenced(&clip(why, QUOTED_BYTES)));
    let (runs, usd, branch) = (ledger.spend.agent_runs, ledger.spend.usd, repo::branch(number));
    let _ = write!(
        text,
        "\nAgents have run {runs} times, for {usd}. `pinfold timeline {number}` shows each."
    );
    if ledger.work.published.is_some() && state != State::Merged {
        let _ = write!(text, " The work is on the branch `{branch}`.");
    }
    if let Some(feedback) = ledger.guidance.feedback.as_ref().filter(|_| !state.has_ended()) {
        let _ = write!(
            text,
            "\n\nStill unanswered:\n\n{}",
            fenced(&clip(feedback, QUOTED_BYTES)).trim_end()
        );
    }
    match how_to_resume(ledger, config) {
        Some(resume) => format!("{text}\n\nTo go on, {resume}.\n"),
        None => text + "\n",
    }
}

/// Completes "To go on, ...". It holds no text of an agent's.
pub fn how_to_resume(ledger: &Ledger, config: &Config) -> Option<String> {
    let (number, branch) = (ledger.number, repo::branch(ledger.number));
    let correct = match config.forge.hosting {
        Some(_) => "comment `/pinfold TEXT` on the issue with a correction".to_owned(),
        None => format!("send a correction with `pinfold issue correct {number} TEXT`"),
    };
    let relabel = format!("set a label such as `{}`", Stage::Ready.label(&config.label_prefix));
    Some(match ledger.shown_state() {
        _ if ledger.is_stuck() => "fix that; the driver keeps trying".to_owned(),
        _ if ledger.unadmitted => "someone with write access has to set the label again".to_owned(),
        State::HitlWait => format!("{correct}, or {relabel}"),
        State::Escalated => {
            format!("raise the budget in pinfold.toml, then {correct} or {relabel}")
        }
        State::Parked if ledger.work.approved == ledger.work.head => {
            format!("merge `{branch}`, or {correct}")
        }
        State::Closed => format!("reopen it and {relabel}"),
        _ => return None,
    })
}

impl<F: Forge, R: Repo> Turn<'_, F, R> {
    /// Says whether the comment is now up to date.
    pub(super) async fn post_status(&mut self) -> Result<bool> {
        let book = &*self.book;
        let is_only_queued = book.status.id.is_none() && book.reason.is_none() && book.seq == 0;
        let text = describe(book, &self.config);
        let shows = Some(blake3::hash(text.as_bytes()).to_hex()[..16].to_owned());
        if is_only_queued || self.issue.is_none() || shows == book.status.shows {
            return Ok(true);
        }
        let (number, known) = (book.number, book.status.id);
        // A search would not find a comment that is still on its way, and there would be two.
        let settles = self.life.status_settles.borrow().get(&number).copied();
        if let Some(settles) = settles
            && self.io.now().await.instant < settles
        {
            return Ok(false);
        }
        self.book.status.in_doubt = known.is_none();
        self.book.save().await?;
        let posted = self.forge.post_status(self.io, number, known, &text).await;
        if posted.is_err() {
            let settles = self.io.now().await.instant + self.forge.settle_time();
            self.life.status_settles.borrow_mut().insert(number, settles);
        }
        let id = posted?;
        self.life.status_settles.borrow_mut().remove(&number);
        let status = &mut self.book.status;
        (status.id, status.shows, status.in_doubt) = (Some(id), shows, false);
        Ok(true)
    }
}
