//! What the allocator remembers of each live issue: enough to know when its next turn is due.
//! It is rebuilt from the ledgers and the forge, so losing it loses nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ledger::{self, Epoch, FAILURES_BEFORE_PARKING, Ledger, Pause, Queue, Spend};
use super::schedule::{Grant, Policy, View};
use super::state::Phase;
use super::turn::Call;
use crate::Error;
use crate::forge::{Issue, IssueNumber};
use crate::money::Money;
use crate::time::{Instant, Now};

/// Turns without a permit. Each is a few calls to the forge.
const LOOKS_AT_ONCE: usize = 8;
/// With more issues than this on a timer, each waits longer, so that the load stays the same.
const TIMERS_AT_FULL_RATE: usize = 20;
const STUCK_RETRY: Duration = Duration::from_secs(300);
const DAMAGED_RETRY: Duration = Duration::from_secs(60);

/// Where a turn left its issue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It needs a permit.
    Ready {
        phase: Phase,
        queue: Queue,
    },
    /// It is looked at again when it changes on the forge, or after `look_in`.
    Waiting {
        for_person: bool,
        look_in: Option<Duration>,
    },
    /// It must be left alone for at least `hold`, while a write that is in doubt may yet land.
    Troubled {
        error: Error,
        failures: u32,
        hold: Duration,
        on_record: bool,
    },
    Damaged(Error),
    Ended,
}

impl Standing {
    pub(super) const FOR_PERSON: Standing = Standing::Waiting { for_person: true, look_in: None };

    /// An issue at rest has no next turn in which to make up for a status that was not posted.
    pub(super) fn retrying_in(self, pause: Duration) -> Standing {
        match self {
            Standing::Ready { .. } => self,
            Standing::Waiting { look_in: Some(_), .. } => self,
            _ => Standing::Waiting { for_person: true, look_in: Some(pause.max(STUCK_RETRY)) },
        }
    }
}

pub(super) struct Outcome {
    pub standing: Standing,
    pub seen: Option<Issue>,
    pub spend: Option<Spend>,
}

#[derive(Default)]
struct Card {
    /// `None` until this driver's first turn with it is over.
    standing: Option<Standing>,
    seen: Option<Issue>,
    /// When to take a turn without waiting for a permit.
    due: Option<Instant>,
    /// That turn is only to see whether a person has acted. Nothing says that they have.
    is_routine: bool,
    turn: Option<Call>,
    holds_slot: bool,
    /// Failed turns in a row, counting those that could not be put on record.
    failures: u32,
}

#[derive(Default)]
pub(super) struct Board {
    cards: BTreeMap<IssueNumber, Card>,
    /// Each issue's latest day with any spend, and what it spent then.
    spent: BTreeMap<IssueNumber, (i64, Money)>,
    pause: Option<Pause>,
    /// The forge has asked for no calls until then.
    pub quiet_until: Instant,
}

impl Board {
    /// Takes in a ledger that an earlier driver left.
    pub fn inherit(&mut self, ledger: &Ledger, epoch: Epoch, due: Instant) {
        self.take_spend(ledger.number, &ledger.spend, epoch);
        if !ledger.signed_off {
            self.watch(ledger.number, due);
        }
    }

    pub fn watch(&mut self, number: IssueNumber, due: Instant) {
        self.cards.entry(number).or_insert(Card { due: Some(due), ..Card::default() });
    }

    /// A list is only a hint of which issues deserve a fresh read.
    pub fn take_list(&mut self, listed: Vec<Issue>, now: Instant) {
        let listed: BTreeMap<IssueNumber, Issue> =
            listed.into_iter().map(|issue| (issue.number, issue)).collect();
        for (number, card) in self.cards.iter_mut().filter(|(_, card)| card.turn.is_none()) {
            let pair = card.seen.as_ref().zip(listed.get(number));
            let changed = match card.standing {
                Some(Standing::Ready { .. }) => {
                    pair.is_none_or(|(seen, now)| seen.labels != now.labels)
                }
                Some(Standing::Waiting { .. }) => match pair {
                    Some((seen, now)) => seen != now,
                    None => card.seen.as_ref().is_some_and(|seen| seen.open),
                },
                // Whoever changes it may have mended it. Nothing cuts a hold short, though.
                Some(Standing::Troubled { hold: Duration::ZERO, .. }) => {
                    let Some(now) = listed.get(number) else { continue };
                    card.seen.replace(now.clone()).is_some_and(|seen| seen != *now)
                }
                _ => false,
            };
            if changed {
                card.look_at(now);
            }
        }
        listed.into_keys().for_each(|number| self.watch(number, now));
    }

