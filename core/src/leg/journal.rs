//! The facts of a site's legs, in one append-only file that every keeper and finalizer shares.
//!
//! Each line holds some facts about one leg. The first statement of a fact wins, so restating is
//! harmless and no writer can overrule another. Every append starts with a newline, so an entry
//! torn by a crash or a full disk spoils no other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::agent::Report;
use super::harvest::Receipt;
use super::{Label, LegStatus, Recorder, site};
use crate::durable;
use crate::effect::{Errno, Exit, Fd, FileId, Identity, Io, Open};
use crate::time::Timestamp;

/// Far above what the harvest caps let 64 legs state.
const MAX_BYTES: usize = 1 << 30;

/// What is known of one leg, in the order in which it is learned.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub started: Option<Started>,
    pub ended: Option<Ended>,
    pub cleared: Option<Cleared>,
    pub receipt: Option<Receipt>,
    pub closed: Option<Closed>,
}

/// Durable before the leg's program may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Started {
    pub at: Timestamp,
    pub keeper: Identity,
    /// It leads the leg's session and process group.
    pub leader: Identity,
    pub scratch: FileId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub at: Timestamp,
    pub how: Ending,
    /// An agent's. It is one fact with the exit, so that no crash can leave an exit 0 without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Box<Report>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The program ended without its keeper's help.
    Exited(Exit),
    Stopped {
        why: Stop,
        exit: Option<Exit>,
    },
    /// A stop came before the program was let go.
    Withheld,
    CouldNotStart(String),
}

/// Why a keeper ended its leg.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Timeout,
    LogLimit,
    Signalled,
    OwnerDied,
    /// An agent's frames had settled its result, and it did not exit.
    Concluded,
    /// A confined agent failed its pre-flight, and never had its brief.
    Refused,
}

/// The keeper's last word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleared {
    /// The kernel said that the keeper had no descendant left.
    pub quiet: bool,
    /// Whether the leg left anything in its scratch.
    pub held_files: bool,
    pub log_error: Option<String>,
}

/// The finalizer's verdict. With the facts before it, it fixes every byte of the leg's record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closed {
    pub status: LegStatus,
    pub recorded_by: Recorder,
    pub scratch_left: Option<ScratchLeft>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScratchLeft {
    pub path: String,
    pub reason: String,
}

impl Facts {
    pub fn proved_quiet(&self) -> bool {
        self.cleared.as_ref().is_some_and(|cleared| cleared.quiet)
    }

    pub fn may_have_run(&self) -> bool {
        let ending = self.ended.as_ref().map(|ended| &ended.how);
        self.started.is_some()
            && !matches!(ending, Some(Ending::Withheld | Ending::CouldNotStart(_)))
    }

    pub fn report(&self) -> Option<&Report> {
        self.ended.as_ref()?.report.as_deref()
    }

    fn learn(&mut self, more: Facts) {
        if self.closed.is_none() {
            self.started = self.started.or(more.started);
            self.ended = self.ended.take().or(more.ended);
            self.cleared = self.cleared.take().or(more.cleared);
            self.receipt = self.receipt.take().or(more.receipt);
            self.closed = more.closed;
        }
    }
}

pub type FactsByLeg = BTreeMap<Label, Facts>;

/// Reads a site's journal again and again, and parses only what is new.
pub struct Reader {
    site: Fd,
    legs: FactsByLeg,
    /// Up to the end of a line.
    parsed_bytes: usize,
}

impl Reader {
    pub fn new(site: Fd) -> Reader {
        Reader { site, legs: FactsByLeg::new(), parsed_bytes: 0 }
    }

    pub async fn read(&mut self, io: &Io) -> Result<&FactsByLeg, Errno> {
        let bytes = durable::read_file(io, self.site, site::JOURNAL, MAX_BYTES).await?;
        Ok(self.parse(&bytes))
    }

    /// `bytes` are the whole file, which has only grown since the last call.
    pub fn parse(&mut self, bytes: &[u8]) -> &FactsByLeg {
        let new = bytes.get(self.parsed_bytes..).unwrap_or_default();
        for (label, facts) in durable::parse_lines(new) {
            self.legs.entry(label).or_default().learn(facts);
        }
        self.parsed_bytes += memchr::memrchr(b'\n', new).map_or(0, |newline| newline + 1);
        &self.legs
    }

    pub async fn finish(mut self, io: &Io) -> Result<FactsByLeg, Errno> {
        self.read(io).await?;
        Ok(self.legs)
    }
}

/// States facts. They survive a kill, but not yet a power loss.
pub async fn note(io: &Io, site: Fd, label: &Label, facts: &Facts) -> Result<(), Errno> {
    let fd = io.open(site, site::JOURNAL, Open::Append).await?;
    io.with(fd, io.write(fd, encode([(label, facts)]))).await
}

/// States facts durably. A sync alone cannot vouch for an earlier entry whose own sync failed, so
/// pass every fact that the next step relies on.
pub async fn commit<'a>(
    io: &Io,
    site: Fd,
    entries: impl IntoIterator<Item = (&'a Label, &'a Facts)>,
) -> Result<(), Errno> {
    let fd = io.open(site, site::JOURNAL, Open::Append).await?;
    io.with(fd, async {
        io.write(fd, encode(entries)).await?;
        io.sync(fd).await
    })
    .await
}

fn encode<'a>(entries: impl IntoIterator<Item = (&'a Label, &'a Facts)>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    bytes.push(b'\n');
    for entry in entries {
        serde_json::to_writer(&mut bytes, &entry).expect("facts have string keys");
        bytes.push(b'\n');
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> FactsByLeg {
        Reader::new(Fd::ROOT).parse(bytes).clone()
    }

    fn exited(code: i32) -> Facts {
        let how = Ending::Exited(Exit::Code(code));
        let ended = Ended { at: Timestamp::UNIX_EPOCH, how, report: None };
        Facts { ended: Some(ended), ..Facts::default() }
    }

    #[test]
    fn the_first_statement_of_a_fact_wins() {
        let label = Label::try_from("a".to_owned()).unwrap();
        let bytes = encode([(&label, &exited(3)), (&label, &exited(0))]);
        assert_eq!(parse(&bytes)[&label], exited(3));
    }

    #[test]
    fn a_reader_learns_the_same_wherever_it_first_found_the_end() {
        let [a, b] = ["a", "b"].map(|label| Label::try_from(label.to_owned()).unwrap());
        let bytes = encode([(&a, &exited(1)), (&b, &exited(2)), (&a, &exited(3))]);
        for cut in 0..bytes.len() {
            let mut reader = Reader::new(Fd::ROOT);
            reader.parse(&bytes[..cut]);
            assert_eq!(*reader.parse(&bytes), parse(&bytes), "cut at {cut}");
        }
    }

    #[test]
    fn an_entry_torn_anywhere_spoils_no_other() {
        let [a, b] = ["a", "b"].map(|label| Label::try_from(label.to_owned()).unwrap());
        let torn = encode([(&a, &exited(1))]);
        for cut in 0..torn.len() - 1 {
            let legs = parse(&[&torn[..cut], &encode([(&b, &exited(2))])].concat());
            assert_eq!(legs, FactsByLeg::from([(b.clone(), exited(2))]), "cut at {cut}");
        }
    }
}
