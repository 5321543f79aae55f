//! Somebody else's files, which hostile links point at and pinfold must leave alone.

use pinfold_core::effect::Errno;

use crate::world::disk::{Disk, Ino, Node, Place};

const DIR: &str = "/outside";
const VICTIM: &str = "/outside/victim";
const TRASH: &str = "/trash";

pub fn create(disk: &mut Disk) -> Result<(), Errno> {
    disk.put_file(Disk::ROOT, VICTIM, b"somebody's secret\n")?;
    disk.put(Disk::ROOT, TRASH, Node::dir()).map(drop)
}

pub fn contains(disk: &Disk, ino: Ino) -> bool {
    disk.find(Disk::ROOT, DIR).is_some_and(|dir| disk.is_within(ino, dir))
}

pub fn is_discarded(disk: &Disk, ino: Ino) -> bool {
    disk.find(Disk::ROOT, TRASH).is_some_and(|dir| disk.is_within(ino, dir))
}

pub fn symlink(to_dir: bool) -> Node {
    Node::Symlink(if to_dir { DIR } else { VICTIM }.as_bytes().into())
}

pub fn link_victim(disk: &mut Disk, place: Place) -> Result<(), Errno> {
    disk.link(place, disk.resolve(Disk::ROOT, VICTIM.as_bytes())?)
}

/// Takes a whole tree away in one step.
pub fn discard(disk: &mut Disk, ino: Ino) -> Result<(), Errno> {
    if contains(disk, ino) {
        return Err(Errno::ACCESS);
    }
    let name = disk[ino].name.clone();
    let to = format!("{TRASH}/{}", disk.meta(ino).id.inode);
    let (from, to) = (disk.place(disk[ino].parent, &name)?, disk.place(Disk::ROOT, to.as_bytes())?);
    disk.rename(from, to, false).map(drop)
}
