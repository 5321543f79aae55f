//! The effects on files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use pinfold_core::effect::{Errno, Fd, Open};

use super::descriptor::Handle;
use super::disk::{Contents, Disk, Ino, Node, Place};
use super::{Event, Object, Proc, World};

type Result<T> = std::result::Result<T, Errno>;

const CANNOT_SEEK: Errno = Errno(29);

impl World {
    pub fn place<'a>(&self, by: Proc, at: Fd, path: &'a [u8]) -> Result<Place<'a>> {
        self.disk.place(self.start(by, at, path)?, path)
    }

    pub fn write(&mut self, by: Proc, fd: Fd, data: &[u8]) -> Result<u64> {
        match self.object(by, fd)? {
            Object::Null => {}
            Object::PipeWriter(pipe) => match &mut self.descriptors.pipes[pipe] {
                pipe if pipe.has_reader => pipe.buffer.extend_from_slice(data),
                _ => return Err(Errno::BROKEN_PIPE),
            },
            _ => return self.append(by, fd, data, 0),
        }
        Ok(data.len() as u64)
    }

    pub fn read(&mut self, by: Proc, fd: Fd, max: usize) -> Result<Vec<u8>> {
        self.read_from(by, self.handle(by, fd)?, max)
    }

    pub(super) fn read_from(&mut self, by: Proc, handle: Handle, max: usize) -> Result<Vec<u8>> {
        match self.descriptors.get(handle).object {
            Object::Null => Ok(Vec::new()),
            Object::PipeReader(pipe) => {
                let buffer = &mut self.descriptors.pipes[pipe].buffer;
                Ok(buffer.drain(..max.min(buffer.len())).collect())
            }
            _ => {
                let (mut bytes, zeros) = self.take(by, handle, max as u64)?;
                bytes.resize(bytes.len() + zeros as usize, 0);
                Ok(bytes)
            }
        }
    }

    pub(super) fn open(&mut self, by: Proc, at: Fd, path: &[u8], how: Open) -> Result<Fd> {
        if how == Open::Untrusted && self.disk.passes_symlink(self.start(by, at, path)?, path) {
            return Err(Errno::SYMLINK);
        }
        let place = self.place(by, at, path)?;
        let ino = match (how, place.found) {
            (Open::Create { .. }, _) | (Open::Append, None) => {
                let file = self.create(by, place, Node::file())?;
                self.disk[file].executable = how == Open::Create { executable: true };
                file
            }
            (_, None) => return Err(Errno::NOT_FOUND),
            (_, Some(ino)) if !matches!(self.disk[ino].node, Node::Symlink(_)) => ino,
            (Open::Append, _) => self.open_or_create_target(by, place)?,
            _ => self.disk.resolve(place.dir, place.name)?,
        };
        match (how, self.disk.is_dir(ino)) {
            (Open::Dir, false) => return Err(Errno::NOT_DIR),
            (Open::Append, true) => return Err(Errno::IS_DIR),
            (_, false) if self.disk[ino].restricted => return Err(Errno::ACCESS),
            _ => {}
        }
        let readable = !matches!(how, Open::Create { .. });
        let writable = !readable || how == Open::Append;
        let fd = self.install(by, Object::Inode { ino, readable, writable });
        self.has_new_failure(by, fd)?;
        Ok(fd)
    }

    /// `O_CREAT` on a symlink that leads nowhere creates what it names.
    fn open_or_create_target(&mut self, by: Proc, link: Place) -> Result<Ino> {
        match (self.disk.resolve(link.dir, link.name), link.found.map(|ino| &self.disk[ino].node)) {
            (Err(Errno::NOT_FOUND), None) => self.create(by, link, Node::file()),
            (Err(Errno::NOT_FOUND), Some(Node::Symlink(target))) => {
                let target = target.clone();
                self.open_or_create_target(by, self.disk.place(link.dir, &target)?)
            }
            (resolved, _) => resolved,
        }
    }

    /// As since Linux 4.13, a failure is reported once to every description that was open for it.
    pub(super) fn sync(&mut self, by: Proc, fd: Fd) -> Result<()> {
        let ino = self.inode(by, fd)?;
        if let Node::Fifo = self.disk[ino].node {
            return Err(Errno::INVALID);
        }
        self.disk.sync(ino);
        if self.has_new_failure(by, fd)? { Err(Errno::IO) } else { Ok(()) }
    }

    pub(super) fn has_new_failure(&mut self, by: Proc, fd: Fd) -> Result<bool> {
        let failures = self.disk.contents(self.inode(by, fd)?).map_or(0, Contents::failed_syncs);
        let seen = &mut self.descriptors.get(self.handle(by, fd)?).failures_seen;
        Ok(std::mem::replace(seen, failures) != failures)
    }

    pub(super) fn can_run(&self, path: &[u8]) -> bool {
        let is_program = |ino| self.disk.contents(ino).is_some() && self.disk[ino].executable;
        self.disk.resolve(Disk::ROOT, path).is_ok_and(is_program)
    }

    pub(super) fn copy(&mut self, by: Proc, from: Fd, to: Fd, max: u64) -> Result<u64> {
        let (bytes, zeros) = self.take(by, self.handle(by, from)?, max)?;
        let copied = self.append(by, to, &bytes, zeros)?;
        if copied < bytes.len() as u64 + zeros { Err(Errno::NO_SPACE) } else { Ok(copied) }
    }

    pub(super) fn list(&mut self, by: Proc, dir: Fd, max: usize) -> Result<Vec<OsString>> {
        let ino = self.inode(by, dir)?;
        if let Node::Fifo = self.disk[ino].node {
            return Err(CANNOT_SEEK);
        }
        self.descriptors.get(self.handle(by, dir)?).offset = 0;
        if !self.disk.is_dir(ino) {
            return Err(Errno::NOT_DIR);
        } else if self.disk[ino].links == 0 {
            return Err(Errno::NOT_FOUND);
        }
        self.events.push(Event::Read { by, ino });
        // Newest first, so that nothing can lean on the order of creation.
        let names = self.disk.entries(ino).iter().rev().take(max);
        Ok(names.map(|entry| OsStr::from_bytes(&entry.0).to_owned()).collect())
    }

    pub(super) fn make_dir(&mut self, by: Proc, at: Fd, path: &[u8]) -> Result<()> {
        self.create(by, self.place(by, at, path)?, Node::dir()).map(drop)
    }

    pub(super) fn rename(
        &mut self,
        by: Proc,
        at: Fd,
        from: &[u8],
        to: &[u8],
        replace: bool,
    ) -> Result<()> {
        let (from, to) = (self.place(by, at, from)?, self.place(by, at, to)?);
        let ino = self.disk.rename(from, to, replace)?;
        self.events.push(Event::Unlinked { by, dir: from.dir, ino });
        self.events.push(Event::Linked { by, dir: to.dir, ino, replaced: to.found });
        Ok(())
    }

    pub(super) fn remove(&mut self, by: Proc, at: Fd, path: &[u8], dir: bool) -> Result<()> {
        let place = self.place(by, at, path)?;
        let ino = self.disk.remove(place, dir)?;
        self.events.push(Event::Unlinked { by, dir: place.dir, ino });
        Ok(())
    }

    pub(super) fn allow_changes(&mut self, by: Proc, dir: Fd) -> Result<()> {
        let ino = self.inode(by, dir)?;
        (self.disk[ino].restricted, self.disk[ino].executable) = (false, true);
        self.events.push(Event::Wrote { by, ino });
        Ok(())
    }

    fn start(&self, by: Proc, at: Fd, path: &[u8]) -> Result<Ino> {
        if path.starts_with(b"/") { Ok(Disk::ROOT) } else { self.inode(by, at) }
    }

    fn create(&mut self, by: Proc, place: Place, node: Node) -> Result<Ino> {
        let ino = self.disk.create(place, node)?;
        self.events.push(Event::Linked { by, dir: place.dir, ino, replaced: None });
        Ok(ino)
    }

    /// Reads from a description's offset: the bytes that are stored, then a count of zeros.
    fn take(&mut self, by: Proc, handle: Handle, max: u64) -> Result<(Vec<u8>, u64)> {
        let description = self.descriptors.get(handle);
        let Object::Inode { ino, readable: true, .. } = description.object else {
            return Err(Errno::BAD_FD);
        };
        let (bytes, zeros) = match &self.disk[ino].node {
            Node::File(contents) => contents.slice(description.offset, max),
            Node::Dir(_) => return Err(Errno::IS_DIR),
            Node::Symlink(_) | Node::Fifo => (&[][..], 0),
        };
        description.offset += bytes.len() as u64 + zeros;
        self.events.push(Event::Read { by, ino });
        Ok((bytes.to_vec(), zeros))
    }

    fn append(&mut self, by: Proc, fd: Fd, data: &[u8], zeros: u64) -> Result<u64> {
        let description = self.descriptors.get(self.handle(by, fd)?);
        let Object::Inode { ino, writable: true, .. } = description.object else {
            return Err(Errno::BAD_FD);
        };
        let written = self.disk.append(ino, data, zeros)?;
        // As on Linux, an append drags the offset for reading to the end with it.
        description.offset = self.disk.meta(ino).size;
        self.events.push(Event::Wrote { by, ino });
        Ok(written)
    }
}
