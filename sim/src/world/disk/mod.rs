//! One file system: inodes, the names that lead to them, and free space.

mod contents;
mod durability;
mod path;

use std::rc::Rc;

pub use contents::Contents;
use durability::{Change, Edit};
pub use path::Place;
use pinfold_core::effect::{Errno, FileId, FileKind, Meta};

/// An inode's number. It is never given out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ino(u32);

/// One entry of a directory.
pub type Name = Rc<[u8]>;

pub enum Node {
    File(Contents),
    Dir(Vec<(Name, Ino)>),
    Symlink(Name),
    Fifo,
}

impl Node {
    pub fn file() -> Node {
        Node::File(Contents::default())
    }

    pub fn dir() -> Node {
        Node::Dir(Vec::new())
    }
}

pub struct Inode {
    pub node: Node,
    /// How many entries lead here.
    pub links: u32,
    /// Where it was created, or last moved to. A further hard link changes neither.
    pub parent: Ino,
    pub name: Name,
    pub executable: bool,
    /// Its owner has given up reading this file, or changing this directory.
    pub restricted: bool,
}

pub struct Disk {
    inodes: Vec<Inode>,
    /// Changes to directories that a power loss may undo, oldest first.
    unsynced: Vec<Change>,
    /// The bytes left, when they are few. With none left, nothing can be created either.
    pub space: Option<u64>,
}

impl Default for Disk {
    fn default() -> Disk {
        let mut disk = Disk { inodes: Vec::with_capacity(1024), unsynced: Vec::new(), space: None };
        let root = disk.allocate(Disk::ROOT, Name::default(), Node::dir());
        disk[root].links = 1;
        disk
    }
}

impl std::ops::Index<Ino> for Disk {
    type Output = Inode;

    fn index(&self, ino: Ino) -> &Inode {
        &self.inodes[ino.0 as usize]
    }
}

impl std::ops::IndexMut<Ino> for Disk {
    fn index_mut(&mut self, ino: Ino) -> &mut Inode {
        &mut self.inodes[ino.0 as usize]
    }
}

impl Disk {
    pub const ROOT: Ino = Ino(0);

    /// Empty for anything but a directory.
    pub fn entries(&self, dir: Ino) -> &[(Name, Ino)] {
        match &self[dir].node {
            Node::Dir(entries) => entries,
            _ => &[],
        }
    }

    pub fn entry(&self, dir: Ino, name: &[u8]) -> Option<Ino> {
        self.entries(dir).iter().find(|entry| *entry.0 == *name).map(|entry| entry.1)
    }

    pub fn contents(&self, file: Ino) -> Option<&Contents> {
        match &self[file].node {
            Node::File(contents) => Some(contents),
            _ => None,
        }
    }

    pub fn is_dir(&self, ino: Ino) -> bool {
        matches!(self[ino].node, Node::Dir(_))
    }

    /// Whether `ino` is `dir`, or was put somewhere below it.
    pub fn is_within(&self, mut ino: Ino, dir: Ino) -> bool {
        while ino != dir && ino != Disk::ROOT {
            ino = self[ino].parent;
        }
        ino == dir
    }

    pub fn meta(&self, ino: Ino) -> Meta {
        let inode = &self[ino];
        let mut links = u64::from(inode.links);
        let (kind, size) = match &inode.node {
            Node::File(contents) => (FileKind::File, contents.size()),
            Node::Dir(entries) => {
                links =
                    2 * links + entries.iter().filter(|entry| self.is_dir(entry.1)).count() as u64;
                (FileKind::Dir, 4096)
            }
            Node::Symlink(target) => (FileKind::Symlink, target.len() as u64),
            Node::Fifo => (FileKind::Special, 0),
        };
        let id = FileId { device: 1, inode: ino.0.into() };
        // Files here only grow and inodes are never reused, so a change shows without a time.
        let changed_at = Default::default();
        Meta { id, kind, links, size, executable: inode.executable, changed_at, other_owner: None }
    }

    pub fn create(&mut self, place: Place, node: Node) -> Result<Ino, Errno> {
        self.check_vacancy(place)?;
        let name = Name::from(place.name);
        let ino = self.allocate(place.dir, Rc::clone(&name), node);
        self.change(Edit { dir: place.dir, name, old: None, new: Some(ino) }, None);
        Ok(ino)
    }

