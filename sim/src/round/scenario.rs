//! A round scenario, which is also the format of its file.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use pinfold_core::leg::Label;
use pinfold_core::round::DEFAULT_KILL_GRACE;
use pinfold_core::round::load::manifest::MAX_LEGS;
use serde::{Deserialize, Deserializer, Serialize};

use super::expect::Expected;
use crate::fault::{Fault, When};
use crate::scenario::{WorkloadName, within};
use crate::script::Action;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub workload: WorkloadName,
    /// Seeds the order of steps and what a power loss keeps. Without it, the oldest process that
    /// can run does, and a power loss keeps only what was synced.
    pub schedule: Option<u64>,
    pub max_concurrent: Option<NonZeroUsize>,
    #[serde(default, deserialize_with = "within::<_, 0, 60_000>")]
    pub stagger_ms: u64,
    /// How the notify command takes its first calls. Later ones succeed. Absent, there is none.
    pub notifier: Option<Vec<Reaction>>,
    pub flaw: Option<Flaw>,
    #[serde(deserialize_with = "distinct_legs")]
    pub legs: Vec<Leg>,
    #[serde(default)]
    pub operator: Vec<Act>,
    /// Once the run is over, the operator retries it, and the faults aimed at steps strike again.
    #[serde(default)]
    pub retry: bool,
    #[serde(default)]
    pub faults: Vec<Fault>,
    pub expect: Option<Expected>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Leg {
    pub label: Label,
    /// Legs that give the same name share a directory. By default each has its own.
    pub cwd: Option<Label>,
    #[serde(default = "default_timeout_s", deserialize_with = "within::<_, 1, 3600>")]
    pub timeout_s: u64,
    /// Runs through a profile, with its brief on standard input and a declared variable.
    #[serde(default)]
    pub agent: bool,
    /// Runs as `model: claude`, so that its final frame has a say. It overrides `agent`.
    #[serde(default)]
    pub claude: bool,
    pub script: Vec<Action>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reaction {
    Succeed,
    Fail,
    Hang,
}

/// A mistake for which the manifest must be refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    MissingBrief,
    DuplicateKey,
    /// Declares the variable that marks a run's processes.
    ReservedVariable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Act {
    pub does: Command,
    /// For `kill`.
    #[serde(default = "default_grace_ms")]
    pub grace_ms: u64,
    pub when: When,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Kill,
    Wait,
    Status,
    Output,
    Reap,
    /// Another program makes the run terminal, with no claim and no sync.
    ForeignEnd,
    EditBriefs,
    /// With no minimum age.
    Gc,
}

fn distinct_legs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Leg>, D::Error> {
    let legs = Vec::<Leg>::deserialize(from)?;
    let labels: BTreeSet<&Label> = legs.iter().map(|leg| &leg.label).collect();
    if labels.len() == legs.len() && (1..=MAX_LEGS).contains(&legs.len()) {
        return Ok(legs);
    }
    Err(serde::de::Error::custom(format!("give 1 to {MAX_LEGS} legs, each with its own label")))
}

fn default_timeout_s() -> u64 {
    100
}

pub fn default_grace_ms() -> u64 {
    DEFAULT_KILL_GRACE.as_millis() as u64
}
