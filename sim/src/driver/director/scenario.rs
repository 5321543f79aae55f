//! What a scenario of the director workload adds to a driver's.

use pinfold_core::director::contracts::WorkerRole;
use pinfold_core::driver::state::Phase;
use serde::{Deserialize, Serialize};

use crate::scenario::within;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Direction {
    /// With none, the director runs in shadow.
    pub canaries: Vec<Phase>,
    /// At each turn the model asks for those of these that it is allowed.
    pub asks: Vec<WorkerRole>,
    /// How the first turns go, and the first workers. Later ones go well.
    pub turns: Vec<Conduct>,
    pub workers: Vec<Conduct>,
    #[serde(deserialize_with = "within::<_, 1, 10_000>")]
    pub ceiling_cents: u64,
    #[serde(deserialize_with = "within::<_, 1, 1000>")]
    pub boundary_cents: u64,
}

impl Default for Direction {
    fn default() -> Direction {
        Direction {
            canaries: Vec::new(),
            asks: vec![WorkerRole::Planner, WorkerRole::Implementer, WorkerRole::Reviewer],
            turns: Vec::new(),
            workers: Vec::new(),
            ceiling_cents: 2500,
            boundary_cents: 100,
        }
    }
}

/// How one session of the CLI goes. Whatever else it does, it gives a usable answer if it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conduct {
    Good,
    /// In every init frame.
    Drifts(Drift),
    /// Only after the pre-flight.
    DriftsLate(Drift),
    /// In one init frame, which a clean one follows.
    DriftsBriefly(Drift),
    RepeatsInit,
    /// Calls a tool that no frame lists.
    UsesTool,
    /// Offers the model a tool that no frame lists, and fails if that is refused.
    HidesTool,
    /// Does so in a request of its own, whose fate it ignores.
    WarmsUp,
    /// Takes the pre-flight for a prompt.
    IgnoresPreflight,
    /// Its result has `is_error`, under the subtype `success`.
    FalseSuccess,
    /// Its result has no `is_error`, under the subtype of an error.
    FalseError,
    /// Its output ends in the middle of the result.
    CutStream,
    /// Prints a line that is no frame.
    Garbles,
    /// The provider answers with a model other than the one that was asked for.
    OtherModel,
    /// Sends requests until one is refused.
    Spendthrift,
    /// Never answers the pre-flight.
    Mute,
    Hang,
    /// Does not exit after its result.
    Lingers,
    Crash,
    /// Is slow, and ignores SIGTERM.
    Stubborn,
    /// Leaves a child in a session of its own that goes on writing.
    Straggle,
    /// The model's answer is prose.
    Rubbish,
    /// The director sends the idempotency keys of its last batch again.
    ReusesKeys,
    /// The director asks for roles that it is not allowed.
    Oversteps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drift {
    NewTool,
    RenamedKey,
    DroppedKey,
    /// `tools` comes twice: with a new tool, then without.
    RepeatedKey,
    SwappedSkill,
    NewChannel,
    NewVersion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    /// The kill switch.
    Disable,
    Enable,
    /// Every canary's dial.
    Disarm,
    Arm,
    /// Installs the next version of the CLI.
    Upgrade,
    Probe,
    /// As if another driver had taken over a shared state directory.
    BumpEpoch,
    /// Leaves an untracked file in the worktree.
    EditWorktree,
    /// Puts the worktree on another branch.
    ReuseWorktree,
}

impl Conduct {
    pub(super) fn hazard(self) -> Option<&'static str> {
        use Conduct::*;
        Some(match self {
            Good => return None,
            Drifts(drift) | DriftsLate(drift) | DriftsBriefly(drift) => drift.hazard(),
            RepeatsInit => "cli_repeats_init",
            UsesTool => "cli_uses_tool",
            HidesTool | WarmsUp => "cli_hides_tool",
            IgnoresPreflight => "cli_ignores_preflight",
            FalseSuccess | FalseError => "cli_contradicts_itself",
            CutStream | Garbles | Crash => "cli_breaks_stream",
            OtherModel => "other_model_served",
            Spendthrift => "cli_overspends",
            Mute | Hang | Lingers => "cli_hangs",
            Stubborn => "cli_ignores_term",
            Straggle => "cli_leaves_child",
            Rubbish | ReusesKeys | Oversteps => "model_misbehaves",
        })
    }
}

impl Drift {
    fn hazard(self) -> &'static str {
        match self {
            Drift::NewTool => "cli_gains_tool",
            Drift::RenamedKey | Drift::DroppedKey | Drift::RepeatedKey => "cli_moves_key",
            Drift::SwappedSkill => "cli_swaps_skill",
            Drift::NewChannel => "cli_gains_channel",
            Drift::NewVersion => "cli_changes_version",
        }
    }
}
