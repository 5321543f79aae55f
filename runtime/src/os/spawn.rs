//! Starting processes. `std::process::Command` cannot return before its child has called exec,
//! which a gate needs, so this forks by hand.
#![expect(unsafe_code, reason = "fork and exec")]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{panic, ptr};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{self, CloneFlags};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::{ForkResult, fork};
use pinfold_core::effect::{Fd, Launch, Pid, Program};
use pinfold_core::flight::Subject;
use pinfold_core::leg::{self, Assignment};
use rustix::fs::{Mode, OFlags};
use rustix::{process, stdio};

use super::{Os, Watch, signals};

/// The first argument of a process that plays a role. The second is the role, as JSON.
pub const INTERNAL_COMMAND: &str = "__role";
const GATE: i32 = 3;
const COULD_NOT_RUN: i32 = 127;
const CHILD_STACK_BYTES: usize = 64 << 10;

/// Sets the name that `ps` and `top` show.
pub fn name_process(name: &CStr) {
    let _ = rustix::thread::set_name(name);
}

pub fn fork_keeper(watch: Option<Watch>, assignment: &Assignment) -> io::Result<Pid> {
    // SAFETY: only a runner asks for this, and between effects it has one thread, so the child
    // may do anything.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(Pid(child.as_raw().unsigned_abs())),
        ForkResult::Child => {
            // SAFETY: the owners of these descriptors are never used or dropped again, since this
            // branch neither returns nor unwinds.
            let closed = unsafe { close_from(GATE) };
            name_process(c"pinfold-keeper");
            let kept = panic::catch_unwind(|| {
                let subject = Subject::Keeper(Box::new(assignment.clone()));
                let mut os = Os { watch, ..Os::new() };
                let kept = os.run_as(Some(&subject), async |io| leg::keep(io, assignment).await);
                kept.inspect_err(|error| eprintln!("keeper of {}: {error}", assignment.spec.label))
            });
            exit(i32::from(closed.is_err() || !matches!(kept, Ok(Ok(())))))
        }
    }
}

pub fn spawn(os: &Os, launch: &Launch) -> io::Result<Pid> {
    let (path, args, held) = match &launch.program {
        Program::Command { path, args } => {
            (path.as_str(), [std::slice::from_ref(path), args].concat(), SigSet::empty())
        }
        // This link still works after the binary has been replaced by an upgrade.
        Program::Role(role) => {
            let args = ["pinfold".into(), INTERNAL_COMMAND.into(), serde_json::to_string(role)?];
            ("/proc/self/exe", args.into(), signals::diverted())
        }
    };
    let args = args.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let environment = environment(os, launch)?;
    let null = rustix::fs::open("/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    let or_null = |fd: Option<Fd>| fd.map_or(Ok(null.as_fd()), |fd| os.borrow(fd));
    let child = Child {
        path: CString::new(path)?,
        argv: pointers(&args),
        envp: pointers(&environment),
        cwd: CString::new(launch.cwd.as_str())?,
        stdio: [or_null(launch.stdin)?, or_null(launch.stdout)?, or_null(launch.stderr)?],
        gate: launch.gate.map(|gate| os.borrow(gate)).transpose()?,
        held,
        parent: process::getpid(),
    };
    if child.gate.is_none() {
        return child.start_in_our_memory();
    }
    // SAFETY: the child allocates nothing and takes no lock: all that it needs is prepared above.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(Pid(child.as_raw().unsigned_abs())),
        ForkResult::Child => child.become_program(),
    }
}

