//! Flight recordings: what one process asked of the world, and what it was told.
//!
//! A recording is text. Its first line names the format and the [`Subject`]; each other is a
//! [`Line`]. Nothing reaches one except through the [`Censor`].

mod censor;
mod mask;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use censor::{Censor, Told, describe};

use crate::driver::{Mode, Project};
use crate::forge::hosted::Remote;
use crate::leg::Assignment;
use crate::role::Role;
use crate::round::load::Caller;
use crate::{Error, Result};

pub const MAGIC: &str = "pinfold-flight ";
pub const FORMAT: u32 = 1;
/// Where recordings are kept, below [`Subject::home`].
pub const DIR: &str = "flight";

/// A protocol, and all that it starts from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Role(Role),
    Keeper(Box<Assignment>),
    /// `program` is git. Without a `remote`, the forge is the local one.
    Driver {
        project: Project,
        caller: Caller,
        mode: Mode,
        program: String,
        base: String,
        remote: Option<Box<Remote>>,
    },
}

impl Subject {
    /// The directory that holds the records which it works on.
    pub fn home(&self) -> &str {
        match self {
            Subject::Role(Role::Runner { run_dir } | Role::Reaper { run_dir }) => run_dir,
            Subject::Keeper(assignment) => &assignment.site,
            Subject::Driver { project, .. } => &project.state_dir,
        }
    }

    /// The first line of its recording.
    pub fn header(&self) -> String {
        let json = serde_json::to_vec(self).expect("a subject has string keys");
        format!("{MAGIC}{FORMAT} {}", mask::Json::default().mask_line(&json))
    }

    fn from_header(line: &str) -> Result<Subject> {
        let rest = line.strip_prefix(MAGIC).and_then(|rest| rest.split_once(' '));
        let (format, json) = rest.ok_or_else(|| damaged(1, &"it has no header"))?;
        if format != FORMAT.to_string() {
            let problem = format!("the recording has format {format:?}, and this reads {FORMAT}");
            return Err(Error::invalid(problem).hint("replay it with the version that made it"));
        }
        serde_json::from_str(json).map_err(|error| damaged(1, &error))
    }
}

/// Safe in a file's name.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subject::Role(Role::Runner { .. }) => f.write_str("runner"),
            Subject::Role(Role::Reaper { .. }) => f.write_str("reaper"),
            Subject::Keeper(assignment) => write!(f, "keeper-{}", assignment.spec.label),
            Subject::Driver { .. } => f.write_str("driver"),
        }
    }
}

/// One turn of a [`Machine`](crate::effect::Machine).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// An effect, in words. Replay compares these, and so never needs what they leave out.
    Asked(String),
    /// The reply to the effect that was asked for `back` before the latest.
    Answered {
        back: u64,
        told: Told,
    },
    Blocked,
    Done,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Line::Asked(effect) => write!(f, "> {effect}"),
            Line::Answered { back, told } => write!(f, "< {back} {told}"),
            Line::Blocked => f.write_str("blocked"),
            Line::Done => f.write_str("done"),
        }
    }
}

impl Line {
    fn parse(text: &str) -> Option<Line> {
        Some(match text.split_once(' ').unwrap_or((text, "")) {
            (">", effect) if !effect.contains(char::is_control) => Line::Asked(effect.to_owned()),
            ("<", rest) => {
                let (back, told) = rest.split_once(' ')?;
                Line::Answered { back: back.parse().ok()?, told: serde_json::from_str(told).ok()? }
            }
            ("blocked", "") => Line::Blocked,
            ("done", "") => Line::Done,
            _ => return None,
        })
    }
}

pub struct Recording {
    pub subject: Subject,
    pub lines: Vec<Line>,
}

impl Recording {
    /// A last line with no end was torn by a kill or a full disk, and is left out.
    pub fn parse(bytes: &[u8]) -> Result<Recording> {
        let text = String::from_utf8_lossy(bytes);
        let mut lines = text.rsplit_once('\n').unwrap_or_default().0.lines();
        let subject = Subject::from_header(lines.next().unwrap_or_default())?;
        let parse = |(number, text)| Line::parse(text).ok_or_else(|| damaged(number, &"no step"));
        Ok(Recording { subject, lines: (2..).zip(lines).map(parse).collect::<Result<_>>()? })
    }
}

fn damaged(line: u64, why: &dyn fmt::Display) -> Error {
    let mut error = Error::invalid(format!("line {line} of the recording is damaged: {why}"));
    error.detail.line = Some(line);
    error
}