    /// New settings can end a wait: a raised budget, merging switched on, or a model mended.
    pub fn look_at_waiting(&mut self, now: Instant) {
        let waiting = |card: &&mut Card| {
            matches!(
                card.standing,
                Some(Standing::Waiting { .. } | Standing::Troubled { hold: Duration::ZERO, .. })
            )
        };
        self.cards.values_mut().filter(waiting).for_each(|card| card.look_at(now));
    }

    /// Gives an error that nobody has been told of yet.
    pub fn take_outcome(
        &mut self,
        number: IssueNumber,
        outcome: Outcome,
        epoch: Epoch,
        now: Instant,
    ) -> Option<Error> {
        outcome.spend.iter().for_each(|spend| self.take_spend(number, spend, epoch));
        let before = self.cards.remove(&number).unwrap_or_default();
        let mut card = Card { seen: outcome.seen, ..Card::default() };
        let mut untold = None;
        match &outcome.standing {
            Standing::Ended => return None,
            // After a restart, issues that had started take their slots again as they are granted.
            Standing::Ready { queue, .. } => card.holds_slot = before.holds_slot && queue.started,
            &Standing::Waiting { for_person, look_in } => {
                card.due = look_in.map(|pause| now + self.stretched(pause, for_person));
                card.is_routine = for_person;
            }
            Standing::Damaged(error) => {
                untold =
                    (before.standing.as_ref() != Some(&outcome.standing)).then(|| error.clone());
                card.due = Some(now + DAMAGED_RETRY);
            }
            Standing::Troubled { error, failures, hold, on_record } => {
                untold = (!on_record
                    || before.failures == 0 && *failures >= FAILURES_BEFORE_PARKING)
                    .then(|| error.clone());
                card.failures = before.failures;
                if let Some(seconds) = error.detail.retry_after_seconds {
                    self.quiet_until = self.quiet_until.max(now + Duration::from_secs(seconds));
                } else {
                    card.failures = (before.failures + 1).max(*failures);
                }
                card.due = Some(now + backoff(card.failures).max(*hold));
            }
        }
        self.cards.insert(number, Card { standing: Some(outcome.standing), ..card });
        untold
    }

    fn stretched(&self, pause: Duration, waits_for_person: bool) -> Duration {
        let has_timer = |card: &&Card| match card.standing {
            Some(Standing::Waiting { for_person, look_in: Some(_) }) => {
                for_person == waits_for_person
            }
            _ => false,
        };
        let timers = 1 + self.cards.values().filter(has_timer).count();
        pause.saturating_mul(timers.max(TIMERS_AT_FULL_RATE) as u32) / TIMERS_AT_FULL_RATE as u32
    }

    fn take_spend(&mut self, number: IssueNumber, spend: &Spend, epoch: Epoch) {
        if spend.usd_on_day > Money::default() {
            self.spent.insert(number, (spend.day, spend.usd_on_day));
        }
        if let Some(pause) =
            spend.pause.as_ref().filter(|pause| pause.needs_person.is_none_or(|of| of == epoch))
            && self.pause.as_ref().is_none_or(|longest| longest.until < pause.until)
        {
            self.pause = Some(pause.clone());
        }
    }

