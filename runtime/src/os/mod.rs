//! Answers core's effects with Linux system calls. There is no policy here, and no retry.

mod access;
mod clock;
mod exchange;
mod files;
mod mint;
mod observer;
mod procfs;
mod recorder;
mod run;
mod signals;
mod spawn;
mod token;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use pinfold_core::effect::{Answer, Effect, Errno, Fd, Io, Launch, Pid, Reaped, Reply};
use pinfold_core::time::Instant;
use rustix::process::{self, PidfdFlags};

pub use access::Access;
pub use observer::{Moment, Observer, Watch};
pub use recorder::record;
pub use signals::keep_child_exits;
pub use spawn::{INTERNAL_COMMAND, name_process};
pub use token::Token;

/// The world as one process sees it. It owns the descriptors that it has handed out.
#[derive(Default)]
pub struct Os {
    open: Vec<Option<File>>,
    /// Spawned, and not yet reaped.
    children: Vec<Pid>,
    watch: Option<Watch>,
    access: Option<Arc<Access>>,
    mint: mint::Mint,
}

impl Os {
    pub fn new() -> Os {
        Os::default()
    }

    pub fn watched(self, watch: Watch) -> Os {
        Os { watch: Some(watch), ..self }
    }

    /// One that can reach a forge. Its children inherit no variable that holds a token.
    pub fn with_access(access: Access) -> Os {
        Os { access: Some(Arc::new(access)), ..Os::default() }
    }

    /// One request of a process that lives on, and so must reap what the protocol leaves running.
    pub fn run_for_server<T>(mut self, protocol: impl AsyncFnOnce(&Io) -> T) -> T {
        let output = self.run(protocol);
        for child in self.children.drain(..) {
            // Without a thread it stays a zombie until the server exits, which harms no round.
            let _ = std::thread::Builder::new().spawn(move || signals::await_child(child));
        }
        output
    }

    pub fn perform(&mut self, effect: Effect) -> Reply {
        self.call(effect).map_err(errno)
    }

    fn call(&mut self, effect: Effect) -> io::Result<Answer> {
        Ok(match effect {
            Effect::Now => Answer::Time(clock::now()),
            Effect::Random => Answer::Number(clock::random()?),
            Effect::Wait { fds, until } => {
                Answer::Ready { fds: self.wait(&fds, until)?, now: clock::now() }
            }

            Effect::Open { at, path, how } => {
                self.adopt(files::open(self.borrow(at)?, &path, how)?)
            }
            Effect::Close(fd) => self.take(fd).map(|_| Answer::Done)?,
            Effect::Stat { at, path } => Answer::Meta(files::stat(self.borrow(at)?, &path)?),
            Effect::Describe(fd) => Answer::Meta(files::describe(self.borrow(fd)?)?),
            Effect::CanRun { path } => Answer::Flag(files::can_run(&path)),
            Effect::Read { fd, max } => Answer::Bytes(files::read(self.borrow(fd)?, max)?),
            Effect::Write { fd, data } => Answer::Number(self.file(fd)?.write(&data)? as u64),
            Effect::Copy { from, to, max } => {
                Answer::Number(io::copy(&mut self.file(from)?.take(max), &mut self.file(to)?)?)
            }
            Effect::Flush(fd) => done(files::flush(self.borrow(fd)?)?),
            Effect::Reserve { fd, bytes } => done(files::reserve(self.borrow(fd)?, bytes)?),
            Effect::Sync(_) | Effect::Remove { .. } => self.on_disk(&effect)?,
            Effect::List { dir, max } => Answer::Names(files::list(self.borrow(dir)?, max)?),
            Effect::MakeDir { at, path } => done(files::make_dir(self.borrow(at)?, &path)?),
            Effect::Rename { at, from, to, replace } => {
                done(files::rename(self.borrow(at)?, &from, &to, replace)?)
            }
            Effect::AllowChanges(fd) => done(files::allow_changes(self.borrow(fd)?)?),
            Effect::Lock { fd, how } => done(files::lock(self.borrow(fd)?, how)?),
            Effect::Pipe => {
                let (read, write) = io::pipe()?;
                Answer::Pipe { read: self.keep(read.into()), write: self.keep(write.into()) }
            }

            Effect::Http(request) => self.begin(*request).map(|begun| self.finish(&begun))?,
            Effect::OpenGitCredential => self.adopt(self.access()?.git_credential()?),

            Effect::Mint(grant) => Answer::Fd(self.mint(*grant)?),
            Effect::Revoke(key) => Answer::Metered(self.revoke(key)?),

            Effect::OwnPid => Answer::Pid(procfs::from_raw(process::getpid())),
            Effect::Realm => Answer::Realm(procfs::realm()?),
            Effect::Supervise => self.adopt(signals::supervise()?),
            Effect::TakeSignals(fd) => Answer::Signals(signals::take(self.borrow(fd)?)?),
            Effect::Spawn(launch) => Answer::Pid(self.spawn(&launch)?),
            Effect::Fork(assignment) => Answer::Pid(spawn::fork_keeper(self.watch, &assignment)?),
            Effect::Reap(child) => Answer::Reaped(self.reap(child)?),
            Effect::ListProcesses => Answer::Pids(procfs::list()?),
            Effect::ListFamily => Answer::Pids(procfs::family()?),
            Effect::Inspect(pid) => Answer::Process(procfs::inspect(pid)?),
            Effect::HasEnv { pid, entry } => Answer::Flag(procfs::has_env(pid, &entry)?),
            Effect::Pin(pid) => {
                self.adopt(process::pidfd_open(procfs::to_raw(pid)?, PidfdFlags::empty())?)
            }
            Effect::Signal { pinned, signal } => done(signals::send(self.borrow(pinned)?, signal)?),
            Effect::SignalGroup { group, signal } => done(signals::send_to_group(group, signal)?),
        })
    }

