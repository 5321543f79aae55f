//! Loads a leg again from the snapshots in a run, whatever has become of the files they were of.

use std::collections::BTreeMap;

use super::{LoadedLeg, MAX_BRIEF_BYTES, snapshot, text};
use crate::effect::Io;
use crate::error::Context;
use crate::leg::{BriefAs, LegSpec, site};
use crate::round::Run;
use crate::{Error, Result, durable};

pub async fn leg(io: &Io, run: &Run, spec: LegSpec) -> Result<LoadedLeg> {
    let LegSpec { label, cwd, program, .. } = &spec;
    let refuse = |problem: &str| {
        Error::invalid(format!("leg {label}: {problem}"))
            .hint("put it back, or submit a manifest that names another")
    };
    // It would inherit the caller's real key in place of the one that was minted for it.
    if spec.confinement.is_some() {
        return Err(Error::invalid(format!("leg {label} was sandboxed, and cannot be run again")));
    }
    snapshot::check_dir(io, cwd).await.map_err(|error| refuse(&error.message))?;
    if !io.can_run(program).await {
        return Err(refuse(&format!("{program} is no longer an executable file")));
    }
    let name = site::brief(label);
    let brief = file(io, run, &name).await?;
    if blake3::hash(&brief).to_string() != spec.brief_hash {
        return Err(changed(run, &name));
    }
    let cleaned_script = match spec.brief_as {
        BriefAs::Script => text::clean_script(&name, &brief)?,
        BriefAs::Stdin => None,
    };
    let env = env(io, run, &spec).await?;
    Ok(LoadedLeg { spec, brief: brief.into(), cleaned_script, env })
}

async fn env(io: &Io, run: &Run, spec: &LegSpec) -> Result<BTreeMap<String, String>> {
    if spec.env_keys.is_empty() {
        return Ok(BTreeMap::new());
    }
    let name = site::env(&spec.label);
    let text = String::from_utf8(file(io, run, &name).await?).map_err(|_| changed(run, &name))?;
    let entries = text.split_terminator('\0').filter_map(|entry| entry.split_once('='));
    let env: BTreeMap<String, String> =
        entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    if env.keys().eq(&spec.env_keys) { Ok(env) } else { Err(changed(run, &name)) }
}

/// No snapshot is larger than a brief may be.
pub async fn file(io: &Io, run: &Run, name: &str) -> Result<Vec<u8>> {
    let read = durable::read_file(io, run.dir, name, MAX_BRIEF_BYTES).await;
    read.doing(format_args!("read {}/{name}", run.path))
}

fn changed(run: &Run, name: &str) -> Error {
    Error::unavailable(format!("{}/{name} has changed since it was submitted", run.path))
        .hint("to run something else, submit a manifest")
}
