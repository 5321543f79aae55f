//! Every decision and every protocol of pinfold.
//!
//! This crate never touches a file, a process, a clock or a random source. Its protocols are
//! `async fn`s that ask for [`effect::Effect`]s and wait for the replies. Learn two types:
//! [`effect::Io`], through which a protocol asks, and [`effect::Machine`], through which a world
//! (the simulator, or Linux) answers.
//!
//! Bad input and a failing system give an [`Error`]. Only a broken invariant panics.

/// As `format!`, which would start a path with no room and grow it at each part.
macro_rules! path {
    ($($parts:tt)*) => {
        $crate::format_path(format_args!($($parts)*))
    };
}

fn format_path(parts: std::fmt::Arguments<'_>) -> String {
    let mut path = String::with_capacity(128);
    std::fmt::write(&mut path, parts).expect("a string takes any text");
    path
}

pub mod command;
pub mod director;
pub mod driver;
pub mod durable;
pub mod effect;
pub mod error;
pub mod flight;
pub mod forge;
pub mod gateway;
pub mod leg;
pub mod mark;
pub mod money;
mod quote;
pub mod repo;
pub mod role;
pub mod round;
pub mod sandbox;
pub mod time;

pub use error::{Error, ErrorKind, Result};
