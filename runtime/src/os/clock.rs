//! Time, waiting and randomness.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use pinfold_core::effect::Fd;
use pinfold_core::time::{Instant, Now, Timestamp};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::rand::{GetRandomFlags, getrandom};
use rustix::time::{ClockId, clock_gettime};

fn monotonic() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().expect("the monotonic clock is not negative")
}

pub fn now() -> Now {
    let wall = Timestamp::now();
    Now {
        wall: Timestamp::from_millisecond(wall.as_millisecond()).unwrap_or(wall),
        instant: Instant(0) + monotonic(),
    }
}

pub fn wait(fds: &[BorrowedFd<'_>], until: Option<Instant>) -> io::Result<Vec<Fd>> {
    let mut polled: Vec<PollFd<'_>> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    retry_on_intr(|| {
        let left = until.map(|until| Duration::from_millis(until.0).saturating_sub(monotonic()));
        poll(&mut polled, left.and_then(|left| left.try_into().ok()).as_ref())
    })?;
    let ready = fds.iter().zip(&polled).filter(|(_, polled)| !polled.revents().is_empty());
    Ok(ready.map(|(fd, _)| Fd(fd.as_raw_fd())).collect())
}

pub fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
