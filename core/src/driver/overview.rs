//! A whole project at a glance: who is needed, what runs, what is next and what it has cost.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::config::Config;
use super::ledger::{self, Ledger};
use super::presence::Presence;
use super::read::{IssueRow, Known};
use super::schedule::View;
use super::state::{Band, Phase, State};
use super::status;
use crate::Error;
use crate::forge::IssueNumber;
use crate::money::Money;
use crate::time::Timestamp;

const LATELY_ENDED: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Overview {
    pub at: Timestamp,
    /// `None` if no driver is running.
    pub driver: Option<Presence>,
    /// Why no job may start.
    pub held_up: Option<String>,
    /// The longest wait first.
    pub needs_person: Vec<Need>,
    pub phases: Vec<Lane>,
    pub awaiting_checks: Vec<Card>,
    /// The latest first.
    pub lately_ended: Vec<Card>,
    pub states: BTreeMap<State, usize>,
    /// Started, and not waiting.
    pub in_flight: Vec<IssueNumber>,
    pub max_in_flight: usize,
    pub spend: Spending,
    pub unreadable: Vec<Error>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Card {
    #[serde(flatten)]
    pub row: IssueRow,
    pub band: Band,
    /// When something last happened to it. `None` until a driver has taken it up.
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Need {
    #[serde(flatten)]
    pub card: Card,
    /// Findings or a failing check that no change has answered.
    pub feedback: Option<String>,
    pub how_to_resume: Option<String>,
    /// A correction is all that it takes.
    #[serde(skip)]
    pub wants_correction: bool,
    /// It has a comment that no driver has read.
    pub is_answered: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Lane {
    pub phase: Phase,
    pub cap: usize,
    pub running: Vec<Card>,
    /// In the order in which they would start. Under `weighted_mix` that is one of several.
    pub queued: Vec<Card>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Spending {
    pub total_usd: Money,
    pub today_usd: Money,
    pub day_budget_usd: Money,
    pub issue_budget_usd: Money,
}

impl Known {
    pub fn card(&self, config: &Config) -> Card {
        let (row, ledger) = (self.row(config), self.sound_ledger());
        let band = ledger.map_or_else(|| Band::of(&row.labels), |ledger| ledger.queue.band);
        Card { row, band, since: ledger.map(Ledger::last_event_at) }
    }

    /// `None` unless only a person can move it on.
    pub fn need(&self, config: &Config, now: Timestamp) -> Option<Need> {
        let ledger = self.sound_ledger();
        let is_needed = match self.state(config)? {
            State::HitlWait | State::Escalated => true,
            State::Parked => ledger.is_some_and(|it| {
                it.is_stuck() || !it.work.awaits_checks(config.script_timeout_seconds, now)
            }),
            _ => false,
        };
        let comments = self.issue.as_ref().map_or(0, |issue| issue.comments);
        is_needed.then(|| Need {
            card: self.card(config),
            feedback: ledger.and_then(|ledger| ledger.guidance.feedback.clone()),
            how_to_resume: ledger.and_then(|ledger| status::how_to_resume(ledger, config)),
            wants_correction: ledger
                .is_some_and(|it| it.shown_state() == State::HitlWait && !it.unadmitted),
            is_answered: comments > ledger.map_or(0, |ledger| ledger.guidance.comments_seen),
        })
    }
}

impl Overview {
    pub fn of(
        known: &[Known],
        config: &Config,
        driver: Option<Presence>,
        at: Timestamp,
    ) -> Overview {
        let ledgers = || known.iter().filter_map(Known::sound_ledger);
        let today = ledgers().filter(|ledger| ledger.spend.day >= ledger::day_of(at));
        let spend = Spending {
            total_usd: ledgers().map(|ledger| ledger.spend.usd).sum(),
            today_usd: today.map(|ledger| ledger.spend.usd_on_day).sum(),
            day_budget_usd: config.budget.day_usd,
            issue_budget_usd: config.budget.issue_usd,
        };
        let epoch = driver.as_ref().map(|driver| driver.epoch);
        let pauses = ledgers().filter_map(|ledger| ledger.spend.pause.as_ref());
        let pauses =
            pauses.filter(|it| it.until > at && it.needs_person.is_none_or(|of| Some(of) == epoch));
        let is_in_flight = |it: &&Ledger| it.queue.started && it.shown_state().phase().is_some();
        let mut overview = Overview {
            at,
            held_up: config.budget.hold_up(pauses.max_by_key(|it| it.until), spend.today_usd),
            needs_person: Vec::new(),
            phases: lanes(known, config, driver.is_some(), at),
            awaiting_checks: Vec::new(),
            lately_ended: lately_ended(known, config),
            states: State::ALL.into_iter().map(|state| (state, 0)).collect(),
            in_flight: ledgers().filter(is_in_flight).map(|ledger| ledger.number).collect(),
            max_in_flight: config.policy.max_in_flight,
            spend,
            unreadable: known
                .iter()
                .filter_map(|known| known.ledger.as_ref().err().cloned())
                .collect(),
            driver,
        };
        for known in known {
            let Some(state) = known.state(config) else { continue };
            *overview.states.entry(state).or_default() += 1;
            match known.need(config, at) {
                Some(need) => overview.needs_person.push(need),
                None if state == State::Parked => overview.awaiting_checks.push(known.card(config)),
                None => {}
            }
        }
        overview.needs_person.sort_by_key(|need| need.card.since.unwrap_or(at));
        overview
    }
}

/// A job that is on record stops with its driver, so without one nothing runs.
fn lanes(known: &[Known], config: &Config, is_driven: bool, now: Timestamp) -> Vec<Lane> {
    let view = |known: &Known| {
        let (phase, card) = (known.state(config)?.phase()?, known.card(config));
        let queue = known.sound_ledger().map(|ledger| ledger.queue);
        let view = View {
            number: known.number,
            phase,
            band: card.band,
            enqueued_at: queue.map_or(now, |queue| queue.enqueued_at),
            ready_at: queue.map_or(now, |queue| queue.ready_at),
            running: is_driven && card.row.job.is_some(),
            holds_slot: queue.is_some_and(|queue| queue.started),
        };
        Some((view, card))
    };
    let mut working: Vec<_> = known.iter().filter_map(view).collect();
    working.sort_by_key(|(view, _)| config.policy.rank(view, now, 0));
    let mut lanes = Phase::ALL.map(|phase| {
        let cap = config.policy.caps[phase as usize];
        Lane { phase, cap, running: Vec::new(), queued: Vec::new() }
    });
    for (view, card) in working {
        let Lane { running, queued, .. } = &mut lanes[view.phase as usize];
        if view.running { running } else { queued }.push(card);
    }
    lanes.into()
}

fn lately_ended(known: &[Known], config: &Config) -> Vec<Card> {
    let ended = known.iter().filter_map(|known| {
        let ledger = known.sound_ledger().filter(|ledger| ledger.state().has_ended())?;
        Some((Reverse(ledger.last_event_at()), known))
    });
    let mut ended: Vec<_> = ended.collect();
    ended.sort_by_key(|&(at, _)| at);
    ended.iter().take(LATELY_ENDED).map(|(_, known)| known.card(config)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::state::Stage;
    use crate::forge::Request;

    #[test]
    fn checks_that_are_pending_for_too_long_need_a_person() {
        let config = Config::parse("/pinfold.toml", b"[pipeline]\nscript_timeout = 60").unwrap();
        let (number, at) = (IssueNumber(1), |second| Timestamp::from_second(second).unwrap());
        let request = Request { title: String::new(), body: String::new() };
        let mut ledger = Ledger::new(number, request, Stage::Review, Band::P1, at(0));
        ledger.enter(State::Parked, "its checks are running", at(0));
        ledger.work.pending_since = Some(at(0));
        let known = Known { number, issue: None, ledger: Ok(Some(ledger)) };
        assert_eq!([59, 60].map(|second| known.need(&config, at(second)).is_some()), [false, true]);
    }
}
