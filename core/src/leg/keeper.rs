//! The small process that each leg runs under.
//!
//! It is the subreaper of all that the leg starts, so no descendant can leave it by forking,
//! changing session or clearing its environment, and the kernel tells it when none is left.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::capture::Capture;
use super::journal::{self, Cleared, Ended, Ending, Facts, Started, Stop};
use super::scratch::Scratch;
use super::vetting::Vetting;
use super::{Ladder, LegRecord, LegSpec, launch, process, site};
use crate::Result;
use crate::durable;
use crate::effect::{Errno, Exit, Fd, Identity, Io, Open, Pid, Reaped};
use crate::error::Context;
use crate::mark::Mark;
use crate::role::Role;
use crate::sandbox::surface::Clearance;
use crate::time::{Instant, Now, Timestamp};

const COMMIT_RETRY: Duration = Duration::from_secs(1);

/// All that a keeper is told.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Assignment {
    pub site: String,
    pub run_id: String,
    pub mark: String,
    pub spec: LegSpec,
    pub log_limit_bytes: u64,
    /// The leg is stopped if this process dies.
    pub owner: Identity,
    /// Started if the owner has died, to finish its work.
    pub successor: Option<Role>,
}

impl Assignment {
    pub(super) fn scratch(&self) -> Scratch<'_> {
        Scratch::new(&self.spec.cwd, &self.run_id, &self.spec.label)
    }
}

/// The whole life of a keeper. It succeeds only if it leaves no process behind.
pub async fn keep(io: &Io, assignment: &Assignment) -> Result<()> {
    let signals = io.supervise().await.doing("supervise a leg")?;
    io.with(signals, async {
        let site = io.open(Fd::ROOT, &assignment.site, Open::Dir).await.doing("open the run")?;
        io.with(site, keep_at(io, assignment, site, signals)).await
    })
    .await
}

async fn keep_at(io: &Io, assignment: &Assignment, site: Fd, signals: Fd) -> Result<()> {
    let me = process::identify_self(io).await.doing("identify the keeper")?;
    let owner = process::pin(io, assignment.owner).await.doing("find the keeper's owner")?;
    let mut keeper =
        Keeper { io, assignment, me, site, signals, owner, stop: None, facts: Facts::default() };
    let mut kept = keeper.keep().await;
    if let Some(successor) = &assignment.successor
        && keeper.owner_has_died().await
    {
        kept = kept.and(successor.start(io, &assignment.site, None).await.map(drop));
    }
    io.close_all(keeper.owner).await;
    kept
}

enum Phase {
    Running {
        deadline: Instant,
    },
    /// The leader has exited or is being stopped, and every descendant goes with it.
    Ending(Ladder),
}

struct Keeper<'a> {
    io: &'a Io,
    assignment: &'a Assignment,
    me: Identity,
    site: Fd,
    signals: Fd,
    /// Until it is seen to die.
    owner: Option<Fd>,
    /// The first reason to stop that came up.
    stop: Option<Stop>,
    facts: Facts,
}

impl<'a> Keeper<'a> {
    async fn keep(&mut self) -> Result<()> {
        let (io, assignment) = (self.io, self.assignment);
        let mut capture = Capture::new(self.site, &assignment.spec, assignment.log_limit_bytes);
        let quiet = match self.start(&mut capture).await {
            Ok(leader) => self.supervise(leader, &mut capture).await,
            Err(error) => {
                self.end(Ending::CouldNotStart(error.message), io.now().await.wall);
                true
            }
        };
        let log_error = capture.finish(io).await;
        let held_files = match self.facts.started {
            Some(started) => assignment.scratch().holds_files(io, started.scratch).await,
            None => false,
        };
        self.facts.cleared = Some(Cleared { quiet, held_files, log_error });
        self.commit_until_stopped().await.doing("record a leg's end")?;
        if quiet { Ok(()) } else { Err(Errno::NOT_PERMITTED).doing("end every process of a leg") }
    }

