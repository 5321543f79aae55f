//! The process that starts a keeper for each leg, waits for them all, and finalizes.

use std::collections::VecDeque;
use std::time::Duration;

use super::control::{self, DEFAULT_KILL_GRACE};
use super::finalize::finalize;
use super::records::Plan;
use super::{Effort, Run, reaper};
use crate::Result;
use crate::effect::{Exit, Fd, Io, Lock, Pid, Reaped, Signal};
use crate::error::Context;
use crate::leg::journal::{self, Ended, Ending, Facts};
use crate::leg::{Assignment, Ladder, LegSpec, Recorder, process};
use crate::mark::Mark;
use crate::role::Role;
use crate::time::{Instant, Now};

/// How long past its leg's timeout a keeper may live, a slow disk included, before it is hung.
const KEEPER_SLACK: Duration = Duration::from_secs(60);
/// The same, once it has been told to stop.
const STOPPED_KEEPER_SLACK: Duration = Duration::from_secs(15);

pub async fn run(io: &Io, run_dir: &str) -> Result<()> {
    let signals = io.supervise().await.doing("supervise a round")?;
    let ran = io
        .with(signals, async {
            let Some(run) = Run::open(io, run_dir.to_owned()).await? else { return Ok(()) };
            run.using(io, async |run| {
                let plan = run.plan(io).await?;
                run.sync_inherited(io).await?;
                Runner::new(io, run, &plan, signals).drive().await;
                finalize(io, run, Recorder::Runner, Lock::Wait, Effort::Usual).await?;
                reaper::hand_over_notice(io, run).await
            })
            .await
        })
        .await;
    if ran.is_err() {
        // The reaper that stood by may be dead.
        let _ = reaper::summon(io, run_dir).await;
    }
    ran
}

struct Runner<'a> {
    io: &'a Io,
    run: &'a mut Run,
    plan: &'a Plan,
    signals: Fd,
    /// Emptied by a stop.
    queue: VecDeque<&'a LegSpec>,
    next_start: Instant,
    keepers: Vec<Kept>,
    /// Present while ending what a dead keeper left to this process, the next subreaper up.
    strays: Option<Ladder>,
}

struct Kept {
    pid: Pid,
    /// `None` once it has been killed.
    hung_at: Option<Instant>,
}

impl<'a> Runner<'a> {
    fn new(io: &'a Io, run: &'a mut Run, plan: &'a Plan, signals: Fd) -> Runner<'a> {
        let queue = plan.legs.iter().collect();
        Runner {
            io,
            run,
            plan,
            signals,
            queue,
            next_start: Instant(0),
            keepers: Vec::new(),
            strays: None,
        }
    }

    /// Each turn looks for a stop and then starts at most one leg, so none starts after a stop.
    async fn drive(mut self) {
        let mut owner = None;
        if let Some(id) = self.run.job.owner {
            owner = process::pin(self.io, id).await.ok().flatten();
            if owner.is_none() {
                self.stop(self.io.now().await).await;
            }
        }
        while !(self.queue.is_empty() && self.keepers.is_empty() && self.strays.is_none()) {
            let watched = owner.into_iter().chain([self.signals]).collect();
            let (ready, now) = self.io.wait(watched, self.next_wake()).await;
            let dead_owner = owner.take_if(|owner| ready.contains(owner));
            self.io.close_all(dead_owner).await;
            if !ready.is_empty() {
                if self.io.told_to_stop(self.signals).await || dead_owner.is_some() {
                    self.stop(now).await;
                }
                self.reap(now.instant).await;
            }
            self.kill_hung_keepers(now.instant).await;
            self.press_strays(now.instant).await;
            if self.may_start_at().is_some_and(|at| at <= now.instant) {
                self.start_next(now).await;
            }
        }
        self.io.close_all(owner).await;
    }

    fn may_start_at(&self) -> Option<Instant> {
        let has_room = self.keepers.len() < self.plan.max_concurrent;
        (has_room && !self.queue.is_empty()).then_some(self.next_start)
    }

    fn next_wake(&self) -> Option<Instant> {
        let hangs = self.keepers.iter().filter_map(|keeper| keeper.hung_at);
        hangs.chain(self.may_start_at()).chain(self.strays.as_ref().map(Ladder::next_pass)).min()
    }

    async fn start_next(&mut self, now: Now) {
        let Some(spec) = self.queue.pop_front() else { return };
        self.next_start = now.instant + Duration::from_millis(self.plan.stagger_ms);
        let assignment = Assignment {
            site: self.run.path.clone(),
            run_id: self.run.job.run_id.to_string(),
            mark: self.run.job.mark.clone(),
            spec: spec.clone(),
            log_limit_bytes: self.plan.log_limit_bytes,
            owner: self.run.job.runner,
            successor: Some(Role::Reaper { run_dir: self.run.path.clone() }),
        };
        match self.io.fork(assignment).await.doing("start a keeper") {
            Ok(pid) => {
                let hung_at = Some(now.instant + spec.timeout() + KEEPER_SLACK);
                self.keepers.push(Kept { pid, hung_at });
            }
            Err(error) => {
                let how = Ending::CouldNotStart(error.message);
                let ended = Ended { at: now.wall, how, report: None };
                let facts = Facts { ended: Some(ended), ..Facts::default() };
                let _ = journal::commit(self.io, self.run.dir, [(&spec.label, &facts)]).await;
            }
        }
    }

    /// Any signal to stop counts as a kill request, whoever sent it.
    async fn stop(&mut self, now: Now) {
        if !self.queue.is_empty() {
            self.io.mark(Mark::QueueClosed);
        }
        self.queue.clear();
        for keeper in &mut self.keepers {
            signal_child(self.io, keeper.pid, &[Signal::Term, Signal::Continue]).await;
            keeper.hung_at = keeper.hung_at.map(|at| at.min(now.instant + STOPPED_KEEPER_SLACK));
        }
        if self.run.own_kill.is_none() {
            let _ = control::record_kill(self.io, self.run, now, DEFAULT_KILL_GRACE).await;
        }
    }

    async fn reap(&mut self, now: Instant) {
        while let Reaped::Child(pid, exit) = self.io.reap(None).await {
            let was_keeper = self.keepers.extract_if(.., |keeper| keeper.pid == pid).count() > 0;
            if was_keeper && exit != Exit::Code(0) {
                self.io.mark(Mark::KeeperDied);
                self.strays = Some(Ladder::new(now));
            }
        }
    }

    async fn kill_hung_keepers(&mut self, now: Instant) {
        for keeper in &mut self.keepers {
            if keeper.hung_at.take_if(|at| *at <= now).is_some() {
                self.io.mark(Mark::KeeperHung);
                signal_child(self.io, keeper.pid, &[Signal::Kill]).await;
            }
        }
    }

    /// Strays may have no mark and no recorded session, so only their subreaper can find them.
    async fn press_strays(&mut self, now: Instant) {
        let Some(ladder) = self.strays.as_mut().filter(|ladder| ladder.next_pass() <= now) else {
            return;
        };
        let keepers: Vec<Pid> = self.keepers.iter().map(|keeper| keeper.pid).collect();
        let found_any = ladder.press_descendants(self.io, self.run.job.runner, &keepers, now).await;
        if !found_any || ladder.is_exhausted(now) {
            self.strays = None;
        }
    }
}

/// An unreaped child's pid cannot have been reused.
async fn signal_child(io: &Io, child: Pid, signals: &[Signal]) {
    if let Ok(pinned) = io.pin(child).await {
        process::signal_pinned(io, pinned, signals).await;
    }
}
