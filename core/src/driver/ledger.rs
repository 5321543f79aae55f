//! Everything that the driver knows about one issue. It is one file, replaced whole.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::state::{Band, By, Job, Stage, Stages, State};
use super::timeline::{Entry, Event};
use crate::forge::{CommentId, IssueNumber, PullNumber, Request};
use crate::money::Money;
use crate::repo::{Conflict, Sha};
use crate::round::RunId;
use crate::time::{self, Timestamp};

pub const FORMAT: u32 = 1;
/// After this many failed turns in a row an issue is parked, and tried only now and then.
pub const FAILURES_BEFORE_PARKING: u32 = 5;

/// One life of the driver. It fences who may write; it never makes a recorded fact stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub format: u32,
    pub number: IssueNumber,
    /// Of the last write.
    pub epoch: Epoch,

    state: State,
    /// Why it waits, for people.
    pub reason: Option<String>,
    /// The label that is settled.
    pub stage: Stage,
    /// Where the last answer says to go. It is kept until it is committed or a person overrules it.
    pub next: Option<Move>,
    /// Durable before the label for `next` is sent, and until it is known whether that landed.
    pub intent: Option<Stage>,
    /// Labels that the driver has still to remove. It removes no others.
    pub owed: Stages,
    /// Committed transitions.
    pub seq: u64,
    /// Committed route-backs.
    pub laps: u32,
    /// The stage that it last went to a person from, and why.
    pub stopped_in: Option<Stage>,
    pub stopped_because: Option<String>,
    /// It has ended, and its labels and worktree have been dealt with.
    pub wound_up: bool,
    /// That is durable, and so are its last status and its timeline. No driver need look again.
    #[serde(default)]
    pub signed_off: bool,

    pub queue: Queue,
    pub patience: Patience,
    pub spend: Spend,
    /// The text as a writer labelled it.
    pub request: Request,
    /// A person has moved the label, and it is not yet known that they were allowed to.
    pub unadmitted: bool,
    pub work: Work,
    pub guidance: Guidance,
    /// Durable before the job starts, and until its result is in this ledger.
    pub running: Option<Running>,
    pub status: StatusComment,
    pub trouble: Option<Trouble>,

    /// How many timeline entries there have been.
    pub entries: u64,
    /// When the last was made.
    noted_at: Option<Timestamp>,
    /// The latest of them, which may not have reached the timeline's own file.
    pub outbox: Vec<Entry>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The state to enter. Its label follows from it.
    pub to: State,
    pub reason: String,
    /// What went wrong, if it is to be counted or can go away.
    pub setback: Option<Setback>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    /// By the reviewer, with a signature of the findings, or by a check.
    Rejection(Option<String>),
    Conflict,
    /// The issue has no pipeline label.
    Unlabelled,
}

impl Move {
    pub fn to(to: State, reason: impl Into<String>) -> Move {
        Move { to, reason: reason.into(), setback: None }
    }

    pub fn stage(&self) -> Stage {
        match self.to {
            State::Triage => Stage::Find,
            State::Plan => Stage::Plan,
            State::Ready => Stage::Ready,
            State::Review | State::Diagnose | State::Parked => Stage::Review,
            _ => Stage::Hitl,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub band: Band,
    /// It keeps this place however often it waits or the driver restarts.
    pub enqueued_at: Timestamp,
    /// When it last became ready for a job.
    pub ready_at: Timestamp,
    /// It has had a job since it last waited, so it counts as in flight.
    pub started: bool,
}

/// What stands between an issue and a person. Only a person's action resets it all.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patience {
    /// Failed attempts at the present job.
    pub attempts: u32,
    pub last_failure: Option<String>,
    pub rejections: u32,
    pub conflicts: u32,
    /// Of the latest rejection.
    pub signature: Option<String>,
}

impl Patience {
    /// Whether a rejection has the same findings as the one before it.
    pub fn repeats(&self, signature: &Option<String>) -> bool {
        signature.is_some() && *signature == self.signature
    }
}

/// Nothing resets it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    pub usd: Money,
    pub agent_runs: u32,
    /// The latest day with any spend, counted from 1970 in UTC, and what that day cost.
    pub day: i64,
    pub usd_on_day: Money,
    /// An agent hit a limit that stops every issue.
    pub pause: Option<Pause>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub until: Timestamp,
    pub reason: String,
    /// Set if waiting alone will not end it. The next driver tries again at once.
    pub needs_person: Option<Epoch>,
    pub times_running: u32,
}

