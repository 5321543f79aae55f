//! The director's record as the checks read it, with none of core's code.

use pinfold_core::money::Money;
use serde::Deserialize;

use crate::driver::project;
use crate::world::disk::{Disk, Ino};

pub const RECORD: &str = "record.json";

#[derive(Default, Deserialize)]
pub struct Record {
    pub observations: Vec<Observation>,
}

#[derive(Deserialize)]
pub struct Observation {
    pub turn: Spawn,
    agreement: String,
    pub command: Option<String>,
    failure: Option<(String, String)>,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Deserialize)]
pub struct Spawn {
    pub id: String,
    pub is_open: bool,
    pub usd: Money,
    pub is_metered: bool,
}

#[derive(Deserialize)]
pub struct Dispatch {
    pub request: Request,
    pub spawn: Option<Spawn>,
    pub receipt: Option<Receipt>,
    pub artifact: Option<String>,
}

#[derive(Deserialize)]
pub struct Request {
    pub request_id: String,
}

#[derive(Deserialize)]
pub struct Receipt {
    status: String,
    reason_code: Option<String>,
    pub lineage: Option<Lineage>,
    pub served_model: Option<String>,
    pub usd_cost: Money,
}

#[derive(Deserialize, PartialEq, Eq)]
pub struct Lineage {
    pub parent_spawn_id: Option<String>,
    pub child_spawn_id: String,
}

pub fn dir(issue: u64) -> String {
    format!("{}/director/{issue}", project::STATE)
}

/// The issue and the id of the session whose run is kept here.
pub fn session_in(run_dir: &str) -> Option<(u64, &str)> {
    let below = run_dir.strip_prefix(project::STATE)?.strip_prefix("/director/")?;
    let (issue, run_id) = below.split_once("/runs/")?;
    Some((issue.parse().ok()?, run_id))
}

pub fn find(disk: &Disk, issue: u64, name: &str) -> Option<Ino> {
    disk.find(Disk::ROOT, format!("{}/{name}", dir(issue)))
}

impl Record {
    /// Empty if there is none that can be read.
    pub fn read(disk: &Disk, issue: u64) -> Record {
        let contents = find(disk, issue, RECORD).and_then(|file| disk.contents(file));
        contents.and_then(|it| pinfold_core::durable::parse(it.bytes()).ok()).unwrap_or_default()
    }

    pub fn dispatches(&self) -> impl Iterator<Item = &Dispatch> {
        self.observations.iter().flat_map(|observation| &observation.dispatches)
    }

    pub fn spawns(&self) -> impl Iterator<Item = &Spawn> {
        let turns = self.observations.iter().map(|observation| &observation.turn);
        turns.chain(self.dispatches().flat_map(|dispatch| &dispatch.spawn))
    }
}

impl Observation {
    pub fn in_brief(&self) -> &str {
        self.failure.as_ref().map_or(&self.agreement, |(failure, _)| failure)
    }
}

impl Dispatch {
    pub fn in_brief(&self) -> &str {
        match (&self.receipt, &self.spawn) {
            (Some(receipt), _) => receipt.reason_code.as_ref().unwrap_or(&receipt.status),
            (None, Some(_)) => "claimed",
            (None, None) => "admitted",
        }
    }
}

impl Receipt {
    pub fn is_accepted(&self) -> bool {
        self.status == "accepted"
    }
}
