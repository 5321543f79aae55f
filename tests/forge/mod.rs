//! What every forge must do, and each forge's own behaviour.

mod contract;
mod gitea;
mod local;