pub fn day_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(86_400)
}

impl Spend {
    pub fn charge(&mut self, usd: Money, at: Timestamp) {
        if day_of(at) > self.day {
            (self.day, self.usd_on_day) = (day_of(at), Money::default());
        }
        self.usd += usd;
        self.usd_on_day += usd;
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// The set-up hook has run in the present worktree.
    pub set_up: bool,
    /// The run whose `plan.md` is the plan.
    pub plan: Option<RunId>,
    pub head: Option<Sha>,
    /// The base that `head` was last known to contain.
    pub base: Option<Sha>,
    pub conflict: Option<Conflict>,
    /// Where the origin's branch was last seen.
    pub published: Option<Sha>,
    pub pull: Option<PullNumber>,
    /// The commit on which the check command passed.
    pub checked: Option<Sha>,
    /// Since when the forge's checks on `head` have been pending.
    pub pending_since: Option<Timestamp>,
    pub approved: Option<Sha>,
    /// A commit and whether it was approved, until the forge shows that.
    pub unposted_verdict: Option<(Sha, bool)>,
    /// The implementer's own account of the change.
    pub summary: Option<String>,
}

impl Work {
    /// Whether the forge is running checks that are still worth waiting for.
    pub fn awaits_checks(&self, timeout_seconds: u32, now: Timestamp) -> bool {
        let waited = self.pending_since.map(|since| time::between(since, now));
        waited.is_some_and(|waited| waited.as_secs() < timeout_seconds.into())
    }
}

/// What the next prompt has to say.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guidance {
    /// Findings, a failing check or a diagnosis, until a change has answered them.
    pub feedback: Option<String>,
    pub corrections: Vec<String>,
    /// How many of `corrections`, from the first, an agent has applied.
    pub applied: usize,
    /// How many there were when work last stopped for a person. Only a newer one resumes it.
    #[serde(default)]
    pub known_at_stop: usize,
    pub last_comment: CommentId,
    pub last_change_request: CommentId,
    /// The issue's comment count when its comments were last read.
    pub comments_seen: u64,
}

impl Guidance {
    pub fn has_news(&self) -> bool {
        self.corrections.len() > self.applied.max(self.known_at_stop)
    }

    pub fn pending(&self) -> &[String] {
        self.corrections.get(self.applied..).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Running {
    pub job: Job,
    /// Chosen before the job starts, so its artifacts have a key that no crash changes.
    pub run_id: RunId,
    pub epoch: Epoch,
    /// What was checked out.
    pub start: Sha,
    /// How many corrections its prompt has.
    pub corrections: usize,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusComment {
    pub id: Option<CommentId>,
    /// A hash of the text that it shows.
    pub shows: Option<String>,
    /// Its creation has been sent, and may yet land.
    pub in_doubt: bool,
}

/// The forge, git or the disk is failing. That is no fault of an agent's, and costs no attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    pub failures: u32,
    pub error: String,
}

impl Ledger {
    pub fn new(
        number: IssueNumber,
        request: Request,
        stage: Stage,
        band: Band,
        now: Timestamp,
    ) -> Ledger {
        Ledger {
            format: FORMAT,
            number,
            epoch: Epoch::default(),
            state: stage.state(),
            reason: None,
            stage,
            next: None,
            intent: None,
            owed: Stages::new(),
            seq: 0,
            laps: 0,
            stopped_in: None,
            stopped_because: None,
            wound_up: false,
            signed_off: false,
            queue: Queue { band, enqueued_at: now, ready_at: now, started: false },
            patience: Patience::default(),
            spend: Spend::default(),
            request,
            unadmitted: false,
            work: Work::default(),
            guidance: Guidance::default(),
            running: None,
            status: StatusComment::default(),
            trouble: None,
            entries: 0,
            noted_at: None,
            outbox: Vec::new(),
        }
    }

    /// Where its work stands.
    pub fn state(&self) -> State {
        self.state
    }

    /// The same, except that lasting trouble parks an issue wherever it stands.
    pub fn shown_state(&self) -> State {
        if self.is_stuck() && !self.state.has_ended() { State::Parked } else { self.state }
    }

    pub fn is_stuck(&self) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.failures >= FAILURES_BEFORE_PARKING)
    }

    /// Whether a write to the forge may have been sent without being answered.
    pub fn has_write_in_doubt(&self) -> bool {
        self.intent.is_some() || !self.owed.is_empty() || self.status.in_doubt
    }

