//! Sending signals, receiving them, and reaping children.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::sys::signal::{self, SigSet};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use pinfold_core::effect::{Exit, Pid, Reaped, Signal};
use rustix::io::{Errno, Result};
use rustix::process::{self, WaitOptions};

use super::{files, procfs};

const DIVERTED: [Signal; 4] = [Signal::Term, Signal::Interrupt, Signal::Hangup, Signal::Child];

fn to_raw(signal: Signal) -> process::Signal {
    match signal {
        Signal::Term => process::Signal::TERM,
        Signal::Kill => process::Signal::KILL,
        Signal::Continue => process::Signal::CONT,
        Signal::Interrupt => process::Signal::INT,
        Signal::Hangup => process::Signal::HUP,
        Signal::Child => process::Signal::CHILD,
    }
}

pub fn diverted() -> SigSet {
    let numbers = DIVERTED.iter().map(|&signal| to_raw(signal).as_raw());
    numbers.filter_map(|number| signal::Signal::try_from(number).ok()).collect()
}

/// A caller may have left SIGCHLD ignored, and then the kernel discards every child's exit.
#[expect(unsafe_code, reason = "no safe call sets a disposition")]
pub fn keep_child_exits() {
    // SAFETY: no handler is installed.
    let _ = unsafe { signal::signal(signal::Signal::SIGCHLD, signal::SigHandler::SigDfl) };
}

pub fn supervise() -> io::Result<OwnedFd> {
    process::set_child_subreaper(Some(process::getpid()))?;
    diverted().thread_block()?;
    Ok(SignalFd::with_flags(&diverted(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?.into())
}

pub fn take(fd: BorrowedFd<'_>) -> Result<Vec<Signal>> {
    // Each signal can be pending twice: for the process and for the thread.
    let infos = match files::read(fd, 2 * DIVERTED.len() * size_of::<siginfo>()) {
        Err(Errno::AGAIN) => Vec::new(),
        read => read?,
    };
    // The number is the first field.
    let numbers = infos.chunks(size_of::<siginfo>()).filter_map(|info| info.first_chunk().copied());
    let named = |number| DIVERTED.into_iter().find(|&signal| to_raw(signal).as_raw() == number);
    Ok(numbers.map(i32::from_ne_bytes).filter_map(named).collect())
}

pub fn send(pinned: BorrowedFd<'_>, signal: Signal) -> Result<()> {
    process::pidfd_send_signal(pinned, to_raw(signal))
}

pub fn send_to_group(group: Pid, signal: Signal) -> Result<()> {
    // To the kernel, group 1 means every process.
    if group.0 <= 1 {
        return Err(Errno::INVAL);
    }
    process::kill_process_group(procfs::to_raw(group)?, to_raw(signal))
}

pub fn reap(child: Option<Pid>) -> Result<Reaped> {
    let waited = match child {
        Some(child) => process::waitpid(Some(procfs::to_raw(child)?), WaitOptions::NOHANG),
        None => process::wait(WaitOptions::NOHANG),
    };
    match waited {
        Ok(Some((pid, status))) => {
            let exit = status.exit_status().map(Exit::Code);
            let exit = exit.or(status.terminating_signal().map(Exit::Signal));
            // A descendant that asked to be traced reports its stops too.
            Ok(exit.map_or(Reaped::NoneYet, |exit| Reaped::Child(procfs::from_raw(pid), exit)))
        }
        Ok(None) => Ok(Reaped::NoneYet),
        Err(Errno::CHILD) => Ok(Reaped::NoChildren),
        Err(errno) => Err(errno),
    }
}

/// Blocks until a child has exited, and reaps it.
pub fn await_child(child: Pid) -> Result<()> {
    let child = procfs::to_raw(child)?;
    rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty())).map(drop)
}
