//! pinfold on Linux: [`os`] answers core's effects, and [`cli`] is how people reach them.

pub mod cli;
pub mod gateway;
mod harvested;
pub mod http;
mod leg_log;
mod mcp;
pub mod mock_model;
pub mod os;
mod probe;
mod session;
mod text;
mod web;
mod workspace;
