//! Notices when a run owes something that its runner will not deliver, and delivers it.
//!
//! There is no daemon. One reaper stands by for each run, keepers start more if the runner dies,
//! as does a runner that fails, and every reader tends the run that it reads.

use std::time::Duration;

use super::Run;
use super::finalize::finalize;
use crate::Result;
use crate::effect::{Errno, Fd, Io, Lock, Open, Signal};
use crate::error::Context;
use crate::leg::{Recorder, process, site};
use crate::role::Role;
use crate::time::Instant;

/// How often a reaper looks for a kill request while the runner lives.
const SCAN_PERIOD: Duration = Duration::from_secs(1);
const BUSY_RETRY: Duration = Duration::from_millis(20);
const FIRST_ERROR_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_ERROR_PAUSE: Duration = Duration::from_secs(10);
/// About a day of them. After that the next reader takes over.
const ERRORS_BEFORE_GIVING_UP: u32 = 8640;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Usual,
    /// Also retry a notice that has used up its attempts, and rebuild a damaged summary.
    Utmost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tended {
    NothingOwed,
    /// This call did the finalizer's work. A notice that failed may still be owed.
    Finalized,
    /// It is someone else's turn, or too early. Look again by then.
    Pending {
        until: Instant,
    },
}

/// Does what the run owes now, if nobody else is doing it.
pub async fn tend(io: &Io, run: &Run, effort: Effort) -> Result<Tended> {
    let tended = tend_with(io, run, Lock::Try, effort).await?;
    if tended == Tended::Finalized {
        hand_over_notice(io, run).await?;
    }
    Ok(tended)
}

/// For a finalizer that will not stay: leaves a reaper behind if the notice is to be tried again.
pub(super) async fn hand_over_notice(io: &Io, run: &Run) -> Result<()> {
    let Some(delivery) = run.delivery(io).await? else { return Ok(()) };
    match delivery.due_in(io.now().await.wall, Effort::Usual) {
        Some(_) => summon(io, &run.path).await,
        None => Ok(()),
    }
}

pub(super) async fn summon(io: &Io, run_dir: &str) -> Result<()> {
    Role::Reaper { run_dir: run_dir.to_owned() }.start(io, run_dir, None).await.map(drop)
}

async fn tend_with(io: &Io, run: &Run, how: Lock, effort: Effort) -> Result<Tended> {
    let now = io.now().await;
    let pending = |pause| Ok(Tended::Pending { until: now.instant + pause });
    let round_is_over = match run.end(io).await? {
        Some(end) if end.recorded_by.is_some() && effort == Effort::Usual => true,
        Some(_) => run.complete(io).await?.is_some(),
        None => false,
    };
    if round_is_over {
        match run.delivery(io).await?.and_then(|delivery| delivery.due_in(now.wall, effort)) {
            None => return Ok(Tended::NothingOwed),
            Some(Duration::ZERO) => {}
            Some(pause) => return pending(pause),
        }
    }
    let by = match find_runner(io, run).await.doing("find the runner")? {
        Runner::Gone => Recorder::OrphanReaper,
        Runner::OutOfReach => return pending(SCAN_PERIOD),
        Runner::Alive => match run.kill_request(io).await? {
            None => return pending(SCAN_PERIOD),
            Some(kill) if kill.deadline <= now.instant => Recorder::KillReaper,
            Some(kill) => {
                // Whoever asked may have died before it could signal.
                process::signal(io, run.job.runner, &[Signal::Term]).await;
                return pending(SCAN_PERIOD.min(kill.deadline.since(now.instant)));
            }
        },
    };
    if finalize(io, run, by, how, effort).await? {
        Ok(Tended::Finalized)
    } else {
        pending(BUSY_RETRY)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Runner {
    Alive,
    /// Alive in another container or on another host.
    OutOfReach,
    Gone,
}

pub(super) async fn find_runner(io: &Io, run: &Run) -> Result<Runner, Errno> {
    if io.realm().await? == run.job.realm {
        let pinned = process::pin(io, run.job.runner).await?;
        io.close_all(pinned).await;
        return Ok(if pinned.is_some() { Runner::Alive } else { Runner::Gone });
    }
    let log = io.open(run.dir, site::SUPERVISOR_LOG, Open::Append).await?;
    match io.with(log, io.lock(log, Lock::Try)).await {
        Err(Errno::WOULD_BLOCK) => Ok(Runner::OutOfReach),
        free => free.map(|()| Runner::Gone),
    }
}

/// The whole life of a reaper process: it stays until the run owes nothing.
pub async fn stand_by(io: &Io, run_dir: &str) -> Result<()> {
    let (mut errors, mut error_pause) = (0, FIRST_ERROR_PAUSE);
    loop {
        let turn: Result<bool> = async {
            // Opened afresh, so that a run which has been deleted is let go.
            let Some(run) = Run::open(io, run_dir.to_owned()).await? else { return Ok(true) };
            let turn = async |run: &mut Run| {
                let watch = Watch::new(io, run).await;
                let tended = tend_with(io, run, Lock::Wait, Effort::Usual).await;
                let until =
                    if let Ok(Tended::Pending { until }) = tended { until } else { Instant(0) };
                watch.wait(io, until, None).await;
                Ok(tended? == Tended::NothingOwed)
            };
            run.using(io, turn).await
        }
        .await;
        match turn {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) if errors == ERRORS_BEFORE_GIVING_UP => return Err(error),
            Err(_) => {
                io.sleep(error_pause).await;
                (errors, error_pause) = (errors + 1, LONGEST_ERROR_PAUSE.min(error_pause * 2));
            }
        }
    }
}

/// The runner, pinned before a look at the run, so that an exit during the look is not slept through.
pub(super) struct Watch(Option<Fd>);

impl Watch {
    pub async fn new(io: &Io, run: &Run) -> Watch {
        Watch(process::pin(io, run.job.runner).await.ok().flatten())
    }

    /// Waits for `until`, the runner's exit or `interrupt`, and says whether it was the last.
    pub async fn wait(self, io: &Io, until: Instant, interrupt: Option<Fd>) -> bool {
        let (ready, _) = io.wait(self.0.into_iter().chain(interrupt).collect(), Some(until)).await;
        io.close_all(self.0).await;
        interrupt.is_some_and(|interrupt| ready.contains(&interrupt))
    }
}
