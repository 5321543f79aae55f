//! What a process is running, and one step of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pinfold_core::effect::{Answer, Effect, Exit, Io, Machine, Reply, Step, Ticket};

use super::{Executor, Hazard, Workload};
use crate::call::Call;
use crate::fault::Side;
use crate::script::{Action, Script};
use crate::trace;
use crate::violation::{Invariant, Verdict, Violation, require};
use crate::world::{Proc, World};

#[derive(Default)]
pub(super) enum Task {
    #[default]
    None,
    Core(Box<Protocol>),
    Script(Box<Script>),
}

pub(super) struct Protocol {
    machine: Machine<'static, pinfold_core::Result<()>>,
    outstanding: Vec<(Ticket, Effect)>,
    returned: Option<pinfold_core::Result<()>>,
}

impl Protocol {
    /// Lets core compute until it needs the world.
    fn advance(&mut self) -> Verdict {
        let advanced = catch_unwind(AssertUnwindSafe(|| {
            loop {
                match self.machine.poll_step() {
                    Step::Perform(ticket, effect) => self.outstanding.push((ticket, effect)),
                    Step::Blocked => break,
                    Step::Done(result) => break self.returned = Some(result),
                }
            }
        }));
        advanced.map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Invariant::NO_PANIC.broken(text.or(panic.downcast_ref().copied()).unwrap_or("a panic"))
        })
    }
}

impl Task {
    pub fn core(protocol: impl AsyncFnOnce(&Io) -> pinfold_core::Result<()> + 'static) -> Task {
        let machine = Machine::new(protocol);
        Task::Core(Box::new(Protocol { machine, outstanding: Vec::new(), returned: None }))
    }

    pub fn is_ready(&self, world: &World, proc: Proc) -> bool {
        match self {
            Task::None => false,
            Task::Script(script) => script.is_ready(world, proc),
            Task::Core(protocol) => {
                let mut effects = protocol.outstanding.iter();
                effects.len() == 0 || effects.any(|(_, effect)| world.can_perform(proc, effect))
            }
        }
    }

    pub fn alarm_ms(&self, world: &World) -> Option<u64> {
        match self {
            Task::None => None,
            Task::Script(script) => Some(script.wakes_ms).filter(|&ms| ms > world.clock.elapsed_ms),
            Task::Core(protocol) => {
                let deadlines =
                    protocol.outstanding.iter().filter_map(|(_, effect)| match effect {
                        Effect::Wait { until, .. } => *until,
                        _ => None,
                    });
                deadlines.min().map(|instant| world.clock.elapsed_at(instant))
            }
        }
    }
}

impl Executor {
    /// Says whether the process had a step to take.
    pub(super) fn step(
        &mut self,
        workload: &mut dyn Workload,
        proc: Proc,
    ) -> Result<bool, Violation> {
        let Some(task) = self.tasks.get_mut(proc.index()) else { return Ok(false) };
        let mut task = std::mem::take(task);
        let stepped = match &mut task {
            Task::None => false,
            Task::Script(script) if !script.is_ready(&self.world, proc) => false,
            Task::Script(script) if script.is_due_a_sequel() => {
                **script = workload.sequel(&mut self.world, proc)?;
                true
            }
            Task::Script(script) => {
                self.step_script(proc, script);
                true
            }
            Task::Core(protocol) => self.step_core(workload, proc, protocol)?,
        };
        self.tasks[proc.index()] = task;
        // The checks see the step before whatever follows it.
        self.dispatch_events(workload)?;
        self.strike(workload, Some(proc), None);
        Ok(stepped)
    }

    fn step_script(&mut self, proc: Proc, script: &mut Script) {
        let action = script.next_action();
        if !matches!(action, Action::Exit(_)) {
            self.note_by(proc, |_| {
                serde_json::to_string(&action).unwrap_or_default().replace('"', "")
            });
        }
        if let Some(hazard) =
            hazard(&action).filter(|_| self.world.processes[proc].name.about.is_some())
        {
            self.tally.count(Hazard::Behaviour(hazard));
        }
        if let Some((child, script)) = script.act(&mut self.world, proc, &action) {
            self.assign(child, Task::Script(script.into()));
        }
    }

