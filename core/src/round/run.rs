//! One open run directory, and reading what it says.

use serde::de::DeserializeOwned;

use super::records::{self, Delivery, End, Job, KillRequest, Plan, RoundState, Summary};
use crate::durable::{self, Batch, IfTaken};
use crate::effect::{Errno, Fd, Io, Open};
use crate::error::Context;
use crate::leg::{Label, LegRecord, site};
use crate::{Error, ErrorKind, Result};

/// Above the largest record that the harvest caps allow.
pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;

#[must_use = "call `close`"]
pub struct Run {
    pub path: String,
    pub job: Job,
    pub(super) dir: Fd,
    /// A kill that this process asked for. It holds even if the disk would not take it.
    pub(super) own_kill: Option<KillRequest>,
}

/// How far a run has got, as last read.
pub(super) struct State {
    /// The summary, if it says that the round is complete.
    pub complete: Option<Summary>,
    pub end: Option<End>,
    /// `None` if the run has no notifier.
    pub delivery: Option<Delivery>,
}

impl Run {
    /// `None` if there is no such directory.
    pub async fn open(io: &Io, path: String) -> Result<Option<Run>> {
        let dir = match io.open(Fd::ROOT, &path, Open::Dir).await {
            Err(Errno::NOT_FOUND) => return Ok(None),
            opened => opened.doing(format_args!("open {path}"))?,
        };
        let bytes = durable::read_file(io, dir, records::JOB, MAX_RECORD_BYTES).await;
        let job = bytes.doing(format_args!("read {path}/{}", records::JOB));
        match job.and_then(|bytes| parse_job(&path, &bytes)) {
            Ok(job) => Ok(Some(Run { path, job, dir, own_kill: None })),
            Err(error) => {
                io.close(dir).await;
                Err(error)
            }
        }
    }

    pub async fn close(self, io: &Io) {
        io.close(self.dir).await;
    }

    /// Runs `body`, then closes the run whatever it returned.
    pub async fn using<T>(mut self, io: &Io, body: impl AsyncFnOnce(&mut Run) -> T) -> T {
        let output = body(&mut self).await;
        self.close(io).await;
        output
    }

    /// `None` if the file is absent, and the parser's complaint if it is damaged.
    async fn read<T: DeserializeOwned>(
        &self,
        io: &Io,
        name: &str,
    ) -> Result<Option<serde_json::Result<T>>> {
        match durable::read_file(io, self.dir, name, MAX_RECORD_BYTES).await {
            Err(Errno::NOT_FOUND) => Ok(None),
            read => {
                let bytes = read.doing(format_args!("read {}/{name}", self.path))?;
                Ok(Some(durable::parse(&bytes)))
            }
        }
    }

    pub(super) async fn publish(
        &self,
        io: &Io,
        name: &str,
        record: &impl serde::Serialize,
        if_taken: IfTaken,
    ) -> Result<()> {
        let published = durable::publish(io, self.dir, name, record, if_taken).await;
        published.or_else(Errno::EXISTS.is_fine()).doing(format_args!("write {}/{name}", self.path))
    }

    pub async fn plan(&self, io: &Io) -> Result<Plan> {
        self.require(io, records::PLAN).await
    }

    pub async fn leg_record(&self, io: &Io, label: &Label) -> Result<LegRecord> {
        self.require(io, &site::record(label)).await
    }

    async fn require<T: DeserializeOwned>(&self, io: &Io, name: &str) -> Result<T> {
        match self.read(io, name).await? {
            Some(record) => record.map_err(|error| damaged(&self.path, name, &error)),
            None => Err(damaged(&self.path, name, &"it is missing")),
        }
    }

    pub(super) async fn end(&self, io: &Io) -> Result<Option<End>> {
        Ok(self.read(io, records::END).await?.map(|end| end.unwrap_or_else(|_| End::unknown())))
    }

    /// A summary that is missing or damaged counts as pending.
    pub(crate) async fn complete(&self, io: &Io) -> Result<Option<Summary>> {
        let summary = self.read::<Summary>(io, records::SUMMARY).await?.and_then(Result::ok);
        Ok(summary.filter(|summary| summary.round_state == RoundState::Complete))
    }

    pub(super) async fn delivery(&self, io: &Io) -> Result<Option<Delivery>> {
        if self.job.notifier.is_none() {
            return Ok(None);
        }
        Ok(Some(self.read(io, records::NOTICE).await?.and_then(Result::ok).unwrap_or_default()))
    }

    pub(super) async fn state(&self, io: &Io) -> Result<State> {
        let end = self.end(io).await?;
        Ok(State { end, complete: self.complete(io).await?, delivery: self.delivery(io).await? })
    }

    /// The earliest request, with the earliest deadline.
    pub(super) async fn kill_request(&self, io: &Io) -> Result<Option<KillRequest>> {
        let stored: Option<KillRequest> = self.read(io, records::KILL).await?.and_then(Result::ok);
        Ok(stored.into_iter().chain(self.own_kill).reduce(|a, b| KillRequest {
            kill_requested_at: a.kill_requested_at.min(b.kill_requested_at),
            deadline: a.deadline.min(b.deadline),
        }))
    }

    /// A writer that died may have left a rename unsynced. Nothing is built on one until it is.
    pub(super) async fn sync_inherited(&self, io: &Io) -> Result<()> {
        let mut batch = Batch::default();
        let parent = self.path.rsplit_once('/').map_or("/", |(parent, _)| parent);
        let mut added = batch.add_path(io, Fd::ROOT, parent).await;
        added = added.and(batch.add_path(io, Fd::ROOT, &self.path).await);
        added.and(batch.finish(io).await).doing(format_args!("sync {}", self.path))
    }
}

fn parse_job(path: &str, bytes: &[u8]) -> Result<Job> {
    let job = durable::decode(format_args!("{path}/{}", records::JOB), bytes, records::FORMAT);
    job.map_err(|error| Error { kind: ErrorKind::Unavailable, ..error })
}

fn damaged(path: &str, name: &str, why: &dyn std::fmt::Display) -> Error {
    Error::unavailable(format!("{path}/{name} is damaged: {why}"))
}
