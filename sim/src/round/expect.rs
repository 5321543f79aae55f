//! The end that a scenario file asks for, beyond the invariants.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::checks::Judge;
use super::records::{self, End, LegRecord, Summary};
use crate::executor::Executor;
use crate::expect::{all_came, marks_passed, same};
use crate::fault::When;
use crate::violation::Verdict;

/// What is left out may be anything. Every fault and command of the scenario must have happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    /// The run's status, or `refused`.
    status: Option<String>,
    result: Option<String>,
    /// By label.
    #[serde(default)]
    legs: BTreeMap<String, String>,
    #[serde(default)]
    harvests: BTreeMap<String, String>,
    artifacts: Option<Vec<String>>,
    /// How many calls of the notify command succeeded.
    notices: Option<usize>,
    /// Coverage marks that must be passed.
    #[serde(default)]
    marks: Vec<String>,
    #[serde(default)]
    waivers: Vec<String>,
}

impl Expected {
    pub(super) fn check(&self, executor: &Executor, judge: &Judge, missed: &[When]) -> Verdict {
        all_came(missed)?;
        let disk = &executor.world.disk;
        let run = judge.run_dir(disk);
        let status =
            run.and_then(|run| records::read::<End>(disk, run, records::END)).map(|end| end.status);
        same(
            "the status",
            self.status.as_ref(),
            status.or(run.is_none().then(|| "refused".into())),
        )?;
        let summary = run.and_then(|run| records::read::<Summary>(disk, run, records::SUMMARY));
        same("the result", self.result.as_ref(), summary.and_then(|summary| summary.result))?;
        let record = |label| records::read::<LegRecord>(disk, run?, &records::leg_path(label));
        for (label, status) in &self.legs {
            same(&format!("leg {label}"), Some(status), record(label).map(|leg| leg.status))?;
        }
        for (label, state) in &self.harvests {
            let found = record(label).map(|leg| leg.harvest_state);
            same(&format!("the harvest of {label}"), Some(state), found)?;
        }
        let files =
            run.and_then(|run| disk.find(run, records::ARTIFACTS)).map(|dir| disk.leaves(dir));
        let files =
            files.map(|files| files.iter().map(|file| file.0.escape_ascii().to_string()).collect());
        same("the list of artifacts", self.artifacts.as_ref(), files)?;
        same("the number of notices", self.notices.as_ref(), Some(judge.notices_delivered()))?;
        same(
            "the list of waivers",
            Some(&self.waivers),
            Some(judge.waivers().map(str::to_owned).collect()),
        )?;
        marks_passed(&self.marks, executor.tally.marks)
    }
}