    pub fn last_event_at(&self) -> Timestamp {
        self.noted_at.unwrap_or(self.queue.ready_at)
    }

    pub fn note(&mut self, at: Timestamp, event: Event) {
        (self.entries, self.noted_at) = (self.entries + 1, Some(at));
        self.outbox.push(Entry { n: self.entries, at, epoch: self.epoch, event });
    }

    fn step(&mut self, to: State, by: By, reason: Option<String>, now: Timestamp) {
        assert!(self.state.may_become(to, by), "{by:?} cannot take {} to {to}", self.state);
        if self.state.phase().is_none() {
            self.queue.ready_at = now;
        }
        self.queue.started &= to.phase().is_some();
        if matches!(to, State::HitlWait | State::Escalated) {
            self.stopped_because.clone_from(&reason);
        }
        self.reason = reason.filter(|_| to.phase().is_none());
        (self.state, self.patience.attempts, self.patience.last_failure) = (to, 0, None);
    }

    /// A change of state that moves no label, so this ledger's next write is its commit.
    pub fn enter(&mut self, state: State, reason: &str, now: Timestamp) {
        if self.state != state {
            self.step(state, By::Driver, Some(reason.to_owned()), now);
        } else if self.reason.as_deref() == Some(reason) {
            return;
        }
        self.reason = state.phase().is_none().then(|| reason.to_owned());
        self.note(now, Event::Entered { state, reason: reason.to_owned() });
    }

    /// The label of `next` has landed. Stage, lap, sequence and owed removal change together.
    pub fn commit(&mut self, now: Timestamp) {
        let Some(next) = self.next.take() else { return };
        let (from, to) = (self.stage, next.stage());
        self.step(next.to, By::Driver, Some(next.reason.clone()), now);
        self.owed.insert(from);
        self.owed.remove(&to);
        (self.stage, self.intent, self.seq) = (to, None, self.seq + 1);
        if (from, to) == (Stage::Review, Stage::Ready) {
            self.laps += 1;
        }
        if to == Stage::Hitl && from != to {
            self.stopped_in = Some(from);
        }
        match next.setback {
            Some(Setback::Conflict) => self.patience.conflicts += 1,
            Some(Setback::Rejection(signature)) => {
                self.patience.rejections += 1;
                self.patience.signature = signature;
            }
            Some(Setback::Unlabelled) => self.unadmitted = false,
            None => {}
        }
        let (seq, laps) = (self.seq, self.laps);
        self.note(now, Event::Checkpoint { seq, from, to, laps, reason: next.reason });
    }

    /// A person has set this label. That overrules whatever the driver was about to do.
    pub fn adopt(&mut self, to: Stage, now: Timestamp) {
        if self.state == State::Merged {
            self.work = Work::default();
        }
        let from = self.stage;
        self.step(to.state(), By::Person, Some("a person moved it here".to_owned()), now);
        if to == Stage::Hitl {
            self.stopped_in = Some(from);
        }
        (self.stage, self.next, self.wound_up, self.signed_off) = (to, None, false, false);
        (self.patience, self.unadmitted) = (Patience::default(), true);
        self.note(now, Event::Adopted { from, to });
    }

    /// Gives the issue's branch a new head. Nothing that was known of the old one carries over.
    pub fn advance(&mut self, commit: Sha, reason: &str, now: Timestamp) {
        self.note(now, Event::Committed { commit: commit.clone(), reason: reason.to_owned() });
        (self.work.head, self.work.base, self.work.conflict) = (Some(commit), None, None);
        self.work.pending_since = None;
    }

    pub fn take_correction(&mut self, text: String, now: Timestamp) {
        self.note(now, Event::Corrected { text: text.clone() });
        self.guidance.corrections.push(text);
        self.patience = Patience::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_days_spend_starts_afresh_at_midnight_and_not_when_the_clock_goes_back() {
        let mut spend = Spend::default();
        for (at, micros, on_day, in_all) in [
            ("2026-03-01T00:00:00Z", 1, 1, 1),
            ("2026-03-01T23:59:59Z", 2, 3, 3),
            ("2026-03-02T00:00:00Z", 4, 4, 7),
            ("2026-03-01T23:00:00Z", 8, 12, 15),
        ] {
            spend.charge(Money { micros }, at.parse().unwrap());
            assert_eq!((spend.usd_on_day.micros, spend.usd.micros), (on_day, in_all), "{at}");
        }
    }
}
