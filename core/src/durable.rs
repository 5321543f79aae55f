//! Reads and writes that take several effects: whole files, and files that survive a power loss.

use std::ffi::OsString;
use std::fmt::Display;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::effect::{Effect, Errno, Fd, Io, Lock, Open};

const READ_BYTES: usize = 64 << 10;

/// Reads to the end, or fails with `TOO_BIG` soon after `limit` bytes.
pub async fn read_to_end(io: &Io, fd: Fd, limit: usize) -> Result<Vec<u8>, Errno> {
    let mut bytes = Vec::new();
    loop {
        let more = io.read(fd, READ_BYTES).await?;
        match (more.len(), bytes.len()) {
            (0, _) => return Ok(bytes),
            (new, old) if new + old > limit => return Err(Errno::TOO_BIG),
            (_, 0) => bytes = more,
            _ => bytes.extend(more),
        }
    }
}

pub async fn read_file(
    io: &Io,
    at: Fd,
    path: impl Into<OsString>,
    limit: usize,
) -> Result<Vec<u8>, Errno> {
    let fd = io.open(at, path, Open::Read).await?;
    io.with(fd, read_to_end(io, fd, limit)).await
}

/// The last `limit` bytes, in memory that does not grow with the file. An absent file is empty.
pub async fn read_tail(io: &Io, path: &str, limit: usize) -> Result<Vec<u8>, Errno> {
    let fd = match io.open(Fd::ROOT, path, Open::Read).await {
        Err(Errno::NOT_FOUND) => return Ok(Vec::new()),
        opened => opened?,
    };
    let mut tail = Vec::new();
    io.with(fd, async {
        loop {
            let more = io.read(fd, READ_BYTES).await?;
            if more.is_empty() {
                return Ok(tail);
            }
            tail.extend(more);
            tail.drain(..tail.len().saturating_sub(limit));
        }
    })
    .await
}

/// A directory that does not exist is empty.
pub async fn list_if_present(io: &Io, path: &str) -> Result<Vec<OsString>, Errno> {
    match io.open(Fd::ROOT, path, Open::Dir).await {
        Ok(dir) => io.with(dir, io.list(dir, usize::MAX)).await,
        Err(Errno::NOT_FOUND) => Ok(Vec::new()),
        Err(errno) => Err(errno),
    }
}

/// A record as it is stored.
pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(record).expect("records have string keys");
    bytes.push(b'\n');
    bytes
}

/// Checking all the bytes for UTF-8 at once is quicker than checking each string.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_str(str::from_utf8(bytes).map_err(serde::de::Error::custom)?)
}

/// Each line with its newline. The last may have none.
pub fn lines(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |newline| newline + 1);
        bytes.split_off(..end).filter(|line| !line.is_empty())
    })
}

/// The records of an append-only file. A line that a crash has torn is left out.
pub fn parse_lines<T: DeserializeOwned>(bytes: &[u8]) -> impl Iterator<Item = T> {
    lines(bytes).filter(|&line| line != b"\n").filter_map(|line| parse(line).ok())
}

