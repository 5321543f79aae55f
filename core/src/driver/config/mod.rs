//! `pinfold.toml`, with its defaults filled in.

mod director;
mod forge;
mod schema;
mod table;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ledger::{Pause, Spend};
use super::schedule::Policy;
use super::state::Phase;
use crate::Result;
use crate::director::Dials;
use crate::forge::hosted::Remote;
use crate::money::Money;
use crate::round::load::{self, Choice, Place};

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
    /// A driver that started without a director gets none.
    pub execution_runtime: ExecutionRuntime,
    pub dials: Dials,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecutionRuntime {
    StageSubprocess,
    /// The same, with a director beside it.
    FableDirector,
}

/// Read once, when the driver starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForgeConfig {
    pub kind: ForgeKind,
    pub base: String,
    pub poll: Duration,
    /// `owner/name`.
    pub repo: Option<String>,
    /// `None` on the local forge.
    pub hosting: Option<Hosting>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosting {
    pub remote: Remote,
    pub token: TokenSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ForgeKind {
    Local,
    Github,
    Gitea,
}

impl ForgeKind {
    pub const NAMED: [(&str, ForgeKind); 3] =
        [("local", ForgeKind::Local), ("github", ForgeKind::Github), ("gitea", ForgeKind::Gitea)];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenSource {
    /// The name of an environment variable.
    Variable(String),
    /// The words of a command that prints it. There is at least one.
    Command(Vec<String>),
    /// The login that GitHub's own CLI has for this host.
    Gh { host: String },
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

impl Budget {
    /// Why no issue's job may start, if none may.
    pub fn hold_up(&self, pause: Option<&Pause>, spent_today: Money) -> Option<String> {
        match pause {
            Some(pause) => Some(format!("paused until {}: {}", pause.until, pause.reason)),
            None if spent_today >= self.day_usd => Some(format!(
                "today's spend has reached budget.day_usd, {}; raise it, or wait for midnight UTC",
                self.day_usd
            )),
            None => None,
        }
    }

    /// Why an issue may spend no more, if it may not.
    pub fn overrun(&self, spend: &Spend) -> Option<String> {
        if spend.usd >= self.issue_usd {
            Some(format!("it has cost {}, and budget.issue_usd is {}", spend.usd, self.issue_usd))
        } else if spend.agent_runs >= self.issue_runs {
            Some(format!("agents have run {} times, which is budget.issue_runs", spend.agent_runs))
        } else {
            None
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PhaseConfig {
    pub choice: Choice,
    /// Whether the file chose it. Only then is it checked when the driver starts.
    pub is_chosen: bool,
    /// Where it was chosen, or could be.
    pub place: Place,
    /// If absent, the profile's, or an hour.
    pub timeout_seconds: Option<u32>,
}

impl Config {
    pub fn phase(&self, phase: Phase) -> &PhaseConfig {
        &self.phases[phase as usize]
    }

    /// Reads the file that was saved at `path` as `source`.
    pub fn parse(path: &str, source: &[u8]) -> Result<Config> {
        let file = Place::file(path);
        // A script in a multi-line string must not keep its carriage returns.
        let text = load::decode(&file, source)?.replace("\r\n", "\n");
        schema::config(&table::Document::parse(file, &text)?)
    }
}

#[cfg(test)]
mod tests;
