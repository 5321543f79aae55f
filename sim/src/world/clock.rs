//! Time, which moves only when it is told to.

use pinfold_core::time::{Instant, Now, Timestamp};

const WALL_AT_START_MS: i64 = 1_800_000_000_000;
const UPTIME_AT_START_MS: u64 = 1_000;
const TICK_MS: u64 = 10;

#[derive(Default)]
pub struct Clock {
    /// Since the simulation began, across reboots.
    pub elapsed_ms: u64,
    /// How far the wall clock has been set forward.
    pub skew_ms: i64,
    booted_ms: u64,
}

impl Clock {
    pub fn instant(&self) -> Instant {
        Instant(UPTIME_AT_START_MS + self.elapsed_ms - self.booted_ms)
    }

    pub fn now(&self) -> Now {
        let wall =
            Timestamp::from_millisecond(WALL_AT_START_MS + self.elapsed_ms as i64 + self.skew_ms);
        Now { wall: wall.expect("no simulation lasts for millennia"), instant: self.instant() }
    }

    /// What `elapsed_ms` will be at `instant`.
    pub fn elapsed_at(&self, instant: Instant) -> u64 {
        self.elapsed_ms.saturating_add(instant.0.saturating_sub(self.instant().0))
    }

    /// The unit of a process's start time.
    pub(super) fn ticks(&self) -> u64 {
        self.instant().0 / TICK_MS
    }

    pub(super) fn reboot(&mut self) {
        self.booted_ms = self.elapsed_ms;
    }
}
