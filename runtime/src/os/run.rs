//! Steps a machine to its end on one thread.
//!
//! Effects that wait are put off while anything else can be done. Then those that wait for the disk
//! are made together, and all the rest share one `poll`.

use pinfold_core::effect::{Answer, Effect, Fd, Io, Machine, Reply, Step, Ticket};
use pinfold_core::flight::Subject;
use pinfold_core::time::Instant;

use super::exchange::Exchange;
use super::{Moment, Observer, Os, clock, errno, files, observer};

/// A ticket, and the number by which the observer knows its effect.
#[derive(Clone, Copy)]
struct Asked(Ticket, u64);

struct Waiter {
    ticket: Asked,
    fds: Vec<Fd>,
    until: Option<Instant>,
    /// What it is answered with, if not with what is ready.
    exchange: Option<Exchange>,
}

/// A machine that cannot take a step or a reply without its observer's seeing it.
struct Observed<'a, T> {
    machine: Machine<'a, T>,
    observer: Observer,
    effects: u64,
}

impl<T> Observed<'_, T> {
    fn poll_step(&mut self) -> Step<T> {
        let step = self.machine.poll_step();
        (self.observer)(match &step {
            Step::Perform(_, effect) => Moment::Asked(effect),
            Step::Blocked => Moment::Blocked,
            Step::Done(_) => Moment::Done,
        });
        step
    }

    fn number(&mut self, ticket: Ticket) -> Asked {
        self.effects += 1;
        Asked(ticket, self.effects - 1)
    }

    fn handle_reply(&mut self, Asked(ticket, number): Asked, reply: Reply) {
        (self.observer)(Moment::Answered(number, &reply));
        self.machine.handle_reply(ticket, reply);
    }
}

impl Os {
    pub fn run<T>(&mut self, protocol: impl AsyncFnOnce(&Io) -> T) -> T {
        self.run_as(None, protocol)
    }

    /// `protocol` must be all that `subject` stands for, or its recording will not replay.
    pub fn run_as<T>(
        &mut self,
        subject: Option<&Subject>,
        protocol: impl AsyncFnOnce(&Io) -> T,
    ) -> T {
        let observer = self.watch.unwrap_or(observer::nobody)(subject);
        let mut machine = Observed { machine: Machine::new(protocol), observer, effects: 0 };
        let (mut for_disk, mut waiters) = (Vec::new(), Vec::new());
        loop {
            match machine.poll_step() {
                Step::Perform(ticket, effect) => match (machine.number(ticket), effect) {
                    (ticket, effect @ (Effect::Sync(_) | Effect::Remove { .. })) => {
                        for_disk.push((ticket, effect));
                    }
                    (ticket, Effect::Wait { fds, until }) => {
                        waiters.push(Waiter { ticket, fds, until, exchange: None })
                    }
                    (ticket, Effect::Http(request)) => match self.begin(*request) {
                        Ok(begun) => {
                            let fds = vec![begun.ended];
                            waiters.push(Waiter {
                                ticket,
                                fds,
                                until: None,
                                exchange: Some(begun),
                            });
                        }
                        Err(error) => machine.handle_reply(ticket, Err(errno(error))),
                    },
                    (ticket, effect) => machine.handle_reply(ticket, self.perform(effect)),
                },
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
        machine: &mut Observed<'_, T>,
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
