//! A moment in an issue's life that is worth a turn, and what the director is shown of it.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::Dials;
use super::contracts::{
    AtMost, CommandKind, DirectorCapsule, DriverLease, DriverPhase, Id, Text, Version, WorkerRole,
};
use super::fence::Footing;
use super::record::Record;
use super::tier;
use crate::driver::ledger::Ledger;
use crate::driver::state::{Stage, State};
use crate::money::Money;
use crate::repo::{Sha, WorktreeState};
use crate::time::Timestamp;

/// The driver is about to start an agent, or the issue has come to wait or has ended.
pub struct Boundary {
    /// A copy.
    pub ledger: Ledger,
    pub label: String,
    /// What is checked out for that agent.
    pub start: Option<Sha>,
    /// The issue waits for the director, so that workers are briefed on a tree that stands still.
    pub is_held: bool,
}

/// The same for the same boundary, however often a driver comes to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoundaryKey {
    pub state: State,
    pub seq: u64,
    /// How many agents had run on the issue.
    pub phase_attempt: u64,
}

impl BoundaryKey {
    pub fn of(ledger: &Ledger) -> BoundaryKey {
        let phase_attempt = ledger.spend.agent_runs.into();
        BoundaryKey { state: ledger.state(), seq: ledger.seq, phase_attempt }
    }

    /// What the driver does from here.
    pub fn expected_command(self) -> CommandKind {
        match self.state.phase() {
            Some(_) => CommandKind::DispatchWorkers,
            None if self.state.has_ended() => CommandKind::Finish,
            None => CommandKind::Yield,
        }
    }
}

/// It outlasts restarts, and changes if the issue is started afresh.
pub fn driver_id(ledger: &Ledger) -> Id {
    let born = blake3::hash(&ledger.queue.enqueued_at.as_nanosecond().to_le_bytes());
    Id::fitted(&format!("drv-{}-{}", ledger.number, &born.to_hex()[..8]))
}

impl Boundary {
    pub fn key(&self) -> BoundaryKey {
        BoundaryKey::of(&self.ledger)
    }

    pub fn phase(&self) -> DriverPhase {
        match self.ledger.stage {
            Stage::Find => DriverPhase::Triage,
            Stage::Plan => DriverPhase::Plan,
            Stage::Ready => DriverPhase::Implement,
            Stage::Review => DriverPhase::Review,
            Stage::Hitl => DriverPhase::Hitl,
        }
    }

    /// No role works at triage or on a correction, so a turn there could propose nothing.
    pub fn is_worth_a_turn(&self) -> bool {
        self.ledger.state().phase().is_none() || !self.roles(false).is_empty()
    }

    pub(super) fn is_covered_by(&self, dials: &Dials) -> bool {
        self.is_held && self.ledger.state().phase().is_some_and(|phase| dials.covers(phase))
    }

    fn roles(&self, is_armed: bool) -> BTreeSet<WorkerRole> {
        let (phase, is_working) = (self.phase(), self.ledger.state().phase().is_some());
        let fits = |role: &WorkerRole| {
            if is_armed { role.is_on_menu(phase) } else { role.entry().phases.contains(&phase) }
        };
        WorkerRole::ALL.into_iter().filter(|role| is_working && fits(role)).collect()
    }

    pub(super) fn start(&self) -> &Sha {
        self.start.as_ref().expect("a canary covers only a boundary before an agent")
    }

    pub(super) fn goal(&self) -> String {
        format!("{}\n\n{}", self.ledger.request.title, self.ledger.request.body)
    }

    pub(super) fn footing(&self, worktree: Option<WorktreeState>) -> Footing {
        Footing {
            driver_id: driver_id(&self.ledger),
            epoch: self.ledger.epoch.0,
            phase_attempt: self.key().phase_attempt,
            label: self.label.clone(),
            worktree,
        }
    }

    /// Built from the ledger and the broker's records each time. No conversation is ever resumed.
    pub(super) fn capsule(
        &self,
        footing: &Footing,
        record: &Record,
        dials: &Dials,
        budget: Money,
        now: Timestamp,
    ) -> DirectorCapsule {
        let (work, worktree) = (&self.ledger.work, footing.worktree.as_ref());
        let time_left = dials.turn_timeout + dials.worker_timeout;
        let ci_state = match self.ledger.state() {
            State::Diagnose => Some("red"),
            _ if work.pending_since.is_some() => Some("pending"),
            _ if work.head.is_some() && work.checked == work.head => Some("green"),
            _ => None,
        };
        DirectorCapsule {
            schema_version: Version,
            lease: DriverLease {
                schema_version: Version,
                driver_id: footing.driver_id.clone(),
                epoch: footing.epoch,
                repo_slug: dials.repo.clone(),
                issue_number: NonZeroU64::new(self.ledger.number.0).unwrap_or(NonZeroU64::MIN),
                phase: self.phase(),
                expected_stage_label: Text::fitted(&self.label),
                phase_attempt: footing.phase_attempt,
                expires_at: now.checked_add(time_left).unwrap_or(now),
            },
            issue_goal: Text::fitted(&self.goal()),
            live_stage_label: Text::fitted(&self.label),
            pr_number: work.pull.map(|pull| pull.0),
            ci_state: ci_state.map(Text::fitted),
            worktree_base_digest: worktree.map(|state| Text::fitted(state.base.as_str())),
            worktree_head_digest: worktree.map(|state| Text::fitted(state.tree.as_str())),
            allowed_roles: self.roles(self.is_covered_by(dials)),
            route_policy_revision: Text::fitted(tier::REVISION),
            remaining_usd_budget: budget,
            remaining_wall_clock_seconds: dials.worker_timeout.as_secs(),
            prior_receipts: AtMost::latest(record.standing_receipts().cloned().collect()),
            stop_requested: false,
            draining: false,
        }
    }
}
