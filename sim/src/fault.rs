//! What can go wrong, and how a scenario says when.
//!
//! The protocols are meant to survive any number of these, in any order. They are not meant to
//! survive a disk that changes bytes which it has synced.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::step::{Pattern, first_word};
use crate::world::Process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// SIGKILL. Children and the page cache survive.
    Crash,
    /// SIGTERM from outside.
    Terminate,
    /// Takes no step, whatever signal it gets, short of SIGKILL.
    Hang,
    /// SIGSTOP.
    Stop,
    PowerLoss,
    /// The step fails with EIO.
    IoError,
    /// A few bytes are left, so that one write is cut short.
    DiskFull,
    /// What the step is about to open becomes a symlink to a victim.
    SwapSymlink,
    SwapHardLink,
    SwapFifo,
    /// What the step is about to copy grows.
    Grow,
    /// From now on, strangers take pids as soon as they are free.
    PidReuse,
    /// From now on, init reaps nothing.
    IdleInit,
    ClockForward,
    ClockBack,
    /// The call fails, and does nothing.
    CallFails,
    /// The call does its work, and fails.
    ReplyLost,
    /// The write fails, and lands later, whether or not its sender lives.
    LandsLate,
    /// Every call of this kind fails.
    Outage,
    /// The forge refuses every call, and says for how long.
    RateLimit,
    /// Lists of issues show what the last one showed.
    StaleLists,
}

impl Kind {
    pub fn strikes_calls(self) -> bool {
        self >= Kind::CallFails
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub what: Kind,
    /// For the faults of a process: whichever takes the step, unless this says otherwise.
    pub whom: Option<Who>,
    /// For a hang, a stop or a full disk: until the calm, unless this says otherwise.
    pub for_ms: Option<u64>,
    pub when: When,
}

/// `ROLE`, `ROLE LABEL` or `pid NUMBER`. The role `pinfold` is every process that runs core.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Who {
    role: String,
    about: Option<String>,
}

impl Who {
    pub fn matches(&self, process: &Process) -> bool {
        let name = &process.name;
        if self.role == "pid" {
            return self.about == Some(process.id.pid.to_string());
        }
        (self.role == name.role || process.is_pinfold && self.role == "pinfold")
            && self.about.as_ref().is_none_or(|about| name.about.as_deref() == Some(about))
    }
}

impl From<String> for Who {
    fn from(text: String) -> Who {
        let (role, about) = first_word(&text);
        Who { role: role.to_owned(), about: about.map(str::to_owned) }
    }
}

impl From<Who> for String {
    fn from(who: Who) -> String {
        who.about.iter().fold(who.role, |role, about| format!("{role} {about}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub enum When {
    /// Milliseconds from the start.
    At(u64),
    /// Just before this turn of the scheduler, in which one process runs or time passes.
    Turn(u64),
    /// The `nth` matching step, or the first after it that the fault can apply to.
    Step { by: Option<Who>, side: Side, step: Pattern, nth: u32 },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    at_ms: Option<u64>,
    turn: Option<u64>,
    by: Option<Who>,
    before: Option<Pattern>,
    after: Option<Pattern>,
    nth: Option<std::num::NonZeroU32>,
}

impl TryFrom<Written> for When {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<When, Self::Error> {
        let Written { at_ms, turn, by, before, after, nth } = written;
        let is_alone = by.is_none() && nth.is_none();
        let (side, step) = match (at_ms, turn, before, after) {
            (Some(ms), None, None, None) if is_alone => return Ok(When::At(ms)),
            (None, Some(turn), None, None) if is_alone => return Ok(When::Turn(turn)),
            (None, None, Some(step), None) => (Side::Before, step),
            (None, None, None, Some(step)) => (Side::After, step),
            _ => return Err("give `at_ms` or `turn` alone, or one of `before` and `after`"),
        };
        Ok(When::Step { by, side, step, nth: nth.map_or(1, u32::from) })
    }
}

impl From<When> for Written {
    fn from(when: When) -> Written {
        match when {
            When::At(ms) => Written { at_ms: Some(ms), ..Written::default() },
            When::Turn(turn) => Written { turn: Some(turn), ..Written::default() },
            When::Step { by, side, step, nth } => {
                let (before, after) =
                    if side == Side::Before { (Some(step), None) } else { (None, Some(step)) };
                Written {
                    at_ms: None,
                    turn: None,
                    by,
                    before,
                    after,
                    nth: nth.try_into().ok().filter(|_| nth > 1),
                }
            }
        }
    }
}
