//! A seeded fault simulator for the protocols of pinfold.
//!
//! It touches no real file or process. Core's own code runs against a [`world::World`], under an
//! [`executor::Executor`] that picks each step and injects each fault. A
//! [`scenario::Scenario`] says what runs and what goes wrong: start there.

pub mod call;
pub mod case;
pub mod choice;
pub mod driver;
pub mod executor;
mod expect;
pub mod explore;
pub mod fault;
pub mod flight;
pub mod flow;
pub mod outside;
pub mod page;
pub mod round;
pub mod sabotage;
pub mod scenario;
pub mod script;
pub mod shrink;
pub mod step;
pub mod sweep;
pub mod trace;
pub mod violation;
pub mod world;
