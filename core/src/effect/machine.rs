//! Turns an `async fn` over [`Io`] into a state machine that a world steps by hand.
//!
//! There are no wakers: a protocol can only be waiting for a reply, or for another protocol that
//! has had one, and the world knows when it has given one.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::{Effect, Io, Reply};
use crate::mark::Marks;

/// Pairs a reply with the effect that asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(usize);

pub enum Step<T> {
    /// Perform this and pass its ticket to [`Machine::handle_reply`]. Effects that are outstanding
    /// together are independent, and may be performed in any order or at once.
    Perform(Ticket, Effect),
    /// Nothing more can happen until an outstanding effect is answered.
    Blocked,
    Done(T),
}

/// A running protocol. Dropping it is a kill: nothing more is asked of the world.
pub struct Machine<'a, T> {
    protocol: Pin<Box<dyn Future<Output = T> + 'a>>,
    mailbox: Rc<Mailbox>,
}

impl<'a, T> Machine<'a, T> {
    pub fn new(protocol: impl AsyncFnOnce(&Io) -> T + 'a) -> Self {
        let mailbox = Rc::new(Mailbox::default());
        let io = Io::new(Rc::clone(&mailbox));
        let protocol = Box::pin(async move { protocol(&io).await });
        mailbox.can_advance.set(true);
        Machine { protocol, mailbox }
    }

    /// Must not be called again after `Done`.
    pub fn poll_step(&mut self) -> Step<T> {
        while self.mailbox.can_advance.get() && self.mailbox.slots.borrow().asked.is_empty() {
            self.mailbox.can_advance.set(false);
            let mut context = Context::from_waker(Waker::noop());
            let polled = self.protocol.as_mut().poll(&mut context);
            // Those that were polled before a change have yet to see it.
            let has_changed = self.mailbox.can_advance.get();
            self.mailbox.answered.set(if has_changed {
                Awaited::CHANGE
            } else {
                Awaited::default()
            });
            if let Poll::Ready(output) = polled {
                return Step::Done(output);
            }
        }
        match self.mailbox.slots.borrow_mut().asked.pop_front() {
            Some((ticket, effect)) => Step::Perform(ticket, effect),
            None => Step::Blocked,
        }
    }

    pub fn handle_reply(&mut self, ticket: Ticket, reply: Reply) {
        self.mailbox.slots.borrow_mut().replies[ticket.0] = Some(reply);
        self.mailbox.wake(Awaited::reply(ticket));
    }

    /// The coverage marks passed so far.
    pub fn marks(&self) -> Marks {
        self.mailbox.marks.get()
    }
}

/// What could let a protocol go on. Tickets share its bits, which costs only a needless poll.
#[derive(Clone, Copy, Default)]
pub(super) struct Awaited(u64);

impl Awaited {
    pub const ANYTHING: Awaited = Awaited(u64::MAX);
    /// Of something that the machine's protocols share.
    pub const CHANGE: Awaited = Awaited(1 << 63);

    fn reply(ticket: Ticket) -> Awaited {
        Awaited(1 << (ticket.0 % 63))
    }

    fn and(self, other: Awaited) -> Awaited {
        Awaited(self.0 | other.0)
    }

    fn is_met_by(self, answered: Awaited) -> bool {
        self.0 == Awaited::ANYTHING.0 || self.0 & answered.0 != 0
    }
}

#[derive(Default)]
pub(super) struct Mailbox {
    slots: RefCell<Slots>,
    /// By the protocol that is being polled.
    awaited: Cell<Awaited>,
    /// Since the machine was last polled.
    answered: Cell<Awaited>,
    can_advance: Cell<bool>,
    pub(super) marks: Cell<Marks>,
}

#[derive(Default)]
struct Slots {
    asked: VecDeque<(Ticket, Effect)>,
    replies: Vec<Option<Reply>>,
    free: Vec<Ticket>,
}

impl Mailbox {
    /// The effect is posted now, not when the future is first polled.
    pub(super) fn post(&self, effect: Effect) -> impl Future<Output = Reply> {
        let mut slots = self.slots.borrow_mut();
        let ticket = slots.free.pop().unwrap_or_else(|| {
            slots.replies.push(None);
            Ticket(slots.replies.len() - 1)
        });
        slots.asked.push_back((ticket, effect));
        poll_fn(move |_| {
            let mut slots = self.slots.borrow_mut();
            let Some(reply) = slots.replies[ticket.0].take() else {
                return self.pending(Awaited::reply(ticket));
            };
            slots.free.push(ticket);
            Poll::Ready(reply)
        })
    }

    pub(super) fn pending<T>(&self, until: Awaited) -> Poll<T> {
        self.awaited.update(|awaited| awaited.and(until));
        Poll::Pending
    }

    pub(super) fn wake(&self, by: Awaited) {
        self.answered.update(|answered| answered.and(by));
        self.can_advance.set(true);
    }

    /// Polls one of several protocols, unless nothing that it `awaited` last time has come.
    pub(super) fn poll_if_due<T>(
        &self,
        awaited: &mut Awaited,
        poll: impl FnOnce() -> Poll<T>,
    ) -> Poll<T> {
        let (by_others, mut polled) = (self.awaited.take(), Poll::Pending);
        if awaited.is_met_by(self.answered.get()) {
            polled = poll();
            *awaited = self.awaited.get();
        }
        self.awaited.set(by_others.and(*awaited));
        polled
    }
}

/// Runs independent protocols, at most `width` at a time. Their outputs keep their order.
pub async fn concurrently<F: Future>(
    width: usize,
    protocols: impl IntoIterator<Item = F>,
) -> Vec<F::Output> {
    let mut queued = protocols.into_iter();
    let mut running: Vec<(usize, Pin<Box<F>>)> = Vec::new();
    let mut outputs = Vec::new();
    poll_fn(|context| {
        let mut next = 0;
        loop {
            if next == running.len() {
                let Some(protocol) = (next < width).then(|| queued.next()).flatten() else { break };
                running.push((outputs.len(), Box::pin(protocol)));
                outputs.push(None);
            }
            match running[next].1.as_mut().poll(context) {
                Poll::Ready(output) => outputs[running.remove(next).0] = Some(output),
                Poll::Pending => next += 1,
            }
        }
        if running.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    outputs.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::effect::Answer;

    #[test]
    fn concurrent_protocols_keep_their_order_and_their_width() {
        let mut machine =
            Machine::new(async |io| concurrently(2, (0..5).map(|_| io.random())).await);
        let (mut outstanding, mut asked) = (Vec::new(), 0);
        let outputs = loop {
            match machine.poll_step() {
                Step::Perform(ticket, _) => {
                    outstanding.push((ticket, asked));
                    asked += 1;
                    assert!(outstanding.len() <= 2);
                }
                // Newest first, so the first protocol is the last to finish.
                Step::Blocked => {
                    let (ticket, number) = outstanding.pop().unwrap();
                    machine.handle_reply(ticket, Ok(Answer::Number(number)));
                }
                Step::Done(outputs) => break outputs,
            }
        };
        assert_eq!(outputs, [0, 1, 2, 3, 4]);
    }
}
