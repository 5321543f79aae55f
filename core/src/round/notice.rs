//! Tells the user that a run has ended.
//!
//! Delivery is at least once: a sender that dies between running the command and recording that it
//! did leaves the notice owed. A receiver that must act once goes by the run id.

use std::time::Duration;

use serde::Serialize;

use super::finalize::Claim;
use super::records::{self, Delivery, End, Notifier, Outcome};
use super::{Effort, RunId};
use crate::durable::{self, IfTaken};
use crate::effect::{Errno, Exit, Fd, Io, Launch, Open, Pid, Program};
use crate::error::Context;
use crate::leg::{MARK_VARIABLE, site};
use crate::mark::Mark;
use crate::time::{self, Timestamp};
use crate::{Error, Result, command};

const TIMEOUT: Duration = Duration::from_secs(30);
/// After this many, only `reap` tries again.
const AUTOMATIC_ATTEMPTS: u32 = 5;

#[derive(Serialize)]
struct Payload<'a> {
    run_id: &'a RunId,
    status: &'a str,
    outcome: Outcome,
}

impl Delivery {
    /// How long until the next attempt, if there is to be one: 1, 2, 4, then 8 seconds.
    pub(super) fn due_in(&self, now: Timestamp, effort: Effort) -> Option<Duration> {
        match (self.attempted_at, effort) {
            _ if self.delivered => None,
            (None, _) | (_, Effort::Utmost) => Some(Duration::ZERO),
            _ if self.attempts >= AUTOMATIC_ATTEMPTS => None,
            // With no error on record the sender died, or the clock has been set back.
            (Some(last), _) if self.error.is_none() || now < last => Some(Duration::ZERO),
            (Some(last), _) => {
                let pause = Duration::from_secs(1 << self.attempts.saturating_sub(1));
                Some(pause.saturating_sub(time::between(last, now)))
            }
        }
    }
}

pub(super) async fn send_if_due(
    claim: &Claim<'_>,
    end: &End,
    before: Delivery,
    effort: Effort,
) -> Result<()> {
    let Claim { io, run, .. } = *claim;
    let now = io.now().await.wall;
    let Some(notifier) = &run.job.notifier else { return Ok(()) };
    if before.due_in(now, effort) != Some(Duration::ZERO) {
        return Ok(());
    }
    // The attempt is counted first, so a disk that takes no writes cannot cause a flood.
    let attempts = before.attempts.saturating_add(1);
    let mut delivery =
        Delivery { delivered: false, attempts, attempted_at: Some(now), error: None };
    run.publish(io, records::NOTICE, &delivery, IfTaken::Replace).await?;
    let payload = Payload { run_id: &run.job.run_id, status: &end.status, outcome: end.outcome };
    match send(io, run.dir, notifier, durable::encode_line(&payload)).await {
        Ok(()) => delivery.delivered = true,
        Err(error) => {
            io.mark(Mark::NoticeFailed);
            delivery.error = Some(error.message);
        }
    }
    run.publish(io, records::NOTICE, &delivery, IfTaken::Replace).await
}

async fn send(io: &Io, dir: Fd, notifier: &Notifier, payload: Vec<u8>) -> Result<()> {
    let name = &notifier.program;
    let pid = start(io, dir, notifier, payload).await.doing(format_args!("start {name}"))?;
    match command::finish(io, pid, [], TIMEOUT).await.doing(format_args!("watch {name}"))?.exit {
        Some(Exit::Code(0)) => Ok(()),
        Some(exit) => Err(Error::unavailable(format!("{name} failed: {exit}"))),
        None => Err(Error::unavailable(format!("{name} took more than {} s", TIMEOUT.as_secs()))),
    }
}

async fn start(io: &Io, dir: Fd, notifier: &Notifier, payload: Vec<u8>) -> Result<Pid, Errno> {
    // The directory of the submit may be gone by now, and the notice matters more.
    let cwd = if io.stat(Fd::ROOT, &notifier.cwd).await.is_ok() { &notifier.cwd } else { "/" };
    let program = Program::Command { path: notifier.program.clone(), args: notifier.args.clone() };
    let (stdin, feed) = io.pipe().await?;
    let fed = io.with(feed, io.write(feed, payload)).await;
    let log = io.open(dir, site::SUPERVISOR_LOG, Open::Append).await.ok();
    let launch = Launch {
        unset: vec![MARK_VARIABLE.to_owned()],
        set: vec![("PWD".to_owned(), cwd.to_owned())],
        stdin: Some(stdin),
        stderr: log,
        ..Launch::new(program, cwd)
    };
    let started = async { fed.map(|()| io.spawn(launch))?.await }.await;
    io.close_all(log.into_iter().chain([stdin])).await;
    started
}
