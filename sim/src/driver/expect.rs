//! The end that a scenario file asks for, beyond the invariants.

use std::collections::BTreeMap;

use pinfold_core::driver::state::{Stage, State};
use serde::{Deserialize, Serialize};

use super::checks::Judge;
use super::scenario::Worker;
use super::{director, records};
use crate::executor::Executor;
use crate::expect::{all_came, marks_passed, same};
use crate::fault::When;
use crate::violation::{Invariant, Verdict, require};

/// What is left out may be anything. Every fault and deed of the scenario must have happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    /// From issue 1 on.
    #[serde(default)]
    issues: Vec<End>,
    /// States that some issue must have been in.
    #[serde(default)]
    passes: Vec<State>,
    #[serde(default)]
    marks: Vec<String>,
    #[serde(default)]
    waivers: Vec<String>,
    /// When the driver last wrote anything, at the latest.
    done_by_ms: Option<u64>,
    pub(super) director: Option<director::Expected>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct End {
    state: Option<State>,
    laps: Option<usize>,
    /// Where the driver moved its label, in order.
    moves: Option<Vec<Stage>>,
    /// The most turns that failed in a row.
    failed_turns: Option<u32>,
    /// How many entries were appended to its timeline a second time.
    repeats: Option<usize>,
    /// How often each worker was started.
    #[serde(default)]
    runs: BTreeMap<Worker, usize>,
}

impl Expected {
    pub(super) fn check(&self, executor: &Executor, judge: &mut Judge, missed: &[When]) -> Verdict {
        all_came(missed)?;
        let disk = &executor.world.disk;
        for (issue, end) in (1..=judge.issues()).zip(&self.issues) {
            let ledger = judge.ledger(disk, issue).map(|(ledger, _)| ledger);
            let of = |what: &str| format!("the {what} of issue {issue}");
            same(&of("state"), end.state.as_ref(), ledger.as_ref().map(|ledger| ledger.state))?;
            same(&of("lap count"), end.laps.as_ref(), ledger.map(|ledger| ledger.laps))?;
            same(&of("course"), end.moves.as_ref(), Some(records::checkpoints(disk, issue)))?;
            let failed_turns = records::failed_turns(disk, issue);
            same(&of("row of failed turns"), end.failed_turns.as_ref(), Some(failed_turns))?;
            same(&of("repeat count"), end.repeats.as_ref(), Some(records::repeats(disk, issue)))?;
            for (&worker, runs) in &end.runs {
                let found = judge.runs_of(issue, worker);
                same(&of(&format!("{worker:?} run count")), Some(runs), Some(found))?;
            }
        }
        let unseen = self.passes.iter().find(|state| !judge.states().contains(state));
        require!(Invariant::EXPECTED_END, unseen.is_none(), "no issue was ever {unseen:?}");
        let done_ms = judge.last_write_ms;
        let is_in_time = self.done_by_ms.is_none_or(|by_ms| done_ms <= by_ms);
        require!(Invariant::EXPECTED_END, is_in_time, "the driver was done at {done_ms} ms");
        let waivers = judge.waivers().into_iter().map(str::to_owned).collect();
        same("the list of waivers", Some(&self.waivers), Some(waivers))?;
        marks_passed(&self.marks, executor.tally.marks)
    }
}
