//! Where the driver meets the director. Boundaries go one way, and nothing comes back.
//!
//! The director works beside the allocator, on one lane for each issue, so a slow or failing one
//! holds up nothing. Only where a canary is armed does an issue wait for its lane, with its permit.

mod host;
pub mod store;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};

use super::config::Config;
use super::project::{Incarnation, News, Project, Setting};
use super::turn::Turn;
use crate::Result;
use crate::director::{Boundary, BoundaryKey, Decline, Director, Tidings};
use crate::effect::{Fd, Io, Tasks};
use crate::forge::{Forge, IssueNumber};
use crate::repo::{Repo, Sha};
use crate::round::load::Caller;
use crate::sandbox::{self, evidence};

/// Past this many, an issue's oldest boundary is dropped.
const MAX_QUEUED: usize = 8;

/// Whether a driver could attach its director now. Gives the CLI's version.
pub async fn check(io: &Io, caller: &Caller, project: &Project, config: &Config) -> Result<String> {
    for number in project.directed_issues(io).await? {
        store::read_record(io, project, number).await?;
    }
    let evidence = evidence::read(io, &project.evidence).await?;
    sandbox::preflight(io, caller, &evidence, &config.dials.upstream).await?;
    Ok(evidence.agent_cli_version)
}

#[derive(Default)]
pub(super) struct Attendant {
    /// An issue is here for as long as its lane runs.
    lanes: RefCell<BTreeMap<IssueNumber, VecDeque<Boundary>>>,
    unserved: RefCell<VecDeque<IssueNumber>>,
    announced: RefCell<BTreeMap<IssueNumber, BoundaryKey>>,
    has_booted: Cell<bool>,
    is_dismissed: Cell<bool>,
}

impl Attendant {
    pub fn is_busy(&self) -> bool {
        !self.has_booted.get() || !self.lanes.borrow().is_empty()
    }

    pub fn dismiss(&self, io: &Io) {
        self.is_dismissed.set(true);
        io.poll_again();
    }

    /// The director's whole life. It writes a byte to `bell` whenever it may have become idle.
    pub async fn attend<F: Forge, R: Repo>(
        &self,
        life: &Incarnation<'_>,
        setting: &Setting<'_, F, R>,
        bell: Fd,
    ) {
        let (io, director) = (life.io, Director::new(host::Post::new(life, setting)));
        director.boot().await;
        self.has_booted.set(true);
        let _ = io.write(bell, vec![1]).await;
        let serve = async |issue| {
            while let Some(boundary) = self.next_of(issue) {
                director.observe(&boundary).await;
            }
            io.poll_again();
            let _ = io.write(bell, vec![1]).await;
        };
        let lanes = Tasks::default();
        let opening = async {
            while let Some(issue) = self.next_lane(io).await {
                lanes.spawn(serve(issue));
            }
        };
        lanes.beside(io, opening).await;
    }

    async fn next_lane(&self, io: &Io) -> Option<IssueNumber> {
        io.until(|| self.is_dismissed.get() || !self.unserved.borrow().is_empty()).await;
        self.unserved.borrow_mut().pop_front()
    }

    fn next_of(&self, issue: IssueNumber) -> Option<Boundary> {
        let mut lanes = self.lanes.borrow_mut();
        let next = lanes.get_mut(&issue)?.pop_front();
        if next.is_none() {
            lanes.remove(&issue);
        }
        next
    }

    /// Says whether the boundary is new.
    fn announce(&self, boundary: Boundary, decline: impl Fn(Decline)) -> bool {
        let (issue, key) = (boundary.ledger.number, boundary.key());
        if self.announced.borrow_mut().insert(issue, key) == Some(key) {
            return false;
        } else if !boundary.is_worth_a_turn() {
            decline(Decline::NotABoundary);
            return false;
        }
        let mut lanes = self.lanes.borrow_mut();
        let lane = lanes.entry(issue).or_insert_with(|| {
            self.unserved.borrow_mut().push_back(issue);
            VecDeque::new()
        });
        // An issue that waits does so for one boundary, and not for a backlog.
        let room = if boundary.is_held { 0 } else { MAX_QUEUED - 1 };
        lane.drain(..lane.len().saturating_sub(room)).for_each(|_| decline(Decline::Overtaken));
        lane.push_back(boundary);
        true
    }
}

impl<F: Forge, R: Repo> Turn<'_, F, R> {
    /// Shows the director where the issue stands. `start` is what is checked out for the agent that
    /// is about to run. Says whether the issue has waited, and so has to be read again.
    pub(super) async fn show_director(&mut self, start: Option<&Sha>) -> Result<bool> {
        let Some(attendant) = &self.life.attendant else { return Ok(false) };
        let phase = self.book.state().phase();
        let is_held = phase.is_some_and(|phase| self.config.dials.covers(phase));
        if is_held {
            self.book.save().await?;
        }
        let label = self.book.stage.label(&self.config.label_prefix);
        let boundary =
            Boundary { ledger: self.book.clone(), label, start: start.cloned(), is_held };
        let decline = |why| self.life.audience.hear(News::Director(Tidings::Declined(why)));
        let waits = attendant.announce(boundary, decline) && is_held;
        if self.book.state().has_ended() {
            attendant.announced.borrow_mut().remove(&self.book.number);
        }
        self.io.poll_again();
        if waits {
            self.io.until(|| !attendant.lanes.borrow().contains_key(&self.book.number)).await;
        }
        Ok(waits)
    }
}
