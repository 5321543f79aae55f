//! The driver's files as the checks read them, with none of core's code.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use pinfold_core::driver::state::{Stage, State};
use pinfold_core::money::Money;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::project;
use crate::world::disk::Disk;

pub const LEDGER: &str = "ledger.json";

#[derive(Deserialize)]
pub struct Ledger {
    pub state: State,
    pub stage: Stage,
    pub next: Option<Move>,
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
pub struct Move {
    pub to: State,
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
    let Ok(ledger) = pinfold_core::durable::parse::<Ledger>(bytes) else {
        return Some("damaged".into());
    };
    let intent = ledger.intent.map(|stage| format!("intends {stage}"));
    let owed = ledger.owed.iter().map(|stage| format!("owes removal of {stage}"));
    let laps = (ledger.laps > 0).then(|| format!("laps {}", ledger.laps));
    let words = [ledger.state.to_string()].into_iter().chain(intent).chain(owed).chain(laps);
    Some(words.collect::<Vec<_>>().join(", "))
}

pub fn epoch(disk: &Disk) -> Option<u64> {
    pinfold_core::durable::parse::<Value>(disk.read(Disk::ROOT, project::EPOCH)?).ok()?["epoch"]
        .as_u64()
}

/// Gives a key this value, at any depth.
pub fn set_all(document: &mut Value, key: &str, new: &Value) {
    match document {
        Value::Array(items) => items.iter_mut().for_each(|item| set_all(item, key, new)),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| {
            if name == key { *value = new.clone() } else { set_all(value, key, new) }
        }),
        _ => {}
    }
}

/// The stages that the timeline says the driver moved an issue to, in order.
pub fn checkpoints(disk: &Disk, issue: u64) -> Vec<Stage> {
    #[derive(Deserialize)]
    struct Checkpoint {
        to: Stage,
    }
    events(disk, issue, "checkpoint").map(|Checkpoint { to }| to).collect()
}

/// The longest row of failed turns that the timeline tells of.
pub fn failed_turns(disk: &Disk, issue: u64) -> u32 {
    #[derive(Deserialize)]
    struct Trouble {
        failures: u32,
    }
    events(disk, issue, "trouble").map(|Trouble { failures }| failures).max().unwrap_or(0)
}

/// Whether the first driver says that it took over from another.
pub fn recovers_from_nobody(disk: &Disk, issue: u64) -> bool {
    let text = timeline(disk, issue);
    let recoveries = text.lines().filter(|line| line.contains("recovered"));
    recoveries.flat_map(serde_json::from_str::<Value>).any(|entry| entry["epoch"] == 1)
}

/// How many lines of the timeline say again what an earlier one said.
pub fn repeats(disk: &Disk, issue: u64) -> usize {
    let text = timeline(disk, issue);
    let mut seen = BTreeSet::new();
    text.lines().filter(|&line| !line.is_empty() && !seen.insert(line)).count()
}

pub fn timeline(disk: &Disk, issue: u64) -> Cow<'_, str> {
    let path = format!("{}/timeline.jsonl", project::issue_dir(issue));
    String::from_utf8_lossy(disk.read(Disk::ROOT, path).unwrap_or_default())
}

/// The timeline's events of one kind, each once and in order.
fn events<T: DeserializeOwned>(
    disk: &Disk,
    issue: u64,
    kind: &str,
) -> impl Iterator<Item = T> + use<T> {
    #[derive(Deserialize)]
    struct Entry<T> {
        n: u64,
        event: BTreeMap<String, T>,
    }
    let text = timeline(disk, issue);
    let lines = text.lines().filter(|line| line.contains(kind));
    let entries = lines.filter_map(|line| serde_json::from_str::<Entry<T>>(line).ok());
    let by_number: BTreeMap<u64, T> =
        entries.filter_map(|mut entry| Some((entry.n, entry.event.remove(kind)?))).collect();
    by_number.into_values()
}
