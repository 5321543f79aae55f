//! Files, links, renames, locks and pipes, in a tree so small that everything collides.

use std::fs::File;

use pinfold_core::effect::{Effect, Fd, Lock, Open};
use pinfold_core::time::Instant;
use pinfold_sim::world::Object;
use pinfold_sim::world::disk::{Disk, Node};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rustix::fs::{Mode, fchmod, fstat};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::pair::{Names, Pair, Verdict, agree};
use crate::fixture::ground::{Ground, Plant};

const NAME_MAX: usize = 255;

/// Root would otherwise pass every check of permissions.
pub fn give_up_privileges() {
    let mut sets = capabilities(None).unwrap();
    sets.effective = CapabilitySet::empty();
    set_capabilities(None, sets).unwrap();
}

#[derive(Clone, Debug)]
pub enum Op {
    /// At the root, or at one of the open descriptors.
    At(Option<Index>, String, ByName),
    On(Index, ByFd),
    Plant(String, Plant),
    /// Takes away the right to read a file, or to change a directory.
    Restrict(String),
    CanRun(String),
    Pipe,
}

#[derive(Clone, Debug)]
pub enum ByName {
    Open(Open),
    Stat,
    MakeDir,
    Rename { to: String, replace: bool },
    Remove { dir: bool },
}

#[derive(Clone, Debug)]
pub enum ByFd {
    Close,
    Poll,
    Read(usize),
    Write(Vec<u8>),
    CopyTo(Index, u64),
    Describe,
    Sync,
    Reserve,
    List(usize),
    AllowChanges,
    Lock(Lock),
}

fn path() -> impl Strategy<Value = String> + Clone {
    let name = select(&["a", "b", "c"][..]);
    prop_oneof![
        40 => name.clone().prop_map(String::from),
        20 => [name.clone(), name.clone()].prop_map(|names| names.join("/")),
        3 => [name.clone(), name.clone(), name].prop_map(|names| names.join("/")),
        1 => select(vec!["n".repeat(NAME_MAX), "n".repeat(NAME_MAX + 1)]),
    ]
}

pub fn ops() -> impl Strategy<Value = Vec<Op>> {
    let [plain, program] = [false, true].map(|executable| Open::Create { executable });
    let opens = vec![Open::Dir, Open::Read, Open::Untrusted, Open::Append, plain, program];
    let by_name = prop_oneof![
        6 => select(opens).prop_map(ByName::Open),
        2 => Just(ByName::Stat),
        2 => Just(ByName::MakeDir),
        2 => (path(), any::<bool>()).prop_map(|(to, replace)| ByName::Rename { to, replace }),
        2 => any::<bool>().prop_map(|dir| ByName::Remove { dir }),
    ];
    let by_fd = prop_oneof![
        5 => select(vec![ByFd::Close, ByFd::Poll, ByFd::Describe, ByFd::Sync, ByFd::Reserve, ByFd::AllowChanges]),
        3 => (1..9usize).prop_map(ByFd::Read),
        3 => prop::collection::vec(any::<u8>(), 1..6).prop_map(ByFd::Write),
        2 => (any::<Index>(), 1..9u64).prop_map(|(to, max)| ByFd::CopyTo(to, max)),
        1 => (1..6usize).prop_map(ByFd::List),
        3 => select(&[Lock::Try, Lock::Wait, Lock::Share][..]).prop_map(ByFd::Lock),
    ];
    let plant = prop_oneof![
        prop_oneof![4 => path(), 1 => Just(".".into())]
            .prop_map(|target| Plant::Symlink { target }),
        path().prop_map(|original| Plant::HardLink { original }),
        Just(Plant::Fifo),
    ];
    let at = prop::option::weighted(0.25, any::<Index>());
    let op = prop_oneof![
        20 => (at, path(), by_name).prop_map(|(at, path, op)| Op::At(at, path, op)),
        20 => (any::<Index>(), by_fd).prop_map(|(fd, op)| Op::On(fd, op)),
        3 => (path(), plant).prop_map(|(path, plant)| Op::Plant(path, plant)),
        1 => path().prop_map(Op::Restrict),
        1 => path().prop_map(Op::CanRun),
        1 => Just(Op::Pipe),
    ];
    prop::collection::vec(op, 1..100)
}

pub fn play(pair: &mut Pair, ops: &[Op]) -> Verdict {
    let root = pair.root.clone();
    // More than once, so that locks have something to contend for from the start.
    for _ in 0..2 {
        pair.both(|_| Effect::Open { at: Fd::ROOT, path: root.clone().into(), how: Open::Dir })?;
    }
    let (mut restricted, mut listed) = (Vec::new(), Vec::new());
    let verdict = ops.iter().try_for_each(|op| match op {
        Op::At(at, path, op) => by_name(pair, *at, path, op),
        Op::On(fd, op) => by_fd(pair, &mut listed, *fd, op),
        Op::Plant(path, plant) => {
            let plant = match plant {
                Plant::HardLink { original } => {
                    Plant::HardLink { original: format!("{root}/{original}") }
                }
                other => other.clone(),
            };
            let path = format!("{root}/{path}");
            agree(op, &pair.model.plant(&path, &plant), &pair.linux.plant(&path, &plant))
        }
        Op::Restrict(path) => {
            restricted.extend(restrict(&mut pair.model.world.disk, &format!("{root}/{path}")));
            Ok(())
        }
        Op::CanRun(path) => {
            pair.both(|_| Effect::CanRun { path: format!("{root}/{path}").into() }).map(drop)
        }
        Op::Pipe => pair.both(|_| Effect::Pipe).map(drop),
    });
    // Or the tree could not be removed.
    restricted.iter().for_each(|file| fchmod(file, Mode::RWXU).unwrap());
    verdict
}

