//! Decides who takes the next step, and when time passes.
//!
//! The executor knows processes, effects and faults. What the processes are for is the business of
//! a [`Workload`].

mod inject;
mod points;
mod task;

use std::collections::BTreeMap;

use inject::Injector;
use pinfold_core::effect::{Effect, Io, Program, Reply};
use pinfold_core::leg;
use pinfold_core::mark::Marks;
pub use points::{CrashPoint, CrashPoints, Milestones};
use task::Task;

use crate::call::Call;
use crate::choice::Choices;
use crate::fault::{Fault, Kind, When};
use crate::flow::Flow;
use crate::script::Script;
use crate::step::role_name;
use crate::trace::{self, Trace};
use crate::violation::{Invariant, Verdict, Violation, require};
use crate::world::disk::Ino;
use crate::world::{Event, Name, Proc, World};

/// Far more steps than any workload takes while the clock stands still.
const MAX_STEPS_AT_ONCE: u64 = 500_000;
/// How many steps a process may take before another gets a turn.
const BURSTS: [u32; 6] = [1024, 1, 2, 6, 20, 80];

/// What gives a simulation its meaning.
pub trait Workload {
    /// Names a process that has begun to run a program other than pinfold, and says what it does.
    fn command(&mut self, world: &mut World, proc: Proc) -> Script;

    /// What a process does next, whose script was made by [`Script::with_sequel`].
    fn sequel(&mut self, _world: &mut World, _proc: Proc) -> Result<Script, Violation> {
        unreachable!("no script of this workload has a sequel")
    }

    /// The moment has come that was passed to [`Executor::cue`] with this number.
    fn on_cue(&mut self, executor: &mut Executor, cue: usize);

    /// Called whenever the scheduler is about to choose.
    fn between_steps(&mut self, _executor: &mut Executor) {}

    /// Answers a call that this workload's own client made. `fault` strikes it.
    fn serve(
        &mut self,
        _world: &mut World,
        _by: Proc,
        call: Call,
        _fault: Option<&Fault>,
    ) -> Result<Reply, Violation> {
        unreachable!("this workload has no client that could {}", call.verb)
    }

    /// Called for each event, before anything else happens.
    fn observe(&mut self, world: &World, event: Event) -> Verdict;

    /// Whether a hostile program could reach this inode to swap it.
    fn is_exposed(&self, world: &World, ino: Ino) -> bool;

    /// The labels and records that tell the story, by name, for a trace to show over time.
    fn states(&self, _world: &World) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
}

/// Stands between core and the world, to bend effects or replies the way a bug would.
pub trait Layer {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply;
}

/// What one simulation, or many, went through.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Those that core asked for and got an answer to.
    pub effects: u64,
    /// Faults that struck, and hostile behaviour that took place.
    pub faults: BTreeMap<Hazard, u64>,
    /// Runs in which a check was waived, by reason.
    pub waivers: BTreeMap<&'static str, u64>,
    pub marks: Marks,
    pub flow: Flow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    Fault(Kind),
    Behaviour(&'static str),
}

impl std::fmt::Display for Hazard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Hazard::Fault(kind) => kind.fmt(f),
            Hazard::Behaviour(name) => f.write_str(name),
        }
    }
}

impl Tally {
    pub fn has_any(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|&kind| self.faults.contains_key(&Hazard::Fault(kind)))
    }

    pub fn count(&mut self, hazard: Hazard) {
        *self.faults.entry(hazard).or_default() += 1;
    }

    pub fn add(&mut self, other: &Tally) {
        self.effects += other.effects;
        self.flow.add(&other.flow);
        self.marks = self.marks.union(other.marks);
        other.faults.iter().for_each(|(&key, n)| *self.faults.entry(key).or_default() += n);
        other.waivers.iter().for_each(|(&key, n)| *self.waivers.entry(key).or_default() += n);
    }
}

pub struct Executor {
    pub world: World,
    pub tally: Tally,
    pub trace: Option<Trace>,
    /// If present, gathers the places for one more crash, after the last that struck.
    pub crash_points: Option<CrashPoints>,
    turns: u64,
    choices: Choices,
    layer: Option<Box<dyn Layer>>,
    /// By `Proc::index`.
    tasks: Vec<Task>,
    injector: Injector,
    steps_at_once: u64,
}

impl Executor {
    pub fn new(choices: Choices, layer: Option<Box<dyn Layer>>, trace: Option<Trace>) -> Executor {
        let (world, tally, injector) = Default::default();
        Executor {
            world,
            tally,
            trace,
            crash_points: None,
            turns: 0,
            choices,
            layer,
            tasks: Vec::new(),
            injector,
            steps_at_once: 0,
        }
    }

    pub fn plan(&mut self, fault: &Fault) {
        self.injector.arm(&fault.when, inject::Happening::Fault(fault.clone()));
    }

    /// Arranges a call of [`Workload::on_cue`].
    pub fn cue(&mut self, when: &When, cue: usize) {
        self.injector.arm(when, inject::Happening::Cue(cue));
    }

    /// Runs a protocol in a new process, as if someone had typed a command.
    pub fn start(
        &mut self,
        name: Name,
        protocol: impl AsyncFnOnce(&Io) -> pinfold_core::Result<()> + 'static,
    ) -> Proc {
        let proc = self.world.log_in(name);
        self.world.processes[proc].is_pinfold = true;
        self.assign(proc, Task::core(protocol));
        proc
    }

    pub fn start_script(&mut self, name: Name, script: Script) -> Proc {
        let proc = self.world.log_in(name);
        self.assign(proc, Task::Script(script.into()));
        proc
    }

