//! What must hold once the faults have stopped and nothing moves.

use pinfold_core::effect::Exit;

use super::{I19, I20, I27, I28, Judge, Kin, name_of};
use crate::executor::Tally;
use crate::fault::Kind;
use crate::round::records::{self, LegRecord};
use crate::script::{Action, any_action};
use crate::trace::who;
use crate::violation::{Verdict, require};
use crate::world::disk::{Disk, Ino};
use crate::world::{Proc, World};

const DISK_FAULTS: [Kind; 3] = [Kind::IoError, Kind::DiskFull, Kind::PowerLoss];

impl Judge<'_> {
    /// Whether it takes an operator to finish the run: every process that could have was killed.
    pub fn is_abandoned(&self, world: &World) -> bool {
        let exit = |proc: Proc| world.processes[proc].exit();
        let was_killed = |proc| matches!(exit(proc), Some(Exit::Signal(_)));
        let deserted = |truth: &super::Truth| {
            truth.owes_successor && truth.keeper.and_then(exit) == Some(Exit::Code(0))
        };
        let all_killed = self
            .runner
            .iter()
            .filter(|_| !self.has_handed_over)
            .chain(&self.reapers)
            .copied()
            .all(was_killed)
            && !self.legs.iter().any(deserted);
        self.run_dir(&world.disk).is_some() && (self.lost_power || all_killed)
    }

    pub fn at_rest(&mut self, world: &World, tally: &Tally) -> Verdict {
        let disk = &world.disk;
        let run = self.run_dir(disk);
        if self.collected.is_none() {
            self.check_acceptance(run, tally)?;
        }
        if let Some(run) = run {
            let summary =
                self.complete(disk).ok_or_else(|| I28.broken("the round never became complete"))?;
            let end = self
                .file(disk, records::END)
                .ok_or_else(|| I28.broken("the run never became terminal"))?;
            self.check_delivery(world, tally)?;
            self.check_failed_harvests(world, run, tally)?;
            let records = self
                .file(disk, records::LEGS)
                .into_iter()
                .chain(self.file(disk, records::ARTIFACTS));
            let files =
                records.flat_map(|dir| disk.leaves(dir)).filter(|leaf| !leaf.0.ends_with(b".tmp"));
            // The last rename of a finalizer that was cut off may be lost, and is then made again.
            let was_cut_off = !self.harmed.is_empty() || tally.has_any(&DISK_FAULTS);
            let last =
                [summary, end].into_iter().filter(|&file| !was_cut_off || disk.is_durable(file));
            let files = files.map(|leaf| leaf.1).chain(last);
            self.settled = files
                .filter_map(|file| Some((file, disk.contents(file)?.bytes().to_vec())))
                .collect();
        }
        for proc in world.processes.alive() {
            let may_stay = self.kin(proc) == Kin::Stranger || self.waive_survivor(world, proc);
            require!(I28, may_stay, "{} never ends", who(world, proc));
        }
        Ok(())
    }

    fn check_acceptance(&mut self, run: Option<Ino>, tally: &Tally) -> Verdict {
        let has_begun = self.legs.iter().any(|truth| truth.keeper.is_some());
        require!(I28, run.is_some() || !has_begun, "legs were started for a run that is gone");
        match self.submitted {
            Some(Exit::Code(0)) => require!(I28, run.is_some(), "an accepted run is gone"),
            Some(Exit::Code(_)) => {
                require!(I27, !has_begun, "a refused round ran");
                let has_reason = self.scenario.flaw.is_some() || tally.has_any(&DISK_FAULTS);
                require!(I28, has_reason, "a sound manifest was refused");
            }
            _ => {}
        }
        Ok(())
    }

    /// `harvest_failed` excuses a missing file, so it needs an excuse of its own.
    fn check_failed_harvests(&self, world: &World, run: Ino, tally: &Tally) -> Verdict {
        let discards = |truth: &super::Truth| {
            any_action(&truth.leg.script, |action| matches!(action, Action::Discard(_)))
        };
        if tally.has_any(&DISK_FAULTS)
            || !self.tampered.is_empty()
            || self.legs.iter().any(discards)
        {
            return Ok(());
        }
        for truth in &self.legs {
            let was_kept = truth
                .keeper
                .is_none_or(|keeper| world.processes[keeper].exit() == Some(Exit::Code(0)));
            if was_kept && truth.snapshots.iter().all(|snapshot| snapshot.is_plain) {
                let has_failed = record(&world.disk, run, truth.label())
                    .is_some_and(|record| record.harvest_failed());
                require!(
                    I20,
                    !has_failed,
                    "the harvest of leg {} failed for no reason",
                    truth.label()
                );
            }
        }
        Ok(())
    }

    pub(super) fn on_power_loss(&mut self, world: &World) -> Verdict {
        let disk = &world.disk;
        (self.lost_power, self.kill_due_ms) = (true, None);
        for truth in &mut self.legs {
            (truth.is_snapshot_current, truth.is_ambiguous) = (false, false);
        }
        self.check_whole(disk)?;
        for (file, bytes) in &self.settled {
            let lasts = disk.has_durable_path(*file)
                && disk.contents(*file).is_some_and(|now| now.bytes() == bytes);
            require!(I19, lasts, "{} did not survive a power loss", name_of(disk, *file));
        }
        let Some(run) = self.run_dir(disk).filter(|_| self.complete(disk).is_some()) else {
            return Ok(());
        };
        self.legs.iter().try_for_each(|truth| {
            let lost =
                || I19.broken(format!("a power loss took the record of leg {}", truth.label()));
            self.check_scratch(
                disk,
                run,
                truth,
                &record(disk, run, truth.label()).ok_or_else(lost)?,
            )
        })
    }
}

fn record(disk: &Disk, run: Ino, label: &str) -> Option<LegRecord> {
    records::read(disk, run, &records::leg_path(label))
}
