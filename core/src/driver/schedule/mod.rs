//! Whose turn it is: a pure policy over a frozen view.
//!
//! A job needs its phase's permit. An issue also holds a slot from its first job until it waits or
//! ends, which is what limits the work in flight.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::state::{Band, Phase};
use crate::forge::IssueNumber;
use crate::time::{self, Timestamp};

/// Under `weighted_mix`, an issue that has waited this long goes before all but P0.
const STARVED_AFTER: Duration = Duration::from_secs(168 * 3600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SchedulingModel {
    /// An issue keeps its place, so what is started gets finished.
    #[default]
    IssueController,
    /// An issue goes to the back after each job, and holds no slot between jobs.
    PhaseRequeue,
}

/// P0 goes first under all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueStrategy {
    /// By band, then by arrival.
    #[default]
    Priority,
    Fifo,
    /// P1, P2 and the rest take turns at random, three to two to one.
    WeightedMix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub model: SchedulingModel,
    pub strategy: QueueStrategy,
    /// In the order of [`Phase::ALL`].
    pub caps: [usize; 6],
    /// At least the sum of the caps.
    pub max_in_flight: usize,
}

/// An issue that is running a job or is ready for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub number: IssueNumber,
    pub phase: Phase,
    pub band: Band,
    pub enqueued_at: Timestamp,
    pub ready_at: Timestamp,
    pub running: bool,
    pub holds_slot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    pub number: IssueNumber,
    pub phase: Phase,
    /// Gives up its slot for this.
    pub displaces: Option<IssueNumber>,
}

impl Policy {
    /// The next job to start, if any may. `random` is used by `weighted_mix` alone.
    pub fn select(&self, views: &[View], now: Timestamp, random: u64) -> Option<Grant> {
        let mut permits = self.caps;
        for view in views.iter().filter(|view| view.running) {
            permits[view.phase as usize] = permits[view.phase as usize].saturating_sub(1);
        }
        let holds = |view: &View| view.holds_slot && self.model == SchedulingModel::IssueController;
        let in_flight = views.iter().filter(|view| view.running || holds(view)).count();
        let rank = |view: &&View| self.rank(view, now, random);
        let idle = || views.iter().filter(|view| !view.running);
        let weakest = idle().filter(|view| holds(view)).max_by_key(rank);
        let grant = |view: &View| {
            let displaces = if holds(view) || in_flight < self.max_in_flight {
                None
            } else {
                // A P0 takes even another P0's idle slot, or its wait would have no bound.
                let yields =
                    |held: &&View| view.band == Band::P0 || self.class(view) < self.class(held);
                Some(weakest.filter(yields)?.number)
            };
            Some(Grant { number: view.number, phase: view.phase, displaces })
        };
        let possible =
            idle().filter(|view| permits[view.phase as usize] > 0 && grant(view).is_some());
        grant(possible.min_by_key(rank)?)
    }

    /// Lower goes first.
    pub fn rank(&self, view: &View, now: Timestamp, random: u64) -> impl Ord + use<> {
        let since = match self.model {
            SchedulingModel::IssueController => view.enqueued_at,
            SchedulingModel::PhaseRequeue => view.ready_at,
        };
        let drawn = [Band::P1, Band::P1, Band::P1, Band::P2, Band::P2, Band::Unprioritised];
        let mix = match self.strategy {
            QueueStrategy::WeightedMix if time::between(since, now) < STARVED_AFTER => {
                Some((view.band != drawn[(random % 6) as usize], view.band))
            }
            _ => None,
        };
        (self.class(view), mix, since, view.number)
    }

    /// A class goes before every lower one, and takes its slots.
    fn class(&self, view: &View) -> Band {
        match self.strategy {
            QueueStrategy::Priority => view.band,
            QueueStrategy::Fifo | QueueStrategy::WeightedMix => view.band.min(Band::P1),
        }
    }
}

#[cfg(test)]
mod tests;
