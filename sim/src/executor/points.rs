//! The places at which a crash can fall.

use pinfold_core::effect::{Effect, Pid};

use super::Executor;
use crate::fault::{Fault, Kind, Side, When};
use crate::step::{Pattern, Verb, leaves_no_trace, subject};
use crate::world::{Proc, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CrashPoint {
    /// The process that performs the run's nth effect dies right after it.
    AfterEffect(u32),
    /// This process dies just before this turn of the scheduler.
    BeforeTurn(u64, Pid),
}

impl CrashPoint {
    pub fn fault(self) -> Fault {
        let (whom, when) = match self {
            CrashPoint::AfterEffect(nth) => {
                (None, When::Step { by: None, side: Side::After, step: Pattern::ANY, nth })
            }
            CrashPoint::BeforeTurn(turn, pid) => {
                (Some(format!("pid {pid}").into()), When::Turn(turn))
            }
        };
        Fault { what: Kind::Crash, whom, for_ms: None, when }
    }

    /// Crashes before the same turn have no order, so each set of them counts once.
    pub fn may_follow(self, earlier: CrashPoint) -> bool {
        !matches!((self, earlier), (CrashPoint::BeforeTurn(..), CrashPoint::BeforeTurn(..)))
            || self > earlier
    }
}

/// Narrows a search to crashes of one role, each right after one of these steps.
#[derive(Clone, Copy)]
pub struct Milestones {
    pub role: &'static str,
    pub steps: &'static [&'static str],
}

pub struct CrashPoints {
    only: Option<(&'static str, Vec<Pattern>)>,
    pub found: Vec<CrashPoint>,
}

impl CrashPoints {
    pub fn new(milestones: Option<Milestones>) -> CrashPoints {
        let pattern = |step: &&str| step.to_string().try_into().expect("these are steps");
        let only = milestones.map(|it| (it.role, it.steps.iter().map(pattern).collect()));
        CrashPoints { only, found: Vec::new() }
    }

    fn admits(&self, world: &World, by: Proc, effect: &Effect) -> bool {
        let Some((role, steps)) = &self.only else { return !leaves_no_trace(world, by, effect) };
        let verb = Verb::of(effect);
        world.processes[by].name.role == *role
            && steps.iter().any(|step| step.matches(verb, || subject(world, by, effect)))
    }
}

impl Executor {
    /// Nobody else runs during a turn, and a crash loses all that the process has learned. So a
    /// crash after an effect that leaves no trace is the crash at the point before it.
    pub(super) fn offer_step(&mut self, by: Proc, effect: &Effect) {
        if let Some(points) = self.crash_points.as_mut().filter(|_| !self.injector.is_calm)
            && points.admits(&self.world, by, effect)
        {
            points.found.push(CrashPoint::AfterEffect(self.tally.effects as u32));
        }
    }

    pub(super) fn offer_turn(&mut self) {
        if let Some(points) = self.crash_points.as_mut().filter(|_| !self.injector.is_calm)
            && points.only.is_none()
        {
            let table = &self.world.processes;
            let victims = table.alive().map(|proc| &table[proc]);
            let victims = victims.filter(|process| process.is_pinfold && process.can_step());
            points
                .found
                .extend(victims.map(|process| CrashPoint::BeforeTurn(self.turns, process.id.pid)));
        }
    }
}
