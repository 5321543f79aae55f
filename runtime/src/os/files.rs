//! Files and directories.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::thread;

use nix::libc;
use pinfold_core::effect::{FileId, FileKind, Lock, Meta, Open};
use pinfold_core::time::Timestamp;
use rustix::buffer::spare_capacity;
use rustix::fs::{
    self, Access, AtFlags, FallocateFlags, FileType, FlockOperation, Mode, OFlags, RawDir,
    RenameFlags, ResolveFlags, SeekFrom, Stat,
};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::pipe;
use rustix::process::geteuid;

const OWNER_READ_WRITE: Mode = Mode::RUSR.union(Mode::WUSR);
/// A disk merges requests that arrive together. More threads than this gain nothing.
const MOST_THREADS: usize = 16;
const CALLS_WORTH_A_THREAD: usize = 4;
/// Linux's default for `pipe-max-size`.
const MAX_PIPE_BYTES: u64 = 1 << 20;

pub fn open(at: BorrowedFd<'_>, path: &OsStr, how: Open) -> Result<OwnedFd> {
    let read = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    let create = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let (flags, mode) = match how {
        Open::Dir => (OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty()),
        Open::Read => (read, Mode::empty()),
        Open::Untrusted => {
            let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
            return fs::openat2(at, path, read | OFlags::CLOEXEC, Mode::empty(), resolve);
        }
        Open::Create { executable: true } => (create, Mode::RWXU),
        Open::Create { executable: false } => (create, OWNER_READ_WRITE),
        Open::Append => (OFlags::RDWR | OFlags::APPEND | OFlags::CREATE, OWNER_READ_WRITE),
    };
    fs::openat(at, path, flags | OFlags::CLOEXEC, mode)
}

pub fn stat(at: BorrowedFd<'_>, path: &OsStr) -> Result<Meta> {
    Ok(meta(&fs::statat(at, path, AtFlags::SYMLINK_NOFOLLOW)?))
}

pub fn describe(fd: BorrowedFd<'_>) -> Result<Meta> {
    Ok(meta(&fs::fstat(fd)?))
}

fn meta(stat: &Stat) -> Meta {
    Meta {
        id: FileId { device: stat.st_dev, inode: stat.st_ino },
        kind: match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => FileKind::File,
            FileType::Directory => FileKind::Dir,
            FileType::Symlink => FileKind::Symlink,
            _ => FileKind::Special,
        },
        // Its width differs between architectures.
        links: stat.st_nlink as _,
        size: stat.st_size.unsigned_abs(),
        executable: Mode::from_raw_mode(stat.st_mode).contains(Mode::XUSR),
        changed_at: Timestamp::new(stat.st_ctime, stat.st_ctime_nsec as _).unwrap_or_default(),
        other_owner: Some(stat.st_uid).filter(|&uid| uid != 0 && uid != geteuid().as_raw()),
    }
}

pub fn can_run(path: &OsStr) -> bool {
    fs::stat(path).is_ok_and(|stat| meta(&stat).kind == FileKind::File)
        && fs::access(path, Access::EXEC_OK).is_ok()
}

pub fn read(fd: BorrowedFd<'_>, max: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max);
    rustix::io::read(fd, spare_capacity(&mut bytes))?;
    Ok(bytes)
}

#[expect(unsafe_code, reason = "no crate that we use wraps this call")]
pub fn flush(fd: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the call takes no pointer, and the descriptor is open.
    let status =
        unsafe { libc::sync_file_range(fd.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    Ok(nix::errno::Errno::result(status).map(drop)?)
}

pub fn reserve(fd: BorrowedFd<'_>, bytes: u64) -> Result<()> {
    match fs::fallocate(fd, FallocateFlags::KEEP_SIZE, 0, bytes) {
        Err(Errno::SPIPE) => {
            let bytes = bytes.min(MAX_PIPE_BYTES) as usize;
            pipe::fcntl_setpipe_size(fd, bytes.max(pipe::fcntl_getpipe_size(fd)?)).map(drop)
        }
        reserved => reserved,
    }
}

pub fn list(dir: BorrowedFd<'_>, max: usize) -> Result<Vec<OsString>> {
    fs::seek(dir, SeekFrom::Start(0))?;
    let mut buffer = Vec::with_capacity(32 << 10);
    let mut entries = RawDir::new(dir, buffer.spare_capacity_mut());
    let mut names = Vec::new();
    while names.len() < max
        && let Some(entry) = entries.next().transpose()?
    {
        let name = entry.file_name().to_bytes();
        if name != b"." && name != b".." {
            names.push(OsStr::from_bytes(name).to_owned());
        }
    }
    Ok(names)
}

pub fn make_dir(at: BorrowedFd<'_>, path: &OsStr) -> Result<()> {
    fs::mkdirat(at, path, Mode::RWXU)
}

pub fn rename(at: BorrowedFd<'_>, from: &OsStr, to: &OsStr, replace: bool) -> Result<()> {
    let flags = if replace { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
    fs::renameat_with(at, from, at, to, flags)
}

pub fn remove(at: BorrowedFd<'_>, path: &OsStr, dir: bool) -> Result<()> {
    fs::unlinkat(at, path, if dir { AtFlags::REMOVEDIR } else { AtFlags::empty() })
}

pub fn allow_changes(dir: BorrowedFd<'_>) -> Result<()> {
    fs::fchmod(dir, Mode::RWXU)
}

pub fn lock(fd: BorrowedFd<'_>, how: Lock) -> Result<()> {
    let operation = match how {
        Lock::Try => FlockOperation::NonBlockingLockExclusive,
        Lock::Wait => FlockOperation::LockExclusive,
        Lock::Share => FlockOperation::LockShared,
    };
    retry_on_intr(|| fs::flock(fd, operation))
}

/// Maps slow calls over threads that have all exited on return, so that a fork stays safe.
pub fn in_parallel<T: Sync, U: Send>(items: &[T], call: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let share = items.len().div_ceil(MOST_THREADS).max(CALLS_WORTH_A_THREAD);
    let work = |items: &[T]| items.iter().map(&call).collect::<Vec<U>>();
    let (mine, theirs) = items.split_at(share.min(items.len()));
    thread::scope(|scope| {
        let spawn = |items| thread::Builder::new().spawn_scoped(scope, move || work(items));
        let helpers: Vec<_> = theirs.chunks(share).map(|items| (items, spawn(items))).collect();
        let mut results = work(mine);
        for (items, helper) in helpers {
            results.extend(match helper {
                Ok(helper) => helper.join().expect("a system call does not panic"),
                // Legs may have used up every process that this user is allowed.
                Err(_) => work(items),
            });
        }
        results
    })
}
