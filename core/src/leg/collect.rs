//! From quiet legs to final records: copy, receipt, remove, record.
//!
//! Each step is durable before the next begins, and any of them can be taken up again by a
//! finalizer that finds only what the last one left on disk.

use std::collections::BTreeMap;

use super::harvest::{self, Caps, HarvestState, Receipt};
use super::journal::{self, Closed, Facts, FactsByLeg, ScratchLeft};
use super::quiesce::Quiet;
use super::scratch::{self, Expected, Missing, Scratch};
use super::{Label, LegRecord, LegSpec, LegStatus, Recorder, site};
use crate::Result;
use crate::durable::{self, Batch, IfTaken};
use crate::effect::{Errno, Fd, Io, Open, concurrently};
use crate::error::Context;
use crate::mark::Mark;
use crate::time::Timestamp;

/// Both widths keep the deepest trees within the usual limit of 1,024 descriptors.
const HARVESTS_AT_ONCE: usize = 4;
const REMOVALS_AT_ONCE: usize = 16;

pub struct Collection<'a> {
    pub site: Fd,
    pub run_id: &'a str,
    pub legs: &'a [LegSpec],
    pub caps: &'a Caps,
    pub same_boot: bool,
    pub kill_requested_at: Option<Timestamp>,
    pub recorder: Recorder,
}

/// The caller must be the only collector. Gives the records in the order of the legs.
pub async fn collect(
    io: &Io,
    quiet: &Quiet,
    mut journal: journal::Reader,
    of: &Collection<'_>,
) -> Result<Vec<LegRecord>> {
    let mut facts = journal.read(io).await.doing("read the journal")?.clone();
    for spec in of.legs {
        facts.entry(spec.label.clone()).or_default();
    }
    of.harvest_all(io, quiet, &mut facts).await.doing("store the artifacts")?;
    journal::commit(io, of.site, &facts).await.doing("record the harvest")?;
    let verdicts = of.close_all(io, &facts).await;
    journal::commit(io, of.site, &verdicts).await.doing("record the legs")?;
    of.publish_records(io, journal).await.doing("publish the leg records")
}

fn reason_to_keep(facts: &Facts) -> Option<&'static str> {
    facts.receipt.as_ref()?.reason_to_keep()
}