fn restrict(disk: &mut Disk, path: &str) -> Option<File> {
    let ino = disk.resolve(Disk::ROOT, path.as_bytes()).ok()?;
    let lost = match disk[ino].node {
        Node::Dir(_) => Mode::WUSR,
        Node::File(_) => Mode::RUSR | Mode::WUSR,
        _ => return None,
    };
    let file = File::open(path).ok()?;
    fchmod(&file, Mode::from_raw_mode(fstat(&file).unwrap().st_mode) - lost).unwrap();
    disk[ino].restricted = true;
    Some(file)
}

fn object(pair: &Pair, slot: usize) -> Object {
    pair.model.world.object(pair.model.me, pair.in_model.fds[slot]).unwrap()
}

fn by_name(pair: &mut Pair, at: Option<Index>, path: &str, op: &ByName) -> Verdict {
    let slot = at.map_or(0, |at| at.index(pair.in_model.fds.len()));
    let Object::Inode { ino: dir, .. } = object(pair, slot) else { return Ok(()) };
    if matches!(op, ByName::Rename { to, .. } if to.len().max(path.len()) > NAME_MAX) {
        // With two things wrong, the model may name the other.
        return Ok(());
    }
    if let ByName::Open(Open::Append) = op
        && let Ok(ino) = pair.model.world.disk.resolve(dir, path.as_bytes())
    {
        // Left out of the model: writing to a FIFO, and to a file that its creator still writes.
        let creator = Object::Inode { ino, readable: false, writable: true };
        if matches!(pair.model.world.disk[ino].node, Node::Fifo)
            || (0..pair.in_model.fds.len()).any(|slot| object(pair, slot) == creator)
        {
            return Ok(());
        }
    }
    let effect = |names: &Names| {
        let (at, path) = (names.fds[slot], path.into());
        match op.clone() {
            ByName::Open(how) => Effect::Open { at, path, how },
            ByName::Stat => Effect::Stat { at, path },
            ByName::MakeDir => Effect::MakeDir { at, path },
            ByName::Rename { to, replace } => {
                Effect::Rename { at, from: path, to: to.into(), replace }
            }
            ByName::Remove { dir } => Effect::Remove { at, path, dir },
        }
    };
    pair.both(effect).map(drop)
}

fn by_fd(pair: &mut Pair, listed: &mut Vec<Object>, fd: Index, op: &ByFd) -> Verdict {
    let open = pair.in_model.fds.len();
    let slot = fd.index(open);
    // Only the uses that an effect's contract allows.
    let is_allowed = match (op, object(pair, slot)) {
        (ByFd::Close, _) => slot > 0,
        // Where a list leaves the offset, and so how a read then fails, is up to the file system.
        (ByFd::Read(_) | ByFd::CopyTo(..), object) if listed.contains(&object) => false,
        (ByFd::List(_), object @ Object::Inode { ino, .. }) => {
            listed.extend(pair.model.world.disk.is_dir(ino).then_some(object));
            true
        }
        (ByFd::Poll | ByFd::Read(_) | ByFd::Write(_), _) => true,
        (ByFd::CopyTo(to, _), Object::Inode { ino: from, readable, .. }) => {
            let to = object(pair, to.index(open));
            readable && matches!(to, Object::Inode { ino, writable: true, .. } if ino != from)
        }
        (ByFd::Reserve, Object::Inode { writable, .. }) => writable,
        (_, object) => matches!(object, Object::Inode { .. }),
    };
    let effect = |names: &Names| {
        let fd = names.fds[slot];
        match op.clone() {
            ByFd::Close => Effect::Close(fd),
            ByFd::Poll => Effect::Wait { fds: names.fds.clone(), until: Some(Instant(0)) },
            ByFd::Read(max) => Effect::Read { fd, max },
            ByFd::Write(data) => Effect::Write { fd, data },
            ByFd::CopyTo(to, max) => Effect::Copy { from: fd, to: *to.get(&names.fds), max },
            ByFd::Describe => Effect::Describe(fd),
            ByFd::Sync => Effect::Sync(fd),
            ByFd::Reserve => Effect::Reserve { fd, bytes: 4096 },
            ByFd::List(max) => Effect::List { dir: fd, max },
            ByFd::AllowChanges => Effect::AllowChanges(fd),
            ByFd::Lock(how) => Effect::Lock { fd, how },
        }
    };
    if is_allowed { pair.both(effect).map(drop) } else { Ok(()) }
}
