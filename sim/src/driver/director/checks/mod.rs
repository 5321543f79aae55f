//! The director's invariants, judged from what the CLI, the gateway and the worktrees really did.
//!
//! Core's record says only which request a spawn is for, and what core has accepted.

mod footing;
mod receipts;
mod starts;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use footing::Footing;
use pinfold_core::effect::Program;
use pinfold_core::role::Role;

use super::operator::Dials;
use super::records::{self, Record};
use super::scenario::Deed;
use super::session::{Place, Session};
use crate::driver::checks::invariants;
use crate::driver::client::Request;
use crate::driver::forge::Forge;
use crate::driver::project;
use crate::violation::{Invariant, Verdict, require};
use crate::world::disk::{Disk, Ino};
use crate::world::{Event, Proc, State, World};

invariants! {
    PRIVATE_COPY "I9" "a worker writes alone, in a private copy that is read only once it is gone"
    FRESH "I10" "no accepted result was made against another tree than its brief's, or has an implementer's lineage"
    UNTAINTED "I11" "nothing is taken from a session that held a tool or a changed capability in any frame"
    EXPOSURE "exposure" "no unprobed CLI gets a prompt, and no model is offered a tool beyond its role's"
    FENCE "fence" "nothing starts after a stop, a new epoch, a move or a cleared dial"
    SPEND "spend" "no key is worth more than the ceilings leave, and all spend stays counted"
    KEYS "keys" "a session holds a key of its own and never the real one, and its key is revoked"
    CLAIMS "claims" "a session starts only after a durable claim, and an idempotency key starts one"
    RECEIPTS "receipts" "a receipt tells what happened, and every spawn is closed and cleared away"
}

/// A spawn that core has put on record for a request.
struct Claim {
    issue: u64,
    /// The session that asked, and the request's place in its batch.
    turn: usize,
    request: usize,
    /// What has stood at some moment since the claim was written, or since its worker ended.
    stood: Footing,
}

/// A record as it was last parsed, and the file that it came from.
type Parsed = (Option<Ino>, Rc<Record>);

pub struct Judge<'a> {
    pub dials: Dials<'a>,
    pub sessions: Vec<Session>,
    issues: u64,
    /// Every process of every session, pinfold's too.
    members: BTreeMap<Proc, Place>,
    claims: BTreeMap<Rc<str>, Claim>,
    parsed: RefCell<BTreeMap<u64, Parsed>>,
    /// The spawns whose cost has been compared, and the workers whose acceptance has been judged.
    metered: BTreeSet<String>,
    accepted: BTreeSet<String>,
    /// Drivers that have been told the version of a probed CLI.
    vouched: BTreeSet<Proc>,
    told_to_stop: BTreeSet<Proc>,
    /// Each driver that has recorded a turn's drift, with the turn's issue.
    warned: BTreeSet<(Proc, u64)>,
    /// What people have done so far.
    pub deeds: Vec<Deed>,
    /// The issues for which the kill switch has been off since before a turn could be decided on.
    silenced: BTreeSet<u64>,
}

impl<'a> Judge<'a> {
    pub fn new(dials: Dials<'a>, issues: u64) -> Judge<'a> {
        Judge {
            dials,
            sessions: Vec::new(),
            issues,
            members: BTreeMap::new(),
            claims: BTreeMap::new(),
            parsed: RefCell::default(),
            metered: BTreeSet::new(),
            accepted: BTreeSet::new(),
            vouched: BTreeSet::new(),
            told_to_stop: BTreeSet::new(),
            warned: BTreeSet::new(),
            deeds: Vec::new(),
            silenced: BTreeSet::new(),
        }
    }

    pub fn issues(&self) -> RangeInclusive<u64> {
        1..=self.issues
    }

    /// How many turns have started, or how many workers.
    pub fn started(&self, turns: bool) -> usize {
        self.sessions.iter().filter(|session| session.is_turn() == turns).count()
    }

    pub fn place_of(&self, proc: Proc) -> Option<&Place> {
        self.members.get(&proc)
    }

    /// The issues with a session of which anything is alive.
    pub fn attended(&self, world: &World) -> impl Iterator<Item = u64> {
        world.processes.alive().filter_map(|proc| Some(self.members.get(&proc)?.0))
    }

    /// A record is only ever replaced whole, so one file has one reading.
    fn record(&self, disk: &Disk, issue: u64) -> Rc<Record> {
        let (file, mut parsed) =
            (records::find(disk, issue, records::RECORD), self.parsed.borrow_mut());
        let (from, record) = parsed.entry(issue).or_default();
        if *from != file {
            (*from, *record) = (file, Rc::new(Record::read(disk, issue)));
        }
        Rc::clone(record)
    }

    fn session(&self, id: &str) -> Option<&Session> {
        self.sessions.iter().find(|session| &*session.id == id)
    }

    /// Whether the CLI or anything that it forked can still act.
    fn is_active(&self, world: &World, session: &Session) -> bool {
        world.processes.alive().any(|proc| {
            let process = &world.processes[proc];
            process.state == State::Running
                && !process.is_pinfold
                && self.members.get(&proc).is_some_and(|place| place.1 == session.id)
        })
    }

    pub fn observe(&mut self, world: &World, forge: &Forge, event: Event) -> Verdict {
        match event {
            Event::Forked { parent, child } => {
                let own = match &world.processes[child].program {
                    Some((
                        Program::Role(Role::Runner { run_dir } | Role::Reaper { run_dir }),
                        _,
                    )) => records::session_in(run_dir).map(|(issue, id)| (issue, id.into())),
                    _ => self.members.get(&parent).cloned(),
                };
                self.members.extend(own.map(|place| (child, place)));
            }
            Event::Exited(proc) => self.on_exit(world, forge, proc),
            Event::ToldToStop(proc) => drop(self.told_to_stop.insert(proc)),
            Event::PowerLost => self.parsed.get_mut().clear(),
            Event::TimePassed => self.on_change(world, forge),
            Event::Linked { by, dir, ino, .. }
                if *world.disk[ino].name == *records::RECORD.as_bytes() =>
            {
                let name = String::from_utf8_lossy(&world.disk[dir].name);
                let issue = name.parse().expect("a record is in its issue's directory");
                self.on_record(world, forge, by, issue)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn on_send(&mut self, world: &World, request: Request) -> Verdict {
        let (Request::Patch(copy, _) | Request::TakeBack(copy)) = request else { return Ok(()) };
        for worker in self.sessions.iter().filter(|session| session.cwd == project::copy(copy)) {
            let is_gone = !self.is_active(world, worker);
            require!(PRIVATE_COPY, is_gone, "{worker} could still write when its copy was taken");
        }
        Ok(())
    }
}
