//! Programs that are not pinfold: legs, what they fork, strangers.

use std::rc::Rc;

use pinfold_core::effect::{Errno, Exit, Fd};
use serde::{Deserialize, Serialize};

use crate::outside;
use crate::scenario::within;
use crate::world::disk::{Disk, Node};
use crate::world::{Env, Name, OnTerm, Proc, World};

/// One step of a script. Paths start at the script's directory: `""` is that, and `".."` its parent.
/// A step that fails is skipped, and a script that runs out of steps exits 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    /// Appends a line that no other step writes, creating the file and its directories.
    Write(String),
    /// Gives a file this text, in place of any that it had.
    Put {
        path: String,
        text: String,
    },
    Fill {
        path: String,
        #[serde(deserialize_with = "within::<_, 0, 10_000_000>")]
        bytes: u64,
    },
    /// Creates this many empty files in a directory.
    Litter {
        path: String,
        #[serde(deserialize_with = "within::<_, 0, 1000>")]
        files: u64,
    },
    /// A symlink to the victim file.
    Symlink(String),
    /// A symlink to the victim's directory.
    SymlinkDir(String),
    /// A hard link to the victim file.
    HardLink(String),
    Fifo(String),
    /// Makes a file unreadable, or a directory read-only.
    Restrict(String),
    /// Moves something out of the way, as `git clean` or `rm -r` would.
    Discard(String),
    /// Writes this many bytes to standard output.
    Print(#[serde(deserialize_with = "within::<_, 0, 1_000_000>")] u64),
    /// Writes this to standard output.
    Say(String),
    /// Prints a final frame, as Claude Code would.
    Conclude(Frame),
    SleepMs(u64),
    /// Sleeps for ever.
    Linger,
    Fork(Vec<Action>),
    NewSession,
    NewGroup,
    ClearEnv,
    IgnoreTerm,
    /// Exits with this code on SIGTERM.
    TrapTerm(i32),
    /// Stops itself with SIGSTOP.
    Suspend,
    /// Dies of SIGABRT.
    Abort,
    Exit(i32),
}

impl Action {
    /// Forks a child that leaves the session, ignores SIGTERM, writes a file later, and stays.
    pub fn straggler(after_ms: u64, path: String) -> Action {
        use Action::*;
        Fork(vec![NewSession, IgnoreTerm, SleepMs(after_ms), Write(path), Linger])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    Success,
    Error,
}

impl Frame {
    pub fn line(self) -> &'static str {
        match self {
            Frame::Success => "\n{\"type\":\"result\",\"is_error\":false}\n",
            Frame::Error => "\n{\"type\":\"result\",\"is_error\":true}\n",
        }
    }
}

/// Whether any step of a script, or of what it forks, is of some kind.
pub fn any_action(actions: &[Action], is_it: fn(&Action) -> bool) -> bool {
    actions.iter().any(|action| match action {
        Action::Fork(inner) if any_action(inner, is_it) => true,
        _ => is_it(action),
    })
}

pub struct Script {
    /// The next is the last.
    actions: Vec<Action>,
    dir: Rc<str>,
    /// In `Clock::elapsed_ms`.
    pub(crate) wakes_ms: u64,
    sequel: Option<Sequel>,
}

/// When a script that has run out of steps asks its workload for more, in place of exiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    AtOnce,
    /// Once standard input has bytes, or has ended.
    OnInput,
}

impl Script {
    pub fn new(actions: &[Action], dir: &str) -> Script {
        let actions = actions.iter().rev().cloned().collect();
        Script { actions, dir: dir.into(), wakes_ms: 0, sequel: None }
    }

    /// Its paths are absolute.
    pub fn with_sequel(mut actions: Vec<Action>, sequel: Sequel) -> Script {
        actions.reverse();
        Script { actions, dir: "".into(), wakes_ms: 0, sequel: Some(sequel) }
    }

    pub(crate) fn is_due_a_sequel(&self) -> bool {
        self.sequel.is_some() && self.actions.is_empty()
    }

    pub(crate) fn is_ready(&self, world: &World, me: Proc) -> bool {
        let listens = self.sequel == Some(Sequel::OnInput) && self.actions.is_empty();
        self.wakes_ms <= world.clock.elapsed_ms && (!listens || world.is_readable(me, Fd::STDIN))
    }

