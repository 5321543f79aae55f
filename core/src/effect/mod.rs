//! The boundary between core and a world.
//!
//! An [`Effect`] is plain data and about one system call, so a kill can fall between any two. The
//! comment on each is the contract that the simulator's model and the Linux adapter both keep.
//! Every descriptor is close-on-exec. Everything created is private to its owner.

mod errno;
mod file;
mod http;
mod io;
mod machine;
mod process;
mod tasks;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

pub use errno::Errno;
pub use file::{Fd, FileId, FileKind, Lock, Meta, Open};
pub use http::{HttpRequest, HttpResponse, Method};
pub use io::Io;
pub use machine::{Machine, Step, Ticket, concurrently};
pub use process::{Exit, Identity, Launch, Pid, Process, Program, Realm, Reaped, Signal};
pub use tasks::{Tasks, Turnstile};

use crate::gateway::{Grant, Metered};
use crate::leg::Assignment;
use crate::time::{Instant, Now};

/// A `path` is absolute, or relative to `at`. A `name` is one entry of a directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Gives `Time`.
    Now,
    /// Gives an unpredictable `Number`.
    Random,
    /// `poll`: blocks until one of `fds` can be read or the clock reaches `until`. Gives `Ready`.
    /// A pipe can be read when it has data or no writer, a pidfd when its process has exited, a
    /// signal descriptor when a signal is pending, and a regular file or a directory always.
    Wait {
        fds: Vec<Fd>,
        until: Option<Instant>,
    },

    /// Gives `Fd`.
    Open {
        at: Fd,
        path: OsString,
        how: Open,
    },
    Close(Fd),
    /// `lstat`. Gives `Meta`.
    Stat {
        at: Fd,
        path: OsString,
    },
    /// `fstat`. Gives `Meta`.
    Describe(Fd),
    /// Whether `path` leads to a regular file that may be executed. Gives `Flag`.
    CanRun {
        path: OsString,
    },
    /// One `read`. Gives `Bytes`, empty at the end. Only asked of a pipe that is ready.
    Read {
        fd: Fd,
        max: usize,
    },
    /// One `write`. Gives the `Number` written, which is short only if space ran out.
    Write {
        fd: Fd,
        data: Vec<u8>,
    },
    /// Copies up to `max` bytes between two files' offsets. Gives the `Number` copied, which is
    /// short only at the end of `from`.
    Copy {
        from: Fd,
        to: Fd,
        max: u64,
    },
    /// Starts writing a file out, so that a later `Sync` is quick. Promises nothing.
    Flush(Fd),
    /// `fallocate`: sets space aside for a file to grow into. Its size does not change. A pipe is
    /// widened instead, so that it holds that much if the system allows.
    Reserve {
        fd: Fd,
        bytes: u64,
    },
    /// `fsync`: makes durable a file's contents, or a directory's entries. After a failure, the
    /// contents that were pending stay readable but may never reach the disk.
    Sync(Fd),
    /// Gives up to `max` of a directory's `Names`, from its start, in no order.
    List {
        dir: Fd,
        max: usize,
    },
    MakeDir {
        at: Fd,
        path: OsString,
    },
    /// Without `replace`, fails with `EXISTS` if `to` does.
    Rename {
        at: Fd,
        from: OsString,
        to: OsString,
        replace: bool,
    },
    /// `unlink`, or `rmdir`.
    Remove {
        at: Fd,
        path: OsString,
        dir: bool,
    },
    /// `fchmod`: gives a directory's owner full access to it.
    AllowChanges(Fd),
    /// `flock`. The lock lasts until every copy of the descriptor is closed.
    Lock {
        fd: Fd,
        how: Lock,
    },
    /// Gives `Pipe`.
    Pipe,

    /// Gives `Http`. It waits, as `Wait` does, so other effects may be performed meanwhile.
    Http(Box<HttpRequest>),
    /// Gives the `Fd` of an `env_file` with which git sends the forge's token to the forge alone.
    OpenGitCredential,
    /// Mints a key at this process's gateway. Gives the `Fd` of an `env_file` that holds the key
    /// and the gateway's address. Fails with `NO_KEY` if there is no real key for it to stand for.
    Mint(Box<Grant>),
    /// Ends that key, cuts its replies short, and closes the descriptor. Gives `Metered`.
    Revoke(Fd),

    /// Gives this process's `Pid`.
    OwnPid,
    /// Gives the `Realm` in which this process's pids mean something.
    Realm,
    /// Makes this process the subreaper of its descendants, and diverts `Term`, `Interrupt`,
    /// `Hangup` and `Child` to a descriptor. Gives that `Fd`.
    Supervise,
    /// Drains that descriptor without blocking. Gives `Signals`.
    TakeSignals(Fd),
    /// Starts a child in a new session. Gives its `Pid`.
    Spawn(Box<Launch>),
    /// Starts a child that runs [`keep`](crate::leg::keep). It shares this process's session,
    /// environment and diverted signals, and keeps only the three standard descriptors. Gives its
    /// `Pid`.
    Fork(Box<Assignment>),
    /// `waitpid` without blocking, for one child or for any. Gives `Reaped`.
    Reap(Option<Pid>),
    /// Gives the `Pids` that exist, zombies included.
    ListProcesses,
    /// The same, of this process and its descendants. It may list others too, and may miss one
    /// whose relative exits meanwhile.
    ListFamily,
    /// Gives `Process`, or fails with `NO_PROCESS`.
    Inspect(Pid),
    /// Whether a process's environment holds `entry`, a `KEY=value`. Gives `Flag`.
    HasEnv {
        pid: Pid,
        entry: String,
    },
    /// `pidfd_open`. Gives an `Fd` that keeps naming the process which has `pid` now.
    Pin(Pid),
    /// `pidfd_send_signal`.
    Signal {
        pinned: Fd,
        signal: Signal,
    },
    /// `killpg`.
    SignalGroup {
        group: Pid,
        signal: Signal,
    },
}

pub type Reply = Result<Answer, Errno>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Time(Now),
    Ready {
        fds: Vec<Fd>,
        now: Now,
    },
    Number(u64),
    Flag(bool),
    Fd(Fd),
    Pipe {
        read: Fd,
        write: Fd,
    },
    Meta(Meta),
    Bytes(Vec<u8>),
    Names(Vec<OsString>),
    Pid(Pid),
    Pids(Vec<Pid>),
    Realm(Realm),
    Process(Process),
    Signals(Vec<Signal>),
    Reaped(Reaped),
    Metered(Metered),
    /// The reply, or why there was none. The request may have been acted on all the same.
    #[serde(skip)]
    Http(Result<HttpResponse, String>),
}
