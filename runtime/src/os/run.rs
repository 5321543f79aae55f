//! Steps a machine to its end on one thread.
//!
//! Effects that wait are put off while anything else can be done. Then those that wait for the disk
//! are made together, and all the rest share one `poll`.

use pinfold_core::effect::{Answer, Effect, Fd, Io, Machine, Step, Ticket};
use pinfold_core::time::Instant;

use super::exchange::Exchange;
use super::{Os, clock, errno, files};

struct Waiter {
    ticket: Ticket,
    fds: Vec<Fd>,
    until: Option<Instant>,
    /// What it is answered with, if not with what is ready.
    exchange: Option<Exchange>,
}

impl Os {
    pub fn run<T>(&mut self, protocol: impl AsyncFnOnce(&Io) -> T) -> T {
        let mut machine = Machine::new(protocol);
        let (mut for_disk, mut waiters) = (Vec::new(), Vec::new());
        loop {
            match machine.poll_step() {
                Step::Perform(ticket, effect @ (Effect::Sync(_) | Effect::Remove { .. })) => {
                    for_disk.push((ticket, effect));
                }
                Step::Perform(ticket, Effect::Wait { fds, until }) => {
                    waiters.push(Waiter { ticket, fds, until, exchange: None })
                }
                Step::Perform(ticket, Effect::Http(request)) => match self.begin(*request) {
                    Ok(begun) => {
                        let fds = vec![begun.ended];
                        waiters.push(Waiter { ticket, fds, until: None, exchange: Some(begun) });
                    }
                    Err(error) => machine.handle_reply(ticket, Err(errno(error))),
                },
                Step::Perform(ticket, effect) => machine.handle_reply(ticket, self.perform(effect)),
                Step::Blocked => {
                    assert!(
                        for_disk.len() + waiters.len() > 0,
                        "a protocol is waiting for nothing"
                    );
                    let may_block = for_disk.is_empty();
                    let replies = files::in_parallel(&for_disk, |(_, effect)| self.on_disk(effect));
                    for ((ticket, _), reply) in for_disk.drain(..).zip(replies) {
                        machine.handle_reply(ticket, reply.map_err(errno));
                    }
                    self.wake(&mut machine, &mut waiters, may_block);
                }
                Step::Done(output) => return output,
            }
        }
    }

    /// Answers every waiter that can be answered.
    fn wake<T>(
        &mut self,
        machine: &mut Machine<'_, T>,
        waiters: &mut Vec<Waiter>,
        may_block: bool,
    ) {
        if waiters.is_empty() {
            return;
        }
        let all: Vec<Fd> = waiters.iter().flat_map(|waiter| waiter.fds.iter().copied()).collect();
        let deadlines = waiters.iter().filter_map(|waiter| waiter.until);
        let until = if may_block { deadlines.min() } else { Some(Instant(0)) };
        let (polled, now) = (self.wait(&all, until).map_err(errno), clock::now());
        waiters.retain_mut(|waiter| {
            if let Ok(ready) = &polled {
                let is_due = waiter.until.is_some_and(|until| until <= now.instant);
                if !is_due && !waiter.fds.iter().any(|fd| ready.contains(fd)) {
                    return true;
                }
                waiter.fds.retain(|fd| ready.contains(fd));
            }
            let answer = match &waiter.exchange {
                Some(exchange) => self.finish(exchange),
                None => Answer::Ready { fds: std::mem::take(&mut waiter.fds), now },
            };
            machine.handle_reply(
                waiter.ticket,
                polled.as_ref().map(|_| answer).map_err(|&errno| errno),
            );
            false
        });
    }
}
