//! What people do to the director's dials, to the CLI and to what a worker stands on.

use std::fmt::Write;

use pinfold_core::driver::state::Phase;

use super::scenario::{Deed, Direction};
use super::{Director, frames};
use crate::driver::forge::Forge;
use crate::driver::{project, records};
use crate::world::World;
use crate::world::disk::Disk;

const REPO: &str = "acme/widgets";
pub const TURN_TIMEOUT_MS: u64 = 3_000;
pub const WORKER_TIMEOUT_MS: u64 = 4_000;

/// The switches in pinfold.toml.
#[derive(Clone, Copy)]
pub struct Dials<'a> {
    pub direction: &'a Direction,
    pub is_enabled: bool,
    is_armed: bool,
}

impl<'a> Dials<'a> {
    pub fn new(direction: &'a Direction) -> Dials<'a> {
        Dials { direction, is_enabled: true, is_armed: true }
    }

    pub fn covers(self, phase: Phase) -> bool {
        self.is_enabled && self.is_armed && self.direction.canaries.contains(&phase)
    }

    /// It goes on from the `[forge]` section.
    pub fn to_file(self) -> String {
        let dollars = |cents: u64| format!("{}.{:02}", cents / 100, cents % 100);
        let mut text = format!(
            "repo = '{REPO}'\n[director]\nexecution_runtime = 'fable_director'\nenabled = {}\n\
             usd_ceiling = {}\nboundary_usd = {}\nturn_timeout = {}\nworker_timeout = {}\n",
            self.is_enabled,
            dollars(self.direction.ceiling_cents),
            dollars(self.direction.boundary_cents),
            TURN_TIMEOUT_MS / 1000,
            WORKER_TIMEOUT_MS / 1000,
        );
        for phase in self.direction.canaries.iter().filter(|_| self.is_armed) {
            let _ = writeln!(text, "{phase}_canary_repo = '{REPO}'");
        }
        text
    }
}

impl Director<'_> {
    /// The caller saves the settings.
    pub fn act(&mut self, world: &mut World, forge: &mut Forge, deed: Deed, issue: u64) {
        self.judge.deeds.push(deed);
        let disk = &mut world.disk;
        match deed {
            Deed::Disable | Deed::Enable => self.judge.dials.is_enabled = deed == Deed::Enable,
            Deed::Disarm | Deed::Arm => self.judge.dials.is_armed = deed == Deed::Arm,
            Deed::Upgrade => self.release += 1,
            Deed::Probe => self.probe(world),
            Deed::BumpEpoch => {
                if let Some(epoch) = records::epoch(disk) {
                    let stamp = serde_json::json!({"format": 1, "epoch": epoch + 1});
                    project::save(disk, project::EPOCH, stamp.to_string().as_bytes());
                }
            }
            Deed::EditWorktree => {
                if disk.find(Disk::ROOT, project::worktree(issue)).is_some() {
                    let path = format!("{}/stray.txt", project::worktree(issue));
                    project::save(
                        disk,
                        &path,
                        format!("edit {}\n", self.judge.deeds.len()).as_bytes(),
                    );
                }
            }
            Deed::ReuseWorktree => forge.git.switch_branch(issue),
        }
    }

    pub(super) fn probe(&mut self, world: &mut World) {
        self.probed.insert(self.release);
        let evidence = frames::evidence(self.release, world.clock.elapsed_ms);
        project::save(&mut world.disk, project::EVIDENCE, &evidence);
    }
}

impl Deed {
    pub fn hazard(self) -> &'static str {
        match self {
            Deed::Disable | Deed::Enable | Deed::Disarm | Deed::Arm => "dial_turned",
            Deed::Upgrade => "cli_upgraded",
            Deed::Probe => "cli_probed",
            Deed::BumpEpoch => "epoch_bumped",
            Deed::EditWorktree => "worktree_edited",
            Deed::ReuseWorktree => "worktree_reused",
        }
    }
}
