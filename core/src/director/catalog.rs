//! What each kind of worker may do. It is code, so no model and no setting can widen it.

use serde::Serialize;

use super::contracts::{DriverPhase, WorkerRole};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteScope {
    None,
    ReadOnlySnapshot,
    IssueWorktree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CatalogEntry {
    pub phases: &'static [DriverPhase],
    pub write_scope: WriteScope,
    pub max_concurrency: usize,
}

impl CatalogEntry {
    pub fn writes(&self) -> bool {
        self.write_scope == WriteScope::IssueWorktree
    }

    /// Whoever judges a change must not stem from whoever made it. It is derived, so that a role
    /// added later cannot be left out.
    pub fn is_independent(&self) -> bool {
        self.phases.contains(&DriverPhase::Review) && !self.writes()
    }
}

impl WorkerRole {
    pub const ALL: [WorkerRole; 7] = {
        use WorkerRole::*;
        [Explorer, Planner, Architect, Implementer, Debugger, TestAdequacy, Reviewer]
    };

    pub fn entry(self) -> CatalogEntry {
        use DriverPhase::{Implement, Plan, Review};
        let (phases, write_scope, max_concurrency): (&[_], _, _) = match self {
            WorkerRole::Explorer => (&[Plan, Implement], WriteScope::ReadOnlySnapshot, 3),
            WorkerRole::Planner => (&[Plan], WriteScope::None, 1),
            WorkerRole::Architect => (&[Plan, Review], WriteScope::None, 1),
            WorkerRole::Implementer => (&[Implement], WriteScope::IssueWorktree, 1),
            WorkerRole::Debugger => (&[Implement, Review], WriteScope::IssueWorktree, 1),
            WorkerRole::TestAdequacy | WorkerRole::Reviewer => (&[Review], WriteScope::None, 1),
        };
        CatalogEntry { phases, write_scope, max_concurrency }
    }

    /// Whether a canary may really start it. At review that is never a writer.
    pub fn is_on_menu(self, phase: DriverPhase) -> bool {
        let entry = self.entry();
        entry.phases.contains(&phase) && !(phase == DriverPhase::Review && entry.writes())
    }
}
