//! A model of one Linux machine, as far as effects can tell.
//!
//! The world decides nothing. It answers one effect at a time through [`World::perform`], and
//! notes what really happened in [`World::events`]. Who runs next, and what goes wrong, is the
//! executor's business.

mod clock;
mod descriptor;
pub mod disk;
mod files;
mod keys;
mod process;
mod signal;
mod spawn;
#[cfg(test)]
mod tests;

use std::os::unix::ffi::OsStrExt;

pub use clock::Clock;
use descriptor::Descriptors;
pub use descriptor::Object;
use disk::{Disk, Ino};
pub use keys::Key;
use pinfold_core::effect::{Answer, Effect, Errno, Fd, Lock, Realm, Reply, Signal};
pub use process::{Env, Name, OnTerm, Proc, Process, Processes, State};

use crate::choice::Choices;

/// Something that happened, for the checks to judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Forked {
        parent: Proc,
        child: Proc,
    },
    /// A spawned child began to run its program.
    Started(Proc),
    Exited(Proc),
    /// It was reaped, and its pid may be free.
    Vanished(Proc),
    Signalled {
        by: Proc,
        to: Proc,
        signal: Signal,
    },
    /// It read a signal other than `Child` from its descriptor.
    ToldToStop(Proc),
    /// A file's bytes, or a directory's names.
    Read {
        by: Proc,
        ino: Ino,
    },
    /// A file's bytes, or a directory's mode.
    Wrote {
        by: Proc,
        ino: Ino,
    },
    /// `ino` got a name in `dir`, by creation or by a rename.
    Linked {
        by: Proc,
        dir: Ino,
        ino: Ino,
        replaced: Option<Ino>,
    },
    Unlinked {
        by: Proc,
        dir: Ino,
        ino: Ino,
    },
    Locked {
        by: Proc,
        ino: Ino,
    },
    /// Something outside every process changed this file, or took its name.
    Tampered(Ino),
    /// A fault killed or froze this process.
    Harmed(Proc),
    BadDescriptor(Proc),
    TimePassed,
    PowerLost,
}

#[derive(Default)]
pub struct World {
    pub disk: Disk,
    pub processes: Processes,
    pub clock: Clock,
    /// Every one that was ever minted.
    pub keys: Vec<Key>,
    /// Oldest first. Whoever drives the world drains them.
    pub events: Vec<Event>,
    descriptors: Descriptors,
    boots: u32,
    random: u64,
}

impl World {
    /// Whether `effect` would return at once.
    #[inline]
    pub fn can_perform(&self, by: Proc, effect: &Effect) -> bool {
        let may_block =
            matches!(effect, Effect::Wait { .. } | Effect::Read { .. } | Effect::Lock { .. });
        !may_block || self.is_unblocked(by, effect)
    }

    #[inline(never)]
    fn is_unblocked(&self, by: Proc, effect: &Effect) -> bool {
        match effect {
            Effect::Wait { fds, until } => {
                until.is_some_and(|until| until <= self.clock.instant())
                    || fds.iter().any(|&fd| self.is_readable(by, fd))
            }
            Effect::Read { fd, .. } => {
                !matches!(self.object(by, *fd), Ok(Object::PipeReader(_)))
                    || self.is_readable(by, *fd)
            }
            Effect::Lock { fd, how } => *how == Lock::Try || !self.is_contended(by, *fd, *how),
            _ => true,
        }
    }

    /// Does what the comment on `effect` says. Ask [`World::can_perform`] first.
    pub fn perform(&mut self, by: Proc, effect: &Effect) -> Reply {
        let reply = self.answer(by, effect);
        if matches!(reply, Err(Errno::BAD_FD)) {
            self.events.push(Event::BadDescriptor(by));
        }
        reply
    }

    /// Fails `effect` as a bad disk would, if a bad disk can.
    pub fn fail(&mut self, by: Proc, effect: &Effect) -> Option<Errno> {
        match effect {
            Effect::Sync(fd) => {
                self.disk.fail_sync(self.inode(by, *fd).ok()?);
                self.has_new_failure(by, *fd).ok()?;
            }
            Effect::Read { fd, .. } | Effect::Write { fd, .. } => drop(self.inode(by, *fd).ok()?),
            Effect::Open { .. }
            | Effect::Stat { .. }
            | Effect::Copy { .. }
            | Effect::List { .. }
            | Effect::MakeDir { .. }
            | Effect::Rename { .. }
            | Effect::Remove { .. } => {}
            _ => return None,
        }
        Some(Errno::IO)
    }

    pub fn pass_time(&mut self, until_ms: u64) {
        self.clock.elapsed_ms = until_ms;
        self.events.push(Event::TimePassed);
    }

    /// Every process ends without a trace, and the machine boots again.
    pub fn lose_power(&mut self, choices: &mut Choices) {
        self.disk.lose_power(choices);
        self.processes.reboot();
        self.descriptors = Descriptors::default();
        self.clock.reboot();
        self.boots += 1;
        self.events.push(Event::PowerLost);
    }

