//! An issue's ledger and timeline on disk. Only a [`Book`] writes them.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::ledger::{self, Ledger};
use super::project::{Incarnation, News, Project};
use super::timeline::{self, Entry};
use crate::durable::{self, Batch};
use crate::effect::{Errno, Fd, Io, Open};
use crate::error::Context;
use crate::forge::IssueNumber;
use crate::{Error, ErrorKind, Result};

const LEDGER: &str = "ledger.json";
const TIMELINE: &str = "timeline.jsonl";
const MAX_BYTES: usize = 256 << 20;

/// `None` if the driver has never taken the issue up. An `invalid_input` error means damage.
pub async fn read_ledger(
    io: &Io,
    project: &Project,
    number: IssueNumber,
) -> Result<Option<Ledger>> {
    let dir = project.issue_dir(number);
    let path = path!("{dir}/{LEDGER}");
    let with_remedy = |mut error: Error| {
        let remedy = format!(
            "it was left untouched; restore it, or move {dir} away to start the issue afresh"
        );
        error.detail.hint.get_or_insert(remedy);
        error
    };
    let name = fmt::from_fn(|f| write!(f, "the ledger of issue {number}, {path},"));
    let damaged = |why: String| with_remedy(Error::invalid(format!("{name} is damaged: {why}")));
    let bytes = match durable::read_file(io, Fd::ROOT, &path, MAX_BYTES).await {
        // The timeline comes after the ledger, so without one nothing has been lost.
        Err(Errno::NOT_FOUND) => match io.stat(Fd::ROOT, path!("{dir}/{TIMELINE}")).await {
            Err(Errno::NOT_FOUND) => return Ok(None),
            found => {
                return Err(found
                    .doing("look for a timeline")
                    .map(|_| damaged("it is missing".into()))?);
            }
        },
        read => read.doing(format_args!("read {path}"))?,
    };
    match durable::decode::<Ledger>(&name, &bytes, ledger::FORMAT).map_err(with_remedy)? {
        found if found.number == number => Ok(Some(found)),
        found => Err(damaged(format!("it is of issue {}", found.number))),
    }
}

pub async fn read_timeline(io: &Io, project: &Project, ledger: &Ledger) -> Result<Vec<Entry>> {
    Ok(timeline::parse(&read_stored_timeline(io, project, ledger.number).await?, &ledger.outbox))
}

async fn read_stored_timeline(io: &Io, project: &Project, number: IssueNumber) -> Result<Vec<u8>> {
    let path = path!("{}/{TIMELINE}", project.issue_dir(number));
    match durable::read_file(io, Fd::ROOT, &path, MAX_BYTES).await {
        Err(Errno::NOT_FOUND) => Ok(Vec::new()),
        read => read.doing(format_args!("read {path}")),
    }
}

/// A ledger that is open for changes. None of them counts until it is saved.
pub(super) struct Book<'a> {
    life: &'a Incarnation<'a>,
    ledger: Ledger,
    /// What is on disk, less the entries that the timeline is known to have.
    saved: Option<Ledger>,
    /// Entries that an earlier driver appended, and that only its ledger is known to keep safe.
    unvouched: Vec<Entry>,
    pub is_from_earlier_driver: bool,
}

impl Deref for Book<'_> {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl DerefMut for Book<'_> {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }
}