    pub fn link(&mut self, place: Place, file: Ino) -> Result<(), Errno> {
        self.check_vacancy(place)?;
        if self.is_dir(file) {
            return Err(Errno::NOT_PERMITTED);
        }
        self.change(Edit::at(place, Some(file)), None);
        Ok(())
    }

    /// `unlink`, or `rmdir`. Gives the inode that lost a name.
    pub fn remove(&mut self, place: Place, dir: bool) -> Result<Ino, Errno> {
        let ino = place.found.ok_or(Errno::NOT_FOUND)?;
        self.check_access(place)?;
        self.check_removable(ino, dir)?;
        self.change(Edit::at(place, None), None);
        Ok(ino)
    }

    /// Gives the inode that moved.
    pub fn rename(&mut self, from: Place, to: Place, replace: bool) -> Result<Ino, Errno> {
        let ino = from.found.ok_or(Errno::NOT_FOUND)?;
        match to.found {
            Some(_) if !replace => return Err(Errno::EXISTS),
            Some(taken) if taken == ino => return Ok(ino),
            _ if self.is_within(to.dir, ino) => return Err(Errno::INVALID),
            Some(taken) if self.is_within(from.dir, taken) => return Err(Errno::NOT_EMPTY),
            _ => {}
        }
        self.check_access(from)?;
        self.check_access(to)?;
        if let Some(taken) = to.found {
            // That it is not empty is the last thing to be found out.
            self.check_removable(taken, self.is_dir(ino)).or_else(Errno::NOT_EMPTY.is_fine())?;
        }
        // A directory that moves to another has its `..` changed.
        if self.is_dir(ino) && self[ino].restricted && from.dir != to.dir {
            return Err(Errno::ACCESS);
        }
        if to.found.is_some_and(|taken| !self.entries(taken).is_empty()) {
            return Err(Errno::NOT_EMPTY);
        }
        let arrival = Edit::at(to, Some(ino));
        (self[ino].parent, self[ino].name) = (to.dir, Rc::clone(&arrival.name));
        self.change(Edit::at(from, None), Some(arrival));
        Ok(ino)
    }

    /// Adds `data` and then `zeros`, and gives how many bytes there was room for.
    pub fn append(&mut self, file: Ino, data: &[u8], zeros: u64) -> Result<u64, Errno> {
        let wanted = data.len() as u64 + zeros;
        let room = self.space.map_or(wanted, |space| space.min(wanted));
        if room == 0 && wanted > 0 {
            return Err(Errno::NO_SPACE);
        }
        let Node::File(contents) = &mut self[file].node else { return Err(Errno::INVALID) };
        let data = &data[..data.len().min(room as usize)];
        contents.append(data, room - data.len() as u64);
        self.space = self.space.map(|space| space - room);
        Ok(room)
    }

    fn allocate(&mut self, parent: Ino, name: Name, node: Node) -> Ino {
        let executable = matches!(node, Node::Dir(_) | Node::Symlink(_));
        self.inodes.push(Inode { node, links: 0, parent, name, executable, restricted: false });
        Ino(self.inodes.len() as u32 - 1)
    }

    fn check_access(&self, place: Place) -> Result<(), Errno> {
        match &self[place.dir] {
            _ if matches!(place.name, b"." | b"..") => Err(Errno::INVALID),
            Inode { links: 0, .. } => Err(Errno::NOT_FOUND),
            Inode { restricted: true, .. } => Err(Errno::ACCESS),
            _ => Ok(()),
        }
    }

    fn check_vacancy(&self, place: Place) -> Result<(), Errno> {
        if place.found.is_some() {
            return Err(Errno::EXISTS);
        }
        self.check_access(place)?;
        if self.space == Some(0) { Err(Errno::NO_SPACE) } else { Ok(()) }
    }

    fn check_removable(&self, ino: Ino, as_dir: bool) -> Result<(), Errno> {
        match (self.is_dir(ino), as_dir) {
            (true, false) => Err(Errno::IS_DIR),
            (false, true) => Err(Errno::NOT_DIR),
            _ if !self.entries(ino).is_empty() => Err(Errno::NOT_EMPTY),
            _ => Ok(()),
        }
    }
}
