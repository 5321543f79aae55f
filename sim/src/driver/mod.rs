//! The driver workload: a few labelled issues, until each has ended or waits for a person.

mod checks;
mod client;
pub mod director;
mod draw;
mod expect;
mod forge;
mod git;
mod network;
mod operator;
mod project;
mod records;
pub(crate) mod sabotage;
mod scenario;
mod workers;

use std::collections::BTreeMap;

pub use checks::INVARIANTS;
use checks::{IDLE, Judge, SETTLED};
use client::Calls;
use director::Director;
use forge::Forge;
use network::Network;
use pinfold_core::effect::{Answer, Errno, Fd, Reply, Signal};
use pinfold_core::leg::ARTIFACTS_VARIABLE;
pub use scenario::Scenario;
use scenario::{Conduct, Settings, Worker};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::call::Call;
use crate::executor::{Executor, Hazard, Milestones, Workload};
use crate::fault::{Fault, Kind, When};
use crate::sabotage::Sabotage;
use crate::script::Script;
use crate::violation::{Verdict, Violation, require};
use crate::world::disk::Ino;
use crate::world::{Event, Name, Proc, World};

/// Faults end here at the latest.
const CALM_MS: u64 = 60_000;
/// How long the calm may take. A parked issue is tried again every five minutes.
const SETTLING_MS: u64 = 1_000_000;
const CLOCK_JUMP_MS: u64 = 3_600_000;
/// An issue that waits for a person is looked at once in five polls.
const IDLE_MS: u64 = 6 * project::POLL_MS;
/// How often the end is looked for.
const SLICE_MS: u64 = 1_000;

/// Every change to the ledger, the timeline, git or the forge, and both ends of every job: a rename
/// starts one, and a signal tells of its end.
pub const MILESTONES: Milestones = Milestones {
    role: "driver",
    steps: &[
        "rename",
        "write timeline.jsonl",
        "take_signals",
        "add_label",
        "remove_label",
        "post_status",
        "close_issue",
        "open_pull",
        "post_verdict",
        "merge_pull",
        "commit",
        "merge",
        "push",
        "discard",
    ],
};

struct Driver<'a> {
    scenario: &'a Scenario,
    sabotage: Option<Sabotage>,
    /// As the operator has left them.
    settings: Settings,
    director: Option<Director<'a>>,
    jobs_started: usize,
    calls: Calls,
    forge: Forge<'a>,
    network: Network,
    judge: Judge<'a>,
    /// The supervisor's driver, and when it was started.
    supervised: Option<(Proc, u64)>,
    restart_ms: u64,
    to_damage: Vec<u64>,
    /// A hook that cannot fail found this.
    violation: Option<Violation>,
}

impl Scenario {
    pub(crate) fn play(&self, executor: &mut Executor, sabotage: Option<Sabotage>) -> Verdict {
        let mut driver = self.prepare(executor, sabotage);
        let played = driver.play(executor);
        driver.judge.report(&driver.forge, &mut executor.tally);
        driver.director.iter().for_each(|director| director.report(&mut executor.tally));
        played
    }

    fn prepare(&self, executor: &mut Executor, sabotage: Option<Sabotage>) -> Driver<'_> {
        let (disk, dials) =
            (&mut executor.world.disk, self.director.as_ref().map(director::Dials::new));
        project::build(disk, &self.settings, dials).expect("an empty disk has room");
        self.faults.iter().for_each(|fault| executor.plan(fault));
        self.operator.iter().enumerate().for_each(|(cue, act)| executor.cue(&act.when, cue));
        Driver {
            scenario: self,
            sabotage,
            settings: self.settings.clone(),
            director: Director::new(self, sabotage, &mut executor.world),
            jobs_started: 0,
            calls: Calls::default(),
            forge: Forge::new(self),
            network: Network::default(),
            judge: Judge::new(self),
            supervised: None,
            restart_ms: 0,
            to_damage: Vec::new(),
            violation: None,
        }
    }

    /// The last moment that it names by the clock.
    fn last_moment_ms(&self) -> u64 {
        let faults = self.faults.iter().map(|fault| &fault.when);
        let moments = faults.chain(self.operator.iter().map(|act| &act.when));
        let times =
            moments.filter_map(|when| if let When::At(ms) = when { Some(*ms) } else { None });
        times.chain(self.issues.iter().map(|issue| issue.filed_ms)).max().unwrap_or(0)
    }

    fn has_fault(&self, kinds: &[Kind]) -> bool {
        self.faults.iter().any(|fault| kinds.contains(&fault.what))
    }
}

