//! The driver's main loop: poll the forge, hand out turns, sleep.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::attendant::Attendant;
use super::board::{self, Board, Outcome};
use super::config::{Config, ExecutionRuntime};
use super::ledger::FAILURES_BEFORE_PARKING;
use super::project::{Incarnation, News, Setting};
use super::state::Stage;
use super::turn::{self, Call};
use super::{book, dispatch};
use crate::effect::{Fd, Io, Reaped, Tasks};
use crate::error::Context;
use crate::forge::{Forge, IssueNumber};
use crate::leg::process;
use crate::repo::Repo;
use crate::time::{self, Instant, Now};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Forever,
    /// Until every issue has ended or waits for a person.
    UntilIdle,
}

/// How things stood when the driver returned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Driven {
    /// Issues with a damaged ledger, or on which the forge, git or the disk keeps failing.
    pub failing: Vec<IssueNumber>,
    /// Why issues that are ready could not be started.
    pub held_up: Option<String>,
}

/// The whole life of a driver. The first SIGTERM or SIGINT lets running jobs finish, and the
/// second stops them.
pub async fn drive<F: Forge, R: Repo>(
    io: &Io,
    setting: &Setting<'_, F, R>,
    mode: Mode,
) -> Result<Driven> {
    let Setting { project, audience, .. } = *setting;
    let source = project.read_settings(io).await?;
    let config = Config::parse(&project.config_path(), &source)?;
    dispatch::check_phases(io, setting.caller, project, &config).await?;
    let (state_dir, epoch) = project.take_over(io).await?;
    let mut open = vec![state_dir];
    let driven = async {
        let signals = io.supervise().await.doing("catch signals")?;
        open.push(signals);
        let (bell, bell_pull) = io.pipe().await.doing("make a pipe")?;
        open.extend([bell, bell_pull]);
        let (abort, abort_pull) = io.pipe().await.doing("make a pipe")?;
        open.extend([abort, abort_pull]);
        let me = process::identify_self(io).await.doing("identify the driver")?;
        let is_directed = config.execution_runtime == ExecutionRuntime::FableDirector;
        audience.hear(News::Began { process: me, epoch, has_director: is_directed });
        let config = Rc::new(config);
        let life = Incarnation {
            io,
            project,
            audience,
            me,
            epoch,
            state_dir,
            latest_settings: RefCell::new((source.clone(), Ok(Rc::clone(&config)))),
            config: RefCell::new(config),
            stopping: Cell::new(false),
            abort,
            status_settles: RefCell::default(),
            attendant: is_directed.then(Attendant::default),
        };
        let (finished, tasks) = (RefCell::default(), Tasks::default());
        let wires = Wires { signals, bell, bell_pull, abort_pull };
        let allocator = Allocator::new(&life, setting, &tasks, &finished, wires, source);
        let running = async {
            let driven = allocator.run(mode).await;
            life.stopping.set(true);
            life.attendant.iter().for_each(|attendant| attendant.dismiss(io));
            driven
        };
        tasks.beside(io, running).await
    }
    .await;
    io.close_all(open).await;
    driven
}

#[derive(Clone, Copy)]
struct Wires {
    signals: Fd,
    /// A turn writes a byte when it ends.
    bell: Fd,
    bell_pull: Fd,
    abort_pull: Fd,
}

struct Allocator<'t, 'a, F, R> {
    io: &'a Io,
    life: &'a Incarnation<'a>,
    setting: &'a Setting<'a, F, R>,
    tasks: &'t Tasks<'a>,
    finished: &'a RefCell<Vec<(IssueNumber, Outcome)>>,
    wires: Wires,
    board: Board,
    labels: [String; 5],
    settings_source: Vec<u8>,
    next_poll: Instant,
    poll_failures: u32,
    /// No turn has ended since the last list, so that list has whatever those turns led to.
    list_is_current: bool,
    held_up: Option<String>,
}

impl<'t, 'a, F: Forge, R: Repo> Allocator<'t, 'a, F, R> {
    fn new(
        life: &'a Incarnation<'a>,
        setting: &'a Setting<'a, F, R>,
        tasks: &'t Tasks<'a>,
        finished: &'a RefCell<Vec<(IssueNumber, Outcome)>>,
        wires: Wires,
        settings_source: Vec<u8>,
    ) -> Self {
        Allocator {
            io: life.io,
            life,
            setting,
            tasks,
            finished,
            wires,
            board: Board::default(),
            labels: Stage::ALL.map(|stage| stage.label(&life.config().label_prefix)),
            settings_source,
            next_poll: Instant(0),
            poll_failures: 0,
            list_is_current: false,
            held_up: None,
        }
    }

