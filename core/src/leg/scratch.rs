//! The directory inside a leg's cwd where it leaves its files.
//!
//! Only the cwd itself is reached through symlinks. Both components below it are the leg's to
//! tamper with, so each is opened without following, and the scratch is known by its inode.

use std::fmt;

use super::Label;
use super::tree::{self, Bounds};
use crate::durable;
use crate::effect::{Effect, Errno, Fd, FileId, FileKind, Io, Open};

pub const PARENT: &str = ".lionagi";
/// Hides the scratch from git. It lives inside, so that rounds share nothing and no file of the
/// user's is edited.
pub const IGNORE_FILE: &str = ".gitignore";
pub const IGNORE_RULES: &[u8] =
    b"# A pinfold leg leaves its results here. This file is not one.\n*\n";

/// How often to start over when another round removes the empty parent from under us.
const CREATE_TRIES: usize = 8;

pub struct Scratch<'a> {
    pub cwd: &'a str,
    name: String,
}

/// How to tell the scratch that was created from something put in its place.
#[derive(Clone, Copy)]
pub struct Expected {
    pub id: FileId,
    /// Device numbers can change from one boot to the next.
    pub same_boot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Absent,
    Replaced,
    Failed(Errno),
}

/// Completes "the scratch directory ...".
impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Missing::Absent => f.write_str("is gone"),
            Missing::Replaced => f.write_str("was replaced by something else"),
            Missing::Failed(errno) => write!(f, "gave an error: {errno}"),
        }
    }
}

impl From<Errno> for Missing {
    fn from(errno: Errno) -> Missing {
        match errno {
            Errno::NOT_FOUND => Missing::Absent,
            Errno::SYMLINK | Errno::NOT_DIR | Errno::NO_DEVICE => Missing::Replaced,
            other => Missing::Failed(other),
        }
    }
}

