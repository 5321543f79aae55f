//! One issue's history: an append-only file of numbered entries.
//!
//! An entry is first committed in the ledger, so the file can lag but never lead. It may be
//! appended twice after a crash, and counts once.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ledger::Epoch;
use super::schedule::SchedulingModel;
use super::state::{Band, Job, Stage, State};
use crate::durable;
use crate::money::Money;
use crate::repo::Sha;
use crate::round::RunId;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// From 1, with no gap.
    pub n: u64,
    pub at: Timestamp,
    pub epoch: Epoch,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Enqueued {
        stage: Stage,
        band: Band,
        scheduling_model: SchedulingModel,
    },
    /// A new driver found work half done.
    Recovered {
        found: String,
    },
    Started {
        job: Job,
        run_id: RunId,
        lap: u32,
        attempt: u32,
        band: Band,
        waited_ms: u64,
    },
    Finished {
        job: Job,
        run_id: RunId,
        result: JobResult,
        summary: String,
        usd: Money,
        /// As in its leg's record.
        orphaned: Option<bool>,
    },
    /// The driver moved the label.
    Checkpoint {
        seq: u64,
        from: Stage,
        to: Stage,
        laps: u32,
        reason: String,
    },
    /// The state changed and the label did not.
    Entered {
        state: State,
        reason: String,
    },
    /// A person moved the label.
    Adopted {
        from: Stage,
        to: Stage,
    },
    Corrected {
        text: String,
    },
    /// The branch has a new head.
    Committed {
        commit: Sha,
        reason: String,
    },
    /// Uncommitted changes were moved out of the worktree's way.
    Saved {
        place: String,
    },
    Trouble {
        error: String,
        failures: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobResult {
    Answered,
    /// It costs an attempt.
    Failed,
    /// The driver died or was stopped. It costs no attempt.
    CutShort,
    /// A usage limit stopped it. It costs no attempt.
    Limited,
}

/// Starts with a newline, so that an entry torn by a crash spoils no other.
pub fn encode(entries: &[Entry]) -> Vec<u8> {
    [b'\n'].into_iter().chain(entries.iter().flat_map(durable::encode_line)).collect()
}

/// The entries of the file and of the ledger's `outbox`, each once and in order.
pub fn parse(bytes: &[u8], outbox: &[Entry]) -> Vec<Entry> {
    let stored = durable::parse_lines::<Entry>(bytes);
    let entries = stored.chain(outbox.iter().cloned()).map(|entry| (entry.n, entry));
    entries.collect::<BTreeMap<_, _>>().into_values().collect()
}

/// Those of `entries` that the file lacks.
pub fn absent_from(bytes: &[u8], entries: &[Entry]) -> Vec<Entry> {
    let stored: BTreeSet<u64> = durable::parse_lines(bytes).map(|Entry { n, .. }| n).collect();
    entries.iter().filter(|entry| !stored.contains(&entry.n)).cloned().collect()
}