impl Driver<'_> {
    fn play(&mut self, executor: &mut Executor) -> Verdict {
        let last_moment_ms = self.scenario.last_moment_ms();
        while self.run_slice(executor)? < CALM_MS {
            if executor.world.clock.elapsed_ms > last_moment_ms && self.at_rest(executor).is_ok() {
                break;
            }
        }
        let missed = executor.calm();
        self.network.calm();
        self.settle(executor)?;
        self.see_director_off(executor)?;
        if let Some(expected) = &self.scenario.expect {
            expected.check(executor, &mut self.judge, &missed)?;
            let mut directed = expected.director.iter().zip(&self.director);
            directed.try_for_each(|(expected, it)| expected.check(&executor.world.disk, it))?;
        }
        self.shut_down(executor)?;
        executor.cut_power(self)?;
        self.judge.at_rest(&executor.world, &self.forge)
    }

    /// Gives the time.
    fn run_slice(&mut self, executor: &mut Executor) -> Result<u64, Violation> {
        let until_ms = executor.world.clock.elapsed_ms + SLICE_MS;
        executor.run(self, until_ms)?;
        if executor.world.clock.elapsed_ms < until_ms {
            executor.world.pass_time(until_ms);
            executor.run(self, until_ms)?;
        }
        Ok(until_ms)
    }

    fn at_rest(&mut self, executor: &Executor) -> Verdict {
        let world = &executor.world;
        require!(SETTLED, self.network.is_quiet(world.clock.elapsed_ms), "a write is on its way");
        self.judge.at_rest(world, &self.forge)
    }

    /// Runs until everything is settled and the driver has been idle for a while.
    fn settle(&mut self, executor: &mut Executor) -> Verdict {
        let jumps = self.scenario.faults.iter().filter(|fault| fault.what == Kind::ClockBack);
        let limit_ms = CALM_MS + SETTLING_MS + jumps.count() as u64 * CLOCK_JUMP_MS;
        loop {
            let now_ms = self.run_slice(executor)?;
            let is_idle = now_ms >= self.judge.last_write_ms + IDLE_MS;
            if now_ms >= limit_ms {
                self.at_rest(executor)?;
                require!(IDLE, is_idle, "the driver has nothing to do, and keeps writing");
            }
            if is_idle && self.supervised.is_some() && self.at_rest(executor).is_ok() {
                return Ok(());
            }
        }
    }

    /// The executor checks that a process which returns has closed its descriptors.
    fn shut_down(&mut self, executor: &mut Executor) -> Verdict {
        (self.supervised, self.restart_ms) = (None, u64::MAX);
        for proc in executor.world.processes.alive().skip(1).collect::<Vec<_>>() {
            executor.world.deliver(proc, Signal::Term);
        }
        self.run_slice(executor)?;
        let table = &executor.world.processes;
        let stays = table.alive().any(|proc| table[proc].is_pinfold);
        require!(SETTLED, !stays, "an idle driver outlived SIGTERM");
        Ok(())
    }
}

