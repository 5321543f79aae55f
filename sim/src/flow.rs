//! How issues flowed through the driver, over one simulation or many.

use std::collections::BTreeSet;

use pinfold_core::driver::schedule::SchedulingModel;
use pinfold_core::driver::state::State;
use serde::Serialize;

const MS_PER_HOUR: f64 = 3_600_000.0;

#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub states: BTreeSet<State>,
    /// The wait of a P0 that came nearest to its bound.
    pub worst_p0_wait: Option<Wait>,
    /// In the order of [`Flow::MODELS`].
    pub deliveries: [Deliveries; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Wait {
    pub waited_ms: u64,
    pub bound_ms: u64,
}

/// Of the runs in which several issues competed and nothing disturbed them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deliveries {
    pub runs: u64,
    pub merged: u64,
    /// From label to merge, summed over the issues.
    pub lead_ms: u64,
    /// From the start to the last merge, summed over the runs.
    pub span_ms: u64,
}

impl Deliveries {
    pub fn merged_per_hour(self) -> f64 {
        self.merged as f64 * MS_PER_HOUR / self.span_ms.max(1) as f64
    }

    pub fn mean_lead_seconds(self) -> f64 {
        self.lead_ms as f64 / 1000.0 / self.merged.max(1) as f64
    }
}

impl Flow {
    pub const MODELS: [SchedulingModel; 2] =
        [SchedulingModel::IssueController, SchedulingModel::PhaseRequeue];

    pub fn note_p0_wait(&mut self, wait: Wait) {
        let share = |wait: &Wait| (wait.waited_ms * 1_000_000 / wait.bound_ms, wait.bound_ms);
        self.worst_p0_wait = self.worst_p0_wait.into_iter().chain([wait]).max_by_key(share);
    }

    pub fn add(&mut self, other: &Flow) {
        self.states.extend(&other.states);
        other.worst_p0_wait.into_iter().for_each(|wait| self.note_p0_wait(wait));
        for (total, part) in self.deliveries.iter_mut().zip(other.deliveries) {
            total.runs += part.runs;
            total.merged += part.merged;
            total.lead_ms += part.lead_ms;
            total.span_ms += part.span_ms;
        }
    }

    pub fn states_missed(&self) -> Vec<State> {
        State::ALL.into_iter().filter(|state| !self.states.contains(state)).collect()
    }
}
