//! The sweep that ends whatever is left of a site's legs, and proves that nothing is.
//!
//! A process is ours if it is a recorded keeper or leader, carries the mark, shares a recorded
//! session with one of ours, or stems from one of ours. Nothing else is ever signalled.

use std::collections::BTreeSet;
use std::time::Duration;

use super::journal::{self, Facts, Started};
use super::process::{self, Table};
use super::{Label, Ladder, MARK_VARIABLE};
use crate::effect::{Errno, Identity, Io, Pid, Process, Signal};
use crate::error::Context;
use crate::mark::Mark;
use crate::{Error, Result};

/// A keeper whose owner has died ends its own leg and records how. It gets this long to do so.
const KEEPER_PATIENCE: Duration = Duration::from_secs(7);

/// The processes of one site.
pub struct Domain<'a> {
    /// The process that starts keepers.
    pub owner: Identity,
    /// The value of the mark variable.
    pub mark: &'a str,
    /// Whether recorded identities are from this realm. If not, only the mark can be trusted.
    pub same_realm: bool,
}

/// Proof that a sweep has run. A harvest needs one.
pub struct Quiet {
    unproven: BTreeSet<Label>,
}

impl Quiet {
    /// Whether something of this leg may be alive after all.
    pub fn doubts(&self, label: &Label, facts: &Facts) -> bool {
        self.unproven.contains(label) && !facts.proved_quiet()
    }
}

/// If the caller is the owner, it must start no more keepers.
pub async fn sweep(io: &Io, journal: &mut journal::Reader, domain: &Domain<'_>) -> Result<Quiet> {
    let me = process::identify_self(io).await.doing("identify this process")?;
    // The owner dies before the legs are listed, or it could start one that the list misses.
    let is_reaper = domain.same_realm && domain.owner != me;
    let known = if is_reaper { end_owner(io, domain.owner).await? } else { BTreeSet::new() };
    let facts = journal.read(io).await.doing("read the journal")?;
    let open = facts.iter().filter(|(_, facts)| domain.same_realm && !facts.proved_quiet());
    let mut sweep = Sweep {
        domain,
        me,
        mark: format!("{MARK_VARIABLE}={}", domain.mark),
        legs: open.filter_map(|(label, facts)| Some((label.clone(), facts.started?))).collect(),
        known,
    };
    sweep.until_quiet(io).await.doing("scan the process table")
}

/// Gives the descendants that it had, since its death cuts the only tie to some of them.
async fn end_owner(io: &Io, owner: Identity) -> Result<BTreeSet<Identity>> {
    let Some(pinned) = process::pin(io, owner).await.doing("find the runner")? else {
        return Ok(BTreeSet::new());
    };
    io.mark(Mark::RunnerKilledByReaper);
    let family = async {
        let table = Table::scan(io, owner.started).await?;
        table.family(io, Vec::from_iter(table.get(owner)), &[]).await
    }
    .await;
    let _ = io.signal(pinned, Signal::Kill).await;
    let until = io.now().await.instant + Ladder::LIMIT;
    let (gone, _) = io.with(pinned, io.wait(vec![pinned], Some(until))).await;
    if gone.is_empty() {
        return Err(Error::unavailable(format!("the runner, pid {}, outlives SIGKILL", owner.pid)));
    }
    Ok(family.doing("scan the process table")?.iter().map(|process| process.id).collect())
}

struct Sweep<'a> {
    domain: &'a Domain<'a>,
    me: Identity,
    mark: String,
    /// The legs whose keepers have not proved them quiet.
    legs: Vec<(Label, Started)>,
    /// Once ours, always ours, even after the parent that showed it has died.
    known: BTreeSet<Identity>,
}

