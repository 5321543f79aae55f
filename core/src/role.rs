//! The background processes that pinfold starts by running itself.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::effect::Io;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Starts a round's legs and finalizes it.
    Runner { run_dir: String },
    /// Stands by, and finalizes the round if its runner cannot.
    Reaper { run_dir: String },
}

impl Role {
    /// The whole life of the process.
    pub async fn play(&self, _io: &Io) -> Result<()> {
        Ok(())
    }
}
