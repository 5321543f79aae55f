//! The records of one issue, and the totals of many.

use serde::Serialize;

use crate::director::record::Observation;
use crate::driver::attendant::store;
use crate::driver::config::Config;
use crate::driver::ledger::Ledger;
use crate::driver::read::Known;
use crate::driver::schedule::SchedulingModel;
use crate::driver::state::{Stage, Stages, State};
use crate::driver::timeline::{Entry, Event};
use crate::driver::{Project, book};
use crate::effect::Io;
use crate::time::{self, Timestamp};
use crate::{Error, Result};

pub(super) const FULL_ISSUES: usize = 20;
pub(super) const FULL_DAYS: f64 = 7.0;

pub(super) struct Dossier {
    pub(super) ledger: Ledger,
    pub(super) entries: Vec<Entry>,
    pub(super) turns: Vec<Observation>,
    /// `None` if the forge was not read.
    pub(super) labels: Option<Stages>,
}

impl Dossier {
    pub(super) async fn read(
        io: &Io,
        project: &Project,
        config: &Config,
        known: &Known,
        since: Timestamp,
    ) -> Result<Option<Dossier>> {
        let ledger = known.ledger.as_ref().map_err(Error::clone)?.as_ref();
        let Some(ledger) = ledger.filter(|it| it.queue.enqueued_at >= since) else {
            return Ok(None);
        };
        let entries = book::read_timeline(io, project, ledger).await?;
        if entries.len() as u64 != ledger.entries {
            let (number, found, all) = (ledger.number, entries.len(), ledger.entries);
            return Err(Error::invalid(format!(
                "the timeline of issue {number} has {found} of its {all} entries"
            )));
        }
        let turns = store::read_record(io, project, ledger.number).await?.observations;
        let labels = known.issue.as_ref().map(|it| Stage::among(&it.labels, &config.label_prefix));
        Ok(Some(Dossier { ledger: ledger.clone(), entries, turns, labels }))
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &Event> {
        self.entries.iter().map(|entry| &entry.event)
    }

    /// The one in force when the issue was taken up.
    pub(super) fn model(&self) -> Option<SchedulingModel> {
        self.events().find_map(|event| match event {
            Event::Enqueued { scheduling_model, .. } => Some(*scheduling_model),
            _ => None,
        })
    }

    pub(super) fn is_mislabelled(&self) -> bool {
        let due =
            Stages::from_iter((!self.ledger.state().has_ended()).then_some(self.ledger.stage));
        self.labels.as_ref().is_some_and(|labels| *labels != due)
    }

    /// How it first ended, and when.
    fn end(&self) -> Option<(State, &Entry)> {
        self.entries.iter().find_map(|entry| match entry.event {
            Event::Entered { state, .. } if state.has_ended() => Some((state, entry)),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Window {
    /// From the first issue that was taken up to the last that ended.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub days: f64,
    pub issues: usize,
    pub completed: usize,
    pub merged: usize,
    /// Merged, and then sent through the pipeline again.
    pub reopened: usize,
    pub jobs: usize,
    /// Jobs whose keeper did not see their last process go, so that a sweep had to find it.
    pub orphaned_jobs: usize,
    pub is_full: bool,
}

impl Window {
    pub(super) fn of(issues: &[&Dossier]) -> Window {
        let mut window = Window { issues: issues.len(), ..Window::default() };
        for issue in issues {
            for event in issue.events() {
                if let Event::Finished { orphaned: Some(orphaned), .. } = event {
                    window.jobs += 1;
                    window.orphaned_jobs += usize::from(*orphaned);
                }
            }
            let Some((state, end)) = issue.end() else { continue };
            let is_revival = |it: &Entry| it.n > end.n && matches!(it.event, Event::Adopted { .. });
            window.completed += 1;
            window.merged += usize::from(state == State::Merged);
            window.reopened +=
                usize::from(state == State::Merged && issue.entries.iter().any(is_revival));
            window.to = window.to.max(Some(end.at));
        }
        window.from = issues.iter().map(|issue| issue.ledger.queue.enqueued_at).min();
        let span = window.from.zip(window.to).map(|(from, to)| time::between(from, to));
        window.days = span.unwrap_or_default().as_secs_f64() / 86_400.0;
        window.is_full = window.completed >= FULL_ISSUES && window.days >= FULL_DAYS;
        window
    }
}
