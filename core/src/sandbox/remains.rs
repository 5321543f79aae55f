//! A session's disposable folders, and the end of all that it started.

use std::time::Duration;

use crate::effect::{Errno, Fd, Io, Open};
use crate::error::Context;
use crate::leg::quiesce::{self, Domain};
use crate::leg::tree::{self, Bounds};
use crate::leg::{LegRecord, journal};
use crate::round::{self, Home, Run, RunId};
use crate::{Error, Result, durable};

/// Beside a home's runs.
const DISPOSABLE: &str = "disposable";
const BOUNDS: Bounds = Bounds { entries: 1 << 20, depth: 64 };
/// Long enough for a keeper to end a leg that ignores SIGTERM.
const KILL_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Folders {
    /// Holds the rest, and the leg's scratch.
    pub root: String,
    pub home: String,
    pub temporary: String,
    /// The cwd of a session that has no copy to work in.
    pub empty: String,
}

impl Folders {
    pub fn of(home: &Home, run_id: &RunId) -> Folders {
        let root = path!("{}/{DISPOSABLE}/{run_id}", home.path);
        let [home, temporary, empty] = ["home", "tmp", "cwd"].map(|name| path!("{root}/{name}"));
        Folders { root, home, temporary, empty }
    }

    /// Fails if they exist, since they might not be empty.
    pub async fn create(&self, io: &Io) -> Result<()> {
        let created = async {
            io.close(durable::ensure_dir(io, self.split().0).await?).await;
            for path in [&self.root, &self.home, &self.temporary, &self.empty] {
                io.make_dir(Fd::ROOT, path).await?;
            }
            Ok(())
        };
        created.await.doing(format_args!("create {}", self.root))
    }

    async fn remove(&self, io: &Io) -> Result<()> {
        let (parent, name) = self.split();
        let removed = async {
            let dir = io.open(Fd::ROOT, parent, Open::Dir).await?;
            io.with(dir, async {
                tree::remove(io, dir, name.as_ref(), BOUNDS).await?;
                // Once its session is on record as closed, nobody would come back for it.
                io.sync(dir).await
            })
            .await
        };
        removed
            .await
            .or_else(Errno::NOT_FOUND.is_fine())
            .doing(format_args!("remove {}", self.root))
    }

    fn split(&self) -> (&str, &str) {
        self.root.rsplit_once('/').expect("it was joined to its parent")
    }
}

/// Succeeds once nothing of a session is alive, whoever started it, and its disposable folders are
/// gone. Says whether its process ever started.
pub async fn settle(io: &Io, home: &Home, run_id: &RunId) -> Result<bool> {
    let record = match Run::open(io, home.run_dir(run_id)).await? {
        Some(run) => Some(run.using(io, async |run| end(io, run).await).await?),
        None => None,
    };
    Folders::of(home, run_id).remove(io).await?;
    Ok(record.is_some_and(|record| record.started_at.is_some()))
}

/// Kills the run unless it has ended, and gives its one leg's record.
pub(super) async fn end(io: &Io, run: &mut Run) -> Result<LegRecord> {
    round::kill(io, run, KILL_GRACE).await?;
    round::reap_children(io, run).await;
    let label = run.complete(io).await?.and_then(|mut summary| summary.legs.pop());
    let label = label.ok_or_else(|| Error::invalid(format!("{} has no leg", run.path)))?;
    let record = run.leg_record(io, &label).await?;
    let was_doubted = record.harvest_detail.as_ref().is_some_and(|detail| detail.may_still_run);
    if was_doubted && is_still_doubted(io, run, &record).await? {
        let problem = format!("a process of session {} could not be ended", run.job.run_id);
        return Err(Error::unavailable(problem).hint("end it, or restart the machine"));
    }
    Ok(record)
}

/// The record never changes, but what outlived its sweep may have gone since.
async fn is_still_doubted(io: &Io, run: &Run, record: &LegRecord) -> Result<bool> {
    let same_realm = io.realm().await.doing("identify this boot")? == run.job.realm;
    let domain = Domain { owner: run.job.runner, mark: &run.job.mark, same_realm };
    let site = io.open(Fd::ROOT, &run.path, Open::Dir).await.doing("open the run")?;
    io.with(site, async {
        let mut journal = journal::Reader::new(site);
        let quiet = quiesce::sweep(io, &mut journal, &domain).await?;
        let facts = journal.read(io).await.doing("read the journal")?;
        Ok(facts.get(&record.label).is_some_and(|facts| quiet.doubts(&record.label, facts)))
    })
    .await
}
