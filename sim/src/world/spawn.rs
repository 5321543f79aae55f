//! How processes begin: fork, the gate, exec.

use std::borrow::Cow;
use std::rc::Rc;

use pinfold_core::effect::{Errno, Exit, Fd, Launch, Program};

use super::descriptor::{Handle, STANDARD_STREAMS};
use super::disk::Disk;
use super::process::Exec;
use super::{Env, Event, Key, Name, Object, Proc, State, World};

const CANNOT_RUN: Exit = Exit::Code(127);

impl World {
    /// A new process in a session of its own, as if someone had typed a command.
    pub fn log_in(&mut self, name: Name) -> Proc {
        let proc = self.bare_fork(Proc::INIT);
        self.processes[proc].name = name;
        self.processes[proc].start_session();
        proc
    }

    /// The child has no descriptors.
    fn bare_fork(&mut self, parent: Proc) -> Proc {
        let child = self.processes.add(parent, self.clock.ticks());
        let from = &self.processes[parent];
        let inherited =
            (from.group, from.session, from.env.clone(), from.on_term, from.holds_signals);
        let to = &mut self.processes[child];
        (to.group, to.session, to.env, to.on_term, to.holds_signals) = inherited;
        self.events.push(Event::Forked { parent, child });
        child
    }

    /// The child keeps only the standard streams.
    pub fn fork(&mut self, parent: Proc) -> Proc {
        let child = self.bare_fork(parent);
        let streams = self.processes[parent].fds.iter().take(STANDARD_STREAMS);
        let shared =
            streams.map(|slot| slot.map(|handle| self.descriptors.share(handle))).collect();
        self.processes[child].fds = shared;
        child
    }

    /// Whether the process has a step to take that is not its own code: to die, or to exec.
    pub fn is_in_transit(&self, proc: Proc) -> bool {
        let process = &self.processes[proc];
        match (process.state, &process.exec) {
            (State::Dying(_), _) => true,
            (State::Running, Some(exec)) => {
                !process.stopped && exec.gate.is_none_or(|gate| self.has_input(proc, gate))
            }
            _ => false,
        }
    }

    /// Takes that step.
    pub fn complete_transit(&mut self, proc: Proc) {
        if let State::Dying(exit) = self.processes[proc].state {
            return self.exit(proc, exit);
        }
        let Some(exec) = self.processes[proc].exec.take() else { return };
        if let Some(gate) = exec.gate {
            let opened = self.read_from(proc, gate, 1).is_ok_and(|byte| !byte.is_empty());
            self.descriptors.release(gate);
            if !opened {
                return self.exit(proc, CANNOT_RUN);
            }
        }
        if !exec.can_run {
            let _ = self.write(proc, Fd(2), b"cannot run the program\n");
            return self.exit(proc, CANNOT_RUN);
        }
        self.processes[proc].env = exec.env;
        self.events.push(Event::Started(proc));
    }

    /// Takes every such step, for a caller that has no scheduler.
    pub fn settle(&mut self) {
        let next =
            |world: &World| world.processes.present().find(|&proc| world.is_in_transit(proc));
        while let Some(proc) = next(self) {
            self.complete_transit(proc);
        }
    }

    /// Until its exec, the child shows its parent's environment.
    pub(super) fn spawn(&mut self, by: Proc, launch: &Launch) -> Result<Proc, Errno> {
        let handle = |fd: Option<Fd>| fd.map(|fd| self.handle(by, fd)).transpose();
        let streams = [handle(launch.stdin)?, handle(launch.stdout)?, handle(launch.stderr)?];
        let gate = handle(launch.gate)?;
        let env = self.environment(by, launch)?;
        let has_cwd = self.disk.resolve(Disk::ROOT, launch.cwd.as_bytes()).is_ok();
        let (can_run, holds_signals) = match &launch.program {
            Program::Command { path, .. } => (has_cwd && self.can_run(path.as_bytes()), false),
            Program::Role(_) => (has_cwd, true),
        };
        let fds = streams.map(|stream| Some(self.share_or_null(stream))).to_vec();
        let gate = gate.map(|gate| self.descriptors.share(gate));
        let child = self.bare_fork(by);
        let process = &mut self.processes[child];
        process.start_session();
        process.program = Some((launch.program.clone(), launch.cwd.clone()));
        process.exec = Some(Exec { gate, env, can_run });
        (process.fds, process.holds_signals, process.dies_with_parent) =
            (fds, holds_signals, gate.is_some());
        Ok(child)
    }

    fn share_or_null(&mut self, stream: Option<Handle>) -> Handle {
        match stream {
            Some(handle) => self.descriptors.share(handle),
            None => self.descriptors.describe(Object::Null),
        }
    }

    fn environment(&self, by: Proc, launch: &Launch) -> Result<Env, Errno> {
        fn key(entry: &str) -> &str {
            entry.split_once('=').map_or(entry, |(key, _)| key)
        }
        let file = match launch.env_file.map(|fd| self.object(by, fd)).transpose()? {
            None => Cow::default(),
            Some(Object::Key(key)) => Key::env_file(key).into(),
            Some(Object::Inode { ino, .. }) => {
                String::from_utf8_lossy(self.disk.contents(ino).map_or(&[], |file| file.bytes()))
            }
            Some(_) => return Err(Errno::INVALID),
        };
        let set = launch.set.iter().map(|(key, value)| Rc::from([key, "=", value].concat()));
        let mut entries = self.processes[by].env.0.to_vec();
        if let Some(only) = &launch.only {
            entries.retain(|entry| only.iter().any(|kept| kept == key(entry)));
        }
        entries.retain(|entry| !launch.unset.iter().any(|unset| unset == key(entry)));
        for entry in file.split_terminator('\0').map(Rc::<str>::from).chain(set) {
            let own = key(&entry);
            entries.retain(|old| !(old.starts_with(own) && key(old) == own));
            entries.push(entry);
        }
        Ok(Env(entries.into()))
    }
}
