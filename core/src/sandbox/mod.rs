//! Runs Claude Code with an empty home, one short-lived key and only the tools that it is meant to
//! have, and proves from what it printed that this was so.

pub mod evidence;
mod session;
pub mod surface;

pub use session::{Fault, Outcome, Reach, Sandbox, Session, settle};
