//! The one way in which processes are ended: TERM, a grace, KILL, and a bound on the wait.

use std::collections::BTreeSet;
use std::time::Duration;

use super::process::{self, Table};
use crate::effect::{Errno, Identity, Io, Pid, Process, Signal};
use crate::mark::Mark;
use crate::time::Instant;

pub const TERM_GRACE: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(320);

/// Fewer than fit between the grace and the limit.
const LEAST_HARD_PASSES: u32 = 16;

/// An ending in progress. Its owner looks for victims and presses them, pass after pass.
pub struct Ladder {
    began: Instant,
    warned: BTreeSet<Identity>,
    pause: Duration,
    next_pass: Instant,
    hard_passes: u32,
}

impl Ladder {
    /// What outlasts this cannot be killed: it is stuck in the kernel, or has another user's rights.
    pub const LIMIT: Duration = Duration::from_secs(12);

    pub fn new(now: Instant) -> Ladder {
        Ladder {
            began: now,
            warned: BTreeSet::new(),
            pause: FIRST_PAUSE,
            next_pass: now,
            hard_passes: 0,
        }
    }

    pub fn next_pass(&self) -> Instant {
        self.next_pass
    }

    pub fn has_lasted(&self, span: Duration, now: Instant) -> bool {
        now.since(self.began) >= span
    }

    /// Whether to give up. Time alone cannot say: a process that was suspended has tried nothing.
    pub fn is_exhausted(&self, now: Instant) -> bool {
        self.has_lasted(Ladder::LIMIT, now) && self.hard_passes >= LEAST_HARD_PASSES
    }

    pub async fn press(&mut self, io: &Io, victims: &[Process], now: Instant) {
        let hard = self.has_lasted(TERM_GRACE, now);
        self.hard_passes += u32::from(hard);
        if hard {
            for victim in victims {
                io.mark(Mark::KillAfterGrace);
                process::signal(io, victim.id, &[Signal::Kill]).await;
            }
        } else {
            for victim in self.warn(victims) {
                process::signal(io, victim, &[Signal::Term, Signal::Continue]).await;
            }
        }
        self.next_pass = now + self.pause;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        if !hard && self.next_pass >= self.began + TERM_GRACE {
            (self.next_pass, self.pause) = (self.began + TERM_GRACE, FIRST_PAUSE);
        }
    }

    /// Those of `victims`, which come parents first, that are to get their SIGTERM now. What stems
    /// from a warned process is its way of cleaning up, and is spared for as long as that one lives.
    fn warn(&mut self, victims: &[Process]) -> Vec<Identity> {
        let warned = victims.iter().filter(|victim| self.warned.contains(&victim.id));
        let mut tidying: BTreeSet<Pid> = warned.map(|victim| victim.id.pid).collect();
        let mut due = Vec::new();
        for victim in victims {
            if tidying.contains(&victim.parent) {
                tidying.insert(victim.id.pid);
            } else if self.warned.insert(victim.id) {
                due.push(victim.id);
            }
        }
        due
    }

    /// One pass over the descendants of this process, a subreaper. Says whether it found any.
    pub async fn press_descendants(
        &mut self,
        io: &Io,
        me: Identity,
        spared: &[Pid],
        now: Instant,
    ) -> bool {
        let found = async {
            // If each keeper read every process, a thousand legs would cost a million reads.
            let table = Table::of(io, io.list_family().await?, me.started).await?;
            table.family(io, vec![table.get(me).ok_or(Errno::NO_PROCESS)?], spared).await
        };
        let Ok(mut family) = found.await else {
            self.press(io, &[], now).await;
            return true;
        };
        let own_session = family.remove(0).session;
        let found_any = !family.is_empty();
        for zombie in family.extract_if(.., |process| process.zombie) {
            // A process that keeps forking and exiting outruns any scan, but not a signal to its
            // group. Our own unreaped child keeps that group's number from being reused.
            let pins_group = zombie.parent == me.pid && zombie.session != own_session;
            if pins_group && self.has_lasted(TERM_GRACE, now) {
                let _ = io.signal_group(zombie.group, Signal::Kill).await;
            }
        }
        self.press(io, &family, now).await;
        found_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clean_up_is_spared_whole_until_its_starter_dies() {
        let mut ladder = Ladder::new(Instant(0));
        let mut pass = |pids_and_parents: &[(u32, u32)]| {
            let process = |&(pid, parent): &(u32, u32)| Process {
                id: Identity { pid: Pid(pid), started: 0 },
                parent: Pid(parent),
                group: Pid(2),
                session: Pid(2),
                zombie: false,
            };
            let victims: Vec<Process> = pids_and_parents.iter().map(process).collect();
            ladder.warn(&victims).iter().map(|id| id.pid.0).collect::<Vec<_>>()
        };
        assert_eq!(pass(&[(2, 1), (3, 2)]), [2, 3]);
        assert_eq!(pass(&[(2, 1), (4, 2), (5, 4)]), [0; 0]);
        assert_eq!(pass(&[(4, 1), (5, 4)]), [4, 5]);
    }
}
