//! The director: a model that proposes extra workers for an issue. It holds no tool, no real
//! credential and no authority.
//!
//! At each [`Boundary`] a [`Director`] takes one turn, has the `broker` judge what the model asked
//! for, and records whether that agrees with what the driver did. Where a `canary` is armed, the
//! admitted requests become real workers, whose answers are kept for people to read.
//!
//! Nothing here is given an [`Io`](crate::effect::Io), which every write to a forge or a ledger
//! needs. The [`Host`] is all that this module can reach:
//!
//! ```
//! # use pinfold_core::{director::Host, forge::{Forge, IssueNumber}, effect::Io};
//! async fn may(host: &impl Host, forge: &impl Forge, io: &Io) {
//!     let _ = host.look(IssueNumber(1)).await;
//!     let _ = forge.add_label(io, IssueNumber(1), "pinfold-ready").await;
//! }
//! ```
//!
//! It is no way to move a label, even for code that has come by a forge:
//!
//! ```compile_fail,E0308
//! # use pinfold_core::{director::Host, forge::{Forge, IssueNumber}};
//! async fn may_not(host: &impl Host, forge: &impl Forge) {
//!     let _ = forge.add_label(host, IssueNumber(1), "pinfold-ready").await;
//! }
//! ```
//!
//! And the only writer of a ledger is private to the driver:
//!
//! ```compile_fail,E0603
//! use pinfold_core::driver::book::Book;
//! ```

pub mod adjudicate;
pub mod admit;
mod boundary;
mod broker;
mod canary;
pub mod catalog;
pub mod contracts;
mod dials;
pub mod fence;
mod host;
mod prompt;
pub mod record;
mod review_evidence;
mod shadow;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod tier;

pub use boundary::{Boundary, BoundaryKey, driver_id};
pub use dials::Dials;
pub use host::{Decline, Host, Live, Tidings};
pub use shadow::Director;
