//! The end of a round: one routine, shared by the runner and every reaper.

use serde::Serialize;

use super::records::{self, End, Summary};
use super::run::{MAX_RECORD_BYTES, State};
use super::{Effort, Run, notice};
use crate::Result;
use crate::durable::{self, IfTaken};
use crate::effect::{Errno, Fd, Io, Lock, Open, Pid};
use crate::error::Context;
use crate::leg::quiesce::{self, Domain};
use crate::leg::{self, Collection, Recorder, journal};
use crate::mark::Mark;
use crate::time::Timestamp;

/// Finishes whatever the run still owes. Gives false, having touched nothing, if someone else
/// holds the claim.
pub async fn finalize(io: &Io, run: &Run, by: Recorder, how: Lock, effort: Effort) -> Result<bool> {
    let Some(claim) = Claim::take(io, run, by, how).await? else { return Ok(false) };
    io.with(claim.lock, async {
        run.sync_inherited(io).await?;
        // Whatever made us claim is stale: the last holder may have finished since.
        let State { complete, end, delivery } = run.state(io).await?;
        // A run is moved away before it is taken apart. If it is still here, nothing was missing.
        io.stat(Fd::ROOT, &run.path).await.doing(format_args!("find {}", run.path))?;
        let summary = match complete {
            Some(summary) => {
                io.mark(match (&end, &delivery) {
                    (None, _) => Mark::TerminalWriteOnly,
                    (Some(_), Some(delivery)) if !delivery.delivered => Mark::NoticeOnly,
                    (Some(_), _) => Mark::NothingOwedUnderClaim,
                });
                summary
            }
            None => claim.complete_round().await?,
        };
        let end = claim.latch(end, &summary).await?;
        match delivery {
            Some(delivery) => notice::send_if_due(&claim, &end, delivery, effort).await,
            None => Ok(()),
        }
    })
    .await?;
    Ok(true)
}

/// The right to finalize. It is a kernel lock, so it cannot outlive its holder.
pub(super) struct Claim<'a> {
    pub io: &'a Io,
    pub run: &'a Run,
    by: Recorder,
    lock: Fd,
}

/// One line of the lock file for each holder. It is for people, and nothing relies on it.
#[derive(Serialize)]
struct Holder<'a> {
    role: Recorder,
    pid: Pid,
    job_marker: &'a str,
    claimed_at: Timestamp,
}

impl<'a> Claim<'a> {
    async fn take(io: &'a Io, run: &'a Run, by: Recorder, how: Lock) -> Result<Option<Claim<'a>>> {
        let lock = io.open(run.dir, records::CLAIM, Open::Append).await.doing("open the claim")?;
        if let Err(errno) = io.lock(lock, how).await {
            io.mark(Mark::ClaimBusy);
            io.close(lock).await;
            return Errno::WOULD_BLOCK.is_fine()(errno).map(|()| None).doing("take the claim");
        }
        let (pid, claimed_at) = (io.own_pid().await, io.now().await.wall);
        let holder = Holder { role: by, pid, job_marker: &run.job.mark, claimed_at };
        let _ = io.write(lock, durable::encode_line(&holder)).await;
        Ok(Some(Claim { io, run, by, lock }))
    }

    /// Sweep, then harvest, then records, then the summary.
    async fn complete_round(&self) -> Result<Summary> {
        let Claim { io, run, .. } = *self;
        let plan = run.plan(io).await?;
        let realm = io.realm().await.doing("identify this boot")?;
        let same_realm = realm == run.job.realm;
        let domain = Domain { owner: run.job.runner, mark: &run.job.mark, same_realm };
        let mut journal = journal::Reader::new(run.dir);
        let quiet = quiesce::sweep(io, &mut journal, &domain).await?;
        let kill = run.kill_request(io).await?;
        let collection = Collection {
            site: run.dir,
            run_id: run.job.run_id.as_str(),
            legs: &plan.legs,
            caps: &plan.caps,
            same_boot: realm.boot == run.job.realm.boot,
            kill_requested_at: kill.map(|kill| kill.kill_requested_at),
            recorder: self.by,
        };
        let legs = leg::collect(io, &quiet, journal, &collection).await?;
        let summary = Summary::complete(&legs, kill.is_some());
        run.publish(io, records::SUMMARY, &summary, IfTaken::Replace).await?;
        Ok(summary)
    }

    /// Makes the run terminal, durably, unless it is already. The first end recorded stands.
    async fn latch(&self, found: Option<End>, summary: &Summary) -> Result<End> {
        let Claim { io, run, .. } = *self;
        let end = match found {
            Some(end) => end,
            None => {
                let ours = End::of(summary, io.now().await.wall, self.by);
                run.publish(io, records::END, &ours, IfTaken::Keep).await?;
                let stands = run.end(io).await?.unwrap_or(ours);
                if stands.recorded_by.is_none() {
                    io.mark(Mark::LatchLost);
                }
                stands
            }
        };
        if end.recorded_by.is_none() {
            io.mark(Mark::LateFacts);
            self.secure_foreign(&end).await.doing("make the run's end durable")?;
        }
        Ok(end)
    }

    /// A sync cannot vouch for another program's bytes, since an earlier one may have failed, so they
    /// are written again. An end that makes no sense may be half written, and is left as it is.
    async fn secure_foreign(&self, end: &End) -> Result<(), Errno> {
        let Claim { io, run, .. } = *self;
        if *end == End::unknown() {
            return io.sync(run.dir).await;
        }
        let bytes = durable::read_file(io, run.dir, records::END, MAX_RECORD_BYTES).await?;
        durable::replace(io, run.dir, records::END, bytes).await
    }
}