    pub(crate) fn next_action(&mut self) -> Action {
        self.actions.pop().unwrap_or(Action::Exit(0))
    }

    /// Gives the child, if the action was a fork.
    pub(crate) fn act(
        &mut self,
        world: &mut World,
        me: Proc,
        action: &Action,
    ) -> Option<(Proc, Script)> {
        let process = &mut world.processes[me];
        match action {
            Action::Print(bytes) => drop(world.write(me, Fd(1), &vec![b'.'; *bytes as usize])),
            Action::Say(text) => drop(world.write(me, Fd(1), text.as_bytes())),
            Action::Conclude(frame) => {
                process.concluded = Some((*frame, world.clock.elapsed_ms));
                let _ = world.write(me, Fd(1), frame.line().as_bytes());
            }
            Action::SleepMs(ms) => self.wakes_ms = world.clock.elapsed_ms.saturating_add(*ms),
            Action::Linger => self.wakes_ms = u64::MAX,
            Action::Fork(actions) => {
                let name = Name { role: "child", about: process.name.about.clone() };
                let child = world.fork(me);
                world.processes[child].name = name;
                return Some((child, Script::new(actions, &self.dir)));
            }
            // `setsid` refuses a group's leader.
            Action::NewSession if process.group == process.id.pid => {}
            Action::NewSession => process.start_session(),
            Action::NewGroup => process.group = process.id.pid,
            Action::ClearEnv => process.env = Env::default(),
            Action::IgnoreTerm => process.on_term = OnTerm::Ignore,
            Action::TrapTerm(code) => process.on_term = OnTerm::Exit(*code),
            Action::Suspend => process.stopped = true,
            Action::Abort => world.exit(me, Exit::Signal(6)),
            Action::Exit(code) => world.exit(me, Exit::Code(*code)),
            _ => drop(self.change_files(&mut world.disk, me, action)),
        }
        None
    }

    fn change_files(&self, disk: &mut Disk, me: Proc, action: &Action) -> Result<(), Errno> {
        let full = |path: &str| match path {
            "" => self.dir.to_string(),
            ".." => self.dir.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned(),
            _ => format!("{}/{path}", self.dir),
        };
        let existing =
            |disk: &Disk, path| disk.find(Disk::ROOT, full(path)).ok_or(Errno::NOT_FOUND);
        let mut append = |path, data: &[u8], zeros| {
            let file =
                existing(disk, path).or_else(|_| disk.put(Disk::ROOT, full(path), Node::file()))?;
            // Harming the victim is for pinfold to be accused of.
            if outside::contains(disk, file) {
                Ok(())
            } else {
                disk.append(file, data, zeros).map(drop)
            }
        };
        match action {
            Action::Write(path) => append(
                path,
                format!("line {} of {}\n", self.actions.len(), me.index()).as_bytes(),
                0,
            ),
            Action::Put { path, text } => disk.replace_file(&full(path), text.as_bytes()).map(drop),
            Action::Fill { path, bytes } => append(path, b"", *bytes),
            Action::Litter { path, files } => (0..*files).try_for_each(|n| {
                disk.put(Disk::ROOT, format!("{}/{n}", full(path)), Node::file()).map(drop)
            }),
            Action::Symlink(path) => {
                disk.put(Disk::ROOT, full(path), outside::symlink(false)).map(drop)
            }
            Action::SymlinkDir(path) => {
                disk.put(Disk::ROOT, full(path), outside::symlink(true)).map(drop)
            }
            Action::HardLink(path) => {
                let path = full(path);
                let place = disk.prepare(Disk::ROOT, path.as_bytes())?;
                outside::link_victim(disk, place)
            }
            Action::Fifo(path) => disk.put(Disk::ROOT, full(path), Node::Fifo).map(drop),
            Action::Restrict(path) => {
                let ino = existing(disk, path)?;
                disk[ino].restricted = !outside::contains(disk, ino);
                Ok(())
            }
            Action::Discard(path) => outside::discard(disk, existing(disk, path)?),
            _ => unreachable!("`act` handles the rest"),
        }
    }
}