impl<'a> Scratch<'a> {
    pub fn new(cwd: &'a str, run_id: &str, label: &Label) -> Scratch<'a> {
        Scratch { cwd, name: format!("leg-artifacts-{run_id}-{label}") }
    }

    pub fn path(&self) -> String {
        path!("{}/{PARENT}/{}", self.cwd.trim_end_matches('/'), self.name)
    }

    pub async fn create(&self, io: &Io) -> Result<FileId, Errno> {
        let cwd = io.open(Fd::ROOT, self.cwd, Open::Dir).await?;
        let mut made = Err(Errno::NOT_FOUND);
        for _ in 0..CREATE_TRIES {
            made = self.make_dirs(io, cwd).await;
            if made != Err(Errno::NOT_FOUND) {
                break;
            }
        }
        io.close(cwd).await;
        let dir = made?;
        io.with(dir, async {
            let rules = io.open(dir, IGNORE_FILE, Open::CREATE).await?;
            io.with(rules, io.write(rules, IGNORE_RULES.to_vec())).await?;
            Ok(io.describe(dir).await?.id)
        })
        .await
    }

    async fn make_dirs(&self, io: &Io, cwd: Fd) -> Result<Fd, Errno> {
        io.make_dir(cwd, PARENT).await.or_else(Errno::EXISTS.is_fine())?;
        let parent = io.open(cwd, PARENT, Open::Untrusted).await?;
        io.with(parent, async {
            io.make_dir(parent, &self.name).await?;
            io.open(parent, &self.name, Open::Untrusted).await
        })
        .await
    }

    pub async fn open(&self, io: &Io, expected: Expected) -> Result<Fd, Missing> {
        let cwd = io.open(Fd::ROOT, self.cwd, Open::Dir).await?;
        let parent = io.with(cwd, io.open(cwd, PARENT, Open::Untrusted)).await?;
        io.with(parent, self.open_in(io, parent, Some(expected))).await
    }

    async fn open_in(
        &self,
        io: &Io,
        parent: Fd,
        expected: Option<Expected>,
    ) -> Result<Fd, Missing> {
        let dir = io.open(parent, &self.name, Open::Untrusted).await?;
        let is_ours = |id: FileId| {
            expected.is_none_or(|Expected { id: ours, same_boot }| {
                id.inode == ours.inode && (id.device == ours.device || !same_boot)
            })
        };
        let missing = match io.describe(dir).await {
            Ok(meta) if meta.kind == FileKind::Dir && is_ours(meta.id) => return Ok(dir),
            Ok(_) => Missing::Replaced,
            Err(errno) => Missing::Failed(errno),
        };
        io.close(dir).await;
        Err(missing)
    }

    /// Whether the leg left anything here.
    pub async fn holds_files(&self, io: &Io, id: FileId) -> bool {
        let Ok(dir) = self.open(io, Expected { id, same_boot: true }).await else { return false };
        !io.with(dir, is_bare(io, dir)).await
    }

    /// With nothing `expected`, the leg never ran, so only our own file is removed.
    async fn remove_in(
        &self,
        io: &Io,
        parent: Fd,
        expected: Option<Expected>,
        bounds: Bounds,
    ) -> Result<(), Missing> {
        let dir = self.open_in(io, parent, expected).await?;
        io.with(dir, async {
            match expected {
                Some(_) => tree::empty(io, dir, IGNORE_FILE, bounds).await,
                None => io.remove_file(dir, IGNORE_FILE).await.or_else(Errno::NOT_FOUND.is_fine()),
            }
        })
        .await
        .map_err(Missing::Failed)?;
        Ok(io.remove_dir(parent, &self.name).await?)
    }
}

/// Whether an open scratch is known to hold nothing but its ignore file.
pub async fn is_bare(io: &Io, dir: Fd) -> bool {
    io.list(dir, 2).await.is_ok_and(|names| names.iter().all(|name| name == IGNORE_FILE))
}

/// Whether the ignore file in `dir` is as we wrote it, rather than one of the leg's.
pub async fn is_our_ignore_file(io: &Io, dir: Fd) -> Result<bool, Errno> {
    let file = match io.open(dir, IGNORE_FILE, Open::Untrusted).await {
        Err(Errno::SYMLINK | Errno::NO_DEVICE) => return Ok(false),
        opened => opened?,
    };
    io.with(file, async {
        let meta = io.describe(file).await?;
        // With a second name it may be anybody's file, and is not ours to read.
        let may_be =
            (meta.kind, meta.links, meta.size) == (FileKind::File, 1, IGNORE_RULES.len() as u64);
        Ok(may_be && durable::read_to_end(io, file, IGNORE_RULES.len()).await? == IGNORE_RULES)
    })
    .await
}

/// Durably removes scratches that share `cwd`, then their parent if nothing else is in it. Gives,
/// for each, why it is still there.
pub async fn remove_all(
    io: &Io,
    cwd: &str,
    scratches: &[(Scratch<'_>, Option<Expected>)],
    bounds: Bounds,
) -> Vec<Option<Missing>> {
    let mut left = vec![None; scratches.len()];
    let outcome: Result<(), Missing> = async {
        let cwd = io.open(Fd::ROOT, cwd, Open::Dir).await?;
        let mut changed = vec![cwd];
        let parent = io.open(cwd, PARENT, Open::Untrusted).await;
        if let Ok(parent) = parent {
            for ((scratch, expected), left) in scratches.iter().zip(&mut left) {
                *left = scratch.remove_in(io, parent, *expected, bounds).await.err();
            }
            match io.remove_dir(cwd, PARENT).await {
                Ok(()) => io.close(parent).await,
                Err(_) => changed.push(parent),
            }
        }
        // Even with nothing to remove: a finalizer that died may have left a removal unsynced.
        let synced = io.all(changed.iter().copied().map(Effect::Sync)).await;
        io.close_all(changed).await;
        // Some file systems that people keep checkouts on cannot sync a directory at all.
        synced.or_else(Errno::INVALID.is_fine()).map_err(Missing::Failed)?;
        Ok(parent.map(drop)?)
    }
    .await;
    let real = |missing: Option<Missing>| missing.filter(|&missing| missing != Missing::Absent);
    left.into_iter().map(|left| real(left).or(real(outcome.err()))).collect()
}
