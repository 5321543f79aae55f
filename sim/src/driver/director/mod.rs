//! The director workload: the driver's, with a director whose CLI drifts and whose world moves.

mod checks;
mod chronicle;
mod cli;
mod draw;
mod expect;
mod frames;
mod gateway;
mod model;
mod operator;
mod records;
pub(crate) mod sabotage;
mod scenario;
mod session;

use std::collections::BTreeSet;

pub use checks::INVARIANTS;
use checks::Judge;
pub use chronicle::Chronicle;
pub(super) use expect::Expected;
pub(super) use operator::Dials;
use records::Record;
pub use scenario::{Conduct, Deed, Direction, Drift};

use super::{Driver, Scenario};
use crate::executor::{Executor, Hazard, Milestones, Tally};
use crate::sabotage::Sabotage;
use crate::violation::Verdict;
use crate::world::World;
use crate::world::disk::Disk;

/// Every change to the director's record or artifacts, and each step of a session's life.
pub const MILESTONES: Milestones = Milestones {
    role: "driver",
    steps: &[
        "rename record.json",
        "rename *.patch",
        "mint",
        "spawn runner",
        "revoke",
        "lend",
        "patch",
        "take_back",
    ],
};

/// The longest that an armed canary keeps an issue waiting: a turn in shadow that was under way,
/// its own turn, and a batch, each of which may ignore SIGTERM.
pub(super) const LONGEST_HOLD_MS: u64 =
    2 * operator::TURN_TIMEOUT_MS + operator::WORKER_TIMEOUT_MS + 3 * 5_000;

pub(super) struct Director<'a> {
    sabotage: Option<Sabotage>,
    pub judge: Judge<'a>,
    /// The CLI that is installed, and those that have ever passed a probe.
    release: u32,
    probed: BTreeSet<u32>,
}

impl<'a> Director<'a> {
    pub fn new(
        scenario: &'a Scenario,
        sabotage: Option<Sabotage>,
        world: &mut World,
    ) -> Option<Self> {
        let dials = Dials::new(scenario.director.as_ref()?);
        let judge = Judge::new(dials, scenario.issues.len() as u64);
        let mut director = Director { sabotage, judge, release: 0, probed: BTreeSet::new() };
        director.probe(world);
        Some(director)
    }

    pub fn states(&self, disk: &Disk) -> impl Iterator<Item = (String, String)> {
        self.judge.issues().filter_map(move |issue| {
            let last = Record::read(disk, issue).observations.pop()?;
            let requests = last.dispatches.iter().map(records::Dispatch::in_brief);
            let words = Vec::from_iter([last.in_brief()].into_iter().chain(requests));
            Some((format!("#{issue} director"), words.join(", ")))
        })
    }

    pub fn report(&self, tally: &mut Tally) {
        let hazards = self.judge.sessions.iter().filter_map(|session| session.conduct.hazard());
        hazards.for_each(|hazard| tally.count(Hazard::Behaviour(hazard)));
    }
}

impl Driver<'_> {
    /// What a failed write has left open is closed at the issue's next boundary, or at a restart.
    pub(super) fn see_director_off(&mut self, executor: &mut Executor) -> Verdict {
        let Some(director) = &self.director else { return Ok(()) };
        director.judge.at_rest(&executor.world)?;
        if director.judge.check_closed(&executor.world.disk).is_err()
            && self.judge.has_seen_trouble()
        {
            self.shut_down(executor)?;
            self.restart_ms = 0;
            self.run_slice(executor)?;
            self.settle(executor)?;
        }
        self.director.iter().try_for_each(|it| it.judge.check_closed(&executor.world.disk))
    }
}
