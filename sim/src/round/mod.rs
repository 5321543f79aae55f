//! The round workload: one manifest, from `submit` to the notice.

mod checks;
mod draw;
mod expect;
pub(crate) mod leg_sabotage;
mod operator;
mod project;
mod records;
pub(crate) mod sabotage;
mod scenario;

use std::collections::BTreeMap;

pub use checks::INVARIANTS;
use checks::{Judge, Past};
pub use scenario::Scenario;
use scenario::{Command, Reaction};

use pinfold_core::effect::Fd;
use pinfold_core::leg::ARTIFACTS_VARIABLE;

use crate::executor::{Executor, Workload};
use crate::fault::When;
use crate::script::{Action, Script};
use crate::violation::{Verdict, Violation};
use crate::world::disk::Ino;
use crate::world::{Event, Name, Proc, World};

/// Faults end here at the latest. A hang this long outlasts every patience in core.
const CALM_MS: u64 = 120_000;
/// How long the calm may take to finish the round, beyond its legs' timeouts and stagger.
const SETTLING_MS: u64 = 600_000;

struct Round<'a> {
    scenario: &'a Scenario,
    judge: Judge<'a>,
    notifiers_started: usize,
}

impl Scenario {
    pub(crate) fn play(&self, executor: &mut Executor) -> Verdict {
        project::build(&mut executor.world.disk, self).expect("an empty disk has room");
        let run = self.play_run(executor, |executor| operator::submit(executor, self))?;
        let past =
            run.filter(|_| self.retry).and_then(|run| Past::of(&executor.world.disk, run, self));
        let Some(past) = past else { return Ok(()) };
        let faults = self.faults.iter().filter(|fault| matches!(fault.when, When::Step { .. }));
        let again = Scenario {
            legs: past.undelivered.clone(),
            faults: faults.cloned().collect(),
            operator: Vec::new(),
            expect: None,
            ..self.clone()
        };
        again.play_run(executor, operator::retry)?;
        past.check_unchanged(&executor.world.disk)
    }

    /// Gives the run's directory, if it is there at the end.
    fn play_run(
        &self,
        executor: &mut Executor,
        begin: impl FnOnce(&mut Executor),
    ) -> Result<Option<Ino>, Violation> {
        let judge = Judge::new(self, &executor.world);
        executor.start_script(Name::new("stranger"), Script::new(&[Action::Linger], "/"));
        self.faults.iter().for_each(|fault| executor.plan(fault));
        self.operator.iter().enumerate().for_each(|(cue, act)| executor.cue(&act.when, cue));
        begin(executor);
        let mut round = Round { scenario: self, judge, notifiers_started: 0 };
        let played = round.play(executor);
        executor.tally.waivers.extend(round.judge.waivers().map(|reason| (reason, 1)));
        played.map(|()| round.judge.run_dir(&executor.world.disk))
    }

    fn longest_ms(&self) -> u64 {
        let leg_ms = |leg: &scenario::Leg| leg.timeout_s * 1000 + self.stagger_ms;
        SETTLING_MS + self.legs.iter().map(leg_ms).sum::<u64>()
    }
}

impl Round<'_> {
    fn play(&mut self, executor: &mut Executor) -> Verdict {
        let calm_ms = executor.world.clock.elapsed_ms + CALM_MS;
        executor.run(self, calm_ms)?;
        let missed = executor.calm();
        let limit_ms = calm_ms + self.scenario.longest_ms();
        executor.run(self, limit_ms)?;
        if self.judge.is_abandoned(&executor.world) {
            operator::run(executor, &mut self.judge, Command::Reap, 0);
            executor.run(self, limit_ms + SETTLING_MS)?;
        }
        self.judge.at_rest(&executor.world, &executor.tally)?;
        if let Some(expected) = &self.scenario.expect {
            expected.check(executor, &self.judge, &missed)?;
        }
        executor.cut_power(self)
    }
}

impl Workload for Round<'_> {
    fn command(&mut self, world: &mut World, proc: Proc) -> Script {
        if let Some(index) = self.judge.leg_of(proc) {
            let leg = &self.scenario.legs[index];
            let process = &mut world.processes[proc];
            process.name = Name::about("leg", leg.label.as_str());
            return Script::new(
                &leg.script,
                process.env.get(ARTIFACTS_VARIABLE).unwrap_or("/nowhere"),
            );
        }
        world.processes[proc].name = Name::new("notifier");
        self.judge.hear(world.read(proc, Fd::STDIN, usize::MAX).unwrap_or_default());
        let reaction = self.scenario.notifier.iter().flatten().nth(self.notifiers_started);
        self.notifiers_started += 1;
        let action = match reaction {
            None | Some(Reaction::Succeed) => Action::Exit(0),
            Some(Reaction::Fail) => Action::Exit(1),
            Some(Reaction::Hang) => Action::SleepMs(60_000),
        };
        Script::new(&[action, Action::Exit(1)], "/")
    }

    fn on_cue(&mut self, executor: &mut Executor, cue: usize) {
        let act = &self.scenario.operator[cue];
        operator::run(executor, &mut self.judge, act.does, act.grace_ms);
    }

    fn observe(&mut self, world: &World, event: Event) -> Verdict {
        self.judge.observe(world, event)
    }

    fn is_exposed(&self, world: &World, ino: Ino) -> bool {
        self.judge.is_exposed(&world.disk, ino)
    }

    fn states(&self, world: &World) -> BTreeMap<String, String> {
        let run = self.judge.run_dir(&world.disk);
        run.map(|run| records::in_brief(&world.disk, run)).unwrap_or_default()
    }
}
