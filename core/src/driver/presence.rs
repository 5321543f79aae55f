//! What a driver says of itself, for readers in other processes. No driver ever reads it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Project;
use super::ledger::Epoch;
use crate::director::Decline;
use crate::effect::{Errno, Fd, Identity, Io, Realm};
use crate::error::Context;
use crate::leg::process;
use crate::time::Timestamp;
use crate::{Result, durable};

pub const FORMAT: u32 = 1;
pub const PRESENCE: &str = "presence.json";
/// One [`Stop`] on each line.
pub const STOPS: &str = "stops.jsonl";
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub format: u32,
    pub process: Identity,
    pub realm: Realm,
    pub epoch: Epoch,
    pub since: Timestamp,
    pub is_stopping: bool,
    pub director: Attachment,
    pub declined: BTreeMap<Decline, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attachment {
    /// The driver started without one.
    Absent,
    Attached,
    Detached(String),
}

/// From then on, that driver was to start nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub format: u32,
    pub epoch: Epoch,
    pub at: Timestamp,
}

/// `None` unless that driver is seen to be alive. Only one that has died leaves the file torn.
pub async fn read(io: &Io, project: &Project) -> Option<Presence> {
    let path = path!("{}/{PRESENCE}", project.state_dir);
    let bytes = durable::read_file(io, Fd::ROOT, &path, MAX_BYTES).await.ok()?;
    let presence: Presence = durable::decode(&path, &bytes, FORMAT).ok()?;
    io.close(process::pin(io, presence.process).await.ok()??).await;
    (io.realm().await.ok()? == presence.realm).then_some(presence)
}

pub async fn read_stops(io: &Io, project: &Project) -> Result<Vec<Stop>> {
    let path = path!("{}/{STOPS}", project.state_dir);
    let bytes = match durable::read_file(io, Fd::ROOT, &path, MAX_BYTES).await {
        Err(Errno::NOT_FOUND) => Vec::new(),
        read => read.doing(format_args!("read {path}"))?,
    };
    durable::lines(&bytes)
        .filter(|&line| line != b"\n")
        .map(|line| durable::decode(&path, line, FORMAT))
        .collect()
}
