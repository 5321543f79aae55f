//! Whether the world that a worker was briefed on is still the world.

use serde::{Deserialize, Serialize};

use super::admit::first_broken;
use super::contracts::{Id, RejectionReason};
use crate::repo::WorktreeState;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footing {
    pub driver_id: Id,
    pub epoch: u64,
    pub phase_attempt: u64,
    pub label: String,
    /// `None` if it could not be measured.
    pub worktree: Option<WorktreeState>,
}

/// Ownership comes first, since another driver is theft and not staleness.
pub fn check_slice(briefed: &Footing, live: &Footing) -> Result<(), RejectionReason> {
    first_broken([
        (briefed.driver_id != live.driver_id, RejectionReason::DriverIdentityMismatch),
        (briefed.epoch != live.epoch, RejectionReason::StaleEpoch),
        (briefed.phase_attempt != live.phase_attempt, RejectionReason::StalePhaseAttempt),
        (briefed.label != live.label, RejectionReason::LiveLabelChanged),
    ])
}

/// Two readings that are both missing are not equal: nothing was measured.
pub fn check_worker_fence(briefed: &Footing, live: &Footing) -> Result<(), RejectionReason> {
    check_slice(briefed, live)?;
    let (before, after) = briefed
        .worktree
        .as_ref()
        .zip(live.worktree.as_ref())
        .ok_or(RejectionReason::WorktreeUnmeasured)?;
    first_broken([
        (before.branch != after.branch, RejectionReason::BranchMismatch),
        (before != after, RejectionReason::WorktreeDigestStale),
    ])
}
