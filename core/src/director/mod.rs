//! The director: a model that proposes extra workers for an issue. It holds no tool, no real
//! credential and no authority.

pub mod adjudicate;
pub mod admit;
pub mod catalog;
pub mod contracts;
pub mod fence;
pub mod tier;
