//! The driver's files as the checks read them, with none of core's code.

use std::collections::{BTreeMap, BTreeSet};

use pinfold_core::driver::state::{Stage, State};
use pinfold_core::money::Money;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::project;
use crate::world::disk::Disk;

pub const LEDGER: &str = "ledger.json";

#[derive(Deserialize)]
pub struct Ledger {
    pub state: State,
    pub stage: Stage,
    pub next: Option<IgnoredAny>,
    pub intent: Option<Stage>,
    pub owed: BTreeSet<Stage>,
    pub laps: usize,
    pub wound_up: bool,
    pub unadmitted: bool,
    pub queue: Queue,
    pub patience: Patience,
    pub spend: Spend,
    pub guidance: Guidance,
    pub running: Option<Running>,
}

#[derive(Deserialize)]
pub struct Queue {
    pub started: bool,
}

#[derive(Deserialize)]
pub struct Patience {
    pub attempts: usize,
}

#[derive(Deserialize)]
pub struct Spend {
    pub usd: Money,
    pub agent_runs: usize,
}

#[derive(Deserialize)]
pub struct Guidance {
    pub corrections: Vec<String>,
    pub applied: usize,
}

#[derive(Deserialize)]
pub struct Running {
    pub run_id: String,
}

/// What an issue's ledger says, in a few words.
pub fn in_brief(disk: &Disk, issue: u64) -> Option<String> {
    let bytes = disk.read(Disk::ROOT, format!("{}/{LEDGER}", project::issue_dir(issue)))?;
    let Ok(ledger) = serde_json::from_slice::<Ledger>(bytes) else { return Some("damaged".into()) };
    let intent = ledger.intent.map(|stage| format!("intends {stage}"));
    let owed = ledger.owed.iter().map(|stage| format!("owes removal of {stage}"));
    let laps = (ledger.laps > 0).then(|| format!("laps {}", ledger.laps));
    let words = [ledger.state.to_string()].into_iter().chain(intent).chain(owed).chain(laps);
    Some(words.collect::<Vec<_>>().join(", "))
}

/// The stages that the timeline says the driver moved an issue to, in order.
pub fn checkpoints(disk: &Disk, issue: u64) -> Vec<Stage> {
    #[derive(Deserialize)]
    struct Entry {
        n: u64,
        event: Event,
    }
    #[derive(Deserialize)]
    struct Event {
        checkpoint: Checkpoint,
    }
    #[derive(Deserialize)]
    struct Checkpoint {
        to: Stage,
    }
    let path = format!("{}/timeline.jsonl", project::issue_dir(issue));
    let text = String::from_utf8_lossy(disk.read(Disk::ROOT, path).unwrap_or_default());
    let lines = text.lines().filter(|line| line.contains("\"checkpoint\""));
    let entries = lines.filter_map(|line| serde_json::from_str::<Entry>(line).ok());
    let by_number: BTreeMap<u64, Stage> =
        entries.map(|entry| (entry.n, entry.event.checkpoint.to)).collect();
    by_number.into_values().collect()
}
