//! One issue's turn: everything between being picked by the allocator and next having to wait.
//!
//! A turn starts from the ledger and a fresh read, so a driver's first turn after a crash is no
//! different from any other. It runs at most one job, and only with a permit.

use std::rc::Rc;
use std::time::Duration;

use super::board::{Outcome, Standing};
use super::book::Book;
use super::config::Config;
use super::ledger::{Ledger, Move, Trouble};
use super::project::{Incarnation, News, Setting};
use super::state::{Band, Job, Phase, Stage, State};
use super::timeline::Event;
use crate::effect::{Identity, Io};
use crate::forge::{Admission, Forge, Issue, IssueNumber};
use crate::mark::Mark;
use crate::repo::{Repo, Sha};
use crate::round::load::Caller;
use crate::{Error, ErrorKind, Result};

/// A person who keeps moving labels does not keep the turn, and its permit, for ever.
const MAX_PASSES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub number: IssueNumber,
    pub permit: Option<Phase>,
    /// The issue's last turn was another driver's, or failed.
    pub inherited: bool,
}

pub(super) struct Turn<'a, F, R> {
    pub io: &'a Io,
    pub life: &'a Incarnation<'a>,
    pub caller: &'a Caller,
    pub forge: &'a F,
    pub repo: &'a R,
    pub config: Rc<Config>,
    pub book: Book<'a>,
    /// As last read or written. `None` if it has been deleted.
    pub issue: Option<Issue>,
    pub permit: Option<Phase>,
    pub merge_tried: bool,
    /// Of the job that this turn has started.
    pub runner: Option<Identity>,
}

/// What an issue needs next.
pub(super) enum Step {
    /// The ledger has changed: look again.
    Again,
    /// From this commit, or else from wherever its work stands.
    Run(Job, Option<Sha>),
    Rest(Standing),
}

pub(super) async fn take<'a, F: Forge, R: Repo>(
    life: &'a Incarnation<'a>,
    setting: &Setting<'a, F, R>,
    call: Call,
) -> Outcome {
    let played = async {
        let (book, issue) = match Book::open(life, call.number, call.inherited).await? {
            Some(book) => (book, None),
            None => match enqueue(life, setting.forge, call.number).await? {
                Ok((book, issue)) => (book, Some(issue)),
                Err(outcome) => return Ok(outcome),
            },
        };
        let Setting { caller, forge, repo, .. } = *setting;
        let (io, config, permit) = (life.io, life.config(), call.permit);
        let mut turn = Turn {
            io,
            life,
            caller,
            forge,
            repo,
            config,
            book,
            issue,
            permit,
            merge_tried: false,
            runner: None,
        };
        let played = turn.play().await;
        if played.is_err() {
            turn.outwait_job().await;
        }
        let standing = played?;
        Ok(Outcome { standing, seen: turn.issue, spend: Some(turn.book.spend.clone()) })
    };
    match played.await {
        Ok(outcome) => outcome,
        Err(error) => record_trouble(life, setting.forge.settle_time(), call.number, error).await,
    }
}

/// Opens a ledger for an issue that has none, unless the issue is not ours to work on.
async fn enqueue<'a>(
    life: &'a Incarnation<'a>,
    forge: &impl Forge,
    number: IssueNumber,
) -> Result<Result<(Book<'a>, Issue), Outcome>> {
    let (io, config) = (life.io, life.config());
    let issue = forge.get(io, number).await?.filter(|issue| issue.open);
    let labels = issue.as_ref().map(|issue| Stage::among(&issue.labels, &config.label_prefix));
    let (Some(issue), Some(&stage)) = (issue, labels.unwrap_or_default().last()) else {
        return Ok(Err(Outcome { standing: Standing::Ended, seen: None, spend: None }));
    };
    let request = match forge.admit(io, number, &stage.label(&config.label_prefix)).await? {
        Admission::Trusted(request) => request,
        Admission::Refused(why) | Admission::Edited(why) => {
            life.audience.hear(News::Issue(number, &Error::invalid(why)));
            return Ok(Err(Outcome {
                standing: Standing::FOR_PERSON,
                seen: Some(issue),
                spend: None,
            }));
        }
    };
    let (band, now) = (Band::of(&issue.labels), io.now().await.wall);
    let mut book = Book::new(life, Ledger::new(number, request, stage, band, now));
    book.owed = Stage::among(&issue.labels, &config.label_prefix);
    book.owed.remove(&stage);
    book.note(now, Event::Enqueued { stage, band, scheduling_model: config.policy.model });
    Ok(Ok((book, issue)))
}

