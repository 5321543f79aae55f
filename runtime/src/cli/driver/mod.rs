//! The commands of the issue driver.

mod args;
mod checkout;
mod doctor;
mod drive;
mod init;
mod issue;
mod timeline;
mod workspace;

pub use args::Command;
use pinfold_core::Result;
use pinfold_core::effect::Io;
use workspace::Workspace;

use super::report::{Format, Report};
use crate::os::Watch;

pub async fn dispatch(io: &Io, watch: Watch, command: Command, format: Format) -> Result<Report> {
    let workspace = async || Workspace::open(io).await;
    match command {
        Command::Init { forge } => init::init(forge, format),
        Command::Doctor => doctor::doctor(io, format).await,
        Command::Issue(command) => issue::issue(io, &workspace().await?, command, format).await,
        Command::Drive(args) => drive::drive(io, watch, &workspace().await?, &args, format).await,
        Command::Timeline(args) => timeline::timeline(io, &workspace().await?, &args, format).await,
    }
}
