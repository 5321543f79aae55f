//! A run's files as an outside reader takes them. None of core's types or names is used, so a
//! change to a published name or field fails the checks.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::world::disk::{Disk, Ino};

pub const SUMMARY: &str = "round.json";
pub const END: &str = "end.json";
pub const KILL: &str = "kill.json";
pub const NOTICE: &str = "notice.json";
pub const CLAIM: &str = "finalize.lock";
pub const JOURNAL: &str = "journal.jsonl";
pub const LEGS: &str = "legs";
pub const ARTIFACTS: &str = "artifacts";
pub const SCRATCH_PARENT: &str = ".lionagi";

#[derive(Deserialize)]
pub struct Summary {
    pub round_state: String,
    pub result: Option<String>,
    pub legs_total: usize,
    pub legs_succeeded: usize,
}

/// A final record. One that is not final does not parse.
#[derive(Deserialize)]
pub struct LegRecord {
    pub status: String,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub pgid: Option<u32>,
    pub harvest_state: String,
    pub artifacts: Vec<String>,
    pub scratch_left: Option<ScratchLeft>,
}

impl LegRecord {
    pub fn harvest_failed(&self) -> bool {
        self.harvest_state == "harvest_failed"
    }
}

#[derive(Deserialize)]
pub struct ScratchLeft {
    pub path: String,
}

#[derive(Deserialize)]
pub struct End {
    pub status: String,
    pub outcome: String,
}

#[derive(Deserialize, PartialEq)]
pub struct Notice {
    pub run_id: String,
    pub status: String,
    pub outcome: String,
}

#[derive(Deserialize)]
pub struct Delivery {
    pub delivered: bool,
    pub attempts: u32,
}

/// What each of the run's records says, in a few words.
pub fn in_brief(disk: &Disk, run: Ino) -> BTreeMap<String, String> {
    let summary = read::<Summary>(disk, run, SUMMARY).map(|it| it.result.unwrap_or(it.round_state));
    let notice = read::<Delivery>(disk, run, NOTICE).map(|it| match it.delivered {
        true => "delivered".to_owned(),
        false => format!("attempt {}", it.attempts),
    });
    let of_run = [
        (SUMMARY, summary),
        (END, read::<End>(disk, run, END).map(|end| end.status)),
        (KILL, disk.find(run, KILL).map(|_| "requested".to_owned())),
        (NOTICE, notice),
    ];
    let legs = disk.find(run, LEGS).map(|dir| disk.leaves(dir)).unwrap_or_default();
    let of_legs = legs.iter().filter(|leaf| leaf.0.ends_with(b".json")).map(|(name, file)| {
        let state = parse::<LegRecord>(disk, *file)
            .map_or("started".to_owned(), |leg| format!("{}, {}", leg.status, leg.harvest_state));
        (format!("{LEGS}/{}", name.escape_ascii()), state)
    });
    of_run
        .into_iter()
        .filter_map(|(name, state)| Some((name.to_owned(), state?)))
        .chain(of_legs)
        .collect()
}

pub fn parse<T: DeserializeOwned>(disk: &Disk, file: Ino) -> Option<T> {
    pinfold_core::durable::parse(disk.contents(file)?.bytes()).ok()
}

pub fn read<T: DeserializeOwned>(disk: &Disk, run: Ino, path: &str) -> Option<T> {
    parse(disk, disk.find(run, path)?)
}

pub fn leg_path(label: &str) -> String {
    [LEGS, "/", label, ".json"].concat()
}

pub fn completed(disk: &Disk, file: Ino) -> Option<Summary> {
    parse(disk, file).filter(|summary: &Summary| summary.round_state == "complete")
}