impl<'a> Book<'a> {
    pub fn new(life: &'a Incarnation<'a>, mut ledger: Ledger) -> Book<'a> {
        ledger.epoch = life.epoch;
        Book { life, ledger, saved: None, unvouched: Vec::new(), is_from_earlier_driver: false }
    }

    /// `inherited` says that the last writer may not have finished: it died, or it failed.
    pub async fn open(
        life: &'a Incarnation<'a>,
        number: IssueNumber,
        inherited: bool,
    ) -> Result<Option<Book<'a>>> {
        let Incarnation { io, project, .. } = *life;
        let Some(mut ledger) = read_ledger(io, project, number).await? else { return Ok(None) };
        if ledger.epoch > life.epoch {
            let message =
                format!("the ledger of issue {number} is from a later driver than this one");
            return Err(
                Error::new(ErrorKind::Conflict, message).hint("raise the number in epoch.json")
            );
        }
        let is_from_earlier_driver = ledger.epoch < life.epoch;
        let mut unvouched = if is_from_earlier_driver { ledger.outbox.clone() } else { Vec::new() };
        if !inherited {
            ledger.outbox.clear();
        } else {
            if is_from_earlier_driver {
                let stored = read_stored_timeline(io, project, number).await?;
                ledger.outbox = timeline::absent_from(&stored, &unvouched);
                unvouched.retain(|entry| !ledger.outbox.contains(entry));
            }
            sync_inherited(life, number)
                .await
                .doing(format_args!("sync the ledger of issue {number}"))?;
        }
        ledger.epoch = life.epoch;
        Ok(Some(Book {
            life,
            saved: Some(ledger.clone()),
            ledger,
            unvouched,
            is_from_earlier_driver,
        }))
    }

    /// Makes every change so far durable, all at once. With none, it does nothing.
    pub async fn save(&mut self) -> Result<()> {
        if self.saved.as_ref() == Some(&self.ledger) {
            return Ok(());
        }
        let (io, number) = (self.life.io, self.number);
        self.life.check_fence().await?;
        self.secure_timeline().await?;
        let written = async {
            let dir = durable::ensure_dir(io, &self.life.project.issue_dir(number)).await?;
            io.with(dir, durable::replace(io, dir, LEDGER, durable::encode_line(&self.ledger)))
                .await?;
            if self.saved.is_none() { sync_inherited(self.life, number).await } else { Ok(()) }
        };
        written.await.doing(format_args!("write the ledger of issue {number}"))?;
        let told = self.saved.replace(self.ledger.clone()).map_or(0, |saved| saved.entries);
        for entry in self.outbox.iter().filter(|entry| entry.n > told) {
            self.life.audience.hear(News::Entry(number, entry));
        }
        Ok(())
    }

    /// The last driver's sync may have failed, and then no later one writes those bytes, though
    /// they can be read. So the file is written afresh before the ledger lets go of its entries.
    async fn secure_timeline(&mut self) -> Result<()> {
        if self.unvouched.is_empty() {
            return Ok(());
        }
        let Incarnation { io, project, .. } = *self.life;
        let mut bytes = read_stored_timeline(io, project, self.number).await?;
        bytes.extend(timeline::encode(&timeline::absent_from(&bytes, &self.unvouched)));
        let path = project.issue_dir(self.number);
        let written = async {
            let dir = io.open(Fd::ROOT, &path, Open::Dir).await?;
            io.with(dir, durable::replace(io, dir, TIMELINE, bytes)).await
        };
        written.await.doing(format_args!("write {path}/{TIMELINE}"))?;
        self.unvouched.clear();
        Ok(())
    }

    /// Saves, then brings the timeline up to the ledger.
    pub async fn checkpoint(&mut self) -> Result<()> {
        self.save().await?;
        if self.outbox.is_empty() {
            return Ok(());
        }
        let (io, dir) = (self.life.io, self.life.project.issue_dir(self.number));
        let mut batch = Batch::default();
        let appended = async {
            let file = io.open(Fd::ROOT, path!("{dir}/{TIMELINE}"), Open::Append).await?;
            let written = io.write(file, timeline::encode(&self.outbox)).await;
            batch.add(io, file).await;
            written?;
            let is_new = self.outbox[0].n == 1;
            if is_new { batch.add_path(io, Fd::ROOT, &dir).await } else { Ok(()) }
        }
        .await;
        appended.and(batch.finish(io).await).doing(format_args!("append to {dir}/{TIMELINE}"))?;
        self.outbox.clear();
        self.saved.iter_mut().for_each(|saved| saved.outbox.clear());
        Ok(())
    }
}

/// A dead writer may have left any of these unsynced.
async fn sync_inherited(life: &Incarnation<'_>, number: IssueNumber) -> Result<(), Errno> {
    let (io, dir) = (life.io, life.project.issue_dir(number));
    let issues = path!("{}/{}", life.project.state_dir, super::project::ISSUES);
    let mut batch = Batch::default();
    let timeline = batch.add_path(io, Fd::ROOT, &path!("{dir}/{TIMELINE}")).await;
    let mut added = timeline.or_else(Errno::NOT_FOUND.is_fine());
    for path in [&dir, &issues, &life.project.state_dir] {
        added = added.and(batch.add_path(io, Fd::ROOT, path).await);
    }
    added.and(batch.finish(io).await)
}
