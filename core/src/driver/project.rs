//! What one driver works with, and what all its turns share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::attendant::Attendant;
use super::config::{self, Config};
use super::ledger::Epoch;
use super::timeline::Entry;
use crate::director::Tidings;
use crate::durable;
use crate::effect::{Errno, Fd, Identity, Io};
use crate::error::Context;
use crate::forge::IssueNumber;
use crate::round::Home;
use crate::round::load::Caller;
use crate::time::Instant;
use crate::{Error, ErrorKind, Result};

pub(super) const ISSUES: &str = "issues";
const EPOCH: &str = "epoch.json";
/// Of the state directory's layout.
const FORMAT: u32 = 1;
/// A child of a driver that has just died holds the lock until it calls exec.
const LOCK_TRIES: usize = 10;
const LOCK_RETRY: Duration = Duration::from_millis(50);

/// Its paths are absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Project {
    /// The operator's checkout. Settings, prompts and profiles come from here and nowhere else.
    pub root: String,
    pub state_dir: String,
    /// The file that `pinfold probe` writes.
    pub evidence: String,
}

impl Project {
    pub fn config_path(&self) -> String {
        path!("{}/{}", self.root, config::FILE_NAME)
    }

    pub fn issue_dir(&self, number: IssueNumber) -> String {
        path!("{}/{ISSUES}/{number}", self.state_dir)
    }

    /// Each of an issue's jobs is a run of one leg, kept here.
    pub fn jobs(&self, number: IssueNumber) -> Home {
        Home { path: self.issue_dir(number) }
    }

    /// The issues that have a directory.
    pub async fn issues(&self, io: &Io) -> Result<Vec<IssueNumber>> {
        self.numbers_in(io, ISSUES).await
    }

    pub(super) async fn numbers_in(&self, io: &Io, dir: &str) -> Result<Vec<IssueNumber>> {
        let path = path!("{}/{dir}", self.state_dir);
        let names = durable::list_if_present(io, &path).await.doing(format_args!("list {path}"))?;
        let numbers = names.iter().filter_map(|name| name.to_str()?.parse().ok());
        let mut numbers: Vec<IssueNumber> = numbers.map(IssueNumber).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub async fn read_settings(&self, io: &Io) -> Result<Vec<u8>> {
        let path = self.config_path();
        durable::read_file(io, Fd::ROOT, &path, config::MAX_BYTES)
            .await
            .doing(format_args!("read {path}"))
    }

    /// Makes this process the project's one driver, until the descriptor is closed. The lock is
    /// on the directory, which cannot be unlinked from under it as a file could.
    pub(super) async fn take_over(&self, io: &Io) -> Result<(Fd, Epoch)> {
        let path = &self.state_dir;
        let dir = durable::ensure_dir(io, path).await.doing(format_args!("create {path}"))?;
        let epoch = async {
            lock(io, dir).await?;
            let epoch = Epoch(read_epoch(io, dir).await?.0 + 1);
            let stamp = durable::encode_line(&Stamp { format: FORMAT, epoch });
            durable::replace(io, dir, EPOCH, stamp).await.doing("record the epoch")?;
            Ok(epoch)
        };
        match epoch.await {
            Ok(epoch) => Ok((dir, epoch)),
            Err(error) => io.with(dir, async { Err(error) }).await,
        }
    }
}

async fn lock(io: &Io, dir: Fd) -> Result<()> {
    if durable::lock_within(io, dir, LOCK_TRIES, LOCK_RETRY)
        .await
        .doing("lock the project's state")?
    {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Conflict, "another driver is working on this project")
        .hint("stop it first; SIGTERM lets it finish its running jobs"))
}

#[derive(Serialize, Deserialize)]
struct Stamp {
    format: u32,
    epoch: Epoch,
}

pub(super) async fn read_epoch(io: &Io, dir: Fd) -> Result<Epoch> {
    let bytes = match durable::read_file(io, dir, EPOCH, 4096).await {
        Err(Errno::NOT_FOUND) => return Ok(Epoch::default()),
        read => read.doing("read the epoch")?,
    };
    let stamp = durable::decode("the project's epoch.json", &bytes, FORMAT);
    stamp.map(|Stamp { epoch, .. }| epoch).map_err(|mut error| {
        let mend = r#"write {"format": 1, "epoch": N} there, with N above every ledger's `epoch`"#;
        error.detail.hint.get_or_insert(mend.to_owned());
        Error { kind: ErrorKind::Unavailable, ..error }
    })
}

/// What a driver tells whoever is watching. Nothing flows back.
pub enum News<'a> {
    /// It holds the project's lock.
    Began {
        process: Identity,
        epoch: Epoch,
        has_director: bool,
    },
    /// It has been asked to stop, and starts nothing more.
    Stopping,
    /// It is durable.
    Entry(IssueNumber, &'a Entry),
    /// Something about one issue that has no place in its timeline.
    Issue(IssueNumber, &'a Error),
    /// Something that holds up every issue.
    Driver(&'a Error),
    Director(Tidings<'a>),
}

pub trait Audience {
    fn hear(&self, news: News<'_>);
}

pub struct Setting<'a, F, R> {
    pub project: &'a Project,
    pub caller: &'a Caller,
    pub forge: &'a F,
    pub repo: &'a R,
    pub audience: &'a dyn Audience,
}

/// One life of the driver.
pub(super) struct Incarnation<'a> {
    pub io: &'a Io,
    pub project: &'a Project,
    pub audience: &'a dyn Audience,
    pub me: Identity,
    pub epoch: Epoch,
    pub state_dir: Fd,
    /// The last that was valid. A turn keeps the one that it began with.
    pub config: RefCell<Rc<Config>>,
    /// The text that was last parsed, and what came of it.
    pub latest_settings: RefCell<(Vec<u8>, Result<Rc<Config>>)>,
    /// Once set, no job starts.
    pub stopping: Cell<bool>,
    /// Becomes readable when running jobs are to be stopped too.
    pub abort: Fd,
    /// For each issue whose status could not be posted: until when that may still land.
    pub status_settles: RefCell<BTreeMap<IssueNumber, Instant>>,
    /// `None` without a director.
    pub attendant: Option<Attendant>,
}

impl Incarnation<'_> {
    pub fn config(&self) -> Rc<Config> {
        Rc::clone(&self.config.borrow())
    }

    /// The file is read at every poll and before every session, and seldom changes.
    pub fn parse_settings(&self, source: &[u8]) -> Result<Rc<Config>> {
        let mut latest = self.latest_settings.borrow_mut();
        if latest.0 != source {
            let parsed = Config::parse(&self.project.config_path(), source);
            *latest = (source.to_vec(), parsed.map(Rc::new));
        }
        latest.1.clone()
    }

    pub fn director_is_busy(&self) -> bool {
        self.attendant.as_ref().is_some_and(Attendant::is_busy)
    }

    /// The lock should make this impossible to fail. It stands before every ledger write anyway,
    /// for a state directory that has been restored or is shared over a network.
    pub async fn check_fence(&self) -> Result<()> {
        if read_epoch(self.io, self.state_dir).await? == self.epoch {
            return Ok(());
        }
        self.stopping.set(true);
        Err(Error::new(ErrorKind::Conflict, "another driver has taken over this project"))
    }
}