impl Collection<'_> {
    fn scratch<'s>(&self, spec: &'s LegSpec, facts: &Facts) -> (Scratch<'s>, Option<Expected>) {
        let expected = (facts.started.filter(|_| facts.may_have_run()))
            .map(|started| Expected { id: started.scratch, same_boot: self.same_boot });
        (Scratch::new(&spec.cwd, self.run_id, &spec.label), expected)
    }

    async fn harvest_all(
        &self,
        io: &Io,
        quiet: &Quiet,
        facts: &mut FactsByLeg,
    ) -> Result<(), Errno> {
        let owed: Vec<&LegSpec> =
            self.legs.iter().filter(|spec| facts[&spec.label].receipt.is_none()).collect();
        if owed.len() < self.legs.len() {
            io.mark(Mark::ReceiptInherited);
        }
        let artifacts = io.open(self.site, site::ARTIFACTS, Open::Dir).await?;
        io.with(artifacts, async {
            let present = io.list(artifacts, usize::MAX).await?;
            for spec in owed.iter().filter(|spec| present.iter().any(|n| n == spec.label.as_str()))
            {
                harvest::discard(io, artifacts, &spec.label, self.caps).await?;
            }
            let harvests = owed
                .iter()
                .map(|spec| self.harvest(io, quiet, artifacts, spec, &facts[&spec.label]));
            let receipts = concurrently(HARVESTS_AT_ONCE, harvests).await;
            for (spec, receipt) in owed.iter().zip(receipts) {
                facts.entry(spec.label.clone()).or_default().receipt = Some(receipt?);
            }
            io.sync(artifacts).await
        })
        .await
    }

    async fn harvest(
        &self,
        io: &Io,
        quiet: &Quiet,
        artifacts: Fd,
        spec: &LegSpec,
        facts: &Facts,
    ) -> Result<Receipt, Errno> {
        let mut receipt = Receipt::nothing(HarvestState::DirAbsent);
        let (scratch, Some(expected)) = self.scratch(spec, facts) else { return Ok(receipt) };
        let held_files = facts.cleared.as_ref().is_some_and(|cleared| cleared.held_files);
        let mut vanished = false;
        let unsynced = Batch::one_of(self.legs.len().min(HARVESTS_AT_ONCE));
        match scratch.open(io, expected).await {
            Ok(dir) => {
                let copying = async {
                    vanished = held_files && scratch::is_bare(io, dir).await;
                    harvest::harvest(io, quiet, dir, artifacts, &spec.label, self.caps, unsynced)
                        .await
                };
                receipt = io.with(dir, copying).await?;
            }
            Err(Missing::Absent) => vanished = held_files,
            Err(missing) => {
                io.mark(Mark::ScratchReplaced);
                receipt.fail(format!("the scratch directory {missing}"));
            }
        }
        if vanished {
            io.mark(Mark::ScratchVanished);
            receipt.fail("the leg left files, and they were gone before the harvest");
        }
        if quiet.doubts(&spec.label, facts) {
            receipt.detail.may_still_run = true;
            receipt.fail("a process of this leg may still be running and writing");
        }
        Ok(receipt)
    }

    /// Removes each scratch that has been saved, and gives every leg's verdict.
    async fn close_all(&self, io: &Io, facts: &FactsByLeg) -> FactsByLeg {
        let mut by_cwd: BTreeMap<&str, Vec<&LegSpec>> = BTreeMap::new();
        for spec in self.legs {
            if facts[&spec.label].closed.is_some() {
                io.mark(Mark::RecordInherited);
            } else {
                by_cwd.entry(&spec.cwd).or_default().push(spec);
            }
        }
        let closings = by_cwd.into_iter().map(async |(cwd, specs)| {
            let (kept, saved): (Vec<_>, Vec<_>) =
                specs.into_iter().partition(|spec| reason_to_keep(&facts[&spec.label]).is_some());
            let scratches: Vec<_> =
                saved.iter().map(|spec| self.scratch(spec, &facts[&spec.label])).collect();
            let removals =
                scratch::remove_all(io, cwd, &scratches, self.caps.removal_bounds()).await;
            let mut verdicts = Vec::new();
            for (spec, left) in saved.into_iter().zip(removals) {
                let left = left.inspect(|_| io.mark(Mark::RemovalFailed));
                let reason = left.map(|missing| format!("it {missing}, and was not removed"));
                verdicts.push(self.verdict(spec, &facts[&spec.label], reason));
            }
            for spec in kept {
                let reason = self.kept_reason(io, spec, &facts[&spec.label]).await;
                verdicts.push(self.verdict(spec, &facts[&spec.label], reason));
            }
            verdicts
        });
        concurrently(REMOVALS_AT_ONCE, closings).await.into_iter().flatten().collect()
    }

    async fn kept_reason(&self, io: &Io, spec: &LegSpec, facts: &Facts) -> Option<String> {
        let path = self.scratch(spec, facts).0.path();
        let is_there = io.stat(Fd::ROOT, path).await != Err(Errno::NOT_FOUND);
        reason_to_keep(facts).filter(|_| is_there).map(str::to_owned)
    }

    fn verdict(&self, spec: &LegSpec, facts: &Facts, left: Option<String>) -> (Label, Facts) {
        let path = || self.scratch(spec, facts).0.path();
        let closed = Closed {
            status: LegStatus::of(facts, self.kill_requested_at),
            recorded_by: self.recorder,
            scratch_left: left.map(|reason| ScratchLeft { path: path(), reason }),
        };
        (spec.label.clone(), Facts { closed: Some(closed), ..Facts::default() })
    }

    /// Records come from the journal as it is read back, where the first verdict wins. Even two
    /// writers at once would publish the same bytes.
    async fn publish_records(
        &self,
        io: &Io,
        journal: journal::Reader,
    ) -> Result<Vec<LegRecord>, Errno> {
        let mut facts = journal.finish(io).await?;
        let record = |spec| LegRecord::new(spec, facts.remove(&spec.label).unwrap_or_default());
        let records: Vec<LegRecord> = self.legs.iter().map(record).collect();
        let files = records.iter().map(|leg| (site::record_name(&leg.label), durable::encode(leg)));
        let dir = io.open(self.site, site::RECORDS, Open::Dir).await?;
        io.with(dir, durable::publish_all(io, dir, files.collect(), IfTaken::Replace)).await?;
        Ok(records)
    }
}
