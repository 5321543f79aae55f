//! A driver scenario, which is also the format of its file.

use std::collections::BTreeMap;

use pinfold_core::driver::schedule::{QueueStrategy, SchedulingModel};
use pinfold_core::driver::state::{Band, Stage};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::director::{self, Direction};
use super::expect::Expected;
use crate::fault::{Fault, When};
use crate::scenario::{WorkloadName, within};

const MAX_ISSUES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct Scenario {
    pub workload: WorkloadName,
    /// Seeds the order of steps and what a power loss keeps.
    pub schedule: Option<u64>,
    #[serde(default)]
    pub settings: Settings,
    /// Present in the director workload, and only there.
    pub director: Option<Direction>,
    /// Numbered from 1.
    pub issues: Vec<Issue>,
    #[serde(default)]
    pub operator: Vec<Act>,
    #[serde(default)]
    pub faults: Vec<Fault>,
    pub expect: Option<Expected>,
}

impl Serialize for Scenario {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Scenario::serialize(self, to)
    }
}

impl<'de> Deserialize<'de> for Scenario {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Scenario, D::Error> {
        let mut scenario = Scenario::deserialize(from)?;
        scenario.settle_director().map_err(D::Error::custom)?;
        let issues = scenario.issues.len();
        if !(1..=MAX_ISSUES).contains(&issues) {
            return Err(D::Error::custom(format!("give 1 to {MAX_ISSUES} issues")));
        }
        match scenario.operator.iter().find(|act| act.issue > issues as u64) {
            Some(act) => Err(D::Error::custom(format!("there is no issue {}", act.issue))),
            None => Ok(scenario),
        }
    }
}

impl Scenario {
    fn settle_director(&mut self) -> Result<(), &'static str> {
        let names_director = self.director.is_some()
            || self.operator.iter().any(|act| !act.is_for_driver())
            || self.expect.as_ref().is_some_and(|expected| expected.director.is_some());
        if self.workload != WorkloadName::Director {
            return if names_director {
                Err("only the director workload has a director")
            } else {
                Ok(())
            };
        } else if self.settings.scheduling_model == SchedulingModel::PhaseRequeue {
            return Err("the director does not work with phase_requeue");
        }
        self.director.get_or_insert_default();
        Ok(())
    }

    /// Whether anybody does something that the driver has to heed.
    pub(super) fn has_operator(&self) -> bool {
        self.operator.iter().any(Act::is_for_driver)
    }
}

impl Act {
    fn is_for_driver(&self) -> bool {
        !matches!(self.does, Deed::Director(_))
    }
}

/// What pinfold.toml says, and how the driver's surroundings behave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub scheduling_model: SchedulingModel,
    pub queue_strategy: QueueStrategy,
    pub auto_merge: bool,
    /// Whether there is a check command, a set-up hook, and a forge that runs checks of its own.
    pub check: bool,
    pub setup: bool,
    pub ci: bool,
    /// Of every phase.
    #[serde(deserialize_with = "within::<_, 1, 8>")]
    pub cap: u64,
    #[serde(deserialize_with = "within::<_, 1, 5>")]
    pub max_attempts: u64,
    #[serde(deserialize_with = "within::<_, 1, 5>")]
    pub max_rejections: u64,
    #[serde(deserialize_with = "within::<_, 1, 100>")]
    pub issue_runs: u64,
    /// How long the supervisor takes to start a driver that has ended.
    #[serde(deserialize_with = "within::<_, 0, 60_000>")]
    pub restart_ms: u64,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            scheduling_model: SchedulingModel::default(),
            queue_strategy: QueueStrategy::default(),
            auto_merge: true,
            check: false,
            setup: false,
            ci: true,
            cap: 1,
            max_attempts: 3,
            max_rejections: 3,
            issue_runs: 100,
            restart_ms: 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issue {
    pub label: Stage,
    pub band: Option<Band>,
    #[serde(default, deserialize_with = "within::<_, 0, 50_000>")]
    pub filed_ms: u64,
    /// How long each of its jobs takes.
    #[serde(default = "default_work_ms", deserialize_with = "within::<_, 0, 2_900>")]
    pub work_ms: u64,
    /// How each worker's first jobs go. Later ones go well.
    #[serde(default)]
    pub jobs: BTreeMap<Worker, Vec<Conduct>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Worker {
    Triage,
    Plan,
    Implement,
    Review,
    Diagnose,
    Hitl,
    Setup,
    Check,
    /// The forge's own checks, once for each commit.
    Ci,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conduct {
    Good,
    /// A reviewer has new findings, and triage asks for a person.
    Reject,
    /// A reviewer has the findings that it always has.
    Nitpick,
    /// An implementer changes a file that others change too.
    Clash,
    /// Does well, but ignores SIGTERM, and so outlives a driver. The forge's checks take a while.
    Stubborn,
    /// Does well, and leaves a child in a session of its own that goes on writing.
    Straggle,
    Fail,
    Hang,
    /// Exits 0 with an answer that is none, or with no change.
    Rubbish,
    /// Hits a usage limit.
    Limit,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Act {
    pub does: Deed,
    #[serde(default = "first", deserialize_with = "within::<_, 1, 1000>")]
    pub issue: u64,
    pub when: When,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    /// Sets this label and takes the others off. It reopens a closed issue.
    Drag(Stage),
    Add(Stage),
    Remove(Stage),
    /// A drag by someone without write access.
    Intrude(Stage),
    Unlabel,
    Close,
    Correct,
    MergePull,
    ClosePull,
    /// Adds a commit to the issue's branch.
    Push,
    /// Adds a commit to the base, in the file that `clash` changes.
    MoveBase,
    RaiseBudget,
    SecondDriver,
    /// Takes effect when the driver is next down.
    DamageLedger,
    Director(director::Deed),
}

fn default_work_ms() -> u64 {
    500
}

fn first() -> u64 {
    1
}
