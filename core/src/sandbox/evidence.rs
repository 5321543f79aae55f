//! What `pinfold probe` saw of one version of the CLI.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Reach;
use super::surface::{Channels, Surface, TOOLS};
use crate::durable::{self, IfTaken};
use crate::effect::{Errno, Fd, Io};
use crate::error::Context;
use crate::time::Timestamp;
use crate::{Error, Result};

/// In pinfold's state directory.
pub const FILE_NAME: &str = "director-evidence.json";
pub const FORMAT: u32 = 1;
const MAX_BYTES: usize = 1 << 20;

/// It holds names only: no path, id or key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub format: u32,
    /// Tells a new probe from the last, even if both saw the same.
    pub probed_at: Timestamp,
    pub agent_cli_version: String,
    /// Each session switches these off.
    pub builtin_plugins: BTreeSet<String>,
    /// What the init frame of a session with no tools listed.
    pub channels: Channels,
    pub proofs: Vec<Proof>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    pub proof: String,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    /// Its control did not fail, so its passing shows nothing.
    Inconclusive,
}

impl Evidence {
    pub fn is_verified(&self) -> bool {
        !self.proofs.is_empty() && self.proofs.iter().all(|proof| proof.verdict == Verdict::Pass)
    }

    /// What a session of that reach has to show.
    pub fn surface(&self, reach: &Reach) -> Surface {
        let mut channels = self.channels.clone();
        channels.insert(TOOLS.into(), reach.tools().iter().map(|&tool| tool.into()).collect());
        Surface {
            version: self.agent_cli_version.clone(),
            permission_mode: reach.permission_mode().into(),
            channels,
        }
    }
}

/// Fails, saying to run `pinfold probe`, unless the file is there and its probe verified the CLI.
pub async fn read(io: &Io, path: &str) -> Result<Evidence> {
    let bytes = match durable::read_file(io, Fd::ROOT, path, MAX_BYTES).await {
        Err(Errno::NOT_FOUND) => {
            let problem = "Claude Code has not been probed on this machine";
            return Err(Error::unavailable(problem).hint("run `pinfold probe`"));
        }
        read => read.doing(format_args!("read {path}"))?,
    };
    let evidence: Evidence = durable::decode(path, &bytes, FORMAT)
        .map_err(|error| error.hint("run `pinfold probe` again"))?;
    if !evidence.is_verified() {
        let problem = format!("Claude Code {} failed its probe", evidence.agent_cli_version);
        return Err(Error::unavailable(problem)
            .hint("install another version, and run `pinfold probe` again"));
    }
    Ok(evidence)
}

/// Replaces the file durably. `path` is absolute.
pub async fn write(io: &Io, path: &str, evidence: &Evidence) -> Result<()> {
    let written = async {
        let (folder, name) = path.rsplit_once('/').ok_or(Errno::INVALID)?;
        let dir = durable::ensure_dir(io, &path!("{folder}/")).await?;
        io.with(dir, durable::publish(io, dir, name, evidence, IfTaken::Replace)).await
    };
    written.await.doing(format_args!("write {path}"))
}
