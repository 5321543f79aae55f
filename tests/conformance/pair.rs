//! One effect on both sides, and what counts as the same reply.
//!
//! Descriptors, inodes and pids are each renamed in order of first appearance. Left out of the
//! comparison are all times, the order of names and of signals, which names a list
//! that was cut short holds, and a directory's size and link count.

use std::os::fd::OwnedFd;

use pinfold::os::Os;
use pinfold_core::effect::{Answer, Effect, Fd, FileId, FileKind, Pid, Reaped, Reply};
use rustix::fs::{Mode, OFlags};
use tempfile::TempDir;

use crate::fixture::ground::{Ground, Model};

pub type Verdict<T = ()> = Result<T, String>;
/// A flaw for the model: it changes each effect on its way in.
pub type Bend = fn(&mut Effect);

/// One side's own numbers, by their common names.
#[derive(Default)]
pub struct Names {
    pub fds: Vec<Fd>,
    pub pids: Vec<Pid>,
    inodes: Vec<FileId>,
}

fn rank<T: PartialEq>(seen: &mut Vec<T>, item: T) -> usize {
    seen.iter().position(|old| *old == item).unwrap_or_else(|| {
        seen.push(item);
        seen.len() - 1
    })
}

impl Names {
    fn fd(&mut self, fd: &mut Fd) {
        *fd = Fd(rank(&mut self.fds, *fd) as i32);
    }

    pub fn pid(&mut self, pid: &mut Pid) {
        *pid = Pid(rank(&mut self.pids, *pid) as u32);
    }

    fn rename(&mut self, effect: &Effect, mut answer: Answer) -> Answer {
        match &mut answer {
            Answer::Fd(fd) => self.fd(fd),
            Answer::Pipe { read, write } => [read, write].into_iter().for_each(|fd| self.fd(fd)),
            Answer::Ready { fds, now } => {
                fds.iter_mut().for_each(|fd| self.fd(fd));
                (now.wall, now.instant) = Default::default();
            }
            Answer::Meta(meta) => {
                meta.id = FileId { device: 0, inode: rank(&mut self.inodes, meta.id) as u64 };
                meta.changed_at = Default::default();
                if meta.kind == FileKind::Dir {
                    (meta.size, meta.links) = (0, 0);
                }
            }
            Answer::Names(names) => match effect {
                Effect::List { max, .. } if *max == names.len() => names.fill("some".into()),
                _ => names.sort(),
            },
            Answer::Pid(pid) | Answer::Reaped(Reaped::Child(pid, _)) => self.pid(pid),
            Answer::Pids(pids) => {
                *pids = (0..)
                    .zip(&self.pids)
                    .filter(|p| pids.contains(p.1))
                    .map(|p| Pid(p.0))
                    .collect();
            }
            Answer::Process(it) => {
                it.id.started = 0;
                let pids = [&mut it.id.pid, &mut it.parent, &mut it.group, &mut it.session];
                pids.into_iter().for_each(|pid| self.pid(pid));
            }
            Answer::Signals(signals) => signals.sort_by_key(|&signal| signal as u8),
            _ => {}
        }
        if let Effect::Close(closed) = effect {
            self.fds.retain(|fd| fd != closed);
        }
        answer
    }
}

pub struct Pair {
    pub model: Model,
    pub linux: Os,
    pub in_model: Names,
    pub on_linux: Names,
    /// An empty directory, at the same path on both sides.
    pub root: String,
    bend: Bend,
    /// Every inode that has a name here, held so that Linux cannot reuse its number.
    held: Vec<OwnedFd>,
    _dir: TempDir,
}

impl Pair {
    pub fn new(bend: Bend) -> Pair {
        let dir = TempDir::new().unwrap();
        Pair {
            model: Model::new(dir.path()),
            linux: Os::new(),
            in_model: Names::default(),
            on_linux: Names::default(),
            root: dir.path().display().to_string(),
            bend,
            held: Vec::new(),
            _dir: dir,
        }
    }

    /// Gives the renamed reply, or `None` for an effect that would block.
    pub fn both(&mut self, effect: impl Fn(&Names) -> Effect) -> Verdict<Option<Reply>> {
        let (mut modelled, real) = (effect(&self.in_model), effect(&self.on_linux));
        if !self.model.world.can_perform(self.model.me, &modelled) {
            return Ok(None);
        }
        self.hold_inode(&real);
        (self.bend)(&mut modelled);
        let said = self.model.perform(modelled.clone());
        let said = said.map(|answer| self.in_model.rename(&modelled, answer));
        let truth = self.linux.perform(real.clone());
        let truth = truth.map(|answer| self.on_linux.rename(&real, answer));
        agree(&modelled, &said, &truth).map(|()| Some(truth))
    }

    fn hold_inode(&mut self, effect: &Effect) {
        let (path, follow) = match effect {
            Effect::Describe(fd) => (format!("/proc/self/fd/{}", fd.0), OFlags::empty()),
            Effect::Stat { at, path } => {
                (format!("/proc/self/fd/{}/{}", at.0, path.display()), OFlags::NOFOLLOW)
            }
            _ => return,
        };
        let flags = OFlags::PATH | OFlags::CLOEXEC | follow;
        self.held.extend(rustix::fs::open(path, flags, Mode::empty()));
    }
}

pub fn agree<T: PartialEq + std::fmt::Debug>(
    what: &dyn std::fmt::Debug,
    said: &T,
    truth: &T,
) -> Verdict {
    let complaint = || format!("{what:?}: the model says {said:?}, and Linux {truth:?}");
    (said == truth).then_some(()).ok_or_else(complaint)
}