    /// Gives the leader, which has been let go unless the leg has an ending already.
    async fn start(&mut self, capture: &mut Capture<'a>) -> Result<Pid> {
        let (io, scratch) = (self.io, self.assignment.scratch());
        let created = scratch.create(io).await.doing(format_args!("create {}", scratch.path()))?;
        let gated = launch::spawn_gated(io, self.site, self.assignment, capture).await;
        let gated = gated.doing(format_args!("start {}", self.assignment.spec.program))?;
        let (pid, at) = (gated.pid, io.now().await.wall);
        let recorded = async {
            let leader = process::identify(io, pid).await?;
            self.facts.started = Some(Started { at, keeper: self.me, leader, scratch: created });
            self.commit().await
        };
        // The owner is checked after the commit. A reaper reads the journal after the owner has
        // died, so either it sees this leg or this leg never runs.
        match recorded.await.doing("record the leg's start") {
            Ok(()) if self.wait(Vec::new(), Instant(0)).await.stop.is_none() => {
                gated.release(io).await;
                let _ = self.publish_dispatch().await;
                return Ok(pid);
            }
            Ok(()) => self.end(Ending::Withheld, at),
            Err(error) => self.end(Ending::CouldNotStart(error.message), at),
        }
        io.mark(Mark::GateNeverOpened);
        gated.withhold(io).await;
        Ok(pid)
    }

    /// For readers only, so it is not synced: the journal is what a finalizer goes by.
    async fn publish_dispatch(&self) -> Result<(), Errno> {
        let (io, spec) = (self.io, &self.assignment.spec);
        let draft = path!("{}/.{}.tmp", site::RECORDS, spec.label);
        let file = io.open(self.site, &draft, Open::CREATE).await?;
        let record = durable::encode(&LegRecord::new(spec, self.facts.clone()));
        io.with(file, io.write(file, record)).await?;
        io.rename(self.site, &draft, &site::record(&spec.label), false).await
    }

    /// Returns once the leg has no process left (true), or those left cannot be killed (false).
    async fn supervise(&mut self, leader: Pid, capture: &mut Capture<'_>) -> bool {
        let io = self.io;
        let deadline = io.now().await.instant + self.assignment.spec.timeout();
        let mut phase = Phase::Running { deadline };
        // The check for a stop at the gate may have taken a signal that is not sent again.
        let mut until = Instant(0);
        loop {
            let Wake { ready, now, .. } = self.wait(capture.pipes().collect(), until).await;
            capture.pump(io, &ready).await;
            if capture.is_over_limit() {
                self.stop.get_or_insert(Stop::LogLimit);
            }
            if now.instant < deadline {
                self.vet(capture).await;
            }
            let transcript = capture.transcript.as_mut();
            let cutoff = transcript.and_then(|agent| agent.poll_cutoff(now.instant, deadline));
            if cutoff.is_some_and(|cutoff| now.instant >= cutoff) {
                self.stop.get_or_insert(Stop::Concluded);
            }
            if now.instant >= deadline {
                self.stop.get_or_insert(Stop::Timeout);
            }
            // Reaping comes before stopping, so a leg that has finished is never called stopped.
            let stopping = matches!(phase, Phase::Ending(_));
            let starts_stopping = self.stop.is_some() && !stopping;
            if (ready.contains(&self.signals) || now.instant >= until || starts_stopping)
                && self.reap(leader, stopping, capture).await
            {
                return true;
            }
            if !stopping && (self.stop.is_some() || self.facts.ended.is_some()) {
                phase = Phase::Ending(Ladder::new(now.instant));
            }
            until = match &mut phase {
                Phase::Running { deadline } => cutoff.unwrap_or(*deadline),
                Phase::Ending(ladder) if ladder.is_exhausted(now.instant) => {
                    self.leader_ended(None, true, now.wall, capture);
                    return false;
                }
                Phase::Ending(ladder) => {
                    if now.instant >= ladder.next_pass() {
                        ladder.press_descendants(io, self.me, &[], now.instant).await;
                    }
                    ladder.next_pass()
                }
            };
        }
    }