    pub fn pause(&self, now: Now) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| pause.until > now.wall)
    }

    pub fn spent_today(&mut self, now: Now) -> Money {
        self.spent.retain(|_, (day, _)| *day >= ledger::day_of(now.wall));
        self.spent.values().map(|&(_, usd)| usd).sum()
    }

    /// Turns that are due and need no permit. Those that hold up jobs go first, and then the
    /// oldest, so no number of waiting issues keeps another from its turn.
    pub fn call_looks(&mut self, now: Instant, does_routine: bool) -> Vec<Call> {
        let turns = self.cards.values().filter_map(|card| card.turn);
        let room = LOOKS_AT_ONCE.saturating_sub(turns.filter(|it| it.permit.is_none()).count());
        let mut due: Vec<_> = (self.cards.iter_mut())
            .filter(|(_, card)| card.turn.is_none() && card.is_due(now))
            .filter(|(_, card)| does_routine || !card.is_routine)
            .collect();
        if due.len() > room {
            due.select_nth_unstable_by_key(room, |(number, card)| {
                (!card.may_want_a_job(), card.due, **number)
            });
            due.truncate(room);
        }
        due.into_iter().map(|(&number, card)| card.call(number, None)).collect()
    }

    /// Turns with a permit. None is granted while an issue is still to be read: it may be a P0, or
    /// have a job left over from an earlier driver.
    pub fn call_jobs(&mut self, policy: &Policy, now: Now, mut random: u64) -> Vec<Call> {
        let is_unread = |card: &Card| {
            card.may_want_a_job()
                && card.turn.map_or(card.is_due(now.instant), |call| call.permit.is_none())
        };
        let mut calls = Vec::new();
        if self.cards.values().any(is_unread) {
            return calls;
        }
        while let Some(Grant { number, phase, displaces }) =
            policy.select(&self.views(), now.wall, random)
        {
            if let Some(card) = displaces.and_then(|displaced| self.cards.get_mut(&displaced)) {
                card.holds_slot = false;
            }
            calls.extend(self.cards.get_mut(&number).map(|card| card.call(number, Some(phase))));
            random = random.rotate_right(7);
        }
        calls
    }

    fn views(&self) -> Vec<View> {
        let view = |(&number, card): (&IssueNumber, &Card)| match card.standing {
            Some(Standing::Ready { phase, queue: Queue { band, enqueued_at, ready_at, .. } }) => {
                let (running, holds_slot) = (card.turn.is_some(), card.holds_slot);
                Some(View { number, phase, band, enqueued_at, ready_at, running, holds_slot })
            }
            _ => None,
        };
        self.cards.iter().filter_map(view).collect()
    }

    /// Looks that are overdue wait for others to finish, which wakes the allocator anyway.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        self.cards.values().filter_map(|card| card.due).filter(|&due| due > now).min()
    }

    pub fn has_turns(&self) -> bool {
        self.cards.values().any(|card| card.turn.is_some())
    }

    /// Whether every issue waits for a person, routine looks aside. With `held_up`, so do those
    /// that only lack a permit.
    pub fn is_at_rest(&self, held_up: bool, now: Instant) -> bool {
        self.cards.values().all(|card| {
            let waits = match card.standing {
                Some(Standing::Ready { .. }) => held_up,
                Some(Standing::Waiting { for_person, .. }) => for_person,
                _ => card.is_failing(),
            };
            waits && (card.is_routine || card.turn.is_none() && !card.is_due(now))
        })
    }

    pub fn has_work(&self) -> bool {
        self.cards.values().any(|card| matches!(card.standing, Some(Standing::Ready { .. })))
    }

    /// The issues that the driver cannot get on with, through no fault of theirs.
    pub fn failing(&self) -> Vec<IssueNumber> {
        self.cards.iter().filter(|(_, card)| card.is_failing()).map(|(&number, _)| number).collect()
    }
}

impl Card {
    fn is_due(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    fn look_at(&mut self, now: Instant) {
        self.due = Some(self.due.map_or(now, |due| due.min(now)));
        self.is_routine = false;
    }

    fn may_want_a_job(&self) -> bool {
        matches!(self.standing, None | Some(Standing::Ready { .. }))
    }

    fn call(&mut self, number: IssueNumber, permit: Option<Phase>) -> Call {
        let inherited =
            matches!(self.standing, None | Some(Standing::Troubled { .. } | Standing::Damaged(_)));
        self.due = None;
        self.holds_slot |= permit.is_some();
        *self.turn.insert(Call { number, permit, inherited })
    }

    fn is_failing(&self) -> bool {
        self.failures >= FAILURES_BEFORE_PARKING
            || matches!(self.standing, Some(Standing::Damaged(_)))
    }
}

/// 1, 2, 4 and 8 seconds, then five minutes.
pub(super) fn backoff(failures: u32) -> Duration {
    if failures >= FAILURES_BEFORE_PARKING {
        STUCK_RETRY
    } else {
        Duration::from_secs(1 << failures.saturating_sub(1))
    }
}

#[cfg(test)]
mod tests;
