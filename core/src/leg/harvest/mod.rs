//! Copies a scratch tree, which is hostile input, into the site.
//!
//! Every step starts from a descriptor that is already open, and no symlink is followed. An entry
//! is judged by what was opened, not by what had its name a moment before.

mod name;
mod receipt;

use std::collections::BTreeMap;
use std::ffi::OsStr;

pub use receipt::{Caps, HarvestDetail, HarvestState, Receipt, Renamed, SkipReason, Skipped};

use super::quiesce::Quiet;
use super::{Label, scratch, site, tree};
use crate::durable::Batch;
use crate::effect::{Errno, Fd, FileId, FileKind, Io, Meta, Open};
use crate::mark::Mark;

/// The disk writes one piece out while the next is copied.
const COPY_BYTES: u64 = 4 << 20;

/// Copies `scratch` to a new directory called `label` in `artifacts`, and syncs everything below
/// that. An error means that the copies and the receipt could not be made to agree.
pub async fn harvest(
    io: &Io,
    _: &Quiet,
    scratch: Fd,
    artifacts: Fd,
    label: &Label,
    caps: &Caps,
    unsynced: Batch,
) -> Result<Receipt, Errno> {
    let mut harvest = Harvest {
        io,
        caps,
        artifacts,
        label,
        receipt: Receipt::nothing(HarvestState::DirEmpty),
        made_dirs: Vec::new(),
        unsynced,
        names_seen: BTreeMap::new(),
        entries: 0,
        listing_bytes: 0,
    };
    let halted = harvest.walk(scratch, label.as_str(), 0).await.err();
    harvest.finish(halted).await
}

/// Why a harvest stopped early.
enum Halt {
    /// The copies made so far stand.
    Cap(String),
    /// They do not: they may be damaged, or be taking the space that the records need.
    Destination(Errno),
}

impl From<Errno> for Halt {
    fn from(errno: Errno) -> Halt {
        Halt::Destination(errno)
    }
}

struct Harvest<'a> {
    io: &'a Io,
    caps: &'a Caps,
    artifacts: Fd,
    label: &'a Label,
    receipt: Receipt,
    made_dirs: Vec<String>,
    unsynced: Batch,
    /// Of each file that has more than one.
    names_seen: BTreeMap<FileId, u64>,
    entries: usize,
    listing_bytes: usize,
}

