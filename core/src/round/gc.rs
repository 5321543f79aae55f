//! Removes old runs, and what dead submits left in staging.
//!
//! Nothing is taken apart where a reader could see it. It is renamed into the trash, the rename is
//! synced, and the trash is emptied, including whatever a collector that died had put there.

use std::time::Duration;

use serde::Serialize;

use super::home::{RUNS, STAGING, TRASH};
use super::survey::{Trouble, visit};
use super::{Home, Run, RunId};
use crate::Result;
use crate::durable::Batch;
use crate::effect::{Errno, Fd, Io, Lock, Open, concurrently};
use crate::error::Context;
use crate::leg::scratch::Scratch;
use crate::leg::site;
use crate::leg::tree::{self, Bounds};
use crate::time::{self, Timestamp};

pub const DEFAULT_AGE: Duration = Duration::from_secs(30 * 86_400);
/// Covers the moment between a submit's making its directory and its locking the log there.
const STAGING_GRACE: Duration = Duration::from_secs(60);
/// Above what the harvest caps let a run hold.
const RUN_BOUNDS: Bounds = Bounds { entries: 1 << 24, depth: 64 };
/// Freeing blocks waits on the disk. The deepest runs still fit in 1,024 descriptors.
const REMOVALS_AT_ONCE: usize = 12;
const LOCK: &str = "gc.lock";

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Counted from a run's end.
    pub older_than: Duration,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Collected {
    pub dry_run: bool,
    pub removed: Vec<RunId>,
    /// Submits that died before their run was accepted.
    pub debris: Vec<RunId>,
    /// Runs that are old enough, and are still needed.
    pub kept: Vec<Kept>,
    /// Left as they are: damaged, or in another format.
    pub unreadable: Vec<Trouble>,
    pub failed: Vec<Trouble>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Kept {
    pub run_id: RunId,
    pub reason: Need,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    NotFinalized,
    NoticeOwed,
    /// The run's records are what says where that scratch is, and why.
    ScratchKept,
}

enum Fate {
    Recent,
    Needed(Need),
    Expired,
}

pub async fn collect(io: &Io, home: &Home, policy: Policy) -> Result<Collected> {
    let dir = match io.open(Fd::ROOT, &home.path, Open::Dir).await {
        Err(Errno::NOT_FOUND) => return choose(io, home, policy).await,
        opened => opened.doing(format_args!("open {}", home.path))?,
    };
    io.with(dir, async {
        if policy.dry_run {
            return choose(io, home, policy).await;
        }
        let lock = io.open(dir, LOCK, Open::Append).await.doing(format_args!("open {LOCK}"))?;
        io.with(lock, async {
            io.lock(lock, Lock::Wait).await.doing("wait for another gc")?;
            remove(io, home, dir, choose(io, home, policy).await?).await
        })
        .await
    })
    .await
}

/// Only reads. A run that is no longer needed never becomes needed again, so the choice holds.
async fn choose(io: &Io, home: &Home, policy: Policy) -> Result<Collected> {
    let now = io.now().await.wall;
    let judge = async |run: &Run| Ok((run.job.run_id.clone(), fate(io, run, policy, now).await?));
    let (fates, unreadable) = visit(io, home, home.run_ids(io).await?, judge).await;
    let mut chosen = Collected { dry_run: policy.dry_run, unreadable, ..Collected::default() };
    for (run_id, fate) in fates {
        match fate {
            Fate::Recent => {}
            Fate::Needed(reason) => chosen.kept.push(Kept { run_id, reason }),
            Fate::Expired => chosen.removed.push(run_id),
        }
    }
    let settled = RunId::new(now.checked_sub(STAGING_GRACE).unwrap_or(now), 0);
    for id in home.ids_in(io, STAGING).await? {
        if id < settled && is_abandoned(io, home, &id).await {
            chosen.debris.push(id);
        }
    }
    Ok(chosen)
}

async fn fate(io: &Io, run: &Run, policy: Policy, now: Timestamp) -> Result<Fate> {
    let end = run.end(io).await?;
    let since = end.as_ref().and_then(|end| end.finished_at).unwrap_or(run.job.submitted_at);
    if time::between(since, now) < policy.older_than {
        return Ok(Fate::Recent);
    }
    if end.is_none() || run.complete(io).await?.is_none() {
        return Ok(Fate::Needed(Need::NotFinalized));
    }
    if run.delivery(io).await?.is_some_and(|delivery| !delivery.delivered) {
        return Ok(Fate::Needed(Need::NoticeOwed));
    }
    for leg in run.plan(io).await?.legs {
        let scratch = Scratch::new(&leg.cwd, run.job.run_id.as_str(), &leg.label).path();
        if !matches!(io.stat(Fd::ROOT, scratch).await, Err(Errno::NOT_FOUND | Errno::NOT_DIR)) {
            return Ok(Fate::Needed(Need::ScratchKept));
        }
    }
    Ok(Fate::Expired)
}

/// A staged run's runner holds a lock on its log, and exits when the submit dies. Should a stalled
/// submit be misjudged, it is refused: only one of the two renames can succeed.
async fn is_abandoned(io: &Io, home: &Home, id: &RunId) -> bool {
    let path = path!("{}/{STAGING}/{id}/{}", home.path, site::SUPERVISOR_LOG);
    match io.open(Fd::ROOT, path, Open::Read).await {
        Ok(log) => io.with(log, io.lock(log, Lock::Try)).await.is_ok(),
        Err(errno) => errno == Errno::NOT_FOUND,
    }
}

async fn remove(io: &Io, home: &Home, dir: Fd, mut chosen: Collected) -> Result<Collected> {
    io.make_dir(dir, TRASH).await.or_else(Errno::EXISTS.is_fine()).doing("create the trash")?;
    for (from, ids) in [(RUNS, &mut chosen.removed), (STAGING, &mut chosen.debris)] {
        for run_id in std::mem::take(ids) {
            let (from, to) = (path!("{from}/{run_id}"), path!("{TRASH}/{run_id}"));
            match io.rename(dir, &from, &to, false).await.doing(format_args!("move {from}")) {
                Ok(()) => ids.push(run_id),
                Err(error) => chosen.failed.push(Trouble { run_id, error }),
            }
        }
    }
    let doomed = home.ids_in(io, TRASH).await?;
    if !doomed.is_empty() {
        sync_renames(io, home, dir).await.doing(format_args!("sync {}", home.path))?;
    }
    let removals = doomed.into_iter().map(async |run_id| {
        let path = path!("{TRASH}/{run_id}");
        let removed = tree::remove(io, dir, path.as_ref(), RUN_BOUNDS).await;
        let error = removed.doing(format_args!("remove {}/{path}", home.path)).err()?;
        Some(Trouble { run_id, error })
    });
    chosen.failed.extend(concurrently(REMOVALS_AT_ONCE, removals).await.into_iter().flatten());
    Ok(chosen)
}

/// Otherwise a power loss could bring a run back with half of its files.
async fn sync_renames(io: &Io, home: &Home, dir: Fd) -> Result<(), Errno> {
    let mut batch = Batch::default();
    let mut added = batch.add_path(io, Fd::ROOT, &home.path).await;
    for name in [RUNS, STAGING, TRASH] {
        added = added.and(batch.add_path(io, dir, name).await.or_else(Errno::NOT_FOUND.is_fine()));
    }
    added.and(batch.finish(io).await)
}
