//! Runs Claude Code with an empty home, one short-lived key and only the tools that it is meant to
//! have, and proves from what it printed that this was so.

pub mod command_line;
pub mod evidence;
pub mod frames;
mod outcome;
mod preflight;
mod remains;
mod session;
pub mod surface;

pub use command_line::Reach;
pub use outcome::{Fault, Outcome};
pub use preflight::{find_cli, installed_version, preflight};
pub use remains::{Folders, settle};
pub use session::{Sandbox, Session};
