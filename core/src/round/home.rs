//! The state directory, and finding runs in it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Run;
use super::records::FORMAT;
use crate::durable::{self, IfTaken};
use crate::effect::{Fd, Io, Meta, Open};
use crate::error::Context;
use crate::time::Timestamp;
use crate::{Error, ErrorKind, Result};

pub const RUNS: &str = "runs";
/// Where a run is put together. It is accepted by being renamed into `runs`.
pub const STAGING: &str = "staging";
/// Where a run is taken apart. It ceases to exist by being renamed into here.
pub const TRASH: &str = "trash";
const NEWEST: &str = "newest.json";
const MANY_RUNS: usize = 256;

/// `YYYYMMDDTHHMMSS-xxxxxx`, in UTC. Ids sort by time, to the millisecond.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    pub fn new(at: Timestamp, random: u64) -> RunId {
        let suffix = u64::from(at.subsec_millisecond().unsigned_abs()) << 14 | random >> 50;
        RunId(format!("{}-{suffix:06x}", at.strftime("%Y%m%dT%H%M%S")))
    }

    /// When it was made.
    pub fn time(&self) -> Option<Timestamp> {
        let (second, suffix) = self.0.split_once('-')?;
        let second = format!("{second}Z").parse::<Timestamp>().ok()?.as_millisecond();
        Timestamp::from_millisecond(second + (i64::from_str_radix(suffix, 16).ok()? >> 14)).ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RunId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<RunId, Self::Error> {
        let fits = |(index, byte): (usize, u8)| match index {
            8 => byte == b'T',
            15 => byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        };
        let valid = text.len() == 22 && text.bytes().enumerate().all(fits);
        valid.then_some(RunId(text)).ok_or("not a run id")
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug)]
pub struct Home {
    /// Absolute.
    pub path: String,
}

impl Home {
    pub fn run_dir(&self, id: &RunId) -> String {
        path!("{}/{RUNS}/{id}", self.path)
    }

    /// Newest first.
    pub async fn run_ids(&self, io: &Io) -> Result<Vec<RunId>> {
        self.ids_in(io, RUNS).await
    }

    pub(super) async fn ids_in(&self, io: &Io, dir: &str) -> Result<Vec<RunId>> {
        let path = path!("{}/{dir}", self.path);
        let names = durable::list_if_present(io, &path).await;
        let names = names.doing(format_args!("list {path}"))?.into_iter();
        let mut ids: Vec<RunId> =
            names.filter_map(|name| name.into_string().ok()?.try_into().ok()).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    /// Opens the run that `name` means: an id, a unique prefix of one, or `last`.
    pub async fn find(&self, io: &Io, name: &str) -> Result<Run> {
        let id = match RunId::try_from(name.to_owned()) {
            Ok(id) => id,
            Err(_) if name == "last" => self.newest(io).await?.ok_or_else(|| no_such_run(name))?,
            Err(_) => choose(self.run_ids(io).await?, name)?,
        };
        Run::open(io, self.run_dir(&id)).await?.ok_or_else(|| no_such_run(name))
    }

    /// Listing thousands of runs takes longer than all the rest of a `status`. So the answer is
    /// kept, and holds for as long as the directory is unchanged.
    async fn newest(&self, io: &Io) -> Result<Option<RunId>> {
        let (now, memo) = (io.now().await.wall, path!("{}/{NEWEST}", self.path));
        let runs = io.stat(Fd::ROOT, path!("{}/{RUNS}", self.path)).await.ok();
        let kept = durable::read_file(io, Fd::ROOT, &memo, 4096).await.unwrap_or_default();
        if let Ok(Newest { runs: then, run_id, .. }) = durable::decode(&memo, &kept, FORMAT)
            && Some(then) == runs
        {
            return Ok(Some(run_id));
        }
        let ids = self.run_ids(io).await?;
        if let Some(runs) =
            runs.filter(|runs| ids.len() >= MANY_RUNS && runs.would_show_a_change(now))
            && let Ok(dir) = io.open(Fd::ROOT, &self.path, Open::Dir).await
        {
            let newest = Newest { format: FORMAT, runs, run_id: ids[0].clone() };
            let _ =
                io.with(dir, durable::publish(io, dir, NEWEST, &newest, IfTaken::Replace)).await;
        }
        Ok(ids.into_iter().next())
    }
}

#[derive(Serialize, Deserialize)]
struct Newest {
    format: u32,
    runs: Meta,
    run_id: RunId,
}

fn choose(mut ids: Vec<RunId>, name: &str) -> Result<RunId> {
    ids.retain(|id| !name.is_empty() && id.0.starts_with(name));
    match ids.as_slice() {
        [] => Err(no_such_run(name)),
        [only] => Ok(only.clone()),
        [first, second, ..] => Err(Error::invalid(format!("`{name}` fits {} runs", ids.len()))
            .hint(format!("give more of the id; the newest are {first} and {second}"))),
    }
}

fn no_such_run(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no run `{name}`"))
        .hint("`pinfold list` shows the runs")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_sort_by_the_millisecond_whatever_their_random_part() {
        let id = |ms, random| RunId::new(Timestamp::from_millisecond(ms).unwrap(), random);
        assert!(id(998, u64::MAX) < id(999, 0) && id(999, u64::MAX) < id(1000, 0));
        assert_eq!(RunId::try_from(id(999, u64::MAX).0).unwrap().0, "19700101T000000-f9ffff");
        assert_eq!(id(61_999, u64::MAX).time().unwrap().as_millisecond(), 61_999);
    }
}
