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
}

#[derive(Deserialize)]
pub struct Running {
    pub run_id: String,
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