/// Counts a failed turn in the ledger as it is on disk: the turn's own copy may be half changed.
async fn record_trouble(
    life: &Incarnation<'_>,
    settle: Duration,
    number: IssueNumber,
    error: Error,
) -> Outcome {
    let (mut failures, mut spend, mut hold) = (0, None, settle);
    let recorded = async {
        let Some(mut book) = Book::open(life, number, true).await? else { return Ok(false) };
        spend = Some(book.spend.clone());
        hold = if book.has_write_in_doubt() { settle } else { Duration::ZERO };
        failures = book.trouble.as_ref().map_or(0, |trouble| trouble.failures);
        // A rate limit is nobody's failure, and a parked issue has nothing new to say.
        if error.detail.retry_after_seconds.is_some() || book.is_stuck() {
            return Ok(true);
        }
        failures += 1;
        let error = error
            .detail
            .hint
            .iter()
            .fold(error.message.clone(), |all, hint| format!("{all}; {hint}"));
        book.note(life.io.now().await.wall, Event::Trouble { error: error.clone(), failures });
        book.trouble = Some(Trouble { failures, error });
        book.checkpoint().await.map(|()| true)
    };
    let standing = match recorded.await {
        Err(damage @ Error { kind: ErrorKind::InvalidInput, .. }) => {
            life.io.mark(Mark::LedgerDamaged);
            Standing::Damaged(damage)
        }
        recorded => Standing::Troubled { error, failures, hold, on_record: recorded == Ok(true) },
    };
    Outcome { standing, seen: None, spend }
}

