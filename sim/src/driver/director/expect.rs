//! The end that a scenario file asks of the director.

use serde::{Deserialize, Serialize};

use super::Director;
use super::records::Record;
use crate::expect::same;
use crate::violation::Verdict;
use crate::world::disk::Disk;

/// Each list goes through the issues in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    /// Each turn's failure, or else its agreement.
    turns: Option<Vec<String>>,
    /// Each request's reason for refusal, or `accepted`, or `admitted` in shadow.
    requests: Option<Vec<String>>,
    /// How many workers really started.
    workers: Option<usize>,
}

impl Expected {
    pub fn check(&self, disk: &Disk, director: &Director) -> Verdict {
        let records = Vec::from_iter(director.judge.issues().map(|it| Record::read(disk, it)));
        let turns = records.iter().flat_map(|record| &record.observations);
        let turns = turns.map(|turn| turn.in_brief().to_owned()).collect();
        same("the list of turns", self.turns.as_ref(), Some(turns))?;
        let requests = records.iter().flat_map(Record::dispatches);
        let requests = requests.map(|request| request.in_brief().to_owned()).collect();
        same("the list of requests", self.requests.as_ref(), Some(requests))?;
        same("the number of workers", self.workers.as_ref(), Some(director.judge.started(false)))
    }
}
