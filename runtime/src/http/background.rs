//! The one thread on which sockets are served. A process that uses none never starts it.

use std::sync::{Mutex, PoisonError};
use std::{future, io, thread};

use nix::sys::signal::{SigSet, SigmaskHow};
use tokio::runtime::{Builder, Handle};

pub fn background() -> io::Result<Handle> {
    static STARTED: Mutex<Option<Handle>> = Mutex::new(None);
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(handle) = &*started {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_io().enable_time().build()?;
    let handle = runtime.handle().clone();
    // A signal goes to any thread that does not block it, and would then miss the driver's
    // signalfd. The new thread is born with this mask, and hands it on to those that it starts.
    let usual = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let spawned = thread::Builder::new()
        .name("pinfold-http".to_owned())
        .spawn(move || runtime.block_on(future::pending::<()>()));
    usual.thread_set_mask()?;
    spawned?;
    Ok(started.insert(handle).clone())
}
