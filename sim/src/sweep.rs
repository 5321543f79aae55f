//! Many seeds, on many cores.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use serde::Serialize;

use crate::executor::Tally;
use crate::sabotage::Sabotage;
use crate::scenario::{Options, Scenario, WorkloadName};
use crate::violation::Violation;

/// A broken build fails most seeds, and the lowest few tell all there is to know.
const MAX_FAILURES_KEPT: usize = 100;

#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub workload: WorkloadName,
    pub from: u64,
    pub extent: Extent,
    pub jobs: NonZeroUsize,
    pub sabotage: Option<Sabotage>,
}

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Seeds(u64),
    Time(Duration),
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub seed: u64,
    pub workload: WorkloadName,
    #[serde(flatten)]
    pub violation: Violation,
}

/// For a given number of seeds, it does not depend on the number of jobs.
#[derive(Debug, Default)]
pub struct Report {
    pub seeds: u64,
    pub failed: u64,
    /// The lowest seeds that failed.
    pub failures: Vec<Failure>,
    pub tally: Tally,
}

impl Sweep {
    pub fn run(&self) -> Report {
        self.run_showing(&ProgressBar::hidden())
    }

    /// `progress` counts the seeds.
    pub fn run_showing(&self, progress: &ProgressBar) -> Report {
        let (taken, began) = (AtomicU64::new(0), Instant::now());
        let next_seed = || {
            let count = taken.fetch_add(1, Ordering::Relaxed);
            let goes_on = match self.extent {
                Extent::Seeds(seeds) => count < seeds,
                Extent::Time(span) => began.elapsed() < span,
            };
            goes_on.then(|| self.from.wrapping_add(count))
        };
        let mut total = Report::default();
        let seeds = || std::iter::from_fn(next_seed).inspect(|_| progress.inc(1));
        for part in on_threads(self.jobs, || self.work(seeds())) {
            total.seeds += part.seeds;
            total.failed += part.failed;
            total.failures.extend(part.failures);
            total.tally.add(&part.tally);
        }
        total.failures.sort_by_key(|failure| failure.seed.wrapping_sub(self.from));
        total.failures.truncate(MAX_FAILURES_KEPT);
        total
    }

    fn work(&self, seeds: impl Iterator<Item = u64>) -> Report {
        let Sweep { workload, sabotage, .. } = *self;
        let mut report = Report::default();
        for seed in seeds {
            let outcome = Scenario::draw(workload, seed).run(Options { sabotage, trace: false });
            report.seeds += 1;
            report.tally.add(&outcome.tally);
            if let Some(violation) = outcome.violation {
                report.failed += 1;
                if report.failures.len() < MAX_FAILURES_KEPT {
                    report.failures.push(Failure { seed, workload, violation });
                }
            }
        }
        report
    }
}

pub(crate) fn on_threads<T: Send>(jobs: NonZeroUsize, work: impl Fn() -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.get()).map(|_| scope.spawn(&work)).collect();
        let parts = workers.into_iter().map(|worker| worker.join());
        parts.map(|part| part.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
