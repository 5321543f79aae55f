//! One module for each view: what it reads, and how that looks.

pub mod bar;
mod chart;
pub mod director;
pub mod file;
pub mod issue;
pub mod issues;
pub mod log;
pub mod overview;
pub mod rounds;
