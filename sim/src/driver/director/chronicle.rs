//! All that a driver has authority over, in a form that two runs can be compared by.

use pinfold_core::driver::state::Stages;
use serde_json::Value;

use crate::choice::Choices;
use crate::driver::{Scenario, project, records};
use crate::executor::Executor;
use crate::violation::Violation;
use crate::world::disk::Disk;

/// A canary takes time, and a run's id holds the time. A ledger's `plan` is such an id.
const CLOCKED: [&str; 7] =
    ["at", "noted_at", "enqueued_at", "ready_at", "waited_ms", "run_id", "plan"];

/// Of one issue, once everything has settled.
#[derive(Debug, PartialEq, Eq)]
pub struct Chronicle {
    /// Each set that it had, in order.
    pub labels: Vec<Stages>,
    pub ledger: Value,
    pub timeline: Vec<Value>,
}

impl Scenario {
    /// Runs it, and gives each issue's chronicle.
    pub fn chronicles(&self) -> Result<Vec<Chronicle>, Violation> {
        let choices = self.schedule.map_or_else(Choices::uneventful, Choices::seeded);
        let mut executor = Executor::new(choices, None, None);
        let mut driver = self.prepare(&mut executor, None);
        driver.play(&mut executor)?;
        let disk = &executor.world.disk;
        let chronicle = |issue| {
            let ledger =
                disk.read(Disk::ROOT, format!("{}/{}", project::issue_dir(issue), records::LEDGER));
            Chronicle {
                labels: driver.forge[issue].label_history.clone(),
                ledger: timeless(ledger.unwrap_or_default()),
                timeline: records::timeline(disk, issue)
                    .lines()
                    .filter(|line| !line.is_empty())
                    .map(|it| timeless(it.as_bytes()))
                    .collect(),
            }
        };
        Ok((1..=self.issues.len() as u64).map(chronicle).collect())
    }
}

fn timeless(json: &[u8]) -> Value {
    let mut document = serde_json::from_slice(json).unwrap_or_default();
    CLOCKED.iter().for_each(|key| records::set_all(&mut document, key, &Value::Null));
    document
}
