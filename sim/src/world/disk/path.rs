//! From paths to inodes.

use pinfold_core::effect::Errno;

use super::{Disk, Ino, Node};

const MAX_SYMLINKS: u32 = 40;
const MAX_NAME_BYTES: usize = 255;
const NAME_TOO_LONG: Errno = Errno(36);

/// A name in a directory, and what has it now.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub dir: Ino,
    pub name: &'a [u8],
    pub found: Option<Ino>,
}

impl Disk {
    /// Follows symlinks in every component but the last.
    pub fn place<'a>(&self, at: Ino, path: &'a [u8]) -> Result<Place<'a>, Errno> {
        self.walk(at, path, &mut 0)
    }

    /// Follows every symlink.
    pub fn resolve(&self, at: Ino, path: &[u8]) -> Result<Ino, Errno> {
        let mut followed = 0;
        self.follow(self.walk(at, path, &mut followed)?, &mut followed)
    }

    /// Whether following `path` would meet a symlink, in its last component or in any other.
    pub fn passes_symlink(&self, at: Ino, path: &[u8]) -> bool {
        let is_symlink = |ino| matches!(self[ino].node, Node::Symlink(_));
        let mut ends =
            (1..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/'));
        ends.any(|end| self.find(at, &path[..end]).is_some_and(is_symlink))
    }

    /// What has this path, be it a symlink.
    pub fn find(&self, at: Ino, path: impl AsRef<[u8]>) -> Option<Ino> {
        self.place(at, path.as_ref()).ok()?.found
    }

    pub fn read(&self, at: Ino, path: impl AsRef<[u8]>) -> Option<&[u8]> {
        Some(self.contents(self.find(at, path)?)?.bytes())
    }

    /// Like `place`, but first makes the directories that are missing.
    pub fn prepare<'a>(&mut self, at: Ino, path: &'a [u8]) -> Result<Place<'a>, Errno> {
        let missing = self.place(at, path);
        let slash = path.iter().rposition(|&byte| byte == b'/');
        let (Err(Errno::NOT_FOUND), Some(slash)) = (missing, slash) else { return missing };
        self.put(at, &path[..slash], Node::dir())?;
        self.place(at, path)
    }

    /// Creates something, and the directories that lead to it.
    pub fn put(&mut self, at: Ino, path: impl AsRef<[u8]>, node: Node) -> Result<Ino, Errno> {
        let place = self.prepare(at, path.as_ref())?;
        self.create(place, node)
    }

    pub fn put_file(&mut self, at: Ino, path: impl AsRef<[u8]>, data: &[u8]) -> Result<Ino, Errno> {
        let file = self.put(at, path, Node::file())?;
        self.append(file, data, 0)?;
        Ok(file)
    }

    pub fn replace_file(&mut self, path: &str, data: &[u8]) -> Result<Ino, Errno> {
        let place = self.prepare(Disk::ROOT, path.as_bytes())?;
        if place.found.is_some() {
            self.remove(place, false)?;
        }
        self.put_file(Disk::ROOT, path, data)
    }

    /// Everything below `dir` that is no directory, with its path from there, in order of path.
    pub fn leaves(&self, dir: Ino) -> Vec<(Vec<u8>, Ino)> {
        let mut leaves = Vec::new();
        for (name, ino) in self.entries(dir) {
            if self.is_dir(*ino) {
                let below = self.leaves(*ino).into_iter();
                leaves.extend(below.map(|(path, leaf)| ([name, &b"/"[..], &path].concat(), leaf)));
            } else {
                leaves.push((name.to_vec(), *ino));
            }
        }
        leaves.sort_unstable();
        leaves
    }

    fn walk<'a>(&self, at: Ino, path: &'a [u8], followed: &mut u32) -> Result<Place<'a>, Errno> {
        let start = match path.first() {
            None => return Err(Errno::NOT_FOUND),
            Some(b'/') => Disk::ROOT,
            Some(_) => at,
        };
        let mut place = Place { dir: start, name: b".", found: Some(start) };
        for name in path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            let dir = self.follow(place, followed)?;
            let found = match name {
                _ if !self.is_dir(dir) => return Err(Errno::NOT_DIR),
                _ if name.len() > MAX_NAME_BYTES => return Err(NAME_TOO_LONG),
                b"." => Some(dir),
                b".." => Some(self[dir].parent),
                _ => self.entry(dir, name),
            };
            place = Place { dir, name, found };
        }
        Ok(place)
    }

    fn follow(&self, place: Place, followed: &mut u32) -> Result<Ino, Errno> {
        let ino = place.found.ok_or(Errno::NOT_FOUND)?;
        let Node::Symlink(target) = &self[ino].node else { return Ok(ino) };
        *followed += 1;
        if *followed > MAX_SYMLINKS {
            return Err(Errno::SYMLINK);
        }
        self.follow(self.walk(place.dir, target, followed)?, followed)
    }
}
