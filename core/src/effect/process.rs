//! The words that effects use for processes.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Fd;
use crate::role::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pid(pub u32);

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one process within a [`Realm`], however often its pid is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: Pid,
    /// Clock ticks from boot to the fork.
    pub started: u64,
}

/// A boot and a pid namespace. An identity from another realm says nothing about this one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Realm {
    pub boot: String,
    pub pid_namespace: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub id: Identity,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    /// It has exited and waits to be reaped.
    pub zombie: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Signal {
    Term,
    Kill,
    Continue,
    Interrupt,
    Hangup,
    Child,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Exit::Code(code) => write!(f, "exit {code}"),
            Exit::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reaped {
    Child(Pid, Exit),
    /// There are children, and all of them still run.
    NoneYet,
    NoChildren,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    /// Starts with every signal at its default. If it cannot be run, the child says why on its
    /// standard error and exits 127.
    Command { path: String, args: Vec<String> },
    /// pinfold itself. Starts with the signals of `Supervise` held, so none is missed.
    Role(Role),
}

/// How to start a child. It gets three descriptors, `/dev/null` where none is given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    pub program: Program,
    pub cwd: String,
    /// If given, no other variable of the parent's is inherited.
    pub only: Option<Vec<String>>,
    /// The environment is the parent's, less `unset`, then `env_file`, then `set`.
    pub unset: Vec<String>,
    /// A file of `KEY=value` entries, each ended by NUL. It keeps the values out of traces.
    pub env_file: Option<Fd>,
    pub set: Vec<(String, String)>,
    pub stdin: Option<Fd>,
    pub stdout: Option<Fd>,
    pub stderr: Option<Fd>,
    /// The read end of a pipe. The child runs nothing until a byte arrives on it, and exits 127
    /// if the pipe closes first. A gated child is killed when its parent dies.
    pub gate: Option<Fd>,
}

impl Launch {
    pub fn new(program: Program, cwd: &str) -> Launch {
        Launch {
            program,
            cwd: cwd.to_owned(),
            only: None,
            unset: Vec::new(),
            env_file: None,
            set: Vec::new(),
            stdin: None,
            stdout: None,
            stderr: None,
            gate: None,
        }
    }
}
