//! From a manifest's path to legs that are ready to run. Loading only reads.

pub mod draft;
pub(crate) mod field;
pub(crate) mod front_matter;
pub mod manifest;
mod model;
mod path;
mod place;
pub mod profile;
mod program;
mod snapshot;
pub(super) mod stored;
mod text;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub(crate) use field::suggest;
pub(crate) use model::AgentSpec;
pub use place::{Place, Placed};
pub use program::{Choice, Invocation, Resolver, find_program};
use snapshot::Briefs;
pub use snapshot::MAX_BRIEF_BYTES;
pub(crate) use snapshot::Wanted;
pub(crate) use text::decode;

use super::RunId;
use crate::effect::Io;
use crate::leg::{ARTIFACTS_VARIABLE, BriefAs, LegSpec};
use crate::{Error, Result};

/// What loading needs to know about the process that submits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Caller {
    /// Absolute.
    pub cwd: String,
    /// The value of `PATH`.
    pub search_path: String,
    /// The user's own pinfold settings: `$XDG_CONFIG_HOME/pinfold`.
    pub config_dir: Option<String>,
    /// Whether its environment, which legs inherit, already has the scratch variable.
    pub has_artifacts_variable: bool,
}

impl Caller {
    pub fn check_environment(&self) -> Result<()> {
        if self.has_artifacts_variable {
            let problem =
                format!("{ARTIFACTS_VARIABLE} is already set, and each leg needs its own");
            let hint = format!("run it as `env -u {ARTIFACTS_VARIABLE} pinfold ...`");
            return Err(Error::invalid(problem).hint(hint));
        }
        Ok(())
    }

    /// Known when the settings are in their usual place. Good enough for a hint, and no more.
    fn home(&self) -> Option<&str> {
        self.config_dir.as_deref()?.strip_suffix("/.config/pinfold")
    }
}

/// A manifest and everything that it names, as they were when read.
pub struct Loaded {
    pub path: String,
    pub source: Vec<u8>,
    pub legs: Vec<LoadedLeg>,
    /// The run that they were read from, if not from the files themselves.
    pub retry_of: Option<RunId>,
}

pub struct LoadedLeg {
    pub spec: LegSpec,
    /// Shared by the legs that name one file.
    pub brief: Rc<[u8]>,
    /// What the shell runs instead, if the brief is a script that it would misread as saved.
    pub cleaned_script: Option<Vec<u8>>,
    pub env: BTreeMap<String, String>,
}

/// `path` is absolute.
pub async fn load(io: &Io, caller: &Caller, path: &str) -> Result<Loaded> {
    let (file, home) = (Place::file(path), caller.home());
    path::Base { folder: &caller.cwd, home }.check_absolute(path).map_err(|e| file.blame(e))?;
    let wanted = Wanted { what: "manifest", path, max_bytes: manifest::MAX_BYTES };
    let source = wanted.read(io).await.map_err(|error| file.blame(error))?;
    load_source(io, caller, path, source).await
}

/// Loads `source` as if it were saved at `path`.
pub async fn load_source(io: &Io, caller: &Caller, path: &str, source: Vec<u8>) -> Result<Loaded> {
    caller.check_environment()?;
    let mut loader = Loader {
        io,
        resolver: Resolver::new(io, caller, path::folder(path)),
        briefs: Briefs::default(),
        checked_dirs: BTreeSet::new(),
    };
    let mut legs = Vec::new();
    for leg in manifest::parse(path, &source, caller.home())? {
        legs.push(loader.leg(leg).await?);
    }
    Ok(Loaded { path: path.to_owned(), source, legs, retry_of: None })
}

struct Loader<'a> {
    io: &'a Io,
    resolver: Resolver<'a>,
    briefs: Briefs,
    checked_dirs: BTreeSet<String>,
}

impl Loader<'_> {
    async fn leg(&mut self, leg: manifest::Leg) -> Result<LoadedLeg> {
        let manifest::Leg { place, label, brief, cwd, choice, timeout_seconds, env } = leg;
        let saved =
            self.briefs.get(self.io, &brief.value).await.map_err(|e| brief.place.blame(e))?;
        if self.checked_dirs.insert(cwd.value.clone()) {
            snapshot::check_dir(self.io, &cwd.value).await.map_err(|e| cwd.place.blame(e))?;
        }
        let choice = choice.ok_or_else(|| {
            let hint = "add `model: SPEC` or `agent: NAME`, to the leg or to `defaults`";
            place.refuse("the leg has no `model` or `agent`", hint)
        })?;
        let resolved = self.resolver.resolve(&choice.value, &env.0).await;
        let mut invocation = resolved.map_err(|error| choice.place.blame(error))?;
        invocation.check_size(&env.0).map_err(|error| place.blame(error))?;
        invocation.check_brief(&saved.bytes).map_err(|error| brief.place.blame(error))?;
        let cleaned_script = match invocation.brief_as {
            BriefAs::Script => text::clean_script(&brief.value, &saved.bytes)?,
            BriefAs::Stdin => None,
        };
        if invocation.brief_as == BriefAs::Script {
            let script = cleaned_script.as_deref().unwrap_or(&saved.bytes);
            invocation.follow_shebang(self.io, script).await.map_err(|e| brief.place.blame(e))?;
        }
        let timeout =
            timeout_seconds.or(invocation.timeout_seconds).unwrap_or(LegSpec::MAX_TIMEOUT_SECONDS);
        let spec = LegSpec {
            brief_hash: saved.hash.to_string(),
            env_keys: env.0.keys().cloned().collect(),
            ..invocation.into_spec(label, cwd.value, timeout)
        };
        Ok(LoadedLeg { spec, brief: saved.bytes, cleaned_script, env: env.0 })
    }
}

#[cfg(test)]
mod tests;
