//! The driver's invariants, judged from what the forge, the processes and the disk really did.

mod jobs;
mod labels;
mod rest;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jobs::Job;
use labels::Course;
use pinfold_core::driver::state::State;
use waits::Waiting;

use super::client::Request;
use super::forge::Forge;
use super::git::CommitId;
use super::records::{self, Ledger};
use super::scenario::{Deed, Scenario};
use super::{director, project};
use crate::executor::{Hazard, Tally};
use crate::fault::Kind;
use crate::flow::Flow;
use crate::violation::{Invariant, Verdict, require};
use crate::world::disk::{Disk, Ino};
use crate::world::{Event, Proc, World};

macro_rules! invariants {
    ($($name:ident $id:literal $rule:literal)*) => {
        $(pub const $name: Invariant = Invariant { id: $id, rule: $rule };)*
        pub const INVARIANTS: &[Invariant] = &[$($name,)*];
    };
}

pub(super) use invariants;

invariants! {
    RIGHT_STAGE "I1" "a job is for the stage of the last label that landed"
    PERSON_WINS "I2" "the driver neither undoes a person's move nor works against one that it has read"
    LAPS "I3" "the ledger's laps are the route-backs that landed"
    CHECKPOINTS "I4" "the timeline has one checkpoint for each transition that landed, in order"
    INTENT_FIRST "I5" "a label is added only after a durable answer and a durable intent"
    OWED_FIRST "I6" "a label is removed only when that is durably owed, and never the last one"
    FENCED "I7" "a superseded driver does nothing, and one that is stopping starts nothing"
    ONE_JOB "I8" "an issue runs one job at a time, and a finished one is not run again"
    ONE_WRITER "I9" "a worktree has one writer, counting orphans"
    CAPS "I12" "running jobs stay within their phase's cap"
    SETTLED "I13" "every issue settles on one label, with each correction applied once"
    P0_WAIT "I14" "a P0 starts within its bound, and before any lower band"
    IDLE "I15" "no permit idles while an issue waits for it, and an idle driver writes nothing"
    BUDGETS "budgets" "all spend counts and stays counted, and only a failure costs an attempt"
    MERGES "merges" "the driver merges only a commit that was reviewed and checked"
    ONCE "no-duplicates" "an issue has one status comment, and one pull request at a time"
}

/// What is known of one issue.
struct Case {
    ledger_path: String,
    /// The ledger as last parsed, and the file that it came from.
    parsed: Option<(Ino, Rc<Ledger>)>,
    is_damaged: bool,
    course: Course,
    jobs: Vec<Job>,
    /// What its worktree was last given, and whether the driver had been told to stop by then.
    checked_out: (CommitId, bool),
    corrections_read: usize,
    /// Something has happened since its last job began that may make that job's answer moot.
    is_overruled: bool,
    waiting: Option<Waiting>,
    /// Since its last job, it has held a permit while it waited for the director.
    was_held: bool,
}

pub struct Judge<'a> {
    scenario: &'a Scenario,
    cases: Vec<Case>,
    /// The driver that last raised the epoch.
    owner: Option<Proc>,
    told_to_stop: BTreeSet<Proc>,
    /// The issue that each process of a job works for.
    workers: BTreeMap<Proc, u64>,
    /// A fault may have cost a job its record or its work.
    jobs_harmed: bool,
    faults_struck: u64,
    /// Until then, the last fault may still be holding an issue back.
    unsteady_until_ms: u64,
    last_time_ms: u64,
    issue_runs: u64,
    /// The issues for which a session of the director's is running.
    pub attended: BTreeSet<u64>,
    pub last_write_ms: u64,
    flow: Flow,
}

