//! The words that effects use for files.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{self, Timestamp};

/// An open descriptor. Dropping it closes nothing: see [`Io::with`](super::Io::with).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fd(pub i32);

impl Fd {
    pub const STDIN: Fd = Fd(0);
    /// The `at` of an absolute path.
    pub const ROOT: Fd = Fd(-1);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Open {
    /// A directory, following symlinks.
    Dir,
    /// For reading, following symlinks. Never blocks, even on a FIFO.
    Read,
    /// An entry of an untrusted directory, of any kind, for reading. Never blocks. Fails with
    /// `SYMLINK` on a symlink and with `CROSSES_MOUNT` on a mount point.
    Untrusted,
    /// A new file, for writing. Fails with `EXISTS` if anything has the name.
    Create { executable: bool },
    /// For reading from the start and writing at the end, created if absent.
    Append,
}

impl Open {
    pub const CREATE: Open = Open::Create { executable: false };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lock {
    /// Exclusive. Fails with `WOULD_BLOCK` while anyone else holds the lock.
    Try,
    /// Exclusive. Blocks while anyone else holds the lock.
    Wait,
    /// Shared. Blocks while someone holds the lock exclusively.
    Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FileKind {
    File,
    Dir,
    Symlink,
    /// A FIFO, a socket or a device.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Meta {
    pub id: FileId,
    pub kind: FileKind,
    pub links: u64,
    pub size: u64,
    pub executable: bool,
    /// When its contents or attributes last changed, to the file system's own precision.
    pub changed_at: Timestamp,
    /// The user who owns it, unless that is this process's own or root.
    pub other_owner: Option<u32>,
}

impl Meta {
    /// Two changes this close together can leave a file with the same change time.
    const COARSEST_TICK: Duration = Duration::from_secs(2);

    /// Whether, from `now` on, an equal `Meta` means an unchanged file.
    pub fn would_show_a_change(&self, now: Timestamp) -> bool {
        time::between(self.changed_at, now) > Meta::COARSEST_TICK
    }
}
