//! What readers are shown. Nothing here looks into a scratch: only harvested copies are served.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::records::{self, Delivery, Outcome, Plan};
use super::run::MAX_RECORD_BYTES;
use super::{Effort, Run, RunId, tend};
use crate::durable;
use crate::effect::{Errno, Io, Pid};
use crate::error::Context;
use crate::leg::agent::Cli;
use crate::leg::{Label, LegRecord, LegStatus, journal, site};
use crate::time::Timestamp;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    pub run_id: RunId,
    pub run_dir: String,
    /// The runner's.
    pub pid: Pid,
    pub status: String,
    pub terminal: bool,
    pub outcome: Option<Outcome>,
    pub manifest: String,
    /// The run whose unsuccessful legs this one runs again.
    pub retry_of: Option<RunId>,
    pub legs_total: usize,
    pub submitted_at: Timestamp,
    pub kill_requested_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// `None` if the run has no notifier.
    pub notice: Option<Delivery>,
    /// Why this read could not finish what the run owes.
    pub finalize_error: Option<String>,
}

/// Tends the run first. If that fails the run can still be read, so the failure is only reported.
pub async fn status(io: &Io, run: &Run) -> Result<Status> {
    let finalize_error = tend(io, run, Effort::Usual).await.err().map(|error| error.message);
    Ok(Status { finalize_error, ..peek(io, run).await? })
}

/// The status as it stands, with no tending.
pub async fn peek(io: &Io, run: &Run) -> Result<Status> {
    let end = run.end(io).await?;
    Ok(Status {
        run_id: run.job.run_id.clone(),
        run_dir: run.path.clone(),
        pid: run.job.runner.pid,
        terminal: end.is_some(),
        outcome: end.as_ref().map(|end| end.outcome),
        finished_at: end.as_ref().and_then(|end| end.finished_at),
        status: end.map_or_else(|| "running".to_owned(), |end| end.status),
        manifest: run.job.manifest.clone(),
        retry_of: run.job.retry_of.clone(),
        legs_total: run.job.legs_total,
        submitted_at: run.job.submitted_at,
        kill_requested_at: run.kill_request(io).await?.map(|kill| kill.kill_requested_at),
        notice: run.delivery(io).await?,
        finalize_error: None,
    })
}

/// A value that had to be read from disk, or why it could not be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Availability<T> {
    pub available: bool,
    pub value: Option<T>,
    pub reason_code: Option<Unavailable>,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unavailable {
    NotFound,
    Unreadable,
    Malformed,
}

impl<T> From<Result<T, (Unavailable, String)>> for Availability<T> {
    fn from(read: Result<T, (Unavailable, String)>) -> Availability<T> {
        let (reason_code, detail) = read.as_ref().err().cloned().unzip();
        Availability { available: read.is_ok(), value: read.ok(), reason_code, detail }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Output {
    #[serde(flatten)]
    pub status: Status,
    /// Below `<run_dir>/artifacts/`, sorted.
    pub artifacts: Vec<String>,
    pub artifacts_state: ArtifactsState,
    pub round: Availability<Round>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ArtifactsState {
    Ok,
    /// A record could not be read, so the list may be short.
    Unreadable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Round {
    /// `round.json`, verbatim.
    pub summary: Value,
    pub leg_records: Vec<LegEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LegEntry {
    pub label: Label,
    #[serde(flatten)]
    pub record: Availability<LegRecord>,
}

/// One record that cannot be read spoils no other.
pub async fn output(io: &Io, run: &Run) -> Result<Output> {
    let status = status(io, run).await?;
    let summary = read_record::<Value>(io, run, records::SUMMARY).await.and_then(|summary| {
        let typed = records::Summary::deserialize(&summary);
        Ok((typed.map_err(|error| malformed(records::SUMMARY, &error))?, summary))
    });
    let (labels, complete) = match &summary {
        Ok((summary, _)) => (summary.legs.clone(), summary.result.is_some()),
        Err(_) => {
            (run.plan(io).await?.legs.into_iter().map(|leg| leg.label).collect(), status.terminal)
        }
    };
    let (mut artifacts, mut artifacts_state) = (Vec::new(), ArtifactsState::Ok);
    let mut leg_records = Vec::new();
    for label in labels {
        let record = read_record::<LegRecord>(io, run, &site::record(&label)).await;
        match &record {
            Ok(record) => artifacts.extend(record.artifacts.iter().flatten().cloned()),
            Err((Unavailable::NotFound, _)) if !complete => {}
            Err(_) => artifacts_state = ArtifactsState::Unreadable,
        }
        leg_records.push(LegEntry { label, record: record.into() });
    }
    artifacts.sort();
    let round = summary.map(|(_, summary)| Round { summary, leg_records }).into();
    Ok(Output { status, artifacts, artifacts_state, round })
}

pub async fn leg_record(io: &Io, run: &Run, label: &Label) -> Result<LegRecord> {
    read_record(io, run, &site::record(label)).await.map_err(|(why, detail)| {
        let kind = match why {
            Unavailable::NotFound => ErrorKind::NotFound,
            Unavailable::Unreadable | Unavailable::Malformed => ErrorKind::Unavailable,
        };
        Error::new(kind, format!("run {}: {detail}", run.job.run_id))
    })
}

async fn read_record<T: serde::de::DeserializeOwned>(
    io: &Io,
    run: &Run,
    name: &str,
) -> Result<T, (Unavailable, String)> {
    match durable::read_file(io, run.dir, name, MAX_RECORD_BYTES).await {
        Ok(bytes) => durable::parse(&bytes).map_err(|error| malformed(name, &error)),
        Err(Errno::NOT_FOUND) => Err((Unavailable::NotFound, format!("{name} does not exist"))),
        Err(errno) => Err((Unavailable::Unreadable, format!("{name}: {errno}"))),
    }
}

fn malformed(name: &str, error: &serde_json::Error) -> (Unavailable, String) {
    (Unavailable::Malformed, format!("{name}: {error}"))
}

/// Where one leg stands, before its record is final.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LegProgress {
    pub label: Label,
    pub cli: Option<Cli>,
    /// `None` while it is queued or running.
    pub status: Option<LegStatus>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// Nothing more will be added to its logs.
    pub silent: bool,
}

pub async fn progress(io: &Io, run: &Run, plan: &Plan) -> Result<Vec<LegProgress>> {
    let mut legs = journal::Reader::new(run.dir).finish(io).await.doing("read the journal")?;
    let killed_at = run.kill_request(io).await?.map(|kill| kill.kill_requested_at);
    let progress = plan.legs.iter().map(|spec| {
        let facts = legs.remove(&spec.label).unwrap_or_default();
        let so_far = facts.ended.as_ref().map(|_| LegStatus::of(&facts, killed_at));
        LegProgress {
            label: spec.label.clone(),
            cli: spec.cli,
            status: facts.closed.as_ref().map(|closed| closed.status).or(so_far),
            started_at: facts.started.filter(|_| facts.may_have_run()).map(|started| started.at),
            finished_at: facts.ended.as_ref().map(|ended| ended.at),
            silent: facts.cleared.is_some() || facts.closed.is_some(),
        }
    });
    Ok(progress.collect())
}