/// A stored record that has a `format`. One of another format is refused, whatever it holds.
pub fn decode<T: DeserializeOwned>(
    name: impl Display,
    bytes: &[u8],
    format: u32,
) -> crate::Result<T> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |error| Error::invalid(format!("{name} is damaged: {error}"));
    // As a rule that saves reading it twice.
    let says_so_first = bytes.starts_with(format!(r#"{{"format":{format},"#).as_bytes());
    match if says_so_first { format } else { parse::<Header>(bytes).map_err(damaged)?.format } {
        found if found == format => parse(bytes).map_err(damaged),
        found => Err(Error::invalid(format!(
            "{name} has format {found}, and this pinfold reads {format}"
        ))
        .hint("use the newer pinfold that wrote it; it was left untouched")),
    }
}

/// A record on one line.
pub fn encode_line(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(4096);
    serde_json::to_writer(&mut bytes, record).expect("records have string keys");
    bytes.push(b'\n');
    bytes
}

/// Makes a directory and its missing parents, durably, and opens it.
pub async fn ensure_dir(io: &Io, path: &str) -> Result<Fd, Errno> {
    match io.open(Fd::ROOT, path, Open::Dir).await {
        Err(Errno::NOT_FOUND) => {}
        opened => return opened,
    }
    let (parent, name) = path.trim_end_matches('/').rsplit_once('/').ok_or(Errno::NOT_FOUND)?;
    let parent = Box::pin(ensure_dir(io, if parent.is_empty() { "/" } else { parent })).await?;
    io.with(parent, async {
        io.make_dir(parent, name).await.or_else(Errno::EXISTS.is_fine())?;
        io.sync(parent).await?;
        io.open(parent, name, Open::Dir).await
    })
    .await
}

/// Takes a lock without holding up other protocols. Says whether it was free in one of the tries.
pub async fn lock_within(io: &Io, fd: Fd, tries: usize, pause: Duration) -> Result<bool, Errno> {
    for _ in 0..tries {
        match io.lock(fd, Lock::Try).await {
            Err(Errno::WOULD_BLOCK) => drop(io.sleep(pause).await),
            locked => return locked.map(|()| true),
        }
    }
    Ok(false)
}

/// Descriptors waiting to be synced together, which costs little more than syncing one.
#[must_use = "call `finish`"]
pub struct Batch {
    pending: Vec<Fd>,
    width: usize,
    failure: Option<Errno>,
}

impl Default for Batch {
    fn default() -> Batch {
        Batch::one_of(1)
    }
}

impl Batch {
    /// How many descriptors a process holds open for syncing.
    const WIDTH: usize = 128;

    /// One of that many which are being filled at once.
    pub fn one_of(batches: usize) -> Batch {
        Batch { pending: Vec::new(), width: Batch::WIDTH.div_ceil(batches), failure: None }
    }

    /// Takes over `fd`, and closes it once it is synced.
    pub async fn add(&mut self, io: &Io, fd: Fd) {
        self.pending.push(fd);
        if self.pending.len() == self.width {
            self.drain(io).await;
        }
    }

    pub async fn add_path(&mut self, io: &Io, at: Fd, path: &str) -> Result<(), Errno> {
        let fd = io.open(at, path, Open::Read).await?;
        self.add(io, fd).await;
        Ok(())
    }

    /// Writes a new file. Its directory is the caller's to add.
    pub async fn create(
        &mut self,
        io: &Io,
        at: Fd,
        path: &str,
        data: Vec<u8>,
    ) -> Result<(), Errno> {
        let fd = io.open(at, path, Open::CREATE).await?;
        let written = io.write(fd, data).await;
        self.add(io, fd).await;
        written
    }

    /// Succeeds only if everything added is durable.
    pub async fn finish(mut self, io: &Io) -> Result<(), Errno> {
        self.drain(io).await;
        self.failure.map_or(Ok(()), Err)
    }

    async fn drain(&mut self, io: &Io) {
        let synced = io.all(self.pending.iter().copied().map(Effect::Sync)).await;
        self.failure = self.failure.or(synced.err());
        io.close_all(self.pending.drain(..)).await;
    }
}

/// What to do when a file is published under a name that is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfTaken {
    Replace,
    /// The first write wins, and a later one fails with `EXISTS`.
    Keep,
}

/// Puts whole files into `dir`, durably. A reader sees the old file or the new, never a part.
pub async fn publish_all(
    io: &Io,
    dir: Fd,
    files: Vec<(String, Vec<u8>)>,
    if_taken: IfTaken,
) -> Result<(), Errno> {
    let writer = io.random().await;
    let mut drafts = Vec::new();
    let mut batch = Batch::default();
    let mut result = Ok(());
    for (name, data) in files {
        let draft = path!(".{name}.{writer:x}.tmp");
        result = result.and(batch.create(io, dir, &draft, data).await);
        drafts.push((draft, name));
    }
    result = result.and(batch.finish(io).await);
    for (draft, name) in drafts {
        if result.is_ok() {
            result = io.rename(dir, &draft, &name, if_taken == IfTaken::Replace).await;
        }
        if result.is_err() {
            let _ = io.remove_file(dir, draft).await;
        }
    }
    // The loser of a race relies on the winner's file, so it syncs the directory too.
    if matches!(result, Ok(()) | Err(Errno::EXISTS)) {
        io.sync(dir).await?;
    }
    result
}

pub async fn replace(io: &Io, dir: Fd, name: &str, bytes: Vec<u8>) -> Result<(), Errno> {
    publish_all(io, dir, vec![(name.to_owned(), bytes)], IfTaken::Replace).await
}

pub async fn publish(
    io: &Io,
    dir: Fd,
    name: &str,
    record: &impl Serialize,
    if_taken: IfTaken,
) -> Result<(), Errno> {
    publish_all(io, dir, vec![(name.to_owned(), encode(record))], if_taken).await
}
