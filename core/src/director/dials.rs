//! The director's settings. They are read afresh at each boundary and before each spawn.

use std::time::Duration;

use super::contracts::RepoSlug;
use crate::driver::state::Phase;
use crate::gateway::Upstream;
use crate::money::Money;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dials {
    /// The kill switch.
    pub enabled: bool,
    /// For all that this project's director has ever spent.
    pub usd_ceiling: Money,
    /// For one turn and its workers.
    pub boundary_usd: Money,
    pub turn_timeout: Duration,
    /// For a whole batch.
    pub worker_timeout: Duration,
    pub upstream: Upstream,
    pub repo: RepoSlug,
    /// The phases whose canary names this very repository.
    pub armed: Vec<Phase>,
    /// Those whose canary names another, as a fork's would, or a typo.
    pub aimed_elsewhere: Vec<Phase>,
}

impl Dials {
    pub fn covers(&self, phase: Phase) -> bool {
        self.enabled && self.armed.contains(&phase)
    }
}
