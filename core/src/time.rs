//! Two clocks: one to put in records, one to count deadlines on.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use jiff::Timestamp;
pub use jiff::civil::Date;

/// Milliseconds on the machine's monotonic clock. It means nothing after a reboot.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Instant(pub u64);

impl Instant {
    pub fn since(self, earlier: Instant) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Instant {
    type Output = Instant;

    fn add(self, span: Duration) -> Instant {
        Instant(self.0.saturating_add(u64::try_from(span.as_millis()).unwrap_or(u64::MAX)))
    }
}

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Now {
    /// To the millisecond. It may jump in either direction.
    pub wall: Timestamp,
    pub instant: Instant,
}

/// How long after `earlier` the wall clock read `later`; zero if it has been set back.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

/// The first moment of a day in UTC.
pub fn start_of(day: Date) -> Timestamp {
    jiff::tz::Offset::UTC.to_timestamp(day.into()).unwrap_or(Timestamp::MAX)
}