fn environment(os: &Os, launch: &Launch) -> io::Result<Vec<CString>> {
    let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    if let Some(access) = &os.access {
        variables.retain(|name, value| !access.withholds(name, value));
    }
    variables.retain(|name, value| !os.mint.withholds(launch.env_file, name, value));
    if let Some(only) = &launch.only {
        variables.retain(|name, _| only.iter().any(|kept| name == kept.as_str()));
    }
    for key in &launch.unset {
        variables.remove(OsStr::new(key));
    }
    let mut declared = String::new();
    if let Some(file) = launch.env_file {
        os.file(file)?.read_to_string(&mut declared)?;
    }
    let declared = declared.split_terminator('\0').filter_map(|entry| entry.split_once('='));
    let set = launch.set.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    variables.extend(declared.chain(set).map(|(key, value)| (key.into(), value.into())));
    let entry = |(key, value): (OsString, OsString)| {
        CString::new([&key.into_vec(), &b"="[..], value.as_bytes()].concat())
    };
    Ok(variables.into_iter().map(entry).collect::<Result<_, _>>()?)
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

struct Child<'a> {
    path: CString,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    cwd: CString,
    stdio: [BorrowedFd<'a>; 3],
    gate: Option<BorrowedFd<'a>>,
    held: SigSet,
    parent: process::Pid,
}

impl Child<'_> {
    /// As `posix_spawn` does, since a fork takes longer the more memory its caller has. This thread
    /// is suspended until the child has called exec, so it must not wait at a gate.
    fn start_in_our_memory(&self) -> io::Result<Pid> {
        let mut stack = vec![0; CHILD_STACK_BYTES];
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
        // No handler of ours may run in the child before it has reset them all.
        let held = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let body = Box::new(|| self.become_program());
        // SAFETY: the child has a stack, descriptors and handlers of its own. It allocates nothing,
        // takes no lock, and writes no memory of ours but this thread's errno.
        let child = unsafe { sched::clone(body, &mut stack, flags, Some(libc::SIGCHLD)) };
        held.thread_set_mask()?;
        Ok(Pid(child?.as_raw().unsigned_abs()))
    }

    fn become_program(&self) -> ! {
        let Err(errno) = self.try_exec();
        let (path, cwd) = (self.path.as_bytes(), self.cwd.as_bytes());
        for part in
            [b"pinfold: cannot run ", path, b" in ", cwd, b": ", errno.desc().as_bytes(), b"\n"]
        {
            let _ = rustix::io::write(stdio::stderr(), part);
        }
        exit(COULD_NOT_RUN)
    }

    fn try_exec(&self) -> Result<Infallible, Errno> {
        let failed = |errno: rustix::io::Errno| Errno::from_raw(errno.raw_os_error());
        process::setsid().map_err(failed)?;
        for (target, fd) in (0..).zip(self.stdio.into_iter().chain(self.gate)) {
            // SAFETY: whatever owned the target is never used again in this process.
            Errno::result(unsafe { libc::dup2(fd.as_raw_fd(), target) })?;
        }
        // A copy of the claim, or of the gate's other end, must not wait at the gate with us.
        // SAFETY: as above.
        unsafe { close_from(GATE + i32::from(self.gate.is_some())) }?;
        // An ignored signal would stay ignored across exec.
        for signal in 1..=libc::SIGRTMAX() {
            // SAFETY: no handler is installed. It fails harmlessly for KILL and STOP.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        self.held.thread_set_mask()?;
        if self.gate.is_some() {
            process::set_parent_process_death_signal(Some(process::Signal::KILL))
                .map_err(failed)?;
            self.pass_gate()?;
        }
        process::chdir(&*self.cwd).map_err(failed)?;
        // SAFETY: both arrays end in null, and point to strings that outlive this call.
        unsafe { libc::execve(self.path.as_ptr(), self.argv.as_ptr(), self.envp.as_ptr()) };
        Err(Errno::last())
    }

    fn pass_gate(&self) -> Result<(), Errno> {
        // SAFETY: the gate was just put there, and stays open until the last line.
        let gate = unsafe { BorrowedFd::borrow_raw(GATE) };
        let opened = rustix::io::retry_on_intr(|| rustix::io::read(gate, &mut [0])) == Ok(1);
        // A parent that died before the death signal was asked for will not send it.
        if !opened || process::getppid() != Some(self.parent) {
            exit(COULD_NOT_RUN);
        }
        // SAFETY: nothing else owns it.
        unsafe { close_from(GATE) }
    }
}

/// # Safety
/// Nothing may use or drop a descriptor from `first` up afterwards.
unsafe fn close_from(first: i32) -> Result<(), Errno> {
    // SAFETY: the caller's promise.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) }).map(drop)
}

/// Exits without running the parent's destructors or flushing its buffers.
fn exit(code: i32) -> ! {
    // SAFETY: it has no precondition.
    unsafe { libc::_exit(code) }
}
