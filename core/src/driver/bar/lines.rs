//! How each line of the bar is measured.

use std::collections::BTreeSet;
use std::time::Duration;

use super::cohort::{FULL_DAYS, FULL_ISSUES};
use super::{Dossier, Line, Verdict, Window};
use crate::director::contracts::{ReceiptStatus, RejectionReason};
use crate::director::record::{Dispatch, Observation, TurnFailure};
use crate::driver::config::Config;
use crate::driver::presence::Stop;
use crate::driver::state::Band;
use crate::driver::timeline::Event;
use crate::time::{self, Timestamp};

const P0_CEILING: Duration = Duration::from_secs(70 * 60);
/// Longer than any write to a forge stays in doubt, and than its retries take.
const SETTLED_AFTER: Duration = Duration::from_secs(600);

pub(super) struct Trial<'a> {
    pub issues: &'a [&'a Dossier],
    pub window: &'a Window,
    pub baseline: &'a Window,
    pub stops: &'a [Stop],
    pub config: &'a Config,
    pub now: Timestamp,
    pub is_driven: bool,
}

type Title = (&'static str, &'static str);

impl Trial<'_> {
    pub fn lines(&self) -> Vec<Line> {
        vec![
            self.window(),
            self.duplicates(),
            self.thefts(),
            self.late_spawns(),
            self.receipts(),
            self.desyncs(),
            self.orphans(),
            self.successes(),
            self.escapes(),
            self.latency(),
            self.parent_cost(),
            self.p0_wait(),
            self.reconstructions(),
        ]
    }

    fn turns(&self) -> impl Iterator<Item = &Observation> {
        self.issues.iter().flat_map(|issue| &issue.turns)
    }

    /// One that failed before any model answered was quick and cheap for no good reason.
    fn real_turns(&self) -> impl Iterator<Item = &Observation> {
        self.turns().filter(|it| {
            !it.turn.served_models.is_empty()
                || matches!(it.failure, Some((TurnFailure::TimedOut, _)))
        })
    }

    fn window(&self) -> Line {
        let Window { completed, days, is_full, .. } = *self.window;
        Line {
            name: "window",
            requirement: "At least 20 completed issues and 7 days",
            verdict: if is_full { Verdict::Met } else { Verdict::NotEnoughData },
            value: Some(completed as f64),
            samples: completed,
            limit: Some(FULL_ISSUES as f64),
            detail: format!("{completed} of {FULL_ISSUES} issues, {days:.1} of {FULL_DAYS} days"),
        }
    }

    /// A job that starts while the last is unfinished, or a key that is spawned again.
    fn duplicates(&self) -> Line {
        let mut repeats = Vec::new();
        for issue in self.issues {
            let (mut is_running, mut keys) = (false, BTreeSet::new());
            for event in issue.events() {
                match event {
                    Event::Started { .. } => repeats.push(std::mem::replace(&mut is_running, true)),
                    Event::Finished { .. } => is_running = false,
                    _ => {}
                }
            }
            let spawned = dispatches(&issue.turns).filter(|dispatch| dispatch.spawn.is_some());
            repeats.extend(spawned.map(|it| !keys.insert(&it.request.idempotency_key)));
        }
        none_of(("duplicate_dispatches", "No duplicate dispatch"), "dispatches", repeats)
    }

    /// A write by a driver that had been replaced, or a worker whose issue changed hands.
    fn thefts(&self) -> Line {
        let pairs = self.issues.iter().flat_map(|issue| issue.entries.windows(2));
        let stale = pairs.map(|pair| pair[1].epoch < pair[0].epoch);
        let spawned = dispatches(self.turns()).filter(|dispatch| dispatch.spawn.is_some());
        let reasons = spawned.map(|dispatch| dispatch.receipt.as_ref()?.reason_code);
        let taken = reasons.map(|reason| reason == Some(RejectionReason::DriverIdentityMismatch));
        none_of(("ownership_theft", "No ownership theft"), "steps", stale.chain(taken))
    }

    fn late_spawns(&self) -> Line {
        let entries = self.issues.iter().flat_map(|issue| &issue.entries);
        let jobs = entries.filter(|entry| matches!(entry.event, Event::Started { .. }));
        let mut starts: Vec<_> = jobs.map(|entry| (entry.epoch.0, entry.at)).collect();
        for turn in self.turns() {
            let workers = turn.dispatches.iter().flat_map(|dispatch| &dispatch.spawn);
            let ran = workers.chain([&turn.turn]).filter(|spawn| spawn.started_at.is_some());
            starts.extend(ran.filter_map(|spawn| Some((turn.checkpoint.epoch, spawn.id.time()?))));
        }
        starts.sort_unstable();
        let last_start = |stop: &Stop| {
            let earlier = &starts[..starts.partition_point(|&(epoch, _)| epoch <= stop.epoch.0)];
            earlier.last().filter(|&&(epoch, _)| epoch == stop.epoch.0).map(|&(_, at)| at)
        };
        let ignored = self.stops.iter().filter_map(|stop| Some(last_start(stop)? > stop.at));
        none_of(("post_stop_spawns", "No spawn after a stop"), "stops", ignored)
    }

    fn receipts(&self) -> Line {
        let is_lacking = |Dispatch { receipt, spawn, .. }: &Dispatch| {
            let receipt = receipt.as_ref().filter(|it| it.status == ReceiptStatus::Accepted)?;
            let is_metered = spawn.as_ref().is_some_and(|spawn| spawn.is_metered);
            Some(!is_metered || receipt.lineage.is_none() || receipt.served_model.is_none())
        };
        let title = ("incomplete_receipts", "Every accepted worker has lineage, cost and route");
        none_of(title, "accepted workers", dispatches(self.turns()).filter_map(is_lacking))
    }

    /// A move from a stage that the issue was not in, or labels that have stayed wrong.
    fn desyncs(&self) -> Line {
        let is_desynced = |issue: &&Dossier| {
            let (ledger, mut stage) = (&issue.ledger, None);
            let skips = issue.events().any(|event| match *event {
                Event::Enqueued { stage: first, .. } => stage.replace(first).is_some(),
                Event::Checkpoint { from, to, .. } | Event::Adopted { from, to } => {
                    stage.replace(to) != Some(from)
                }
                _ => false,
            });
            let is_unfinished = ledger.intent.is_some() || !ledger.owed.is_empty();
            let is_settled = self.is_settled(issue);
            let is_wrong =
                is_settled && (is_unfinished || self.is_driven && issue.is_mislabelled());
            (skips || is_settled).then_some(skips || is_wrong)
        };
        let title = ("label_desyncs", "No label that disagrees with its checkpoint");
        let mut line = none_of(title, "settled issues", self.issues.iter().filter_map(is_desynced));
        if !self.is_driven && self.issues.iter().any(|issue| issue.is_mislabelled()) {
            line.verdict = line.verdict.max(Verdict::NotEnoughData);
            line.detail +=
                "; a label differs, which may be a person's move that no driver has seen";
        }
        line
    }

    fn is_settled(&self, Dossier { ledger, .. }: &Dossier) -> bool {
        ledger.running.is_none() && time::between(ledger.last_event_at(), self.now) >= SETTLED_AFTER
    }

    fn orphans(&self) -> Line {
        let title = ("orphan_processes", "No more orphans than the baseline");
        self.compare(title, "jobs", |it| (it.orphaned_jobs, it.jobs), f64::le)
    }

    fn successes(&self) -> Line {
        let title = ("terminal_success_rate", "As many issues merged as in the baseline");
        self.compare(title, "completed issues", |it| (it.merged, it.completed), f64::ge)
    }

    fn escapes(&self) -> Line {
        let title = ("escaped_defect_rate", "No more escaped defects than the baseline");
        let mut line =
            self.compare(title, "merged issues reopened", |it| (it.reopened, it.merged), f64::le);
        // That is also what a team that files each defect as a new issue would see.
        if self.window.reopened + self.baseline.reopened == 0 {
            line.verdict = Verdict::NotEnoughData;
            line.detail += "; a defect is seen only if its issue is reopened";
        }
        line
    }

    fn compare(
        &self,
        (name, requirement): Title,
        things: &str,
        share: impl Fn(&Window) -> (usize, usize),
        is_no_worse: impl Fn(&f64, &f64) -> bool,
    ) -> Line {
        let (ours, theirs) = (share(self.window), share(self.baseline));
        let rate = |(some, all): (usize, usize)| (all > 0).then(|| some as f64 / all as f64);
        let (value, limit) = (rate(ours), rate(theirs));
        let verdict =
            match value.zip(limit).filter(|_| self.window.is_full && self.baseline.is_full) {
                None => Verdict::NotEnoughData,
                Some((ours, theirs)) if is_no_worse(&ours, &theirs) => Verdict::Met,
                Some(_) => Verdict::NotMet,
            };
        let detail =
            format!("{} of {} {things}; baseline {} of {}", ours.0, ours.1, theirs.0, theirs.1);
        Line { name, requirement, verdict, value, samples: ours.1, limit, detail }
    }

    fn latency(&self) -> Line {
        let took = self.real_turns().filter_map(|turn| Some(turn.turn.took()?.as_secs_f64()));
        let title = ("decision_latency_p95_seconds", "95% of turns within turn_timeout");
        bounded(title, "turns", took, 95, self.config.dials.turn_timeout.as_secs_f64(), seconds)
    }

    fn parent_cost(&self) -> Line {
        let metered = self.real_turns().filter(|turn| turn.turn.is_metered);
        let title = ("parent_cost_p95_usd", "95% of turns within boundary_usd");
        let (costs, limit) = (metered.map(|it| it.turn.usd.into()), self.config.dials.boundary_usd);
        bounded(title, "turns", costs, 95, limit.into(), |usd| format!("${usd:.4}"))
    }

    fn p0_wait(&self) -> Line {
        let events = self.issues.iter().flat_map(|issue| issue.events());
        let waits = events.filter_map(|event| match *event {
            Event::Started { band: Band::P0, waited_ms, .. } => Some(waited_ms as f64 / 1000.0),
            _ => None,
        });
        let ledgers = self.issues.iter().map(|issue| &issue.ledger);
        let queued = ledgers.filter(|it| it.queue.band == Band::P0 && it.running.is_none());
        let queued = queued.filter(|it| it.shown_state().phase().is_some());
        let so_far = queued.map(|it| time::between(it.queue.ready_at, self.now).as_secs_f64());
        let title = ("worst_p0_wait_seconds", "No P0 waits over 70 minutes");
        bounded(title, "P0 jobs", waits.chain(so_far), 100, P0_CEILING.as_secs_f64(), seconds)
    }

    /// The turn after one that was lost must give a command.
    fn reconstructions(&self) -> Line {
        let is_lost = |it: &Observation| matches!(it.failure, Some((TurnFailure::ResumeLoss, _)));
        let pairs = self.issues.iter().flat_map(|issue| issue.turns.windows(2));
        let failed = pairs.filter(|pair| is_lost(&pair[0])).map(|pair| pair[1].command.is_none());
        let title = ("failed_reconstructions", "A fresh start after every resume failure");
        none_of(title, "resume failures", failed)
    }
}

