//! pinfold on Linux: [`os`] answers core's effects, and [`cli`] is how people reach them.

pub mod cli;
pub mod gateway;
pub mod http;
mod mcp;
pub mod mock_model;
pub mod os;
mod session;
mod text;