    /// `text` is only called when tracing.
    pub fn note(&mut self, who: &str, text: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.note(&self.world, who.to_owned(), text());
        }
    }

    /// Runs until nothing more would ever happen, or until the clock would pass `limit_ms`.
    pub fn run(&mut self, workload: &mut dyn Workload, limit_ms: u64) -> Verdict {
        let mut runnable = Vec::new();
        loop {
            self.turns += 1;
            self.on_time(workload);
            workload.between_steps(self);
            self.dispatch_events(workload)?;
            self.offer_turn();
            runnable.clear();
            runnable.extend(self.world.processes.alive().filter(|&proc| self.is_runnable(proc)));
            if !runnable.is_empty() {
                let proc = self.choices.pick(&runnable);
                self.burst(workload, proc)?;
                continue;
            }
            match self.next_alarm_ms() {
                Some(alarm_ms) if alarm_ms <= limit_ms => self.world.pass_time(alarm_ms),
                _ => return Ok(()),
            }
            self.steps_at_once = 0;
            self.dispatch_events(workload)?;
        }
    }

    fn burst(&mut self, workload: &mut dyn Workload, proc: Proc) -> Verdict {
        for _ in 0..self.choices.pick(&BURSTS) {
            self.steps_at_once += 1;
            if self.world.is_in_transit(proc) {
                self.world.complete_transit(proc);
            } else if !self.world.processes[proc].can_step() || !self.step(workload, proc)? {
                break;
            }
            self.dispatch_events(workload)?;
        }
        let is_spinning = self.steps_at_once > MAX_STEPS_AT_ONCE;
        require!(Invariant::PROGRESS, !is_spinning, "{} spins", trace::who(&self.world, proc));
        Ok(())
    }

    fn is_runnable(&self, proc: Proc) -> bool {
        self.world.is_in_transit(proc)
            || self.world.processes[proc].can_step()
                && self.tasks.get(proc.index()).is_some_and(|task| task.is_ready(&self.world, proc))
    }

    fn next_alarm_ms(&self) -> Option<u64> {
        let awake =
            self.world.processes.alive().filter(|&proc| self.world.processes[proc].can_step());
        let alarms = awake.filter_map(|proc| self.tasks.get(proc.index())?.alarm_ms(&self.world));
        alarms.chain(self.injector.alarm_ms()).min().filter(|&ms| ms != u64::MAX)
    }

    fn assign(&mut self, proc: Proc, task: Task) {
        if self.tasks.len() <= proc.index() {
            self.tasks.resize_with(proc.index() + 1, Task::default);
        }
        self.tasks[proc.index()] = task;
    }

    #[inline]
    fn dispatch_events(&mut self, workload: &mut dyn Workload) -> Verdict {
        if self.world.events.is_empty() { Ok(()) } else { self.drain_events(workload) }
    }

    fn drain_events(&mut self, workload: &mut dyn Workload) -> Verdict {
        let (mut next, mut may_squat) = (0, false);
        self.note_states(workload);
        while let Some(&event) = self.world.events.get(next) {
            next += 1;
            match event {
                Event::Started(proc) => self.exec(workload, proc),
                Event::Exited(proc) => self.retire(proc),
                Event::Vanished(_) | Event::TimePassed => may_squat = true,
                Event::PowerLost if let Some(trace) = &mut self.trace => {
                    trace.blackouts.push(trace.entries.len());
                }
                Event::BadDescriptor(proc) => {
                    let who = trace::who(&self.world, proc);
                    return Err(
                        Invariant::DESCRIPTORS.broken(format!("{who} misused a descriptor"))
                    );
                }
                _ => {}
            }
            workload.observe(&self.world, event)?;
        }
        self.world.events.clear();
        if may_squat && self.squat() { self.dispatch_events(workload) } else { Ok(()) }
    }

    fn exec(&mut self, workload: &mut dyn Workload, proc: Proc) {
        let task = match &self.world.processes[proc].program {
            Some((Program::Role(role), _)) => {
                let role = role.clone();
                Task::core(async move |io| role.play(io).await)
            }
            _ => Task::Script(workload.command(&mut self.world, proc).into()),
        };
        self.assign(proc, task);
        self.note_by(proc, |_| "starts".to_owned());
    }

    /// Gives a new child the name that it will keep, and a keeper its work.
    fn adopt(&mut self, child: Proc, effect: Effect) {
        let process = &mut self.world.processes[child];
        match (effect, &process.program) {
            (Effect::Fork(assignment), _) => {
                (process.name, process.is_pinfold) =
                    (Name::about("keeper", assignment.spec.label.as_str()), true);
                self.assign(child, Task::core(async move |io| leg::keep(io, &assignment).await));
            }
            (_, Some((Program::Role(role), _))) => {
                (process.name, process.is_pinfold) = (Name::new(role_name(role)), true)
            }
            _ => {}
        }
    }

    fn retire(&mut self, proc: Proc) {
        self.assign(proc, Task::None);
        self.note_by(proc, |world| {
            world.processes[proc]
                .exit()
                .map(|exit| format!("{}{exit}", Trace::ENDS))
                .unwrap_or_default()
        });
    }

    fn note_states(&mut self, workload: &dyn Workload) {
        if let Some(trace) = &mut self.trace {
            trace.update(&self.world, workload.states(&self.world));
        }
    }

    fn note_by(&mut self, proc: Proc, text: impl FnOnce(&World) -> String) {
        if let Some(trace) = &mut self.trace {
            trace.note(&self.world, trace::who(&self.world, proc), text(&self.world));
        }
    }
}