fn dispatches<'a>(
    turns: impl IntoIterator<Item = &'a Observation>,
) -> impl Iterator<Item = &'a Dispatch> {
    turns.into_iter().flat_map(|turn| &turn.dispatches)
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.1} s")
}

/// `breaches` has one entry for each chance of a breach.
fn none_of(
    (name, requirement): Title,
    things: &str,
    breaches: impl IntoIterator<Item = bool>,
) -> Line {
    let count = |(found, all), breach| (found + usize::from(breach), all + 1);
    let (found, samples) = breaches.into_iter().fold((0, 0), count);
    let (value, limit) = ((samples > 0).then_some(found as f64), 0.0);
    let (verdict, detail) =
        (at_most(value, limit), format!("{things}: {samples}; breaches: {found}"));
    Line { name, requirement, verdict, value, samples, limit: Some(limit), detail }
}

/// The percentile is by nearest rank.
fn bounded(
    (name, requirement): Title,
    things: &str,
    values: impl Iterator<Item = f64>,
    percentile: usize,
    limit: f64,
    show: impl Fn(f64) -> String,
) -> Line {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let samples = values.len();
    let value = (samples * percentile).div_ceil(100).checked_sub(1).map(|rank| values[rank]);
    let detail = match value {
        Some(value) => format!("{things}: {samples}; {}, against {}", show(value), show(limit)),
        None => format!("{things}: 0"),
    };
    Line {
        name,
        requirement,
        verdict: at_most(value, limit),
        value,
        samples,
        limit: Some(limit),
        detail,
    }
}

fn at_most(value: Option<f64>, limit: f64) -> Verdict {
    match value {
        None => Verdict::NotEnoughData,
        Some(value) if value <= limit => Verdict::Met,
        Some(_) => Verdict::NotMet,
    }
}
