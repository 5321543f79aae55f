//! What every forge must do, and each forge's own behaviour.

pub mod contract;
mod gitea;
mod local;
