//! Every placement of up to K crashes in one small scenario.
//!
//! A future cannot be copied, so each placement is a run from the start. A run gathers the points
//! that follow its last crash, which is how crashes come to fall in recovery.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use indicatif::ProgressBar;

use crate::executor::{CrashPoint, CrashPoints, Hazard, Milestones};
use crate::fault::Kind;
use crate::sabotage::Sabotage;
use crate::scenario::{Options, Scenario};
use crate::sweep::on_threads;
use crate::violation::Violation;

pub struct Search<'a> {
    pub scenario: &'a Scenario,
    pub milestones: Option<Milestones>,
    pub crashes: usize,
    pub jobs: NonZeroUsize,
    pub sabotage: Option<Sabotage>,
}

/// It does not depend on the number of jobs.
#[derive(Debug, Default)]
pub struct Report {
    /// By number of crashes, for each number at which every placement passed.
    pub placements: Vec<u64>,
    /// How many placements there are of one crash more than that.
    pub next_placements: u64,
    /// The first of the placements with the fewest crashes that break an invariant.
    pub failure: Option<Box<Failure>>,
}

#[derive(Debug)]
pub struct Failure {
    pub scenario: Scenario,
    pub violation: Violation,
}

impl Search<'_> {
    /// `progress` counts the placements, afresh for each number of crashes.
    pub fn run(&self, progress: &ProgressBar) -> Report {
        let mut report = Report { next_placements: 1, ..Report::default() };
        for crashes in 0..=self.crashes {
            progress.reset();
            progress.set_length(report.next_placements);
            progress.set_message(format!("placements of {crashes}"));
            match self.place_all(crashes, progress) {
                Ok(next) => {
                    report.placements.push(std::mem::replace(&mut report.next_placements, next))
                }
                Err(failure) => return Report { failure: Some(failure), ..report },
            }
        }
        report
    }

    /// Runs every placement of exactly `crashes`, and counts those of one more.
    fn place_all(&self, crashes: usize, progress: &ProgressBar) -> Result<u64, Box<Failure>> {
        let firsts = self.try_out(&[])?;
        let Some(more) = crashes.checked_sub(1) else { return Ok(firsts.len() as u64) };
        let (taken, failed_at) = (AtomicUsize::new(0), AtomicUsize::new(firsts.len()));
        let parts = on_threads(self.jobs, || {
            let mut results = Vec::new();
            loop {
                let index = taken.fetch_add(1, Ordering::Relaxed);
                if index >= failed_at.load(Ordering::Relaxed) {
                    return results;
                }
                let result = self.descend(&[firsts[index]], more, progress);
                if result.is_err() {
                    failed_at.fetch_min(index, Ordering::Relaxed);
                }
                results.push((index, result));
            }
        });
        let mut results: Vec<_> = parts.into_iter().flatten().collect();
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).sum()
    }

    fn descend(
        &self,
        placed: &[CrashPoint],
        more: usize,
        progress: &ProgressBar,
    ) -> Result<u64, Box<Failure>> {
        let points = self.try_out(placed)?;
        if more == 0 {
            progress.inc(1);
            return Ok(points.len() as u64);
        }
        points
            .iter()
            .map(|&next| self.descend(&[placed, &[next]].concat(), more - 1, progress))
            .sum()
    }

    /// Gives the points at which one more crash could follow.
    fn try_out(&self, placed: &[CrashPoint]) -> Result<Vec<CrashPoint>, Box<Failure>> {
        let mut scenario = self.scenario.clone();
        scenario.faults_mut().extend(placed.iter().map(|point| point.fault()));
        let options = Options { sabotage: self.sabotage, trace: false };
        let mut outcome = scenario.run_gathering(options, Some(CrashPoints::new(self.milestones)));
        if let Some(violation) = outcome.violation {
            return Err(Box::new(Failure { scenario, violation }));
        }
        let struck = outcome.tally.faults.get(&Hazard::Fault(Kind::Crash)).copied();
        assert_eq!(struck.unwrap_or(0), placed.len() as u64, "every crash of {placed:?} strikes");
        outcome
            .crash_points
            .retain(|point| placed.last().is_none_or(|&last| point.may_follow(last)));
        Ok(outcome.crash_points)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::WorkloadName;

    #[test]
    fn a_crash_after_any_effect_goes_on_like_one_that_is_tried() {
        let scenario = Scenario::parse("small", WorkloadName::Round.small_scenario()).unwrap();
        let plain = scenario.run_gathering(Options::default(), Some(CrashPoints::new(None)));
        let sequel = |point: CrashPoint| {
            let mut scenario = scenario.clone();
            scenario.faults_mut().push(point.fault());
            let trace = scenario.run(Options { sabotage: None, trace: true }).trace.unwrap();
            let (_, at) = trace.strikes.iter().find(|it| it.0 == point.fault().when).unwrap();
            trace.steps[*at..].to_vec()
        };
        let tried: Vec<_> = plain.crash_points.iter().map(|&point| sequel(point)).collect();
        for nth in 1..=plain.tally.effects as u32 {
            assert!(tried.contains(&sequel(CrashPoint::AfterEffect(nth))), "effect {nth}");
        }
    }
}
