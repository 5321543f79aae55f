//! Finding and signalling processes by identity, never by a bare pid.

use crate::effect::{Errno, Fd, Identity, Io, Pid, Process, Signal};
use crate::mark::Mark;

pub async fn identify(io: &Io, pid: Pid) -> Result<Identity, Errno> {
    Ok(io.inspect(pid).await?.id)
}

pub async fn identify_self(io: &Io) -> Result<Identity, Errno> {
    identify(io, io.own_pid().await).await
}

/// The process, unless its pid is free or now belongs to another. It may be a zombie.
async fn find(io: &Io, id: Identity) -> Result<Option<Process>, Errno> {
    match io.inspect(id.pid).await {
        Ok(process) if process.id == id => Ok(Some(process)),
        Ok(_) => {
            io.mark(Mark::PidRecycled);
            Ok(None)
        }
        Err(errno) if is_out_of_sight(errno) => Ok(None),
        Err(errno) => Err(errno),
    }
}

/// Gone, or hidden because it is another user's.
fn is_out_of_sight(errno: Errno) -> bool {
    matches!(errno, Errno::NO_PROCESS | Errno::ACCESS | Errno::NOT_PERMITTED)
}

/// A descriptor for the process if it still runs. Pinning comes before the check, so the
/// descriptor cannot name a successor to the pid.
pub async fn pin(io: &Io, id: Identity) -> Result<Option<Fd>, Errno> {
    let pinned = match io.pin(id.pid).await {
        // The other two mean that the number now belongs to a thread.
        Err(Errno::NO_PROCESS | Errno::INVALID | Errno::NOT_FOUND) => return Ok(None),
        other => other?,
    };
    match find(io, id).await {
        Ok(Some(process)) if !process.zombie => Ok(Some(pinned)),
        gone => {
            io.close(pinned).await;
            gone.map(|_| None)
        }
    }
}

/// Best effort: whoever needs the process gone looks again afterwards.
pub async fn signal(io: &Io, id: Identity, signals: &[Signal]) {
    if let Ok(Some(pinned)) = pin(io, id).await {
        signal_pinned(io, pinned, signals).await;
    }
}

/// Closes `pinned` afterwards.
pub async fn signal_pinned(io: &Io, pinned: Fd, signals: &[Signal]) {
    for &signal in signals {
        let _ = io.signal(pinned, signal).await;
    }
    io.close(pinned).await;
}

/// Processes as they were at various moments during one scan.
pub struct Table(pub Vec<Process>);

impl Table {
    /// Leaves out what is older than `since`, which no descendant of it can be.
    pub async fn scan(io: &Io, since: u64) -> Result<Table, Errno> {
        Table::of(io, io.list_processes().await?, since).await
    }

    pub async fn of(io: &Io, pids: Vec<Pid>, since: u64) -> Result<Table, Errno> {
        let mut table = Vec::new();
        for pid in pids {
            match io.inspect(pid).await {
                Ok(process) if process.id.started >= since => table.push(process),
                Err(errno) if !is_out_of_sight(errno) => return Err(errno),
                _ => {}
            }
        }
        Ok(Table(table))
    }

    pub fn get(&self, id: Identity) -> Option<Process> {
        self.0.iter().copied().find(|process| process.id == id)
    }

    /// `roots` and all that stem from them, parents first: their children, and the members of the
    /// sessions that they lead. The `spared` and their descendants are left out.
    pub async fn family(
        &self,
        io: &Io,
        roots: Vec<Process>,
        spared: &[Pid],
    ) -> Result<Vec<Process>, Errno> {
        let mut others: Vec<Process> = self.0.clone();
        others.retain(|other| !roots.contains(other) && !spared.contains(&other.id.pid));
        let mut family = roots;
        let mut next = 0;
        while let Some(&Process { id: elder, .. }) = family.get(next) {
            next += 1;
            let stems = |other: &mut Process| {
                other.id.started >= elder.started
                    && (other.parent == elder.pid
                        || other.session == elder.pid && !spared.contains(&other.parent))
            };
            // Its pid vouches for others only if it held that pid throughout the scan.
            if others.iter_mut().any(stems) && find(io, elder).await?.is_some() {
                family.extend(others.extract_if(.., stems));
            }
        }
        Ok(family)
    }
}
