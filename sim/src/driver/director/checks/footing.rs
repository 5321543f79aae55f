//! Whether the world that a turn was briefed on still stands.
//!
//! No fence can see a change that comes after its last look. So a change counts against core only
//! if it was there throughout the time in which core had to look: from the claim to the spawn, or
//! from the worker's end to its acceptance.

use pinfold_core::driver::state::Phase;

use super::Judge;
use crate::driver::director::session::Brief;
use crate::driver::forge::Forge;
use crate::driver::records;
use crate::world::{Proc, World};

#[derive(Clone, Copy)]
pub struct Footing {
    label: bool,
    epoch: bool,
    tree: bool,
    branch: bool,
    dial: bool,
    /// The driver had not been told to stop when it wrote the claim.
    pub is_unstopped: bool,
}

impl Footing {
    /// What makes a result worthless.
    pub fn lost(self) -> Option<&'static str> {
        first_false([
            (self.label, "its issue had been moved"),
            (self.epoch, "the epoch had changed"),
            (self.tree, "its worktree had changed"),
            (self.branch, "its worktree was on another branch"),
        ])
    }

    /// What forbids a start.
    pub fn barred(self) -> Option<&'static str> {
        self.lost().or(first_false([
            (self.dial, "its canary was disarmed"),
            (self.is_unstopped, "the driver had been told to stop"),
        ]))
    }

    fn include(&mut self, now: Footing) {
        self.label |= now.label;
        self.epoch |= now.epoch;
        self.tree |= now.tree;
        self.branch |= now.branch;
        self.dial |= now.dial;
    }
}

fn first_false<const N: usize>(facts: [(bool, &'static str); N]) -> Option<&'static str> {
    facts.into_iter().find(|fact| !fact.0).map(|fact| fact.1)
}

impl Judge<'_> {
    pub(super) fn footing(&self, world: &World, forge: &Forge, turn: usize) -> Footing {
        let (issue, brief) = (self.sessions[turn].issue, self.sessions[turn].brief.as_ref());
        let Brief { phase, stage, epoch, tree, branch } = brief.expect("it has asked for workers");
        // A plan is about the issue, and not about a tree.
        let is_plan = *phase == Some(Phase::Plan);
        let worktree = forge.git.measure(&world.disk, issue).ok();
        Footing {
            label: !forge[issue].is_closed && forge[issue].labels.iter().eq(stage),
            epoch: records::epoch(&world.disk) == Some(*epoch),
            tree: is_plan
                || worktree.as_ref().is_some_and(|it| tree.as_deref() == Some(it.tree.as_str())),
            branch: is_plan || worktree.map(|it| it.branch) == *branch,
            dial: phase.is_some_and(|phase| self.dials.covers(phase)),
            is_unstopped: true,
        }
    }

    /// Call after whatever could restore a footing.
    pub fn on_change(&mut self, world: &World, forge: &Forge) {
        if self.dials.is_enabled {
            self.silenced.clear();
        }
        let mut claims = std::mem::take(&mut self.claims);
        for claim in claims.values_mut().filter(|claim| claim.stood.barred().is_some()) {
            claim.stood.include(self.footing(world, forge, claim.turn));
        }
        self.claims = claims;
    }

    pub(super) fn on_exit(&mut self, world: &World, forge: &Forge, proc: Proc) {
        let Some(session) = self.sessions.iter().find(|session| session.cli == proc) else {
            return;
        };
        if !self.dials.is_enabled {
            self.silenced.insert(session.issue);
        }
        if let Some(turn) = self.claims.get(&session.id).map(|claim| claim.turn) {
            let now = self.footing(world, forge, turn);
            self.claims.entry(session.id.clone()).and_modify(|claim| claim.stood = now);
        }
    }
}
