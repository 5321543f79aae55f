//! The director's own directory: for each issue a record, artifacts and runs.

use crate::director::record::{self, Record};
use crate::driver::Project;
use crate::durable::{self, Batch};
use crate::effect::{Errno, Fd, Io};
use crate::error::Context;
use crate::forge::IssueNumber;
use crate::round::Home;
use crate::{Error, Result};

pub(in crate::driver) const DIR: &str = "director";
pub(super) const RECORD: &str = "record.json";
const MAX_BYTES: usize = 256 << 20;

impl Project {
    /// Each turn and each worker is a run of one leg, kept here beside the artifacts.
    pub fn director_home(&self, number: IssueNumber) -> Home {
        Home { path: path!("{}/{DIR}/{number}", self.state_dir) }
    }

    pub async fn directed_issues(&self, io: &Io) -> Result<Vec<IssueNumber>> {
        self.numbers_in(io, DIR).await
    }
}

/// Empty if the director has never taken a turn on the issue.
pub async fn read_record(io: &Io, project: &Project, number: IssueNumber) -> Result<Record> {
    let dir = project.director_home(number).path;
    let path = path!("{dir}/{RECORD}");
    let bytes = match durable::read_file(io, Fd::ROOT, &path, MAX_BYTES).await {
        // A run is on record before it starts, so without one nothing has been lost.
        Err(Errno::NOT_FOUND) if io.stat(Fd::ROOT, path!("{dir}/runs")).await.is_err() => {
            return Ok(Record::new(number));
        }
        read => read.doing(format_args!("read {path}"))?,
    };
    durable::decode(&path, &bytes, record::FORMAT).and_then(|found: Record| {
        let misplaced = || Error::invalid(format!("{path} is of issue {}", found.number));
        if found.number == number { Ok(found) } else { Err(misplaced()) }
    })
}

/// A writer that died may have left any directory on the way unsynced.
pub(super) async fn publish(
    io: &Io,
    project: &Project,
    number: IssueNumber,
    name: &str,
    bytes: Vec<u8>,
) -> Result<()> {
    let path = project.director_home(number).path;
    let published = async {
        let dir = durable::ensure_dir(io, &path).await?;
        io.with(dir, durable::replace(io, dir, name, bytes)).await?;
        let mut batch = Batch::default();
        let mut added = batch.add_path(io, Fd::ROOT, &project.state_dir).await;
        added =
            added.and(batch.add_path(io, Fd::ROOT, &path!("{}/{DIR}", project.state_dir)).await);
        added.and(batch.finish(io).await)
    };
    published.await.doing(format_args!("write {path}/{name}"))
}
