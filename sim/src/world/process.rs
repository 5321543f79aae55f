//! The process table: pids, groups, sessions, parents and zombies.

use std::fmt;
use std::rc::Rc;

use pinfold_core::effect::{self, Errno, Exit, Identity, Pid, Program, Reaped, Signal};

use super::descriptor::Handle;
use super::{Event, World};
use crate::script::Frame;

/// Names one process for the whole simulation, whatever becomes of its pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Proc(u32);

impl Proc {
    pub const INIT: Proc = Proc(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What traces and scenarios call a process: a role, and perhaps the leg that it is about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name {
    pub role: &'static str,
    pub about: Option<Rc<str>>,
}

impl Name {
    pub fn new(role: &'static str) -> Name {
        Name { role, about: None }
    }

    pub fn about(role: &'static str, about: &str) -> Name {
        Name { role, about: Some(about.into()) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.role)?;
        self.about.iter().try_for_each(|about| write!(f, " {about}"))
    }
}

/// `KEY=value` entries.
#[derive(Clone, Default)]
pub struct Env(pub Rc<[Rc<str>]>);

impl Env {
    pub fn has(&self, entry: &str) -> bool {
        self.0.iter().any(|own| **own == *entry)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find_map(|entry| entry.strip_prefix(key)?.strip_prefix('='))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// A fatal signal has reached it. It does nothing more, but holds what it held.
    Dying(Exit),
    Zombie(Exit),
    /// Reaped, or lost with the power.
    Gone(Option<Exit>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnTerm {
    Die,
    Ignore,
    Exit(i32),
}

/// What a spawned child is about to become.
pub(super) struct Exec {
    pub gate: Option<Handle>,
    pub env: Env,
    pub can_run: bool,
}

pub struct Process {
    pub id: Identity,
    pub name: Name,
    /// Whether it runs core, or will once it has started.
    pub is_pinfold: bool,
    pub parent: Proc,
    pub group: Pid,
    pub session: Pid,
    pub state: State,
    pub env: Env,
    /// What it was spawned to run, and where.
    pub program: Option<(Program, String)>,
    pub on_term: OnTerm,
    /// By SIGSTOP. `Continue` undoes it.
    pub stopped: bool,
    /// Stuck, in a way that no signal undoes.
    pub hung: bool,
    pub subreaper: bool,
    /// The final frame that it printed, and when, in `Clock::elapsed_ms`.
    pub concluded: Option<(Frame, u64)>,
    pub(super) exec: Option<Exec>,
    pub(super) dies_with_parent: bool,
    pub(super) holds_signals: bool,
    pub(super) pending: Vec<Signal>,
    pub(super) fds: Vec<Option<Handle>>,
}

impl Process {
    pub(super) fn new(id: Identity, parent: Proc) -> Process {
        Process {
            id,
            name: Name::new("child"),
            is_pinfold: false,
            parent,
            group: id.pid,
            session: id.pid,
            state: State::Running,
            env: Env::default(),
            program: None,
            on_term: OnTerm::Die,
            concluded: None,
            stopped: false,
            hung: false,
            subreaper: false,
            exec: None,
            dies_with_parent: false,
            holds_signals: false,
            pending: Vec::new(),
            fds: Vec::new(),
        }
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.state, State::Running | State::Dying(_))
    }

    /// Whether its own code may take a step.
    pub fn can_step(&self) -> bool {
        self.state == State::Running && !self.stopped && !self.hung && self.exec.is_none()
    }

    pub fn exit(&self) -> Option<Exit> {
        match self.state {
            State::Zombie(exit) | State::Gone(Some(exit)) => Some(exit),
            _ => None,
        }
    }

    pub fn start_session(&mut self) {
        (self.group, self.session) = (self.id.pid, self.id.pid);
    }
}

pub struct Processes {
    all: Vec<Process>,
    /// Those that have a pid, oldest first.
    present: Vec<Proc>,
    /// For each pid given out since boot, the tick at which it last was.
    given: Vec<u64>,
    /// Give out the lowest free pid, not the next.
    pub reuses_pids: bool,
    /// Like many a container's, init leaves orphans as zombies.
    pub init_is_idle: bool,
}

const FIRST_PID: u32 = 100;

impl Default for Processes {
    fn default() -> Processes {
        let mut init = Process::new(Identity { pid: Pid(1), started: 0 }, Proc::INIT);
        (init.name, init.subreaper) = (Name::new("init"), true);
        let mut all = Vec::with_capacity(128);
        all.push(init);
        let present = vec![Proc::INIT];
        Processes { all, present, given: Vec::new(), reuses_pids: false, init_is_idle: false }
    }
}

impl std::ops::Index<Proc> for Processes {
    type Output = Process;

    fn index(&self, proc: Proc) -> &Process {
        &self.all[proc.index()]
    }
}

impl std::ops::IndexMut<Proc> for Processes {
    fn index_mut(&mut self, proc: Proc) -> &mut Process {
        &mut self.all[proc.index()]
    }
}

impl Processes {
    /// How many there have ever been.
    pub fn ever(&self) -> usize {
        self.all.len()
    }

    /// Zombies too.
    pub fn present(&self) -> impl Iterator<Item = Proc> {
        self.present.iter().copied()
    }

    pub fn alive(&self) -> impl Iterator<Item = Proc> {
        self.present().filter(|&proc| self[proc].is_alive())
    }

    pub fn find(&self, pid: Pid) -> Result<Proc, Errno> {
        self.present().find(|&proc| self[proc].id.pid == pid).ok_or(Errno::NO_PROCESS)
    }

    /// Its parent, that one's parent, and so on up to init, which is left out.
    pub fn ancestors(&self, proc: Proc) -> impl Iterator<Item = Proc> {
        let parents = std::iter::successors(Some(self[proc].parent), |&up| Some(self[up].parent));
        parents.take_while(|&up| up != Proc::INIT)
    }

    pub(super) fn family_pids(&self, head: Proc) -> Vec<Pid> {
        let is_kin = |&proc: &Proc| proc == head || self.ancestors(proc).any(|up| up == head);
        self.present().filter(is_kin).map(|proc| self[proc].id.pid).collect()
    }

    pub(super) fn pids(&self) -> Vec<Pid> {
        let mut pids: Vec<Pid> = self.present().map(|proc| self[proc].id.pid).collect();
        pids.sort_unstable();
        pids
    }

    pub(super) fn inspect(&self, pid: Pid) -> Result<effect::Process, Errno> {
        let proc = self.find(pid)?;
        let process @ &Process { id, group, session, .. } = &self[proc];
        let parent = if proc == Proc::INIT { Pid(0) } else { self[process.parent].id.pid };
        Ok(effect::Process { id, parent, group, session, zombie: !process.is_alive() })
    }

    pub(super) fn add(&mut self, parent: Proc, tick: u64) -> Proc {
        let id = Identity { pid: self.next_pid(tick), started: tick };
        let proc = Proc(self.all.len() as u32);
        self.all.push(Process::new(id, parent));
        self.present.push(proc);
        proc
    }

    pub(super) fn reboot(&mut self) {
        for proc in self.present.split_off(1) {
            self[proc].state = State::Gone(self[proc].exit());
            self[proc].fds.clear();
        }
        self.given.clear();
    }

    /// The pid that the next process would inherit from an earlier one. Linux cannot go through
    /// all its pids within one tick, so an identity never repeats.
    pub fn reusable_pid(&self, tick: u64) -> Option<Pid> {
        let is_in_use = |pid: &Pid| {
            let mut present = self.present().map(|proc| &self[proc]);
            present.any(|other| [other.id.pid, other.group, other.session].contains(pid))
        };
        let old = (FIRST_PID..).zip(&self.given).filter(|(_, given)| **given < tick);
        old.map(|(pid, _)| Pid(pid)).find(|pid| !is_in_use(pid))
    }

    fn next_pid(&mut self, tick: u64) -> Pid {
        let reused = self.reuses_pids.then(|| self.reusable_pid(tick)).flatten();
        let pid = reused.unwrap_or_else(|| {
            self.given.push(tick);
            Pid(FIRST_PID + self.given.len() as u32 - 1)
        });
        self.given[(pid.0 - FIRST_PID) as usize] = tick;
        pid
    }
}

impl World {
    pub fn has_reusable_pid(&self) -> bool {
        self.processes.reusable_pid(self.clock.ticks()).is_some()
    }

    /// Closes its descriptors, hands its children to a subreaper, and tells its parent.
    pub fn exit(&mut self, proc: Proc, exit: Exit) {
        let process = &mut self.processes[proc];
        process.state = State::Zombie(exit);
        let gate = process.exec.take().and_then(|exec| exec.gate);
        for handle in std::mem::take(&mut process.fds).into_iter().flatten().chain(gate) {
            self.descriptors.release(handle);
        }
        self.events.push(Event::Exited(proc));
        let table = &self.processes;
        let heir = table.ancestors(proc).find(|&up| table[up].subreaper).unwrap_or(Proc::INIT);
        for orphan in self.children(proc).collect::<Vec<_>>() {
            self.processes[orphan].parent = heir;
            if !self.processes[orphan].is_alive() {
                self.tell_parent(orphan);
            } else if self.processes[orphan].dies_with_parent {
                self.deliver(orphan, Signal::Kill);
            }
        }
        self.tell_parent(proc);
    }

    pub fn reap(&mut self, by: Proc, pid: Option<Pid>) -> Reaped {
        let is_meant = |&child: &Proc| pid.is_none_or(|pid| self.processes[child].id.pid == pid);
        let exited = |child| Some((child, self.processes[child].exit()?));
        let zombie = self.children(by).filter(is_meant).find_map(exited);
        match zombie {
            Some((child, exit)) => {
                self.bury(child);
                Reaped::Child(self.processes[child].id.pid, exit)
            }
            None if self.children(by).any(|child| is_meant(&child)) => Reaped::NoneYet,
            None => Reaped::NoChildren,
        }
    }

    fn children(&self, parent: Proc) -> impl Iterator<Item = Proc> {
        self.processes.present().skip(1).filter(move |&proc| self.processes[proc].parent == parent)
    }

    fn tell_parent(&mut self, zombie: Proc) {
        match self.processes[zombie].parent {
            Proc::INIT if self.processes.init_is_idle => {}
            Proc::INIT => self.bury(zombie),
            parent => self.deliver(parent, Signal::Child),
        }
    }

    fn bury(&mut self, zombie: Proc) {
        self.processes[zombie].state = State::Gone(self.processes[zombie].exit());
        self.processes.present.retain(|&proc| proc != zombie);
        self.events.push(Event::Vanished(zombie));
    }
}
