//! A leg's public record, and the status that its facts imply.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::agent::Report;
use super::harvest::{HarvestDetail, HarvestState};
use super::journal::{Ended, Ending, Facts, ScratchLeft, Stop};
use super::{Label, LegSpec};
use crate::effect::{Exit, Pid};
use crate::time::Timestamp;

/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE and SIGSEGV: a program's own crash, not a kill.
const CRASH_SIGNALS: [i32; 6] = [4, 5, 6, 7, 8, 11];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LegStatus {
    Succeeded,
    Failed,
    TimedOut,
    /// Stopped by a kill request, or never started.
    Cancelled,
    /// Ended by an outside signal, or because its runner died.
    Killed,
}

impl fmt::Display for LegStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl LegStatus {
    /// Final only once nothing of the leg is alive. An exit that nobody saw is never a success.
    pub fn of(facts: &Facts, kill_requested_at: Option<Timestamp>) -> LegStatus {
        let Some(Ended { at, how, .. }) = &facts.ended else {
            return if facts.started.is_some() { LegStatus::Killed } else { LegStatus::Cancelled };
        };
        match how {
            Ending::Exited(Exit::Code(0)) | Ending::Stopped { why: Stop::Concluded, .. } => {
                let failed = facts.report().is_some_and(|report| report.failure.is_some());
                if failed { LegStatus::Failed } else { LegStatus::Succeeded }
            }
            Ending::Exited(Exit::Signal(signal)) if !CRASH_SIGNALS.contains(signal) => {
                LegStatus::Killed
            }
            Ending::Exited(_) | Ending::CouldNotStart(_) => LegStatus::Failed,
            Ending::Withheld => LegStatus::Cancelled,
            Ending::Stopped { why: Stop::Timeout, .. } => LegStatus::TimedOut,
            Ending::Stopped { why: Stop::LogLimit | Stop::Refused, .. } => LegStatus::Failed,
            Ending::Stopped { why: Stop::Signalled | Stop::OwnerDied, .. } => {
                let on_request = kill_requested_at.is_some_and(|requested| requested <= *at);
                if on_request { LegStatus::Cancelled } else { LegStatus::Killed }
            }
        }
    }
}

/// Who finalized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recorder {
    Runner,
    KillReaper,
    OrphanReaper,
}

/// Written with the dispatch facts when the leg starts. A `status` makes it final.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LegRecord {
    pub label: Label,
    pub status: Option<LegStatus>,
    /// False if the leg started and nobody saw it end.
    pub status_established: bool,
    /// Whether its keeper died before its last process, which a sweep then had to find. `None`
    /// unless it ran and has a `status`.
    pub orphaned: Option<bool>,
    /// Why it did not succeed, for people.
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub cwd: String,
    pub model: String,
    pub agent: Option<String>,
    pub env_keys: Vec<String>,
    pub brief_hash: String,
    pub pgid: Option<Pid>,
    pub harvest_state: Option<HarvestState>,
    pub harvest_detail: Option<HarvestDetail>,
    pub artifacts: Option<Vec<String>>,
    pub scratch_left: Option<ScratchLeft>,
    /// Why some of the leg's output is not in its log.
    pub log_error: Option<String>,
    pub recorded_by: Option<Recorder>,
    /// What an agent CLI said of its own work.
    #[serde(default)]
    pub report: Option<Report>,
}

impl LegRecord {
    pub fn new(spec: &LegSpec, facts: Facts) -> LegRecord {
        let status = facts.closed.as_ref().map(|closed| closed.status);
        let exit = facts.ended.as_ref().and_then(|ended| match ended.how {
            Ending::Exited(exit) => Some(exit),
            Ending::Stopped { exit, .. } => exit,
            Ending::Withheld | Ending::CouldNotStart(_) => None,
        });
        let (exit_code, signal) = match exit {
            Some(Exit::Code(code)) => (Some(code), None),
            Some(Exit::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        let reason = status.and_then(|status| reason(spec, &facts, status));
        let report = facts.report().cloned();
        let ran = facts.started.filter(|_| facts.may_have_run());
        let (harvest, artifacts) = (facts.receipt)
            .map(|receipt| ((receipt.state, receipt.detail), receipt.artifacts))
            .unzip();
        let (harvest_state, harvest_detail) = harvest.unzip();
        LegRecord {
            label: spec.label.clone(),
            status,
            status_established: facts.ended.is_some() || facts.started.is_none(),
            orphaned: ran.and(status).map(|_| !facts.cleared.as_ref().is_some_and(|it| it.quiet)),
            reason,
            report,
            exit_code,
            signal,
            started_at: ran.map(|started| started.at),
            finished_at: facts.ended.map(|ended| ended.at),
            cwd: spec.cwd.clone(),
            model: spec.model.clone(),
            agent: spec.agent.clone(),
            env_keys: spec.env_keys.clone(),
            brief_hash: spec.brief_hash.clone(),
            pgid: ran.map(|started| started.leader.pid),
            harvest_state,
            harvest_detail,
            artifacts,
            log_error: facts.cleared.and_then(|cleared| cleared.log_error),
            recorded_by: facts.closed.as_ref().map(|closed| closed.recorded_by),
            scratch_left: facts.closed.and_then(|closed| closed.scratch_left),
        }
    }
}

fn reason(spec: &LegSpec, facts: &Facts, status: LegStatus) -> Option<String> {
    let failure = facts.report().and_then(|report| report.failure.as_ref());
    let failure = failure.map(|failure| failure.class.to_string());
    Some(match facts.ended.as_ref().map(|ended| &ended.how) {
        _ if status == LegStatus::Succeeded => return None,
        None if facts.started.is_some() => "its keeper died, so its end was not seen".to_owned(),
        None | Some(Ending::Withheld) => "never started".to_owned(),
        Some(Ending::CouldNotStart(error)) => error.clone(),
        Some(Ending::Exited(exit)) => failure.unwrap_or_else(|| exit.to_string()),
        Some(Ending::Stopped { why, .. }) => match why {
            _ if status == LegStatus::Cancelled => "stopped by a kill request".to_owned(),
            Stop::Timeout => format!("still running after {} s", spec.timeout_seconds),
            Stop::LogLimit => "printed more than the log limit".to_owned(),
            Stop::Signalled => "its keeper was signalled".to_owned(),
            Stop::Concluded => failure?,
            Stop::Refused => "failed its pre-flight, so it never had its brief".to_owned(),
            Stop::OwnerDied => "its runner died".to_owned(),
        },
    })
}