    fn access(&self) -> io::Result<&Arc<Access>> {
        self.access.as_ref().ok_or(rustix::io::Errno::NOKEY.into())
    }

    fn spawn(&mut self, launch: &Launch) -> io::Result<Pid> {
        spawn::spawn(self, launch).inspect(|&child| self.children.push(child))
    }

    fn reap(&mut self, child: Option<Pid>) -> io::Result<Reaped> {
        let reaped = signals::reap(child)?;
        if let Reaped::Child(gone, _) = reaped {
            self.children.retain(|&child| child != gone);
        }
        Ok(reaped)
    }

    fn wait(&self, fds: &[Fd], until: Option<Instant>) -> io::Result<Vec<Fd>> {
        clock::wait(&fds.iter().map(|&fd| self.borrow(fd)).collect::<io::Result<Vec<_>>>()?, until)
    }

    fn on_disk(&self, effect: &Effect) -> io::Result<Answer> {
        match effect {
            Effect::Sync(fd) => self.file(*fd)?.sync_all().map(done),
            Effect::Remove { at, path, dir } => {
                Ok(done(files::remove(self.borrow(*at)?, path, *dir)?))
            }
            other => unreachable!("{other:?} does not wait for the disk"),
        }
    }

    fn keep(&mut self, fd: OwnedFd) -> Fd {
        let number = fd.as_raw_fd();
        let index = number as usize;
        self.open.resize_with(self.open.len().max(index + 1), || None);
        self.open[index] = Some(fd.into());
        Fd(number)
    }

    fn adopt(&mut self, fd: OwnedFd) -> Answer {
        Answer::Fd(self.keep(fd))
    }

    fn take(&mut self, fd: Fd) -> io::Result<File> {
        // A key does not outlive its descriptor, whose number will be used again.
        self.mint.end(fd);
        self.open.get_mut(fd.0 as usize).and_then(Option::take).ok_or_else(bad_fd)
    }

    fn file(&self, fd: Fd) -> io::Result<&File> {
        self.open.get(fd.0 as usize).and_then(Option::as_ref).ok_or_else(bad_fd)
    }

    fn borrow(&self, fd: Fd) -> io::Result<BorrowedFd<'_>> {
        match fd {
            Fd::ROOT => Ok(rustix::fs::CWD),
            Fd::STDIN => Ok(rustix::stdio::stdin()),
            _ => self.file(fd).map(File::as_fd),
        }
    }
}

fn done((): ()) -> Answer {
    Answer::Done
}

fn bad_fd() -> io::Error {
    rustix::io::Errno::BADF.into()
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn errno(error: io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::INVALID, Errno)
}
