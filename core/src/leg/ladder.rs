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
        // What a warned process starts is its way of cleaning up, and gets the rest of the grace.
        let tidying: BTreeSet<Pid> = (victims.iter())
            .filter(|victim| self.warned.contains(&victim.id))
            .map(|victim| victim.id.pid)
            .collect();
        for victim in victims {
            if hard {
                io.mark(Mark::KillAfterGrace);
                process::signal(io, victim.id, &[Signal::Kill]).await;
            } else if self.warned.insert(victim.id) && !tidying.contains(&victim.parent) {
                process::signal(io, victim.id, &[Signal::Term, Signal::Continue]).await;
            }
        }
        self.next_pass = now + self.pause;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        if !hard && self.next_pass >= self.began + TERM_GRACE {
            (self.next_pass, self.pause) = (self.began + TERM_GRACE, FIRST_PAUSE);
        }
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
            let table = Table::scan(io, me.started).await?;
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
