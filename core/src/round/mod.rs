//! Rounds: N briefs in, every result out, no process left behind.
//!
//! [`load`] reads a manifest and [`submit`] turns it into a [`Run`], with a runner and a reaper
//! that stands by. Whichever of them, or of the run's readers, takes the claim then finalizes it.

mod control;
mod finalize;
pub mod gc;
mod home;
pub mod load;
mod notice;
pub mod read;
pub(crate) mod reaper;
pub mod records;
mod retry;
mod run;
pub(crate) mod runner;
mod submit;
pub mod survey;

pub use control::{DEFAULT_KILL_GRACE, Waited, kill, reap_children, request_kill, wait};
pub use home::{Home, RunId};
pub use reaper::{Effort, Tended, tend};
pub use retry::retry;
pub use run::Run;
pub use submit::{Options, submit, submit_loaded};
