//! The dialect and the fake in one process, on a clock that jumps to whatever is waited for.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use pinfold::os::Os;
use pinfold_core::effect::{
    Answer, Effect, Fd, HttpRequest, Io, Machine, Reaped, Signal, Step, Ticket,
};
use pinfold_core::forge::IssueNumber;
use pinfold_core::forge::hosted::{Dialect, Hosted, MergeMethod, Remote};
use pinfold_core::repo::Sha;
use pinfold_core::time::{Instant, Now, Timestamp};

use super::fake::{GitHub, Request, WRITER};

pub const FIND: &str = "pinfold-find";
pub const PLAN: &str = "pinfold-plan";
pub const CHECKS_GRACE: Duration = Duration::from_secs(20);
/// Every call takes this long.
const LATENCY: Duration = Duration::from_millis(100);
/// Stands for the descriptor of a driver's signals.
const SIGNALS: Fd = Fd(i32::MAX);

type Waiter = (Ticket, Vec<Fd>, Option<Instant>);

pub struct Bench {
    pub forge: Hosted,
    /// The reply to the next request with this method is lost, after it has been acted on.
    pub lose: Cell<Option<&'static str>>,
    /// When a driver gets SIGTERM.
    pub stop_at: Cell<Option<Instant>>,
    hub: Arc<Mutex<GitHub>>,
    began: Timestamp,
    instant: Cell<Instant>,
}

fn forge_at(url: String, checks_grace: Duration) -> Hosted {
    Hosted::new(Remote {
        dialect: Dialect::GitHub,
        url,
        repo: super::fake::REPO.into(),
        base: "main".into(),
        merge_method: MergeMethod::Merge,
        checks_grace,
        settle_time: Duration::from_secs(25),
    })
}

impl Bench {
    pub fn new() -> Bench {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        Bench::on(Arc::new(Mutex::new(GitHub::new("https://forge.example.invalid", now))))
    }

    pub fn on(hub: Arc<Mutex<GitHub>>) -> Bench {
        let (url, began) = hub.lock().map(|hub| (hub.url.clone(), hub.now)).unwrap();
        let forge = forge_at(url, CHECKS_GRACE);
        let (lose, stop_at, instant) = Default::default();
        Bench { forge, lose, stop_at, hub, began, instant }
    }

    pub fn forge_without_grace(&self) -> Hosted {
        forge_at(self.hub().url.clone(), Duration::ZERO)
    }

    pub fn now(&self) -> Now {
        let instant = self.instant.get();
        Now { wall: self.began + instant.since(Instant(0)), instant }
    }

    pub fn pass(&self, time: Duration) {
        self.instant.update(|instant| instant + time);
    }

    pub fn pass_seconds(&self, seconds: u64) {
        self.pass(Duration::from_secs(seconds));
    }

    pub fn hub(&self) -> MutexGuard<'_, GitHub> {
        let mut hub = self.hub.lock().unwrap();
        hub.now = self.now().wall;
        hub
    }

    /// An issue by `author`, which a writer then labels.
    pub fn labelled(&self, author: &str) -> IssueNumber {
        let number = self.hub().file(author, "A title", "A body");
        self.hub().label(WRITER, number, FIND);
        IssueNumber(number)
    }

    pub fn commit(&self, branch: &str) -> Sha {
        self.hub().commits.commit(branch, None).try_into().unwrap()
    }

    /// The statuses of the replies that `act` gets.
    pub fn statuses_of(&self, act: impl FnOnce()) -> Vec<u16> {
        let before = self.hub().log.len();
        act();
        self.hub().log[before..].iter().map(|exchange| exchange.response.status).collect()
    }

    /// Files and children are real. Time passes only in a call, or when there is nothing to wait for.
    pub fn run<T>(&self, protocol: impl AsyncFnOnce(&Io) -> T) -> T {
        let (mut os, mut machine) = (Os::new(), Machine::new(protocol));
        let (mut waiters, mut children) = (Vec::new(), 0);
        loop {
            let (ticket, effect) = match machine.poll_step() {
                Step::Perform(ticket, effect) => (ticket, effect),
                Step::Done(output) => return output,
                Step::Blocked => {
                    let (ticket, fds) = self.wake(&mut os, &mut waiters, children > 0);
                    machine.handle_reply(ticket, Ok(Answer::Ready { fds, now: self.now() }));
                    continue;
                }
            };
            let reply = match effect {
                Effect::Wait { fds, until } => {
                    waiters.push((ticket, fds, until));
                    continue;
                }
                Effect::Now => Ok(Answer::Time(self.now())),
                Effect::Http(request) => Ok(self.exchange(&request)),
                // This process's signals, and its other children, belong to the other tests.
                Effect::Supervise => Ok(Answer::Fd(SIGNALS)),
                Effect::Close(SIGNALS) => Ok(Answer::Done),
                Effect::TakeSignals(_) => Ok(Answer::Signals(vec![Signal::Term])),
                Effect::Reap(None) => Ok(Answer::Reaped(Reaped::NoChildren)),
                effect => {
                    let spawns = matches!(effect, Effect::Spawn(_));
                    let reply = os.perform(effect);
                    children += i32::from(spawns && reply.is_ok());
                    children -= i32::from(matches!(reply, Ok(Answer::Reaped(Reaped::Child(..)))));
                    reply
                }
            };
            machine.handle_reply(ticket, reply);
        }
    }

    fn exchange(&self, request: &HttpRequest) -> Answer {
        self.pass(LATENCY);
        let mut hub = self.hub();
        let request = Request::with_token(request, &hub.url);
        let response = hub.handle(&request, self.now().wall);
        if self.lose.get() == Some(&request.method) {
            self.lose.set(None);
            return Answer::Http(Err("the connection was reset".into()));
        }
        Answer::Http(Ok(response))
    }

    /// Gives one waiter, and its descriptors that are ready.
    fn wake(
        &self,
        os: &mut Os,
        waiters: &mut Vec<Waiter>,
        has_children: bool,
    ) -> (Ticket, Vec<Fd>) {
        let fds = waiters.iter().flat_map(|(_, fds, _)| fds.clone()).filter(|&fd| fd != SIGNALS);
        let wait =
            Effect::Wait { fds: fds.collect(), until: (!has_children).then_some(Instant(0)) };
        let Ok(Answer::Ready { fds: mut ready, .. }) = os.perform(wait) else {
            panic!("cannot wait")
        };
        if ready.is_empty() {
            let next = waiters.iter().filter_map(|waiter| waiter.2).chain(self.stop_at.get()).min();
            self.instant.update(|now| now.max(next.expect("something to wait for")));
            if self.stop_at.get().is_some_and(|stop| stop == next.unwrap()) {
                self.stop_at.set(None);
                ready.push(SIGNALS);
            }
        }
        let is_woken = |(_, fds, until): &Waiter| {
            fds.iter().any(|fd| ready.contains(fd))
                || until.is_some_and(|until| until <= self.instant.get())
        };
        let (ticket, mut fds, _) = waiters.remove(waiters.iter().position(is_woken).unwrap());
        fds.retain(|fd| ready.contains(fd));
        (ticket, fds)
    }
}
