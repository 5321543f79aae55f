//! What a complete round says, against what happened.

use pinfold_core::effect::Exit;

use super::files::Snapshot;
use super::{I17, I19, I20, I21, I22, I26, I27, Judge, Truth};
use crate::round::project::CAPS;
use crate::round::records::{self, End, LegRecord, Summary};
use crate::script::Frame;
use crate::violation::{Verdict, require};
use crate::world::World;
use crate::world::disk::{Disk, Ino};

const SIGABRT: i32 = 6;

impl Judge<'_> {
    /// At the moment when `summary` gets its name, everything that it vouches for is durable.
    pub(super) fn on_complete(&mut self, world: &World, summary: Ino) -> Verdict {
        let (disk, run) = (&world.disk, world.disk[summary].parent);
        let is_synced = disk.contents(summary).is_some_and(|contents| contents.is_durable());
        require!(I19, is_synced, "the summary was published before its bytes were durable");
        let Some(stated) = records::completed(disk, summary) else { return Ok(()) };
        self.completions.push(summary);
        self.legs.iter_mut().for_each(|truth| truth.take_snapshot(disk));
        let mut legs = Vec::new();
        for truth in &self.legs {
            let (label, file) = (truth.label(), disk.find(run, records::leg_path(truth.label())));
            let record = file
                .filter(|&file| disk.is_durable(file))
                .and_then(|file| records::parse(disk, file));
            let record = record
                .ok_or_else(|| I19.broken(format!("leg {label} has no durable final record")))?;
            self.check_status(world, truth, &record)?;
            self.check_artifacts(disk, run, truth, &record)?;
            self.check_scratch(disk, run, truth, &record)?;
            legs.push(record);
        }
        check_aggregation(&stated, &legs)
    }

    fn check_status(&self, world: &World, truth: &Truth, record: &LegRecord) -> Verdict {
        let (label, status) = (truth.label(), record.status.as_str());
        let leader = truth.leader.map(|leader| &world.processes[leader]);
        let real = leader.and_then(|leader| leader.exit());
        let stated = record.exit_code.map(Exit::Code).or(record.signal.map(Exit::Signal));
        require!(
            I21,
            stated.is_none() || stated == real,
            "leg {label} ended with {}, and its record says {}",
            in_words(real),
            in_words(stated)
        );
        let pgid = leader.map(|leader| leader.id.pid.0);
        require!(
            I21,
            !truth.has_run || record.pgid == pgid,
            "leg {label} ran, and its record does not say so"
        );
        let conclusion = truth.conclusion(world);
        let said_so = matches!(conclusion, Some((Frame::Success, _)));
        let is_possible = match status {
            "succeeded" if truth.leg.claude => {
                said_so && (real == Some(Exit::Code(0)) || !truth.ended_freely)
            }
            "succeeded" => truth.has_run && real == Some(Exit::Code(0)),
            "timed_out" => truth.is_overdue(world),
            "cancelled" => {
                !truth.has_run || !self.kills.is_empty() || !self.told_to_stop.is_empty()
            }
            "failed" | "killed" => true,
            _ => false,
        };
        require!(
            I21,
            is_possible,
            "leg {label} cannot have {status}; it ended with {}",
            in_words(real)
        );
        let due_ms = truth.began_ms + truth.leg.timeout_s * 1000;
        let is_undisturbed =
            self.scenario.faults.is_empty() && self.kills.is_empty() && !truth.is_too_loud();
        let hung = matches!(real, Some(Exit::Signal(signal)) if signal != SIGABRT);
        if is_undisturbed && hung && conclusion.is_some_and(|(_, at_ms)| at_ms < due_ms) {
            let due = if said_so { "succeeded" } else { "failed" };
            require!(I21, status == due, "leg {label} {due} and hung, and is reported {status}");
        }
        let was_seen = truth
            .keeper
            .is_some_and(|keeper| world.processes[keeper].exit() == Some(Exit::Code(0)));
        if truth.has_run && truth.ended_freely && was_seen {
            let due = match real {
                Some(Exit::Code(0)) if said_so || !truth.leg.claude => "succeeded",
                Some(Exit::Code(_) | Exit::Signal(SIGABRT)) => "failed",
                _ => "killed",
            };
            require!(
                I21,
                (status, stated) == (due, real),
                "leg {label} {due}, and is reported {status}"
            );
        }
        Ok(())
    }

    fn check_artifacts(&self, disk: &Disk, run: Ino, truth: &Truth, record: &LegRecord) -> Verdict {
        let label = truth.label();
        let dir = disk.find(run, [records::ARTIFACTS, "/", label].concat());
        let copies = dir.map(|dir| disk.leaves(dir)).unwrap_or_default();
        let mut listed: Vec<&[u8]> = (record.artifacts.iter())
            .map(|path| path.as_bytes().get(label.len() + 1..).unwrap_or_default())
            .collect();
        listed.sort_unstable();
        let is_exact = copies.iter().map(|copy| &copy.0).eq(&listed);
        require!(
            I22,
            is_exact,
            "leg {label} lists {:?}, and has {} files",
            record.artifacts,
            copies.len()
        );
        require!(
            I22,
            copies.iter().all(|copy| disk.is_durable(copy.1)),
            "an artifact of leg {label} is not durable"
        );
        let bytes: u64 = copies.iter().map(|copy| disk.meta(copy.1).size).sum();
        require!(
            I27,
            copies.len() <= CAPS.files && bytes <= CAPS.bytes,
            "leg {label} is served past the caps"
        );
        require!(
            I17,
            !truth.is_ambiguous || record.harvest_failed(),
            "leg {label} may be alive, and is not flagged"
        );
        if !truth.has_run || truth.has_escapee {
            return Ok(());
        }
        let complaints = truth
            .snapshots
            .iter()
            .map(|snapshot| self.complaint(disk, truth, snapshot, &copies, record));
        let complaint = complaints.reduce(|earlier, later| earlier.and(later)).flatten();
        require!(I20, complaint.is_none(), "leg {label}: {}", complaint.unwrap_or_default());
        Ok(())
    }

    /// Why `copies` are not a true harvest of `snapshot`.
    fn complaint(
        &self,
        disk: &Disk,
        truth: &Truth,
        snapshot: &Snapshot,
        copies: &[(Vec<u8>, Ino)],
        record: &LegRecord,
    ) -> Option<String> {
        let is_untouched = |ino| !self.tampered.iter().any(|&swapped| disk.is_within(ino, swapped));
        for file in snapshot.files.iter().filter(|file| is_untouched(file.ino)) {
            let problem = match copies.iter().find(|copy| copy.0 == file.path) {
                Some(copy) if disk.contents(copy.1) == Some(&file.contents) => continue,
                Some(_) => "is served with other bytes",
                None if truth.removed.contains(&file.ino) => "was removed, and has no copy",
                None if record.harvest_failed() => continue,
                None => "is not served",
            };
            return Some(format!("{} {problem}", file.path.escape_ascii()));
        }
        let invented =
            copies.iter().find(|copy| snapshot.files.iter().all(|file| file.path != copy.0))?;
        Some(format!("{} is served, and was no file of the leg's", invented.0.escape_ascii()))
    }

    pub(super) fn check_scratch(
        &self,
        disk: &Disk,
        run: Ino,
        truth: &Truth,
        record: &LegRecord,
    ) -> Verdict {
        let path = truth.scratch_path(disk, run);
        let is_named = record.scratch_left.as_ref().is_some_and(|left| left.path == path);
        // An escapee may write to any scratch in its directory, at any time.
        let is_excused = self.legs.iter().any(|other| other.has_escapee);
        let survives =
            disk.find(Disk::ROOT, &path).is_some_and(|ino| !crate::outside::contains(disk, ino));
        require!(
            I22,
            !survives || is_named || is_excused,
            "{path} survives, and no record names it"
        );
        Ok(())
    }

    pub(super) fn check_end(&self, disk: &Disk, end: Ino) -> Verdict {
        let result = self.complete(disk).and_then(|file| records::completed(disk, file)?.result);
        let outcome = records::parse::<End>(disk, end).map(|end| end.outcome);
        let agrees =
            (result.as_deref() == Some("completed")) == (outcome.as_deref() == Some("succeeded"));
        require!(
            I26,
            agrees && outcome.is_some(),
            "the result is {result:?}, and the outcome {outcome:?}"
        );
        Ok(())
    }
}

impl Truth<'_> {
    pub(super) fn scratch_path(&self, disk: &Disk, run: Ino) -> String {
        let (cwd, id) = (self.leg.cwd_path(), String::from_utf8_lossy(&disk[run].name));
        format!("{cwd}/{}/leg-artifacts-{id}-{}", records::SCRATCH_PARENT, self.label())
    }
}

fn in_words(exit: Option<Exit>) -> String {
    exit.map_or("no exit".to_owned(), |exit| exit.to_string())
}

fn check_aggregation(summary: &Summary, legs: &[LegRecord]) -> Verdict {
    let succeeded = legs.iter().filter(|leg| leg.status == "succeeded").count();
    let due = if succeeded == 0 {
        "failed"
    } else if succeeded < legs.len() || legs.iter().any(LegRecord::harvest_failed) {
        "partial"
    } else {
        "completed"
    };
    let stated = (
        summary.result.as_deref().unwrap_or("nothing"),
        summary.legs_succeeded,
        summary.legs_total,
    );
    require!(
        I26,
        stated == (due, succeeded, legs.len()),
        "the summary says {} ({} of {} legs) of a round that is {due} ({succeeded} of {})",
        stated.0,
        stated.1,
        stated.2,
        legs.len()
    );
    Ok(())
}