    /// Gives a confined agent its brief or stops it, once its pre-flight has decided which.
    async fn vet(&mut self, capture: &mut Capture<'_>) {
        let is_running = self.stop.is_none() && self.facts.ended.is_none();
        let is_cleared = |it: &mut Vetting<'_>| is_running && it.clearance == Clearance::Granted;
        if let Some(vetting) = capture.vetting.take_if(is_cleared) {
            vetting.send_prompt(self.io).await;
        } else if capture.vetting.as_ref().is_some_and(|it| it.clearance == Clearance::Refused) {
            self.stop.get_or_insert(Stop::Refused);
        }
    }

    /// Says whether the last child is gone.
    async fn reap(&mut self, leader: Pid, stopping: bool, capture: &mut Capture<'_>) -> bool {
        loop {
            match self.io.reap(None).await {
                Reaped::NoChildren => return true,
                Reaped::NoneYet => return false,
                Reaped::Child(pid, exit) if pid == leader && self.facts.ended.is_none() => {
                    capture.drain(self.io).await;
                    self.leader_ended(Some(exit), stopping, self.io.now().await.wall, capture);
                    let label = &self.assignment.spec.label;
                    let _ = journal::note(self.io, self.site, label, &self.facts).await;
                }
                Reaped::Child(..) => {}
            }
        }
    }

    fn leader_ended(
        &mut self,
        exit: Option<Exit>,
        stopping: bool,
        at: Timestamp,
        capture: &mut Capture<'_>,
    ) {
        match (self.stop.filter(|_| stopping), exit) {
            (Some(why), exit) => {
                match why {
                    Stop::Timeout => self.io.mark(Mark::LegTimedOut),
                    Stop::OwnerDied => self.io.mark(Mark::LegOutlivedOwner),
                    Stop::Concluded => self.io.mark(Mark::AgentLingered),
                    Stop::LogLimit | Stop::Signalled | Stop::Refused => {}
                }
                self.end(Ending::Stopped { why, exit }, at);
            }
            (None, Some(exit)) => self.end(Ending::Exited(exit), at),
            (None, None) => {}
        }
        if let (Some(ended), Some(mut agent)) = (&mut self.facts.ended, capture.transcript.take()) {
            ended.report = agent.report(&ended.how).map(Box::new);
        }
    }

    fn end(&mut self, how: Ending, at: Timestamp) {
        self.facts.ended.get_or_insert(Ended { at, how, report: None });
    }

    /// Waits for `fds`, a signal or the owner's death, and notes any reason to stop.
    async fn wait(&mut self, mut fds: Vec<Fd>, until: Instant) -> Wake {
        fds.push(self.signals);
        fds.extend(self.owner);
        let (ready, now) = self.io.wait(fds, Some(until)).await;
        let signalled = ready.contains(&self.signals) && self.io.told_to_stop(self.signals).await;
        if let Some(owner) = self.owner.take_if(|owner| ready.contains(owner)) {
            self.io.close(owner).await;
        }
        let stop = signalled.then_some(Stop::Signalled);
        let stop = stop.or(self.owner.is_none().then_some(Stop::OwnerDied));
        self.stop = self.stop.or(stop);
        Wake { ready, now, stop }
    }

    async fn owner_has_died(&self) -> bool {
        match self.owner {
            Some(owner) => self.io.is_ready(owner).await,
            None => true,
        }
    }

    async fn commit(&self) -> Result<(), Errno> {
        journal::commit(self.io, self.site, [(&self.assignment.spec.label, &self.facts)]).await
    }

    /// Only this process knows how the leg ended, so it outwaits a full disk.
    async fn commit_until_stopped(&mut self) -> Result<(), Errno> {
        while let Err(errno) = self.commit().await {
            // The run has been deleted.
            if errno == Errno::NOT_FOUND {
                return Err(errno);
            }
            self.io.mark(Mark::FactRetried);
            let until = self.io.now().await.instant + COMMIT_RETRY;
            if self.wait(Vec::new(), until).await.stop.is_some() {
                return self.commit().await;
            }
        }
        Ok(())
    }
}

struct Wake {
    ready: Vec<Fd>,
    now: Now,
    /// A reason to stop that comes from outside the leg.
    stop: Option<Stop>,
}