impl<'a> Judge<'a> {
    pub fn new(scenario: &'a Scenario) -> Judge<'a> {
        let case = |(number, issue): (u64, &super::scenario::Issue)| Case {
            ledger_path: format!("{}/{}", project::issue_dir(number), records::LEDGER),
            parsed: None,
            is_damaged: false,
            course: Course::new(issue.label),
            jobs: Vec::new(),
            checked_out: Default::default(),
            corrections_read: 0,
            is_overruled: false,
            waiting: None,
            was_held: false,
        };
        Judge {
            scenario,
            cases: (1..).zip(&scenario.issues).map(case).collect(),
            owner: None,
            told_to_stop: BTreeSet::new(),
            workers: BTreeMap::new(),
            jobs_harmed: scenario.has_fault(&[Kind::IoError, Kind::DiskFull]),
            faults_struck: 0,
            unsteady_until_ms: 0,
            last_time_ms: 0,
            issue_runs: scenario.settings.issue_runs,
            attended: BTreeSet::new(),
            last_write_ms: 0,
            flow: Flow::default(),
        }
    }

    fn case(&mut self, issue: u64) -> &mut Case {
        &mut self.cases[issue as usize - 1]
    }

    /// The ledger that a reader would find now, and whether it would survive a power loss.
    pub fn ledger(&mut self, disk: &Disk, issue: u64) -> Option<(Rc<Ledger>, bool)> {
        let case = &mut self.cases[issue as usize - 1];
        let file = disk.find(Disk::ROOT, &case.ledger_path)?;
        if case.parsed.as_ref().is_none_or(|(parsed, _)| *parsed != file) {
            let ledger: Ledger = pinfold_core::durable::parse(disk.contents(file)?.bytes()).ok()?;
            self.flow.states.insert(ledger.state);
            case.parsed = Some((file, Rc::new(ledger)));
        }
        let (ledger, is_durable) = (Rc::clone(&case.parsed.as_ref()?.1), disk.is_durable(file));
        if is_durable {
            case.course.follow(&ledger);
        }
        Some((ledger, is_durable))
    }

    pub fn observe(&mut self, world: &World, forge: &Forge, event: Event) -> Verdict {
        let is_driver = |proc: Proc| world.processes[proc].name.role == "driver";
        match event {
            Event::Linked { by, ino, .. } if is_driver(by) => {
                self.last_write_ms = world.clock.elapsed_ms;
                match &*world.disk[ino].name {
                    b"epoch.json" => self.owner = Some(by),
                    b"ledger.json" => self.check_fence(by, "wrote a ledger")?,
                    _ => {}
                }
            }
            Event::Wrote { by, .. } if is_driver(by) => self.last_write_ms = world.clock.elapsed_ms,
            Event::Forked { parent, .. } if is_driver(parent) => {
                self.check_fence(parent, "started a job")?;
            }
            Event::Forked { parent, child } => {
                self.workers.extend(self.workers.get(&parent).map(|&issue| (child, issue)));
            }
            Event::ToldToStop(proc) => drop(self.told_to_stop.insert(proc)),
            Event::Signalled { to, .. } => self.on_signal(world, to),
            Event::Harmed(proc) => self.jobs_harmed |= !is_driver(proc),
            Event::PowerLost => self.jobs_harmed = true,
            Event::TimePassed => self.check_permits(world, forge)?,
            _ => {}
        }
        Ok(())
    }

    fn check_fence(&self, by: Proc, did: &str) -> Verdict {
        require!(FENCED, self.owner == Some(by), "a superseded driver {did}");
        Ok(())
    }

    pub fn on_send(&mut self, world: &World, forge: &Forge, by: Proc, request: Request) -> Verdict {
        use Request::*;
        if let AddLabel(..) | RemoveLabel(..) | PostStatus(..) | Close(_) | OpenPull(_)
        | PostVerdict | MergePull(..) | Push(..) | CheckOut(..) = request
        {
            self.last_write_ms = world.clock.elapsed_ms;
            self.check_fence(by, "made a change")?;
        }
        let Some(issue) = request.about().1 else { return Ok(()) };
        match request {
            AddLabel(_, stage) => self.check_add(world, issue, stage),
            RemoveLabel(_, stage) => self.check_removal(&world.disk, issue, stage),
            MergePull(_, commit) => self.check_merge(world, forge, issue, commit),
            Close(_) => self.case(issue).course.check_close(issue, &forge[issue]),
            CheckOut(_, commit) => {
                self.case(issue).checked_out = (commit, self.told_to_stop.contains(&by));
                self.check_no_writer(world, issue, "the driver reset it")
            }
            Commit(..) | Discard(..) => self.check_no_writer(world, issue, "the driver took it"),
            _ => Ok(()),
        }
    }

    pub fn on_landing(&mut self, forge: &Forge, request: Request) -> Verdict {
        match request {
            Request::AddLabel(issue, stage) => self.case(issue).course.on_add(stage),
            Request::RemoveLabel(issue, stage) => {
                self.case(issue).course.on_removal(issue, &forge[issue], stage)?;
            }
            Request::PostStatus(issue, _) => {
                let count = forge[issue].status_comments;
                require!(ONCE, count <= 1, "issue {issue} has {count} status comments");
            }
            _ => {}
        }
        Ok(())
    }

    pub fn on_reply(&mut self, world: &World, forge: &Forge, request: Request) {
        match request {
            Request::Get(issue) | Request::AddLabel(issue, _) => {
                let is_whole = matches!(request, Request::Get(_));
                let ledger = self.ledger(&world.disk, issue).filter(|_| is_whole);
                let bound_for = ledger.and_then(|(it, _)| it.next.as_ref().map(|next| next.to));
                self.case(issue).course.on_read(&forge[issue], is_whole, bound_for);
            }
            Request::Corrections(issue, _) => {
                self.case(issue).corrections_read = forge[issue].corrections.len();
            }
            _ => {}
        }
    }

    pub fn on_deed(
        &mut self,
        world: &World,
        forge: &Forge,
        issue: u64,
        deed: Deed,
        before: &pinfold_core::driver::state::Stages,
    ) {
        match deed {
            Deed::RaiseBudget => self.issue_runs = u64::MAX,
            // The driver that it supersedes can record nothing more.
            Deed::Director(director::Deed::BumpEpoch) => {
                return self.unsettle(world.clock.elapsed_ms);
            }
            Deed::Director(_) => return,
            _ => {}
        }
        let ledger = self.ledger(&world.disk, issue);
        let case = self.case(issue);
        // A write that was sent before the damage can still land, as the last good ledger owed it.
        let last_good = case.parsed.as_ref().filter(|_| case.is_damaged);
        let ledger = ledger.or(last_good.map(|(_, ledger)| (Rc::clone(ledger), true)));
        (case.is_overruled, case.waiting) = (true, None);
        case.course.on_deed(deed, before, &forge[issue], ledger);
    }

    pub fn on_damage(&mut self, issue: u64) {
        self.case(issue).is_damaged = true;
    }

    pub fn issues(&self) -> u64 {
        self.cases.len() as u64
    }

    pub fn states(&self) -> &BTreeSet<State> {
        &self.flow.states
    }

    pub fn waivers(&self) -> BTreeSet<&'static str> {
        self.cases
            .iter()
            .flat_map(|case| case.course.races.iter().map(|race| race.name()))
            .collect()
    }

    pub fn report(&mut self, forge: &Forge, tally: &mut Tally) {
        let jobs = self.cases.iter().flat_map(|case| &case.jobs);
        jobs.filter_map(|job| job.conduct.hazard()).for_each(|hazard: Hazard| tally.count(hazard));
        tally.waivers.extend(self.waivers().into_iter().map(|race| (race, 1)));
        self.measure_deliveries(forge);
        tally.flow.add(&self.flow);
    }
}
