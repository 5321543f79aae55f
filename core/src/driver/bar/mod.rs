//! The evidence that ADR-0137 wants before the design goes beyond shadow mode.
//!
//! A breach is `not_met` however little data there is. A line is `met` only over a full window in
//! which it had the chance to fail, and with every record read.

mod cohort;
mod lines;
#[cfg(test)]
mod tests;

use serde::Serialize;

use cohort::Dossier;
pub use cohort::Window;

use super::config::Config;
use super::presence;
use super::project::Project;
use super::read::Known;
use super::schedule::SchedulingModel;
use crate::effect::Io;
use crate::time::{self, Date, Timestamp};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bar {
    pub verdict: Verdict,
    /// The issues that `issue_controller` has driven.
    pub window: Window,
    /// Those that `phase_requeue` has.
    pub baseline: Window,
    pub lines: Vec<Line>,
    pub unreadable: Vec<Error>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Met,
    NotEnoughData,
    NotMet,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Line {
    pub name: &'static str,
    pub requirement: &'static str,
    pub verdict: Verdict,
    /// `None` if there was nothing to measure.
    pub value: Option<f64>,
    /// How many things were looked at.
    pub samples: usize,
    /// The worst value that meets the line. In a comparison it is the baseline's.
    pub limit: Option<f64>,
    pub detail: String,
}

/// Of the issues that were enqueued from `since` on.
pub async fn measure(
    io: &Io,
    project: &Project,
    config: &Config,
    known: &[Known],
    since: Option<Date>,
) -> Result<Bar> {
    let since = since.map_or(Timestamp::MIN, time::start_of);
    let (mut dossiers, mut unreadable) = (Vec::new(), Vec::new());
    for known in known {
        match Dossier::read(io, project, config, known, since).await {
            Ok(dossier) => dossiers.extend(dossier),
            Err(error) => unreadable.push(error),
        }
    }
    let stops = presence::read_stops(io, project).await.map_err(|error| unreadable.push(error));
    let stops = stops.unwrap_or_default();
    let (now, is_driven) = (io.now().await.wall, presence::read(io, project).await.is_some());
    Ok(judge(&dossiers, &stops, config, (now, is_driven), unreadable))
}

fn judge(
    dossiers: &[Dossier],
    stops: &[presence::Stop],
    config: &Config,
    (now, is_driven): (Timestamp, bool),
    unreadable: Vec<Error>,
) -> Bar {
    let (ours, theirs): (Vec<_>, Vec<_>) =
        dossiers.iter().partition(|it| it.model() == Some(SchedulingModel::IssueController));
    let (window, baseline) = (Window::of(&ours), Window::of(&theirs));
    let trial = lines::Trial {
        issues: &ours,
        window: &window,
        baseline: &baseline,
        stops,
        config,
        now,
        is_driven,
    };
    let mut lines = trial.lines();
    if !window.is_full || !unreadable.is_empty() {
        lines.iter_mut().for_each(|line| line.verdict = line.verdict.max(Verdict::NotEnoughData));
    }
    let verdict = lines.iter().map(|line| line.verdict).max().unwrap_or(Verdict::NotEnoughData);
    Bar { verdict, window, baseline, lines, unreadable }
}