    async fn run(mut self, mode: Mode) -> Result<Driven> {
        self.boot().await?;
        if let Some(attendant) = &self.life.attendant {
            self.tasks.spawn(attendant.attend(self.life, self.setting, self.wires.bell_pull));
        }
        let mut until = Some(Instant(0));
        loop {
            let now = self.sleep(until).await;
            if self.life.stopping.get() {
                if !self.is_busy() {
                    break;
                }
                until = None;
                continue;
            }
            if now.instant >= self.next_poll.max(self.board.quiet_until) {
                match self.poll(now.instant).await {
                    Err(error)
                        if mode == Mode::UntilIdle
                            && self.poll_failures >= FAILURES_BEFORE_PARKING
                            && !self.board.has_turns() =>
                    {
                        return Err(error);
                    }
                    polled => {
                        polled.unwrap_or_else(|error| self.life.audience.hear(News::Driver(&error)))
                    }
                }
                // A stop, or the end of a turn, may have come meanwhile.
                until = Some(Instant(0));
                continue;
            }
            let (needs_person, resumes) = self.hand_out_turns(now, mode).await;
            let is_idle = || self.board.is_at_rest(needs_person, now.instant) && !self.is_busy();
            if mode == Mode::UntilIdle && is_idle() {
                if self.list_is_current {
                    break;
                } else if self.poll_failures == 0 {
                    self.next_poll = now.instant;
                }
            }
            let wakes = [Some(self.next_poll), self.board.next_due(now.instant), resumes];
            until =
                wakes.into_iter().flatten().min().map(|until| until.max(self.board.quiet_until));
        }
        Ok(Driven { failing: self.board.failing(), held_up: self.held_up })
    }

