//! Work on every run in a home. A run that cannot be read is reported, and spoils no other.

use std::time::Duration;

use serde::Serialize;

use super::read::{self, Status};
use super::reaper::{Runner, find_runner};
use super::{Effort, Home, Run, RunId, Tended, Waited, records, tend, wait};
use crate::effect::{Fd, Io};
use crate::{Error, Result};

/// How long `reap` waits for another reaper that is at work on a run.
const RIVAL_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Serialize)]
pub struct Trouble {
    pub run_id: RunId,
    pub error: Error,
}

#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    /// Newest first.
    pub runs: Vec<Status>,
    pub unreadable: Vec<Trouble>,
    /// How many older runs the limit left out.
    pub omitted: usize,
}

pub async fn list(io: &Io, home: &Home, limit: usize) -> Result<Listing> {
    let mut ids = home.run_ids(io).await?;
    let omitted = ids.split_off(limit.min(ids.len())).len();
    let (runs, unreadable) = visit(io, home, ids, async |run| read::status(io, run).await).await;
    Ok(Listing { runs, unreadable, omitted })
}

/// The runs that have not ended, newest first, and how many runs there are.
pub async fn running(io: &Io, home: &Home) -> Result<(Vec<Status>, usize)> {
    let (ids, mut unended) = (home.run_ids(io).await?, Vec::new());
    for id in &ids {
        if io.stat(Fd::ROOT, path!("{}/{}", home.run_dir(id), records::END)).await.is_err() {
            unended.push(id.clone());
        }
    }
    let (mut runs, _) = visit(io, home, unended, async |run| read::status(io, run).await).await;
    runs.retain(|run| !run.terminal);
    Ok((runs, ids.len()))
}

#[derive(Clone, Debug, Serialize)]
pub struct Reaping {
    /// The runs that owed something and had no runner, as they stand now.
    pub reaped: Vec<Status>,
    pub failed: Vec<Trouble>,
}

/// Finishes whatever any run owes, and tries every undelivered notice once more.
pub async fn reap(io: &Io, home: &Home) -> Result<Reaping> {
    let reap_one = async |run: &Run| {
        let reaped = match tend(io, run, Effort::Utmost).await? {
            Tended::NothingOwed => false,
            Tended::Finalized => true,
            Tended::Pending { .. } => {
                find_runner(io, run).await == Ok(Runner::Gone)
                    && wait(io, run, Some(RIVAL_PATIENCE), None).await? == Waited::Ended
            }
        };
        Ok(if reaped { Some(read::peek(io, run).await?) } else { None })
    };
    let (reaped, failed) = visit(io, home, home.run_ids(io).await?, reap_one).await;
    Ok(Reaping { reaped: reaped.into_iter().flatten().collect(), failed })
}

pub(super) async fn visit<T>(
    io: &Io,
    home: &Home,
    ids: Vec<RunId>,
    action: impl AsyncFn(&Run) -> Result<T>,
) -> (Vec<T>, Vec<Trouble>) {
    let (mut results, mut troubles) = (Vec::new(), Vec::new());
    for run_id in ids {
        let result = match Run::open(io, home.run_dir(&run_id)).await {
            Ok(Some(run)) => run.using(io, async |run| action(run).await).await,
            Ok(None) => continue,
            Err(error) => Err(error),
        };
        match result {
            Ok(result) => results.push(result),
            Err(error) => troubles.push(Trouble { run_id, error }),
        }
    }
    (results, troubles)
}
