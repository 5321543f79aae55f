//! One supervised program and the files that it hands back.
//!
//! A [keeper](keep) runs the program, and writes what happens to the [`journal`] of its [`site`].
//! Afterwards anyone, sharing nothing with the keeper but that directory, can prove that the
//! program left no process behind ([`quiesce`]) and [`collect`] its files and its [`LegRecord`].

pub mod agent;
mod capture;
mod collect;
pub mod harvest;
pub mod journal;
mod keeper;
mod ladder;
mod launch;
pub mod process;
pub mod quiesce;
mod record;
pub mod scratch;
pub mod site;
mod spec;
pub mod tree;
mod vetting;

pub use collect::{Collection, collect};
pub use keeper::{Assignment, keep};
pub use ladder::{Ladder, TERM_GRACE};
pub use record::{LegRecord, LegStatus, Recorder};
pub use spec::{
    ARTIFACTS_VARIABLE, BriefAs, Confinement, LABEL_VARIABLE, Label, LegSpec, MARK_VARIABLE,
    RESERVED_PREFIX, RUN_VARIABLE, SYSTEM_PROMPT_VARIABLE,
};
