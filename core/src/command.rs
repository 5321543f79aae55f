//! Sees a short-lived helper program, such as git or a notifier, to its end.

use std::time::Duration;

use crate::effect::{Errno, Exit, Fd, Io, Launch, Pid, Reaped, Signal};
use crate::leg::TERM_GRACE;
use crate::time::Instant;

/// Of each stream. A program that prints more has failed.
const MAX_OUTPUT_BYTES: usize = 256 << 20;

pub struct Finished<const PIPES: usize> {
    /// `None` if it had to be killed.
    pub exit: Option<Exit>,
    pub outputs: [Vec<u8>; PIPES],
}

/// Gives its standard output, then its standard error.
pub async fn run(io: &Io, launch: Launch, timeout: Duration) -> Result<Finished<2>, Errno> {
    let (out, out_write) = io.pipe().await?;
    let mut open = vec![out, out_write];
    let finished = async {
        let (err, err_write) = io.pipe().await?;
        let spawned =
            io.spawn(Launch { stdout: Some(out_write), stderr: Some(err_write), ..launch }).await;
        io.close_all([out_write, err_write]).await;
        open = vec![out, err];
        finish(io, spawned?, [out, err], timeout).await
    }
    .await;
    io.close_all(open).await;
    finished
}

/// Reads `pipes` until `child` exits, and reaps it. Past the timeout its group is ended.
pub async fn finish<const PIPES: usize>(
    io: &Io,
    child: Pid,
    pipes: [Fd; PIPES],
    timeout: Duration,
) -> Result<Finished<PIPES>, Errno> {
    let pinned = io.pin(child).await?;
    let mut outputs = [const { Vec::new() }; PIPES];
    let mut reading = Vec::from(pipes);
    let mut deadline = io.now().await.instant + timeout;
    let mut signals = [Signal::Term, Signal::Kill].into_iter();
    let mut was_signalled = false;
    loop {
        let (ready, now) = io.wait([&reading[..], &[pinned]].concat(), Some(deadline)).await;
        for (pipe, output) in
            pipes.iter().zip(&mut outputs).filter(|(pipe, _)| ready.contains(pipe))
        {
            let more = io.read(*pipe, 64 << 10).await.unwrap_or_default();
            if more.is_empty() || output.len() > MAX_OUTPUT_BYTES {
                reading.retain(|open| open != pipe);
                deadline = if more.is_empty() { deadline } else { Instant(0) };
            }
            output.extend(more);
        }
        // Something that it started may hold the pipes open, so their end is not waited for.
        if ready == [pinned] {
            break;
        } else if now.instant >= deadline {
            let Some(signal) = signals.next() else { break };
            // Our unreaped child leads this group, so the number is still its own.
            let _ = io.signal_group(child, signal).await;
            let _ = io.signal(pinned, signal).await;
            (deadline, was_signalled) = (now.instant + TERM_GRACE, true);
        }
    }
    if was_signalled {
        let _ = io.signal_group(child, Signal::Kill).await;
    }
    io.close(pinned).await;
    let exit = match io.reap(Some(child)).await {
        Reaped::Child(_, exit) if !was_signalled => Some(exit),
        _ => None,
    };
    Ok(Finished { exit, outputs })
}
