//! What `pinfold probe` saw of one version of the CLI.

use crate::Result;
use crate::effect::Io;

/// In pinfold's state directory.
pub const FILE_NAME: &str = "director-evidence.json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub agent_cli_version: String,
}

/// Fails, saying to run `pinfold probe`, unless the file is there and its probe verified the CLI.
pub async fn read(_io: &Io, _path: &str) -> Result<Evidence> {
    todo!()
}