impl Harvest<'_> {
    /// `path` is where the copy of `dir` belongs.
    async fn walk(&mut self, dir: Fd, path: &str, depth: usize) -> Result<(), Halt> {
        // One more than is allowed shows an overflow, and our ignore file does not count.
        let mut names = match self.io.list(dir, self.caps.entries - self.entries + 2).await {
            Ok(names) => names,
            Err(errno) => return self.unreadable(path, errno),
        };
        names.sort();
        if depth == 0
            && let Some(index) = names.iter().position(|name| name == scratch::IGNORE_FILE)
        {
            let is_ours = scratch::is_our_ignore_file(self.io, dir).await;
            if is_ours != Ok(false) {
                names.remove(index);
            }
            if let Err(errno) = is_ours {
                self.unopened(&path!("{path}/{}", scratch::IGNORE_FILE), errno)?;
            }
        }
        self.entries += names.len();
        within(self.entries, self.caps.entries, "directory entries")?;
        let mut subdirs = Vec::new();
        for name in &names {
            let path = path!("{path}/{}", name::as_text(name, &names));
            within(self.in_scratch(&path).len(), self.caps.path_bytes, "bytes in one path")?;
            if name.to_str().is_none() {
                let renamed =
                    Renamed { path: self.listed(&path)?, original_hex: name::as_hex(name) };
                self.receipt.detail.renamed.push(renamed);
            }
            match self.io.stat(dir, name).await {
                Ok(checked) if checked.kind == FileKind::Dir => subdirs.push((name, checked, path)),
                Ok(checked) => self.visit(dir, name, checked, &path, depth).await?,
                Err(errno) => self.unopened(&path, errno)?,
            }
        }
        // Files come first, so that a verdict is saved before a folder of logs can reach a cap.
        for (name, checked, path) in subdirs {
            self.visit(dir, name, checked, &path, depth).await?;
        }
        Ok(())
    }

    async fn visit(
        &mut self,
        dir: Fd,
        name: &OsStr,
        checked: Meta,
        path: &str,
        depth: usize,
    ) -> Result<(), Halt> {
        let io = self.io;
        if let Some(reason) = refusal(checked) {
            if reason == SkipReason::Hardlink {
                let seen = self.names_seen.entry(checked.id).or_default();
                *seen += 1;
                self.receipt.detail.skipped_an_only_copy |= *seen == checked.links;
            }
            return self.skip(path, reason);
        }
        let fd = match io.open(dir, name, Open::Untrusted).await {
            Ok(fd) => fd,
            Err(errno) => return self.unopened(path, errno),
        };
        io.with(fd, async {
            let opened = match io.describe(fd).await {
                Ok(meta) => meta,
                Err(errno) => return self.unreadable(path, errno),
            };
            if (opened.id, opened.kind) != (checked.id, checked.kind) {
                self.skip(path, SkipReason::Swapped)
            } else if let Some(reason) = refusal(opened) {
                self.skip(path, reason)
            } else if opened.kind == FileKind::Dir {
                within(depth + 1, self.caps.depth, "nested directories")?;
                Box::pin(self.walk(fd, path, depth + 1)).await
            } else {
                self.copy(fd, path, opened).await
            }
        })
        .await
    }

    async fn copy(&mut self, from: Fd, path: &str, opened: Meta) -> Result<(), Halt> {
        within(self.receipt.artifacts.len() + 1, self.caps.files, "files")?;
        self.listed(path)?;
        self.make_parents(path).await?;
        let to = self
            .io
            .open(self.artifacts, path, Open::Create { executable: opened.executable })
            .await?;
        match self.copy_contents(from, to, opened.size).await {
            Ok(bytes) => {
                self.unsynced.add(self.io, to).await;
                self.receipt.detail.bytes += bytes;
                self.receipt.artifacts.push(path.to_owned());
                Ok(())
            }
            Err(halt) => {
                self.io.close(to).await;
                self.io.remove_file(self.artifacts, path).await?;
                Err(halt)
            }
        }
    }

    /// Counts what is written rather than trusting a size, because the file may be growing.
    async fn copy_contents(&self, from: Fd, to: Fd, size: u64) -> Result<u64, Halt> {
        let allowed = self.caps.bytes - self.receipt.detail.bytes;
        // Allocating it in one go is quicker than piece by piece.
        if size > COPY_BYTES && size <= allowed {
            self.io.reserve(to, size).await;
        }
        let mut copied = 0;
        while copied < allowed {
            let wanted = COPY_BYTES.min(allowed - copied);
            let piece = self.io.copy(from, to, wanted).await?;
            self.io.flush(to).await;
            copied += piece;
            if piece < wanted {
                return Ok(copied);
            }
        }
        if self.io.read(from, 1).await?.is_empty() {
            return Ok(copied);
        }
        Err(Halt::Cap(format!("more than {} bytes", self.caps.bytes)))
    }

    /// Directories are made only once a file needs them.
    async fn make_parents(&mut self, path: &str) -> Result<(), Errno> {
        for (end, _) in path.match_indices('/') {
            // The walk is depth first, so any parent that exists leads to the newest directory.
            let exists = self.made_dirs.last().is_some_and(|newest| {
                newest
                    .strip_prefix(&path[..end])
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            });
            if !exists {
                self.io.make_dir(self.artifacts, &path[..end]).await?;
                self.made_dirs.push(path[..end].to_owned());
            }
        }
        Ok(())
    }

    fn in_scratch<'p>(&self, path: &'p str) -> &'p str {
        path.get(self.label.as_str().len() + 1..).unwrap_or(".")
    }

    /// The path as the receipt gives it, charged to the receipt's size.
    fn listed(&mut self, path: &str) -> Result<String, Halt> {
        let listed = self.in_scratch(path);
        self.listing_bytes += listed.len();
        within(self.listing_bytes, self.caps.listing_bytes, "bytes of file names")?;
        Ok(listed.to_owned())
    }

    fn skip(&mut self, path: &str, reason: SkipReason) -> Result<(), Halt> {
        if reason == SkipReason::Swapped {
            self.io.mark(Mark::EntrySwapped);
        }
        let skipped = Skipped { path: self.listed(path)?, reason };
        self.receipt.detail.skipped.push(skipped);
        Ok(())
    }

    fn unopened(&mut self, path: &str, errno: Errno) -> Result<(), Halt> {
        match errno {
            Errno::NOT_FOUND | Errno::SYMLINK | Errno::NO_DEVICE => {
                self.skip(path, SkipReason::Swapped)
            }
            Errno::CROSSES_MOUNT => self.skip(path, SkipReason::Special),
            _ => self.unreadable(path, errno),
        }
    }

    /// Fails the harvest but goes on with it: the scratch, with the only copy, will be kept.
    fn unreadable(&mut self, path: &str, errno: Errno) -> Result<(), Halt> {
        self.receipt.fail(format!("cannot read {}: {errno}", self.in_scratch(path)));
        self.skip(path, SkipReason::Unreadable)
    }

    async fn finish(mut self, halted: Option<Halt>) -> Result<Receipt, Errno> {
        let (io, mut receipt) = (self.io, self.receipt);
        let mut stored = Ok(());
        match halted {
            Some(Halt::Cap(excess)) => {
                io.mark(Mark::CapReached);
                receipt.fail(format!("the leg left {excess}"));
            }
            Some(Halt::Destination(errno)) => stored = Err(errno),
            None => {}
        }
        for dir in &self.made_dirs {
            stored = stored.and(self.unsynced.add_path(io, self.artifacts, dir).await);
        }
        if let Err(errno) = stored.and(self.unsynced.finish(io).await) {
            discard(io, self.artifacts, self.label, self.caps).await?;
            (receipt.artifacts, receipt.detail.bytes) = (Vec::new(), 0);
            receipt.fail(format!("cannot copy into {}/{}: {errno}", site::ARTIFACTS, self.label));
        }
        receipt.artifacts.sort();
        receipt.detail.skipped.sort_by(|a, b| a.path.cmp(&b.path));
        receipt.detail.files = receipt.artifacts.len();
        let saw_anything = receipt.detail.files + receipt.detail.skipped.len() > 0;
        if receipt.state != HarvestState::Failed && saw_anything {
            receipt.state = HarvestState::Harvested(receipt.detail.files);
        }
        Ok(receipt)
    }
}

/// Removes copies that no receipt lists.
pub async fn discard(io: &Io, artifacts: Fd, label: &Label, caps: &Caps) -> Result<(), Errno> {
    tree::remove(io, artifacts, label.as_str().as_ref(), caps.removal_bounds()).await
}

fn refusal(meta: Meta) -> Option<SkipReason> {
    match meta.kind {
        FileKind::Symlink => Some(SkipReason::Symlink),
        FileKind::Special => Some(SkipReason::Special),
        FileKind::File if meta.links == 0 => Some(SkipReason::Swapped),
        // Its other name may be anywhere that the leg could reach.
        FileKind::File if meta.links > 1 => Some(SkipReason::Hardlink),
        FileKind::File | FileKind::Dir => None,
    }
}

fn within(count: usize, cap: usize, what: &str) -> Result<(), Halt> {
    if count <= cap { Ok(()) } else { Err(Halt::Cap(format!("more than {cap} {what}"))) }
}
