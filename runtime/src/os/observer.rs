//! The one place from which a running protocol can be watched.

use pinfold_core::effect::{Effect, Reply};
use pinfold_core::flight::Subject;

/// A step of a protocol. An observer sees each before anything comes of it.
#[derive(Clone, Copy)]
pub enum Moment<'a> {
    Asked(&'a Effect),
    /// Effects are numbered from 0.
    Answered(u64, &'a Reply),
    /// The process is about to wait, for the disk or for an event.
    Blocked,
    Done,
}

pub type Observer = Box<dyn FnMut(Moment<'_>)>;

/// Gives a protocol its observer, in this process and in those that it forks. A short command has
/// no subject.
pub type Watch = fn(Option<&Subject>) -> Observer;

pub(super) fn nobody(_: Option<&Subject>) -> Observer {
    Box::new(|_| {})
}