impl Sweep<'_> {
    async fn until_quiet(&mut self, io: &Io) -> Result<Quiet, Errno> {
        let mut now = io.now().await.instant;
        let mut ladder = Ladder::new(now);
        // A scan can miss a child forked while it ran, so absence is checked twice. Only the owner,
        // having reaped its keepers, can know that nothing is left to fork.
        let is_still = self.legs.is_empty() && self.me == self.domain.owner;
        let mut clean_scans_owed = if is_still { 1 } else { 2 };
        loop {
            let since = if self.domain.same_realm { self.domain.owner.started } else { 0 };
            let table = Table::scan(io, since).await?;
            let ours = self.identify(io, &table).await?;
            let ambiguous = self.ambiguous_legs(&table);
            if ours.is_empty() && ambiguous.is_empty() {
                clean_scans_owed -= 1;
                if clean_scans_owed == 0 {
                    return Ok(Quiet { unproven: ambiguous });
                }
                continue;
            }
            clean_scans_owed = 2;
            if ladder.is_exhausted(now) {
                io.mark(Mark::QuietUnproven);
                let all = self.legs.iter().map(|(label, _)| label.clone()).collect();
                return Ok(Quiet { unproven: if ours.is_empty() { ambiguous } else { all } });
            }
            let patient = !ladder.has_lasted(KEEPER_PATIENCE, now);
            ladder.press(io, &self.victims(io, &table, ours, patient).await?, now).await;
            now = io.wait(Vec::new(), Some(ladder.next_pass())).await.1.instant;
        }
    }

    /// The living processes that are ours, other than this one.
    async fn identify(&mut self, io: &Io, table: &Table) -> Result<Vec<Process>, Errno> {
        let mut roots = Vec::new();
        for &process in &table.0 {
            let id = process.id;
            let recorded = self.legs.iter().any(|(_, leg)| id == leg.keeper || id == leg.leader);
            if id == self.me {
                roots.extend((id == self.domain.owner).then_some(process));
            } else if recorded || self.known.contains(&id) {
                roots.push(process);
            } else if !process.zombie && io.has_env(id.pid, &self.mark).await == Ok(true) {
                io.mark(Mark::FoundByMark);
                roots.push(process);
            }
        }
        // No process can join a session, so one member of ours vouches for the rest.
        for (_, leg) in &self.legs {
            let session = leg.leader.pid;
            if roots.iter().any(|root| root.session == session) {
                let members = table.0.iter().filter(|process| process.session == session);
                let found: Vec<_> = members.filter(|member| !roots.contains(member)).collect();
                if !found.is_empty() {
                    io.mark(Mark::FoundBySession);
                }
                roots.extend(found);
            }
        }
        let mut ours = table.family(io, roots, &[]).await?;
        ours.retain(|process| !process.zombie && process.id != self.me);
        self.known.extend(ours.iter().map(|process| process.id));
        Ok(ours)
    }

    /// Legs whose session number is in use, with no leader and no member known to be ours. It may
    /// be the leg's session or a stranger's later one, so it is waited for but never signalled.
    fn ambiguous_legs(&self, table: &Table) -> BTreeSet<Label> {
        let is_ambiguous = |session| {
            table.0.iter().all(|process| process.id.pid != session)
                && (table.0.iter().filter(|process| process.session == session))
                    .any(|member| !member.zombie && member.id != self.me)
        };
        let legs = self.legs.iter().filter(|(_, leg)| is_ambiguous(leg.leader.pid));
        legs.map(|(label, _)| label.clone()).collect()
    }

    /// Keepers go last: while one lives, nothing of its leg can slip away to init.
    async fn victims(
        &self,
        io: &Io,
        table: &Table,
        mut ours: Vec<Process>,
        patient: bool,
    ) -> Result<Vec<Process>, Errno> {
        let is_keeper =
            |process: &mut Process| self.legs.iter().any(|leg| leg.1.keeper == process.id);
        let keepers: Vec<Process> = ours.extract_if(.., is_keeper).collect();
        if patient {
            let kept = table.family(io, keepers, &[]).await?;
            ours.retain(|process| !kept.contains(process));
        } else {
            let parents: BTreeSet<Pid> = ours.iter().map(|process| process.parent).collect();
            ours.extend(keepers.iter().filter(|keeper| !parents.contains(&keeper.id.pid)));
        }
        Ok(ours)
    }
}
