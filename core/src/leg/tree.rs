//! Removes a directory tree that someone else may be changing, without ever leaving it.

use std::ffi::{OsStr, OsString};

use crate::effect::{Effect, Errno, Fd, Io, Open};

/// How much of a tree may be removed. Past it, removal fails with `TOO_BIG`.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub entries: usize,
    pub depth: usize,
}

/// Removes an entry of `dir`, and all that is below it. A symlink is removed, not followed.
pub async fn remove(io: &Io, dir: Fd, name: &OsStr, bounds: Bounds) -> Result<(), Errno> {
    Removal { io, entries_left: bounds.entries }.remove(dir, name, bounds.depth + 1).await
}

/// Removes everything in `dir`. The entry called `last` goes only if all else went.
pub async fn empty(io: &Io, dir: Fd, last: &str, bounds: Bounds) -> Result<(), Errno> {
    Removal { io, entries_left: bounds.entries }.empty(dir, last, bounds.depth).await
}

struct Removal<'a> {
    io: &'a Io,
    entries_left: usize,
}

impl Removal<'_> {
    async fn empty(&mut self, dir: Fd, last: &str, depth_left: usize) -> Result<(), Errno> {
        let mut names = self.io.list(dir, self.entries_left + 1).await?;
        self.entries_left = self.entries_left.checked_sub(names.len()).ok_or(Errno::TOO_BIG)?;
        let last: Vec<_> = names.extract_if(.., |name| name == last).collect();
        // Most entries are files, and freeing their blocks waits on the disk, so try all at once.
        let unlink = |name: &OsString| Effect::Remove { at: dir, path: name.clone(), dir: false };
        let unlinked = self.io.each(names.iter().map(unlink)).await;
        let left = names.iter().zip(unlinked).filter(|(_, unlinked)| unlinked.is_err());
        for name in left.map(|(name, _)| name).chain(&last) {
            self.remove(dir, name, depth_left).await?;
        }
        Ok(())
    }

    async fn remove(&mut self, dir: Fd, name: &OsStr, depth_left: usize) -> Result<(), Errno> {
        let io = self.io;
        let mut unlinked = io.remove_file(dir, name).await;
        // Tools leave read-only directories behind: Go's module cache, an unpacked archive.
        if unlinked == Err(Errno::ACCESS) && io.allow_changes(dir).await.is_ok() {
            unlinked = io.remove_file(dir, name).await;
        }
        if unlinked != Err(Errno::IS_DIR) {
            return unlinked.or_else(Errno::NOT_FOUND.is_fine());
        }
        let depth_left = depth_left.checked_sub(1).ok_or(Errno::TOO_BIG)?;
        let inner = io.open(dir, name, Open::Untrusted).await?;
        io.with(inner, Box::pin(self.empty(inner, "", depth_left))).await?;
        io.remove_dir(dir, name).await.or_else(Errno::NOT_FOUND.is_fine())
    }
}
