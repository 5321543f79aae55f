//! The commands of the issue driver.

mod args;
mod checkout;
pub(crate) mod direction;
mod doctor;
mod drive;
pub(crate) mod evidence;
mod herald;
mod init;
mod issue;
mod remote;
pub(crate) mod timeline;

pub use args::Command;
use pinfold_core::Result;

use super::report::{Format, Report};
use crate::os::{Os, Watch};
use crate::workspace::Workspace;

pub fn run(watch: Watch, command: Command, format: Format) -> Result<Report> {
    match command {
        Command::Init { forge } => init::init(forge, format),
        Command::Doctor => doctor::doctor(format),
        Command::Issue(command) => {
            let workspace = Workspace::open()?;
            workspace.os()?.run(async |io| issue::issue(io, &workspace, command, format).await)
        }
        Command::Drive(args) => {
            let workspace = Workspace::open()?;
            drive::drive(workspace.os()?.watched(watch), &workspace, &args, format)
        }
        Command::Evidence { since } => {
            let workspace = Workspace::open()?;
            let bar =
                workspace.os()?.run(async |io| evidence::measure(io, &workspace, since).await);
            Ok(format.report(&bar?, evidence::lines))
        }
        Command::Serve(args) => crate::web::serve(&args).map(|never| match never {}),
        Command::Timeline(args) => {
            let workspace = Workspace::open()?;
            // The timeline is on our own disk, so it can be read without a token.
            let mut os = workspace.os().unwrap_or_else(|_| Os::new());
            os.run(async |io| timeline::timeline(io, &workspace, &args, format).await)
        }
    }
}
