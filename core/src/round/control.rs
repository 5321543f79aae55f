//! Killing a run, and waiting for one.

use std::time::Duration;

use super::reaper::{self, Runner, Watch};
use super::records::{self, KillRequest};
use super::{Effort, Run, Tended};
use crate::durable::IfTaken;
use crate::effect::{Fd, Io, Signal};
use crate::error::Context;
use crate::leg::process;
use crate::time::{Instant, Now};
use crate::{Error, ErrorKind, Result};

pub const DEFAULT_KILL_GRACE: Duration = Duration::from_secs(30);
/// How long past its grace a kill waits for whoever holds the claim.
const KILL_PATIENCE: Duration = Duration::from_secs(120);
/// How long a wait stays after the end, for the notice to go and the run's processes to exit.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    /// The run is terminal and its round is complete.
    Ended,
    TimedOut,
    Interrupted,
}

/// Waits, tending the run meanwhile. `interrupt` is a descriptor that ends the wait when readable.
pub async fn wait(
    io: &Io,
    run: &Run,
    timeout: Option<Duration>,
    interrupt: Option<Fd>,
) -> Result<Waited> {
    let began = io.now().await.instant;
    let deadline = timeout.map_or(Instant(u64::MAX), |timeout| began + timeout);
    loop {
        let watch = Watch::new(io, run).await;
        let look = look(io, run).await;
        let until = if let Ok(Some(until)) = look { until.min(deadline) } else { Instant(0) };
        let interrupted = watch.wait(io, until, interrupt).await;
        if look?.is_none() {
            linger(io, run).await;
            return Ok(Waited::Ended);
        } else if interrupted {
            return Ok(Waited::Interrupted);
        } else if io.now().await.instant >= deadline && !has_ended(io, run).await? {
            return Ok(Waited::TimedOut);
        }
    }
}

/// When to look again, unless the run has ended.
async fn look(io: &Io, run: &Run) -> Result<Option<Instant>> {
    match reaper::tend(io, run, Effort::Usual).await? {
        Tended::Pending { until } if !has_ended(io, run).await? => Ok(Some(until)),
        _ => Ok(None),
    }
}

async fn has_ended(io: &Io, run: &Run) -> Result<bool> {
    Ok(match run.end(io).await? {
        Some(end) => end.recorded_by.is_some() || run.complete(io).await?.is_some(),
        None => false,
    })
}

async fn linger(io: &Io, run: &Run) {
    let until = io.now().await.instant + LINGER;
    for id in [run.job.runner, run.job.reaper] {
        if let Ok(Some(pinned)) = process::pin(io, id).await {
            io.with(pinned, io.wait(vec![pinned], Some(until))).await;
        }
    }
}

/// For a submitter that lives on: reaps the run's two processes, if they have exited.
pub async fn reap_children(io: &Io, run: &Run) {
    for id in [run.job.runner, run.job.reaper] {
        if process::identify(io, id.pid).await == Ok(id) {
            io.reap(Some(id.pid)).await;
        }
    }
}

/// The first stage of a kill: records the request and tells the runner. The run is not terminal
/// until it has been swept and harvested. After `grace`, any reaper may take over from the runner.
pub async fn request_kill(io: &Io, run: &mut Run, grace: Duration) -> Result<()> {
    if has_ended(io, run).await? {
        return Ok(());
    }
    let runner = reaper::find_runner(io, run).await.doing("find the runner")?;
    let recorded = record_kill(io, run, io.now().await, grace).await;
    match runner {
        // A full disk must not keep a round from being stopped.
        Runner::Alive => process::signal(io, run.job.runner, &[Signal::Term]).await,
        Runner::OutOfReach => recorded?,
        Runner::Gone => {}
    }
    Ok(())
}

pub(super) async fn record_kill(io: &Io, run: &mut Run, now: Now, grace: Duration) -> Result<()> {
    let request = KillRequest { kill_requested_at: now.wall, deadline: now.instant + grace };
    run.own_kill = Some(request);
    run.publish(io, records::KILL, &request, IfTaken::Keep).await
}

/// Both stages: returns once the run has ended.
pub async fn kill(io: &Io, run: &mut Run, grace: Duration) -> Result<()> {
    request_kill(io, run, grace).await?;
    match wait(io, run, Some(grace.saturating_add(KILL_PATIENCE)), None).await? {
        Waited::Ended => Ok(()),
        Waited::TimedOut | Waited::Interrupted => {
            let message = format!("run {} is still being finalized", run.job.run_id);
            Err(Error::new(ErrorKind::Conflict, message).hint(format!(
                "the last line of {}/{} names the finalizer; if it hangs, SIGKILL it and another \
                 takes over",
                run.path,
                records::CLAIM
            )))
        }
    }
}
