//! Several long-lived protocols inside one machine. Only one of them runs at a time, and only
//! between its effects, so what they share needs no more than a `RefCell`.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use super::Io;
use super::machine::Awaited;

type Task<'a> = (Awaited, Pin<Box<dyn Future<Output = ()> + 'a>>);

#[derive(Default)]
pub struct Tasks<'a> {
    running: RefCell<Vec<Task<'a>>>,
    spawned: RefCell<Vec<Task<'a>>>,
}

impl<'a> Tasks<'a> {
    pub fn spawn(&self, task: impl Future<Output = ()> + 'a) {
        self.spawned.borrow_mut().push((Awaited::ANYTHING, Box::pin(task)));
    }

    /// Runs `main` with the tasks beside it, and returns when all have finished.
    pub async fn beside<T>(&self, io: &Io, main: impl Future<Output = T>) -> T {
        let (mut main, mut awaited, mut output) = (pin!(main), Awaited::ANYTHING, None);
        poll_fn(|context| {
            if output.is_none()
                && let Poll::Ready(done) =
                    io.mailbox.poll_if_due(&mut awaited, || main.as_mut().poll(context))
            {
                output = Some(done);
            }
            let mut running = self.running.borrow_mut();
            running.append(&mut self.spawned.borrow_mut());
            running.retain_mut(|(awaited, task)| {
                io.mailbox.poll_if_due(awaited, || task.as_mut().poll(context)).is_pending()
            });
            output.take_if(|_| running.is_empty()).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Lets one protocol of a machine at a time through a sequence of effects.
#[derive(Default)]
pub struct Turnstile {
    taken: Cell<bool>,
}

impl Turnstile {
    pub async fn pass<T>(&self, io: &Io, body: impl Future<Output = T>) -> T {
        io.until(|| !self.taken.replace(true)).await;
        let output = body.await;
        self.taken.set(false);
        io.poll_again();
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::effect::{Answer, Machine, Step};

    #[test]
    fn tasks_take_a_turnstile_in_turn_and_none_is_forgotten() {
        let mut machine = Machine::new(async |io| {
            let (turnstile, log) = (Turnstile::default(), RefCell::new(String::new()));
            let visit = async |name: char| {
                let inside = async {
                    log.borrow_mut().push(name);
                    io.random().await;
                    log.borrow_mut().push(name);
                };
                turnstile.pass(io, inside).await;
            };
            let tasks = Tasks::default();
            // The first is held up, so it waits on one that is polled after it.
            tasks.spawn(async {
                io.random().await;
                visit('a').await;
            });
            tasks.spawn(visit('b'));
            tasks.beside(io, async {}).await;
            drop(tasks);
            log.into_inner()
        });
        let mut outstanding = std::collections::VecDeque::new();
        let log = loop {
            match machine.poll_step() {
                Step::Perform(ticket, _) => outstanding.push_back(ticket),
                Step::Blocked => {
                    machine.handle_reply(outstanding.pop_front().unwrap(), Ok(Answer::Number(0)));
                }
                Step::Done(log) => break log,
            }
        };
        assert_eq!(log, "bbaa");
    }
}