    fn step_core(
        &mut self,
        workload: &mut dyn Workload,
        proc: Proc,
        protocol: &mut Protocol,
    ) -> Result<bool, Violation> {
        if let Some(result) = protocol.returned.take() {
            return self.finish(proc, &result).map(|()| true);
        }
        if !protocol.outstanding.is_empty() {
            let Some(index) = self.choose_effect(proc, &protocol.outstanding) else {
                return Ok(false);
            };
            let effect = &protocol.outstanding[index].1;
            self.injector.count_step(&self.world, proc, effect, Side::Before);
            let failure = self.strike(workload, Some(proc), Some(effect));
            if !self.world.processes[proc].can_step() {
                return Ok(false);
            }
            let (ticket, effect) = protocol.outstanding.swap_remove(index);
            let forced = match Call::of(&effect) {
                Some(call) => {
                    let mishap = self.injector.mishap.take();
                    let served = workload.serve(&mut self.world, proc, call, mishap.as_ref());
                    if served.is_err() {
                        self.note_by(proc, |world| trace::describe(world, proc, &effect));
                        self.note_states(workload);
                    }
                    Some(served?)
                }
                None => failure.map(Err),
            };
            let is_served = forced.is_some();
            let reply = self.perform(proc, effect, forced);
            if is_served {
                self.note_states(workload);
            }
            protocol.machine.handle_reply(ticket, reply);
        }
        protocol.advance()?;
        self.tally.marks = self.tally.marks.union(protocol.machine.marks());
        Ok(true)
    }

    fn choose_effect(&mut self, proc: Proc, outstanding: &[(Ticket, Effect)]) -> Option<usize> {
        let first = self.choices.index(outstanding.len());
        let mut indices = (first..outstanding.len()).chain(0..first);
        indices.find(|&index| self.world.can_perform(proc, &outstanding[index].1))
    }

    fn perform(&mut self, proc: Proc, effect: Effect, forced: Option<Reply>) -> Reply {
        self.tally.effects += 1;
        self.offer_step(proc, &effect);
        let step = self.trace.as_mut().map(|trace| trace.begin(&self.world, proc, &effect));
        self.injector.count_step(&self.world, proc, &effect, Side::After);
        let reply = forced.unwrap_or_else(|| match &mut self.layer {
            Some(layer) => layer.perform(&mut self.world, proc, &effect),
            None => self.world.perform(proc, &effect),
        });
        if let (Some(trace), Some(step)) = (&mut self.trace, step) {
            trace.effect(&self.world, proc, step, &effect, &reply);
        }
        let child = match (&effect, &reply) {
            (Effect::Fork(_) | Effect::Spawn(_), Ok(Answer::Pid(pid))) => {
                self.world.processes.find(*pid).ok()
            }
            _ => None,
        };
        if let Some(child) = child {
            self.adopt(child, effect);
        }
        reply
    }

    fn finish(&mut self, proc: Proc, result: &pinfold_core::Result<()>) -> Verdict {
        if let Err(error) = result {
            self.note_by(proc, |_| format!("fails: {error}"));
        }
        let leak = self.world.opened(proc).next().map(Effect::Close);
        let owed = leak.map(|close| trace::describe(&self.world, proc, &close));
        require!(
            Invariant::DESCRIPTORS,
            owed.is_none(),
            "{} returned and did not {}",
            trace::who(&self.world, proc),
            owed.unwrap_or_default()
        );
        self.world.exit(proc, Exit::Code(if result.is_ok() { 0 } else { 2 }));
        Ok(())
    }
}

fn hazard(action: &Action) -> Option<&'static str> {
    Some(match action {
        Action::Fork(_) => "leg_forks",
        Action::NewSession => "leg_leaves_session",
        Action::ClearEnv => "leg_clears_env",
        Action::IgnoreTerm => "leg_ignores_term",
        Action::Symlink(_) | Action::SymlinkDir(_) => "leg_plants_symlink",
        Action::HardLink(_) => "leg_plants_hard_link",
        Action::Fifo(_) => "leg_plants_fifo",
        Action::Discard(_) => "leg_discards_files",
        _ => return None,
    })
}
