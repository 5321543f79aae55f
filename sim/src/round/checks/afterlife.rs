//! What `gc` and `retry` may do with a run.

use super::Judge;
use crate::round::Scenario;
use crate::round::records::{self, Delivery, LegRecord};
use crate::round::scenario::Leg;
use crate::trace::who;
use crate::violation::{Invariant, Verdict, require};
use crate::world::World;
use crate::world::disk::{Disk, Ino};

pub const GC: Invariant = Invariant {
    id: "gc",
    rule: "gc takes no live run, kept scratch or owed notice, and a run vanishes whole",
};
pub const RETRY: Invariant = Invariant {
    id: "retry",
    rule: "a retry runs only the legs that did not deliver, and leaves the old run as it was",
};

impl Judge<'_> {
    /// `run` has just been renamed out of the accepted runs.
    pub(super) fn on_collect(&mut self, world: &World, run: Ino) -> Verdict {
        let disk = &world.disk;
        let is_complete =
            disk.find(run, records::SUMMARY).is_some_and(|file| self.completions.contains(&file));
        let is_over = is_complete && disk.find(run, records::END).is_some();
        require!(GC, is_over, "gc took a run that was not terminal and complete");
        for proc in world.processes.alive() {
            let is_at_work = self.leg_of(proc).is_some() && self.is_findable(world, proc);
            require!(GC, !is_at_work, "gc took the run of {}, which is alive", who(world, proc));
        }
        require!(GC, !self.is_notice_owed(), "gc took a run whose notice was owed");
        for truth in &self.legs {
            let path = truth.scratch_path(disk, run);
            let is_kept = truth.scratch.is_some() && disk.find(Disk::ROOT, &path) == truth.scratch;
            require!(GC, !is_kept, "gc took the only record of {path}");
        }
        let durable = disk.leaves(run).into_iter().filter(|leaf| is_lasting(disk, leaf));
        self.collected = Some(durable.collect());
        Ok(())
    }

    /// A power loss may undo a collection, but only all of it.
    pub(super) fn check_whole(&mut self, disk: &Disk) -> Verdict {
        let Some(run) = self.run_dir(disk) else { return Ok(()) };
        for (path, _) in self.collected.take().unwrap_or_default() {
            let is_back = disk.find(run, &path).is_some();
            require!(GC, is_back, "the run is back without {}", path.escape_ascii());
        }
        Ok(())
    }
}

/// A run that is over, before it is retried.
pub struct Past {
    pub undelivered: Vec<Leg>,
    run: Ino,
    files: Vec<(Vec<u8>, Ino, u64)>,
}

impl Past {
    /// `None` if the run still owes something, or there is nothing to retry.
    pub fn of(disk: &Disk, run: Ino, scenario: &Scenario) -> Option<Past> {
        records::completed(disk, disk.find(run, records::SUMMARY)?)?;
        disk.find(run, records::END)?;
        let is_told = records::read::<Delivery>(disk, run, records::NOTICE)
            .is_some_and(|notice| notice.delivered);
        let has_delivered = |leg: &&Leg| {
            records::read::<LegRecord>(disk, run, &records::leg_path(leg.label.as_str()))
                .is_some_and(|record| record.status == "succeeded" && !record.harvest_failed())
        };
        let undelivered: Vec<Leg> =
            scenario.legs.iter().filter(|leg| !has_delivered(leg)).cloned().collect();
        ((is_told || scenario.notifier.is_none()) && !undelivered.is_empty()).then(|| Past {
            undelivered,
            run,
            files: sizes(disk, run),
        })
    }

    pub fn check_unchanged(&self, disk: &Disk) -> Verdict {
        require!(RETRY, sizes(disk, self.run) == self.files, "the retry changed the old run");
        Ok(())
    }
}

/// Files in the model only grow, so one with the same inode and size has the same bytes.
fn sizes(disk: &Disk, run: Ino) -> Vec<(Vec<u8>, Ino, u64)> {
    disk.leaves(run).into_iter().map(|(path, file)| (path, file, disk.meta(file).size)).collect()
}

/// Drafts come and go, and what was never synced may be lost with or without `gc`.
fn is_lasting(disk: &Disk, (path, file): &(Vec<u8>, Ino)) -> bool {
    !path.ends_with(b".tmp") && disk.is_settled(disk[*file].parent, &disk[*file].name)
}
