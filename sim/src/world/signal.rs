//! Signals. A fatal one takes a moment: the victim is `Dying` until the kernel gets to it.

use pinfold_core::effect::{Errno, Exit, Fd, Pid, Signal};

use super::{Event, Object, OnTerm, Proc, State, World};

impl World {
    /// Sends a signal that no simulated process is to blame for.
    pub fn deliver(&mut self, to: Proc, signal: Signal) {
        let process = &mut self.processes[to];
        if process.state != State::Running || to == Proc::INIT {
            return;
        }
        let exit = match (signal, process.on_term) {
            (Signal::Kill, _) => Exit::Signal(9),
            (Signal::Continue, _) => {
                process.stopped = false;
                let pending = std::mem::take(&mut process.pending);
                return pending.into_iter().for_each(|signal| self.deliver(to, signal));
            }
            _ if process.holds_signals || process.stopped => {
                process.pending.retain(|&pending| pending != signal);
                return process.pending.push(signal);
            }
            (Signal::Child, _) | (Signal::Term, OnTerm::Ignore) => return,
            (Signal::Term, OnTerm::Exit(code)) => Exit::Code(code),
            (Signal::Term, OnTerm::Die) => Exit::Signal(15),
            (Signal::Interrupt, _) => Exit::Signal(2),
            (Signal::Hangup, _) => Exit::Signal(1),
        };
        process.state = State::Dying(exit);
    }

    pub(super) fn supervise(&mut self, by: Proc) -> Fd {
        let process = &mut self.processes[by];
        (process.subreaper, process.holds_signals) = (true, true);
        self.install(by, Object::Signals)
    }

    pub(super) fn take_signals(&mut self, by: Proc, fd: Fd) -> Result<Vec<Signal>, Errno> {
        let Object::Signals = self.object(by, fd)? else { return Err(Errno::BAD_FD) };
        let taken = std::mem::take(&mut self.processes[by].pending);
        if taken.iter().any(|&signal| signal != Signal::Child) {
            self.events.push(Event::ToldToStop(by));
        }
        Ok(taken)
    }

    pub(super) fn signal_pinned(&mut self, by: Proc, fd: Fd, signal: Signal) -> Result<(), Errno> {
        let Object::Pinned(to) = self.object(by, fd)? else { return Err(Errno::BAD_FD) };
        if let State::Gone(_) = self.processes[to].state {
            return Err(Errno::NO_PROCESS);
        }
        self.send(by, to, signal);
        Ok(())
    }

    pub(super) fn signal_group(
        &mut self,
        by: Proc,
        group: Pid,
        signal: Signal,
    ) -> Result<(), Errno> {
        let table = &self.processes;
        let members: Vec<Proc> =
            table.present().filter(|&proc| table[proc].group == group).collect();
        members.iter().for_each(|&member| self.send(by, member, signal));
        if members.is_empty() { Err(Errno::NO_PROCESS) } else { Ok(()) }
    }

    fn send(&mut self, by: Proc, to: Proc, signal: Signal) {
        self.events.push(Event::Signalled { by, to, signal });
        self.deliver(to, signal);
    }
}