    /// Issues come from the ledgers as well as from labels, since one may have lost every label.
    async fn boot(&mut self) -> Result<()> {
        let Setting { project, forge, repo, .. } = *self.setting;
        let io = self.io;
        forge.prepare(io, &self.labels).await?;
        repo.prepare(io).await?;
        let now = io.now().await.instant;
        for number in project.issues(io).await? {
            match book::read_ledger(io, project, number).await {
                Ok(Some(ledger)) => {
                    // The last driver's write may still be on its way.
                    let due =
                        if ledger.has_write_in_doubt() { now + forge.settle_time() } else { now };
                    self.board.inherit(&ledger, self.life.epoch, due);
                }
                Ok(None) => {}
                Err(error) if error.kind == ErrorKind::InvalidInput => {
                    self.board.watch(number, now)
                }
                // Without every ledger, the day's spend would be a guess.
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.board.has_turns() || self.life.director_is_busy()
    }

    /// Waits for `until`, a stop or the end of a turn. Most wakes are only a child's exit, which
    /// is not worth a pass over every issue.
    async fn sleep(&mut self, until: Option<Instant>) -> Now {
        loop {
            let (has_news, now) = self.wake(until).await;
            if has_news || until.is_some_and(|until| until <= now.instant) {
                return now;
            }
        }
    }

    /// Says whether it has taken in a stop or a bell.
    async fn wake(&mut self, until: Option<Instant>) -> (bool, Now) {
        let (io, Wires { signals, bell, abort_pull, .. }) = (self.io, self.wires);
        let (ready, now) = io.wait(vec![signals, bell], until).await;
        let is_told_to_stop = ready.contains(&signals) && io.told_to_stop(signals).await;
        if is_told_to_stop {
            let said = if self.life.stopping.replace(true) {
                let _ = io.write(abort_pull, vec![1]).await;
                "stopping the running jobs"
            } else {
                self.life.audience.hear(News::Stopping);
                "starting nothing more, and waiting for the running jobs; signal again to stop them"
            };
            self.life.audience.hear(News::Driver(&Error::unavailable(said)));
        }
        if ready.contains(&bell) {
            let _ = io.read(bell, 4096).await;
        }
        let finished = self.finished.take();
        let has_news = is_told_to_stop || ready.contains(&bell) || !finished.is_empty();
        for (number, outcome) in finished {
            self.list_is_current = false;
            if let Some(error) =
                self.board.take_outcome(number, outcome, self.life.epoch, now.instant)
            {
                self.life.audience.hear(News::Issue(number, &error));
            }
        }
        // Turns reap their own children. These are the orphans of a job's runner that was killed.
        if !self.is_busy() {
            while let Reaped::Child(..) = io.reap(None).await {}
        }
        (has_news, now)
    }

    async fn poll(&mut self, now: Instant) -> Result<()> {
        self.reload_settings(now).await;
        let listed = self.setting.forge.list(self.io, &self.labels).await;
        let now = self.io.now().await.instant;
        let period = self.life.config().forge.poll;
        match listed {
            Ok(listed) => {
                self.board.take_list(listed, now);
                (self.next_poll, self.poll_failures, self.list_is_current) =
                    (now + period, 0, true);
                Ok(())
            }
            Err(error) => {
                match error.detail.retry_after_seconds {
                    Some(seconds) => {
                        self.board.quiet_until = now + Duration::from_secs(seconds.max(1))
                    }
                    None => self.poll_failures += 1,
                }
                self.next_poll = now
                    + board::backoff(self.poll_failures.min(FAILURES_BEFORE_PARKING - 1))
                        .max(period);
                Err(error)
            }
        }
    }

    /// A bad edit is reported once, and the last good settings stay in force.
    async fn reload_settings(&mut self, now: Instant) {
        let (project, old) = (self.life.project, self.life.config());
        let Ok(source) = project.read_settings(self.io).await else { return };
        // An editor may have truncated the file and not yet written it.
        if source == self.settings_source || source.is_empty() {
            return;
        }
        let parsed = self.life.parse_settings(&source).and_then(|new| {
            let same = (&new.forge, &new.label_prefix) == (&old.forge, &old.label_prefix);
            same.then_some(new).ok_or_else(|| {
                Error::invalid("[forge] or label_prefix has changed, which takes a restart")
            })
        });
        self.settings_source = source;
        match parsed {
            Ok(new) => {
                let is_wanted = new.execution_runtime == ExecutionRuntime::FableDirector;
                if is_wanted && self.life.attendant.is_none() {
                    let said = Error::invalid("the director starts when the driver is restarted");
                    self.life.audience.hear(News::Driver(&said));
                }
                self.life.config.replace(new);
                self.board.look_at_waiting(now);
            }
            Err(error) => self.life.audience.hear(News::Driver(&error)),
        }
    }

    /// Gives whether jobs are held up until a person acts, and when a pause ends.
    async fn hand_out_turns(&mut self, now: Now, mode: Mode) -> (bool, Option<Instant>) {
        if now.instant < self.board.quiet_until {
            return (false, None);
        }
        let config = self.life.config();
        let spent = self.board.spent_today(now);
        let pause = self.board.pause(now);
        let held_up = config.budget.hold_up(pause, spent);
        let needs_person = pause.map_or(held_up.is_some(), |pause| pause.needs_person.is_some());
        let resumes = pause.map(|pause| now.instant + time::between(now.wall, pause.until));
        // Routine looks never run out, so they must not be all that keeps the driver from its end.
        let does_routine =
            mode == Mode::Forever || !self.board.is_at_rest(needs_person, now.instant);
        let mut calls = self.board.call_looks(now.instant, does_routine);
        if held_up.is_none() && self.board.has_work() {
            calls.extend(self.board.call_jobs(&config.policy, now, self.io.random().await));
        }
        calls.into_iter().for_each(|call| self.spawn(call));
        let held_up = held_up.filter(|_| self.board.has_work());
        if let Some(why) = held_up.as_ref().filter(|_| held_up != self.held_up) {
            self.life.audience.hear(News::Driver(&Error::unavailable(why)));
        }
        self.held_up = held_up;
        (needs_person, resumes)
    }

    fn spawn(&self, call: Call) {
        let Allocator { io, life, setting, finished, wires, .. } = *self;
        self.tasks.spawn(async move {
            let outcome = turn::take(life, setting, call).await;
            finished.borrow_mut().push((call.number, outcome));
            let _ = io.write(wires.bell_pull, vec![1]).await;
        });
    }
}
