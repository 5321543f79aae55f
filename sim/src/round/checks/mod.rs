//! The invariants of a round, judged from what really happened in the world.
//!
//! Nothing here calls core. A record is only ever a claim, to be compared with the truth.

mod afterlife;
mod ending;
mod files;
mod notices;
mod processes;
mod verdicts;

use std::collections::BTreeSet;

pub use afterlife::Past;
use afterlife::{GC, RETRY};
use files::Snapshot;
use notices::Notices;
use pinfold_core::effect::Exit;

use super::scenario::Leg;
use super::{Scenario, project, records};
use crate::violation::{Invariant, Verdict};
use crate::world::disk::{Disk, Ino};
use crate::world::{Event, Proc, World};

macro_rules! invariants {
    ($($id:ident: $rule:literal,)*) => {
        $(const $id: Invariant = Invariant { id: stringify!($id), rule: $rule };)*
        pub const INVARIANTS: &[Invariant] = &[$($id,)* GC, RETRY];
    };
}

invariants! {
    I16: "a leg runs at most once, only after its identity is durable, with the submitted brief and env",
    I17: "from the first harvest read on, no process of the run lives but its finalizer",
    I18: "nothing starts after a stop was seen, and no leg is signalled without a cause of its own",
    I19: "a complete round has a durable final record for every leg",
    I20: "every eligible file is served byte for byte, or the harvest says that it failed and keeps it",
    I21: "a leg's end is reported as it happened, and a success is an exit 0 that an agent's final frame bears out, or a hang after such a frame",
    I22: "the listed artifacts are the files on disk, and a scratch that survives is named",
    I23: "only the claim's holder finalizes, and what is final never changes",
    I24: "notices carry one outcome, follow the durable end, and repeat only after a fault",
    I25: "nothing outside the run is signalled, read or changed",
    I26: "the result is the aggregation of the final records",
    I27: "a refused manifest leaves nothing, and a harvest stays within its caps",
    I28: "every accepted run becomes terminal and complete, and its processes end",
    I29: "every terminal run's notice is delivered",
    I30: "after a kill, every leg dies within the grace, a scan period and a sweep",
}

/// Who a process really is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kin {
    Stranger,
    /// An operator's command.
    Client,
    Runner,
    Reaper,
    /// By the leg's place in the manifest.
    Keeper(usize),
    Leg(usize),
    Notifier,
}

/// What has really become of one leg.
struct Truth<'a> {
    leg: &'a Leg,
    keeper: Option<Proc>,
    leader: Option<Proc>,
    /// When its keeper was forked, which is no later than its timeout began to count.
    began_ms: u64,
    has_run: bool,
    /// Whether its leader ended while nobody had a reason to stop it.
    ended_freely: bool,
    /// Whether its leader outlived the runner, and its keeper then started no reaper.
    owes_successor: bool,
    scratch: Option<Ino>,
    /// The scratch as each harvest found it. A power loss can make it differ.
    snapshots: Vec<Snapshot>,
    is_snapshot_current: bool,
    /// What pinfold has unlinked in the scratch.
    removed: Vec<Ino>,
    /// Whether something of it survives that nothing could find, or safely signal.
    has_escapee: bool,
    is_ambiguous: bool,
}

pub struct Judge<'a> {
    scenario: &'a Scenario,
    legs: Vec<Truth<'a>>,
    /// By `Proc::index`.
    kin: Vec<Kin>,
    state: Ino,
    project: Ino,
    run: Option<Ino>,
    /// The run's files when `gc` took it.
    collected: Option<Vec<(Vec<u8>, Ino)>>,
    submitted: Option<Exit>,
    runner: Option<Proc>,
    reapers: Vec<Proc>,
    /// Whether the runner started a reaper to carry on.
    has_handed_over: bool,
    told_to_stop: Vec<Proc>,
    harmed: Vec<Proc>,
    /// Each `kill` command, with its grace.
    kills: Vec<(Proc, u64)>,
    /// When the legs must be dead by, if nothing more gets in the way.
    kill_due_ms: Option<u64>,
    harvest_began: bool,
    /// The summaries that said so when they were published, synced.
    completions: Vec<Ino>,
    tampered: Vec<Ino>,
    lost_power: bool,
    /// The files that were found durable at rest, with their bytes.
    settled: Vec<(Ino, Vec<u8>)>,
    notices: Notices,
    waivers: BTreeSet<&'static str>,
}