impl<F: Forge, R: Repo> Turn<'_, F, R> {
    async fn play(&mut self) -> Result<Standing> {
        self.note_recovery().await;
        let (had_permit, seq, state) = (self.permit.is_some(), self.book.seq, self.book.state());
        let mut standing = self.advance().await?;
        // Only getting as far as asking for a permit says nothing of what comes after.
        if had_permit || self.book.seq > seq || !matches!(standing, Standing::Ready { .. }) {
            self.book.trouble = None;
        }
        // The work does not wait for its commentary.
        let is_posted = self.post_status().await.unwrap_or_else(|error| {
            self.life.audience.hear(News::Issue(self.book.number, &error));
            false
        });
        if !is_posted {
            standing = standing.retrying_in(self.forge.settle_time());
        }
        self.book.checkpoint().await?;
        self.book.signed_off = standing == Standing::Ended;
        self.book.save().await?;
        if self.book.state() != state && self.book.state().phase().is_none() {
            self.show_director(None).await?;
        }
        Ok(standing)
    }

    async fn note_recovery(&mut self) {
        let found = match (&self.book.running, self.book.intent) {
            (Some(running), _) if running.epoch < self.life.epoch => {
                format!("{} was running", running.job)
            }
            (_, Some(to)) if self.book.is_from_earlier_driver => {
                format!("a move to {to} was under way")
            }
            _ => return,
        };
        self.book.note(self.io.now().await.wall, Event::Recovered { found });
    }

    async fn advance(&mut self) -> Result<Standing> {
        for pass in 0..MAX_PASSES {
            self.finish_job().await?;
            if pass > 0 || self.issue.is_none() {
                self.issue = self.forge.get(self.io, self.book.number).await?;
            }
            self.reconcile().await?;
            if self.book.state().has_ended() {
                return self.wind_up().await;
            }
            self.take_corrections().await?;
            if let Some(next) = self.book.next.clone() {
                self.permit = None;
                if !self.commit_boundary(next).await? {
                    continue;
                } else if let Some(phase) = self.book.state().phase() {
                    return Ok(self.ready(phase));
                }
            }
            if !self.is_admitted().await? {
                return Ok(Standing::FOR_PERSON);
            }
            match self.step().await? {
                Step::Again => self.book.save().await?,
                Step::Rest(standing) => return Ok(standing),
                Step::Run(job, start) => {
                    if let Some(standing) = self.try_job(job, start).await? {
                        return Ok(standing);
                    }
                }
            }
        }
        Err(Error::unavailable("the issue keeps changing while it is being handled"))
    }

    fn ready(&self, phase: Phase) -> Standing {
        Standing::Ready { phase, queue: self.book.queue }
    }

    /// Gives the standing to rest in, if the job has to wait.
    async fn try_job(&mut self, job: Job, start: Option<Sha>) -> Result<Option<Standing>> {
        if self.book.state() == State::Parked {
            self.book.enter(
                State::Review,
                "its change has to be looked at again",
                self.io.now().await.wall,
            );
        }
        let phase = self.book.state().phase().expect("only a working state asks for a job");
        if let (Job::Agent(_), Some(why)) = (job, self.over_budget()) {
            self.io.mark(Mark::BudgetSpent);
            (self.book.next, self.permit) = (Some(Move::to(State::Escalated, why)), None);
            return self.book.save().await.map(|()| None);
        }
        let goes_on = self.permit == Some(phase) && self.start_job(job, start).await?;
        Ok((!goes_on).then(|| self.ready(phase)))
    }

    async fn step(&mut self) -> Result<Step> {
        match self.book.state() {
            State::Review | State::Parked => self.review_step().await,
            State::HitlWait | State::Escalated if self.book.guidance.has_news() => {
                let now = self.io.now().await.wall;
                if let Some(why) = self.over_budget() {
                    self.book.enter(State::Escalated, &why, now);
                    return Ok(Step::Rest(Standing::FOR_PERSON));
                }
                self.book.enter(State::HitlApply, "a person sent a correction", now);
                Ok(Step::Run(Job::Agent(Phase::Hitl), None))
            }
            state => Ok(match state.phase() {
                Some(phase) => Step::Run(Job::Agent(phase), None),
                None => Step::Rest(Standing::FOR_PERSON),
            }),
        }
    }

    fn over_budget(&self) -> Option<String> {
        self.config.budget.overrun(&self.book.spend)
    }

    async fn is_admitted(&mut self) -> Result<bool> {
        if self.book.unadmitted {
            let label = self.book.stage.label(&self.config.label_prefix);
            match self.forge.admit(self.io, self.book.number, &label).await? {
                Admission::Trusted(request) => self.book.request = request,
                // The move counts, and the text stays as a writer last vouched for it.
                Admission::Edited(_) => {}
                Admission::Refused(why) => {
                    self.book.reason = Some(why);
                    return Ok(false);
                }
            }
            let waits = self.book.state().phase().is_none();
            self.book.reason = waits.then(|| "a person moved it here".to_owned());
            self.book.unadmitted = false;
        }
        Ok(true)
    }

    /// A correction's text and the cursor that passes it go into the ledger in one write.
    async fn take_corrections(&mut self) -> Result<()> {
        let comments = self.issue.as_ref().map_or(0, |issue| issue.comments);
        // The count misses a comment that replaces a deleted one, so it is not trusted at a stop.
        let is_working = self.book.state().phase().is_some() && self.book.work.approved.is_none();
        if comments == 0 || comments == self.book.guidance.comments_seen && is_working {
            return Ok(());
        }
        let after = self.book.guidance.last_comment;
        for remark in self.forge.corrections(self.io, self.book.number, after).await? {
            self.book.guidance.last_comment = remark.id;
            self.book.take_correction(remark.text, self.io.now().await.wall);
        }
        self.book.guidance.comments_seen = comments;
        Ok(())
    }

    /// The labels are gone already. What is left is safe to repeat.
    async fn wind_up(&mut self) -> Result<Standing> {
        if !self.book.wound_up {
            let (io, number, work) = (self.io, self.book.number, &self.book.work);
            let merged = self.book.state() == State::Merged;
            if merged && self.issue.as_ref().is_some_and(|issue| issue.open) {
                self.forge.close(io, number).await?;
            }
            // A worktree stays for as long as it is the only place where its commits can be seen.
            if work.head.is_none() || work.head == work.published {
                let saved =
                    self.repo.discard(io, number, work.head.as_ref().filter(|_| merged)).await?;
                self.note_saved(saved).await;
                self.book.work.set_up = false;
            }
            self.book.wound_up = true;
        }
        Ok(Standing::Ended)
    }

    pub async fn note_saved(&mut self, place: Option<String>) {
        if let Some(place) = place {
            self.book.note(self.io.now().await.wall, Event::Saved { place });
        }
    }
}
