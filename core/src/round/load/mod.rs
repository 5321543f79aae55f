//! From a manifest's path to legs that are ready to run. Loading only reads.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::effect::Io;
use crate::leg::LegSpec;
use crate::{Error, Result};

/// What loading needs to know about the process that submits.
#[derive(Clone, Debug, Default)]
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

/// A manifest and everything that it names, as they were when read.
pub struct Loaded {
    pub path: String,
    pub source: Vec<u8>,
    pub legs: Vec<LoadedLeg>,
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
pub async fn load(_io: &Io, _caller: &Caller, path: &str) -> Result<Loaded> {
    Err(Error::invalid(path))
}

/// The absolute path of the program that `name` means to the caller, found as a shell would.
pub async fn find_program(_io: &Io, _caller: &Caller, _name: &str) -> Option<String> {
    None
}