impl Workload for Driver<'_> {
    fn command(&mut self, world: &mut World, proc: Proc) -> Script {
        let env = world.processes[proc].env.clone();
        if let Some(director) =
            self.director.as_mut().filter(|_| env.get("PINFOLD_ISSUE").is_none())
        {
            return director.start_cli(world, &self.forge, proc).unwrap_or_else(|violation| {
                self.violation = Some(violation);
                Script::new(&[], "")
            });
        }
        self.jobs_started += 1;
        let told = |key| env.get(key).expect("a job is told what it is for");
        let issue: u64 = told("PINFOLD_ISSUE").parse().expect("an issue has a number");
        let worker = Worker::deserialize(StrDeserializer::<Error>::new(told("PINFOLD_PHASE")));
        let worker = worker.expect("a job has a known name");
        world.processes[proc].name = Name::about("leg", told("PINFOLD_PHASE"));
        let prompt = world.read(proc, Fd::STDIN, usize::MAX).unwrap_or_default();
        let corrections = workers::new_corrections(&String::from_utf8_lossy(&prompt));
        if worker.is_agent() {
            let _ = world.write(proc, Fd(1), workers::FIRST_FRAME.as_bytes());
        }
        let task = workers::Task {
            issue,
            worker,
            conduct: self.scenario.conduct(issue, worker, self.judge.runs_of(issue, worker)),
            work_ms: self.scenario.issues[issue as usize - 1].work_ms,
            serial: self.jobs_started,
            scratch: told(ARTIFACTS_VARIABLE),
            files: &git::read_worktree(&world.disk, issue),
            corrections: &corrections,
        };
        self.violation = self.judge.on_job(world, &self.forge, proc, &task).err();
        Script::new(&task.script(), "")
    }

    fn sequel(&mut self, world: &mut World, proc: Proc) -> Result<Script, Violation> {
        let director = self.director.as_mut().expect("only a session's script has a sequel");
        director.go_on(world, &self.forge, proc)
    }

    fn on_cue(&mut self, executor: &mut Executor, cue: usize) {
        self.act(executor, &self.scenario.operator[cue]);
    }

    fn between_steps(&mut self, executor: &mut Executor) {
        self.supervise(executor);
        self.judge.note_faults(&executor.tally, executor.world.clock.elapsed_ms);
    }

    fn serve(
        &mut self,
        world: &mut World,
        by: Proc,
        call: Call,
        fault: Option<&Fault>,
    ) -> Result<Reply, Violation> {
        let request = self.calls.borrow()[call.number].0;
        let response = self.send_bent(world, by, request, fault)?;
        let reply = if response.is_ok() { Ok(Answer::Done) } else { Err(Errno::IO) };
        self.calls.borrow_mut()[call.number].1 = Some(response);
        Ok(reply)
    }

    fn observe(&mut self, world: &World, event: Event) -> Verdict {
        self.violation.take().map_or(Ok(()), Err)?;
        if event == Event::TimePassed {
            self.land_late_writes(world.clock.elapsed_ms)?;
        }
        if let Some(director) = &mut self.director {
            director.judge.observe(world, &self.forge, event)?;
            match event {
                Event::TimePassed => self.judge.attended = director.judge.attended(world).collect(),
                // Harm to a session excuses nothing in a job.
                Event::Harmed(proc) if director.judge.place_of(proc).is_some() => return Ok(()),
                _ => {}
            }
        }
        self.judge.observe(world, &self.forge, event)
    }

    fn is_exposed(&self, _world: &World, _ino: Ino) -> bool {
        false
    }

    fn states(&self, world: &World) -> BTreeMap<String, String> {
        let mut states = BTreeMap::new();
        for (issue, ticket) in (1..).zip(&self.forge.tickets) {
            states.insert(format!("#{issue} labels"), ticket.in_brief());
            let ledger = records::in_brief(&world.disk, issue);
            states.extend(ledger.map(|ledger| (format!("#{issue} ledger"), ledger)));
        }
        states.extend(self.director.iter().flat_map(|director| director.states(&world.disk)));
        states
    }
}

impl Conduct {
    fn hazard(self) -> Option<Hazard> {
        Some(Hazard::Behaviour(match self {
            Conduct::Fail => "worker_fails",
            Conduct::Hang => "worker_hangs",
            Conduct::Rubbish => "worker_returns_rubbish",
            Conduct::Limit => "worker_hits_limit",
            Conduct::Stubborn => "worker_ignores_term",
            Conduct::Straggle => "worker_leaves_child",
            _ => return None,
        }))
    }
}
