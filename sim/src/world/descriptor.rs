//! Descriptors, the open file descriptions that they share, pipes and `flock`.

use pinfold_core::effect::{Answer, Errno, Fd, Lock};

use super::disk::{Ino, Node};
use super::{Event, Proc, World};

/// An open file description.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handle(usize);

/// What a descriptor leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    Null,
    Inode {
        ino: Ino,
        readable: bool,
        writable: bool,
    },
    PipeReader(usize),
    PipeWriter(usize),
    Pinned(Proc),
    Signals,
    /// The `env_file` of one of [`World::keys`].
    Key(usize),
}

pub(super) struct Description {
    pub object: Object,
    pub offset: u64,
    /// How many of its file's failed syncs it has been told of, or came too late for.
    pub failures_seen: u32,
    copies: u32,
}

/// Its buffer has no limit.
pub(super) struct Pipe {
    pub buffer: Vec<u8>,
    pub has_reader: bool,
    pub has_writer: bool,
}

struct Held {
    ino: Ino,
    holder: Handle,
    exclusive: bool,
}

#[derive(Default)]
pub(super) struct Descriptors {
    descriptions: Vec<Description>,
    free: Vec<Handle>,
    locks: Vec<Held>,
    pub pipes: Vec<Pipe>,
}

impl Descriptors {
    pub fn describe(&mut self, object: Object) -> Handle {
        let description = Description { object, offset: 0, failures_seen: 0, copies: 1 };
        let Some(handle) = self.free.pop() else {
            self.descriptions.push(description);
            return Handle(self.descriptions.len() - 1);
        };
        self.descriptions[handle.0] = description;
        handle
    }

    pub fn get(&mut self, handle: Handle) -> &mut Description {
        &mut self.descriptions[handle.0]
    }

    pub fn share(&mut self, handle: Handle) -> Handle {
        self.get(handle).copies += 1;
        handle
    }

    pub fn release(&mut self, handle: Handle) {
        let description = self.get(handle);
        description.copies -= 1;
        match (description.copies, description.object) {
            (1.., _) => return,
            (_, Object::PipeReader(pipe)) => self.pipes[pipe].has_reader = false,
            (_, Object::PipeWriter(pipe)) => self.pipes[pipe].has_writer = false,
            _ => self.locks.retain(|held| held.holder != handle),
        }
        self.free.push(handle);
    }
}

impl World {
    pub fn object(&self, by: Proc, fd: Fd) -> Result<Object, Errno> {
        Ok(self.descriptors.descriptions[self.handle(by, fd)?.0].object)
    }

    pub fn inode(&self, by: Proc, fd: Fd) -> Result<Ino, Errno> {
        match self.object(by, fd)? {
            Object::Inode { ino, .. } => Ok(ino),
            _ => Err(Errno::INVALID),
        }
    }

    /// The descriptors that `by` has opened and not closed.
    pub fn opened(&self, by: Proc) -> impl Iterator<Item = Fd> {
        let slots = (0..).zip(&self.processes[by].fds).skip(STANDARD_STREAMS);
        slots.filter(|slot| slot.1.is_some()).map(|slot| Fd(slot.0))
    }

    /// Whether `by` holds an exclusive lock on `ino`.
    pub fn holds_lock(&self, by: Proc, ino: Ino) -> bool {
        let mut locks = self.descriptors.locks.iter().filter(|held| held.ino == ino);
        locks.any(|held| held.exclusive && self.processes[by].fds.contains(&Some(held.holder)))
    }

    /// Gives `object` the lowest descriptor that is free.
    pub fn install(&mut self, by: Proc, object: Object) -> Fd {
        let handle = self.descriptors.describe(object);
        let fds = &mut self.processes[by].fds;
        let free = (STANDARD_STREAMS..).find(|&fd| fds.get(fd).is_none_or(Option::is_none));
        let fd = free.expect("the range has no end");
        fds.resize(fds.len().max(fd + 1), None);
        fds[fd] = Some(handle);
        Fd(fd as i32)
    }

    /// `dup2`, from a new description of `object`.
    pub fn redirect(&mut self, by: Proc, fd: Fd, object: Object) -> Result<(), Errno> {
        self.close(by, fd)?;
        self.processes[by].fds[fd.0 as usize] = Some(self.descriptors.describe(object));
        Ok(())
    }

    pub(super) fn handle(&self, by: Proc, fd: Fd) -> Result<Handle, Errno> {
        let slot = usize::try_from(fd.0).ok().and_then(|fd| *self.processes[by].fds.get(fd)?);
        slot.ok_or(Errno::BAD_FD)
    }

    pub(super) fn close(&mut self, by: Proc, fd: Fd) -> Result<(), Errno> {
        self.descriptors.release(self.handle(by, fd)?);
        self.processes[by].fds[fd.0 as usize] = None;
        Ok(())
    }

    pub(super) fn pipe(&mut self, by: Proc) -> Answer {
        let pipe = self.descriptors.pipes.len();
        self.descriptors.pipes.push(Pipe {
            buffer: Vec::new(),
            has_reader: true,
            has_writer: true,
        });
        let read = self.install(by, Object::PipeReader(pipe));
        Answer::Pipe { read, write: self.install(by, Object::PipeWriter(pipe)) }
    }

    /// A bad descriptor counts, since a call on it returns at once.
    pub fn is_readable(&self, by: Proc, fd: Fd) -> bool {
        self.handle(by, fd).map_or(true, |handle| self.has_input(by, handle))
    }

    pub(super) fn has_input(&self, by: Proc, handle: Handle) -> bool {
        match self.descriptors.descriptions[handle.0].object {
            Object::PipeReader(pipe) => {
                let pipe = &self.descriptors.pipes[pipe];
                !pipe.buffer.is_empty() || !pipe.has_writer
            }
            Object::PipeWriter(pipe) => !self.descriptors.pipes[pipe].has_reader,
            Object::Pinned(target) => !self.processes[target].is_alive(),
            Object::Signals => !self.processes[by].pending.is_empty(),
            // A FIFO is ready only once it has had a writer, and none here ever has one.
            Object::Inode { ino, .. } => !matches!(self.disk[ino].node, Node::Fifo),
            Object::Null | Object::Key(_) => true,
        }
    }

    pub(super) fn is_contended(&self, by: Proc, fd: Fd, how: Lock) -> bool {
        let (Ok(own), Ok(ino)) = (self.handle(by, fd), self.inode(by, fd)) else { return false };
        let mut others = self.descriptors.locks.iter().filter(|held| held.holder != own);
        others.any(|held| held.ino == ino && (held.exclusive || how != Lock::Share))
    }

    pub(super) fn lock(&mut self, by: Proc, fd: Fd, how: Lock) -> Result<(), Errno> {
        let (holder, ino) = (self.handle(by, fd)?, self.inode(by, fd)?);
        // Linux gives up a description's old lock before it tries for the new one.
        self.descriptors.locks.retain(|held| held.holder != holder);
        if self.is_contended(by, fd, how) {
            return Err(Errno::WOULD_BLOCK);
        }
        self.descriptors.locks.push(Held { ino, holder, exclusive: how != Lock::Share });
        self.events.push(Event::Locked { by, ino });
        Ok(())
    }
}

pub(super) const STANDARD_STREAMS: usize = 3;