    fn answer(&mut self, by: Proc, effect: &Effect) -> Reply {
        let done = |()| Answer::Done;
        match effect {
            Effect::Now => Ok(Answer::Time(self.clock.now())),
            Effect::Random => Ok(Answer::Number(self.next_random())),
            Effect::Wait { fds, .. } => self.poll(by, fds),
            Effect::Open { at, path, how } => {
                self.open(by, *at, path.as_bytes(), *how).map(Answer::Fd)
            }
            Effect::Close(fd) => self.close(by, *fd).map(done),
            Effect::Stat { at, path } => {
                let found = self.place(by, *at, path.as_bytes())?.found;
                Ok(Answer::Meta(self.disk.meta(found.ok_or(Errno::NOT_FOUND)?)))
            }
            Effect::Describe(fd) => Ok(Answer::Meta(self.disk.meta(self.inode(by, *fd)?))),
            Effect::CanRun { path } => Ok(Answer::Flag(self.can_run(path.as_bytes()))),
            Effect::Read { fd, max } => self.read(by, *fd, *max).map(Answer::Bytes),
            Effect::Write { fd, data } => self.write(by, *fd, data).map(Answer::Number),
            Effect::Copy { from, to, max } => self.copy(by, *from, *to, *max).map(Answer::Number),
            Effect::Flush(fd) | Effect::Reserve { fd, .. } => {
                self.inode(by, *fd).map(|_| Answer::Done)
            }
            Effect::Sync(fd) => self.sync(by, *fd).map(done),
            Effect::List { dir, max } => self.list(by, *dir, *max).map(Answer::Names),
            Effect::MakeDir { at, path } => self.make_dir(by, *at, path.as_bytes()).map(done),
            Effect::Rename { at, from, to, replace } => {
                self.rename(by, *at, from.as_bytes(), to.as_bytes(), *replace).map(done)
            }
            Effect::Remove { at, path, dir } => {
                self.remove(by, *at, path.as_bytes(), *dir).map(done)
            }
            Effect::AllowChanges(fd) => self.allow_changes(by, *fd).map(done),
            Effect::Lock { fd, how } => self.lock(by, *fd, *how).map(done),
            Effect::Pipe => Ok(self.pipe(by)),
            // This world has no network, and no token.
            Effect::Http(_) | Effect::OpenGitCredential => Err(Errno::NOT_PERMITTED),
            Effect::Mint(grant) => Ok(Answer::Fd(self.mint(by, *grant.clone()))),
            Effect::Revoke(key) => self.revoke(by, *key).map(Answer::Metered),
            Effect::OwnPid => Ok(Answer::Pid(self.processes[by].id.pid)),
            Effect::Realm => Ok(Answer::Realm(self.realm())),
            Effect::Supervise => Ok(Answer::Fd(self.supervise(by))),
            Effect::TakeSignals(fd) => self.take_signals(by, *fd).map(Answer::Signals),
            Effect::Spawn(launch) => self.spawn(by, launch).map(|child| self.pid_of(child)),
            Effect::Fork(_) => {
                let child = self.fork(by);
                Ok(self.pid_of(child))
            }
            Effect::Reap(child) => Ok(Answer::Reaped(self.reap(by, *child))),
            Effect::ListProcesses => Ok(Answer::Pids(self.processes.pids())),
            Effect::ListFamily => Ok(Answer::Pids(self.processes.family_pids(by))),
            Effect::Inspect(pid) => self.processes.inspect(*pid).map(Answer::Process),
            Effect::HasEnv { pid, entry } => {
                let process = &self.processes[self.processes.find(*pid)?];
                let has = process.is_alive().then(|| Answer::Flag(process.env.has(entry)));
                has.ok_or(Errno::NO_PROCESS)
            }
            Effect::Pin(pid) => {
                let pinned = Object::Pinned(self.processes.find(*pid)?);
                Ok(Answer::Fd(self.install(by, pinned)))
            }
            Effect::Signal { pinned, signal } => self.signal_pinned(by, *pinned, *signal).map(done),
            Effect::SignalGroup { group, signal } => {
                self.signal_group(by, *group, *signal).map(done)
            }
        }
    }

    fn poll(&self, by: Proc, fds: &[Fd]) -> Reply {
        fds.iter().try_for_each(|&fd| self.object(by, fd).map(drop))?;
        let fds = fds.iter().copied().filter(|&fd| self.is_readable(by, fd)).collect();
        Ok(Answer::Ready { fds, now: self.clock.now() })
    }

    fn pid_of(&self, child: Proc) -> Answer {
        Answer::Pid(self.processes[child].id.pid)
    }

    fn realm(&self) -> Realm {
        Realm { boot: format!("boot-{}", self.boots), pid_namespace: 1 }
    }

    /// Core wants these only for names that never repeat, so they are not choices.
    fn next_random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.random
    }
}
