//! The issue driver: from a label to a merged change, however often it dies on the way.
//!
//! The forge's labels say which stage an issue is in. Everything else that is known about it is in
//! its [`ledger`], and nothing is remembered from one `turn` to the next. The `allocator`
//! decides, by the pure policy in [`schedule`], whose turn it is. A turn reads the issue,
//! [reconciles](reconcile) it with the ledger, runs at most one job, and commits what follows
//! through the `boundary` transaction.

mod allocator;
pub mod answer;
mod attendant;
pub mod bar;
mod board;
mod book;
mod boundary;
pub mod config;
mod dispatch;
pub mod forecast;
mod judge;
pub mod ledger;
pub mod overview;
pub mod presence;
mod project;
pub mod prompt;
pub mod read;
pub mod reconcile;
mod review;
pub mod schedule;
pub mod state;
mod status;
pub mod timeline;
mod turn;

pub use allocator::{Driven, Mode, drive};

pub use attendant::check as check_director;
pub use book::{read_ledger, read_timeline};
pub use dispatch::{check_phases, resolve as resolve_phase};
pub use project::{Audience, News, Project, Setting};
