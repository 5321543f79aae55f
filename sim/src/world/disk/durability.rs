//! What a sync promises and what a power loss takes.
//!
//! A file's sync covers its bytes and not its name. A directory's sync covers its entries and not
//! its own name. A rename is atomic. Nothing else is ordered, which is less than ext4 gives and
//! all that POSIX does.

use super::{Disk, Ino, Name, Node, Place};
use crate::choice::Choices;

/// One entry of a directory, before and after.
pub(super) struct Edit {
    pub dir: Ino,
    pub name: Name,
    pub old: Option<Ino>,
    pub new: Option<Ino>,
}

impl Edit {
    pub fn at(place: Place, new: Option<Ino>) -> Edit {
        Edit { dir: place.dir, name: place.name.into(), old: place.found, new }
    }

    fn is_at(&self, dir: Ino, name: &[u8]) -> bool {
        self.dir == dir && *self.name == *name
    }
}

/// Edits that reach the disk together or not at all. A rename has two.
pub(super) struct Change(Edit, Option<Edit>);

impl Change {
    fn edits(&self) -> impl Iterator<Item = &Edit> {
        std::iter::once(&self.0).chain(&self.1)
    }
}

impl Disk {
    pub fn sync(&mut self, ino: Ino) {
        if let Node::File(contents) = &mut self[ino].node {
            return contents.sync();
        }
        // A rename takes with it the earlier changes to its entry in the other directory.
        let mut needed: Vec<(Ino, Name)> = Vec::new();
        for index in (0..self.unsynced.len()).rev() {
            let is_covered = |edit: &Edit| {
                edit.dir == ino || needed.iter().any(|(dir, name)| edit.is_at(*dir, name))
            };
            if self.unsynced[index].edits().any(is_covered) {
                let change = self.unsynced.remove(index);
                let elsewhere = change.edits().filter(|edit| edit.dir != ino);
                needed.extend(elsewhere.map(|edit| (edit.dir, edit.name.clone())));
            }
        }
    }

    pub fn fail_sync(&mut self, ino: Ino) {
        if let Node::File(contents) = &mut self[ino].node {
            contents.fail_sync();
        }
    }

    pub fn sync_all(&mut self) {
        self.unsynced.clear();
        self.files().for_each(super::Contents::sync);
    }

    /// Whether this entry, or the lack of it, would survive any power loss.
    pub fn is_settled(&self, dir: Ino, name: &[u8]) -> bool {
        !self.unsynced.iter().flat_map(Change::edits).any(|edit| edit.is_at(dir, name))
    }

    /// Whether `ino` would have the same path after any power loss.
    pub fn has_durable_path(&self, ino: Ino) -> bool {
        let (dir, name) = (self[ino].parent, &self[ino].name);
        ino == Disk::ROOT
            || self.entry(dir, name) == Some(ino)
                && self.is_settled(dir, name)
                && self.has_durable_path(dir)
    }

    /// Whether `ino` would have the same path and bytes after any power loss.
    pub fn is_durable(&self, ino: Ino) -> bool {
        self.has_durable_path(ino) && self.contents(ino).is_none_or(super::Contents::is_durable)
    }

    pub fn lose_power(&mut self, choices: &mut Choices) {
        let unsynced = std::mem::take(&mut self.unsynced);
        for edit in unsynced.iter().rev().flat_map(Change::edits) {
            self.set(edit.dir, &edit.name, edit.old);
        }
        let kept_in_four = choices.choose(4);
        for change in &unsynced {
            let applies = change.edits().all(|edit| self.entry(edit.dir, &edit.name) == edit.old);
            if applies && choices.choose(4) >= 4 - kept_in_four {
                change.edits().for_each(|edit| self.set(edit.dir, &edit.name, edit.new));
            }
        }
        self.files().for_each(|contents| contents.lose_power(choices));
        self.inodes[1..].iter_mut().for_each(|inode| inode.links = 0);
        self.recount(Disk::ROOT);
    }

    pub(super) fn change(&mut self, first: Edit, second: Option<Edit>) {
        let change = Change(first, second);
        for edit in change.edits() {
            self.set(edit.dir, &edit.name, edit.new);
            edit.old.into_iter().for_each(|old| self[old].links -= 1);
            edit.new.into_iter().for_each(|new| self[new].links += 1);
        }
        self.unsynced.push(change);
    }

    fn set(&mut self, dir: Ino, name: &Name, ino: Option<Ino>) {
        let Node::Dir(entries) = &mut self[dir].node else {
            unreachable!("a place is in a directory")
        };
        entries.retain(|entry| entry.0 != *name);
        entries.extend(ino.map(|ino| (name.clone(), ino)));
    }

    /// What fsck does: counts the links that can still be reached.
    fn recount(&mut self, dir: Ino) {
        for (name, ino) in self.entries(dir).to_vec() {
            self[ino].links += 1;
            if self[ino].links == 1 {
                (self[ino].parent, self[ino].name) = (dir, name);
                self.recount(ino);
            }
        }
    }

    fn files(&mut self) -> impl Iterator<Item = &mut super::Contents> {
        self.inodes.iter_mut().filter_map(|inode| match &mut inode.node {
            Node::File(contents) => Some(contents),
            _ => None,
        })
    }
}
