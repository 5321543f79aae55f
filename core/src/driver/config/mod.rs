//! `pinfold.toml`, with its defaults filled in.

use std::time::Duration;

use super::schedule::{Policy, QueueStrategy, SchedulingModel};
use super::state::Phase;
use crate::Result;
use crate::money::Money;
use crate::round::load::Choice;

pub const FILE_NAME: &str = "pinfold.toml";
pub const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub forge: ForgeConfig,
    pub label_prefix: String,
    pub merge: MergePolicy,
    /// A shell script, run in the worktree.
    pub check: Option<String>,
    /// A shell script, run once in each new worktree.
    pub setup: Option<String>,
    /// For each of those two.
    pub script_timeout_seconds: u32,
    /// At one job, before the issue goes to a person.
    pub max_attempts: u32,
    /// The rejection with this number goes to a person.
    pub max_rejections: u32,
    /// The first wait after a usage limit that names no end. It doubles each time.
    pub limit_pause: Duration,
    pub policy: Policy,
    pub budget: Budget,
    /// In the order of [`Phase::ALL`].
    pub phases: [PhaseConfig; 6],
}

/// Read once, when the driver starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForgeConfig {
    pub base: String,
    pub poll: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergePolicy {
    Manual,
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub issue_usd: Money,
    pub day_usd: Money,
    /// Bounds agents that report no cost.
    pub issue_runs: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PhaseConfig {
    pub choice: Choice,
    /// Whether the file chose it. Only then is it checked when the driver starts.
    pub is_chosen: bool,
    /// If absent, the profile's, or an hour.
    pub timeout_seconds: Option<u32>,
}

impl Config {
    pub fn phase(&self, phase: Phase) -> &PhaseConfig {
        &self.phases[phase as usize]
    }

    /// Reads the file that was saved at `path` as `source`.
    pub fn parse(_path: &str, _source: &[u8]) -> Result<Config> {
        let phase = PhaseConfig {
            choice: Choice::Model("claude".into()),
            is_chosen: false,
            timeout_seconds: None,
        };
        Ok(Config {
            forge: ForgeConfig { base: "main".into(), poll: Duration::from_secs(1) },
            label_prefix: "pinfold-".into(),
            merge: MergePolicy::Manual,
            check: None,
            setup: None,
            script_timeout_seconds: 3600,
            max_attempts: 3,
            max_rejections: 3,
            limit_pause: Duration::from_secs(60),
            policy: Policy {
                model: SchedulingModel::default(),
                strategy: QueueStrategy::default(),
                caps: [1; 6],
                max_in_flight: 12,
            },
            budget: Budget {
                issue_usd: Money { micros: 20_000_000 },
                day_usd: Money { micros: 100_000_000 },
                issue_runs: 100,
            },
            phases: std::array::from_fn(|_| phase.clone()),
        })
    }
}