impl<'a> Judge<'a> {
    pub fn new(scenario: &'a Scenario, world: &World) -> Judge<'a> {
        let dir = |path| world.disk.find(Disk::ROOT, path).expect("the project has been built");
        let truth = |leg| Truth {
            leg,
            keeper: None,
            leader: None,
            began_ms: 0,
            has_run: false,
            ended_freely: false,
            owes_successor: false,
            scratch: None,
            snapshots: Vec::new(),
            is_snapshot_current: false,
            removed: Vec::new(),
            has_escapee: false,
            is_ambiguous: false,
        };
        Judge {
            scenario,
            legs: scenario.legs.iter().map(truth).collect(),
            kin: vec![Kin::Stranger; world.processes.ever()],
            state: dir(project::STATE),
            project: dir(project::DIR),
            run: None,
            collected: None,
            submitted: None,
            runner: None,
            reapers: Vec::new(),
            has_handed_over: false,
            told_to_stop: Vec::new(),
            harmed: Vec::new(),
            kills: Vec::new(),
            kill_due_ms: None,
            harvest_began: false,
            completions: Vec::new(),
            tampered: Vec::new(),
            lost_power: false,
            settled: Vec::new(),
            notices: Notices::default(),
            waivers: BTreeSet::new(),
        }
    }

    pub fn observe(&mut self, world: &World, event: Event) -> Verdict {
        match event {
            Event::Forked { parent, child } => return self.on_fork(world, parent, child),
            Event::Started(proc) => return self.on_start(world, proc),
            Event::Exited(proc) => return self.on_exit(world, proc),
            Event::Signalled { by, to, .. } => return self.on_signal(world, by, to),
            Event::TimePassed => return self.on_time(world),
            Event::PowerLost => {
                // The rename that accepted it may have been undone.
                self.run = self.run_dir(&world.disk);
                return self.on_power_loss(world);
            }
            Event::Read { by, ino } if self.is_pinfold(by) => return self.on_read(world, by, ino),
            Event::Wrote { by, ino } if self.is_pinfold(by) => {
                return self.on_write(world, by, ino);
            }
            Event::Linked { by, dir, ino, replaced } => {
                return self.on_link(world, by, dir, ino, replaced);
            }
            Event::Unlinked { by, dir, ino } => return self.on_unlink(world, by, dir, ino),
            Event::ToldToStop(proc) => self.told_to_stop.push(proc),
            Event::Harmed(proc) => self.harmed.push(proc),
            Event::Tampered(ino) => self.tampered.push(ino),
            _ => {}
        }
        Ok(())
    }

    pub fn leg_of(&self, proc: Proc) -> Option<usize> {
        if let Kin::Leg(index) = self.kin(proc) { Some(index) } else { None }
    }

    /// The run's directory, while it is among the accepted.
    pub fn run_dir(&self, disk: &Disk) -> Option<Ino> {
        self.run.filter(|&run| disk[run].links > 0 && *disk[disk[run].parent].name == *b"runs")
    }

    pub fn expect_kill(&mut self, by: Proc, grace_ms: u64) {
        self.kills.push((by, grace_ms));
    }

    pub fn waivers(&self) -> impl Iterator<Item = &'static str> {
        self.waivers.iter().copied()
    }

    fn kin(&self, proc: Proc) -> Kin {
        self.kin[proc.index()]
    }

    fn is_pinfold(&self, proc: Proc) -> bool {
        matches!(self.kin(proc), Kin::Client | Kin::Runner | Kin::Reaper | Kin::Keeper(_))
    }

    fn file(&self, disk: &Disk, name: &str) -> Option<Ino> {
        disk.entry(self.run_dir(disk)?, name.as_bytes())
    }

    fn holds_claim(&self, world: &World, proc: Proc) -> bool {
        self.file(&world.disk, records::CLAIM).is_some_and(|claim| world.holds_lock(proc, claim))
    }

    /// The summary's file, if it says that the round is complete.
    fn complete(&self, disk: &Disk) -> Option<Ino> {
        self.file(disk, records::SUMMARY).filter(|file| self.completions.contains(file))
    }
}

impl Truth<'_> {
    fn label(&self) -> &str {
        self.leg.label.as_str()
    }
}

fn name_of(disk: &Disk, ino: Ino) -> impl std::fmt::Display {
    disk[ino].name.escape_ascii()
}
