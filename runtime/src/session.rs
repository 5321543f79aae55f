//! What a command learns from its own environment: where state lives, and who is asking.

use std::env;
use std::path::{Path, PathBuf};

use pinfold_core::effect::Io;
use pinfold_core::leg::ARTIFACTS_VARIABLE;
use pinfold_core::round::load::Caller;
use pinfold_core::round::{Home, Run};
use pinfold_core::sandbox::evidence;
use pinfold_core::{Error, Result};

pub fn home() -> Result<Home> {
    let chosen = env::var_os("PINFOLD_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let path = chosen.or_else(|| user_dir("XDG_STATE_HOME", ".local/state")).ok_or_else(|| {
        Error::unavailable("there is no place for pinfold's state").hint("set PINFOLD_HOME or HOME")
    })?;
    Ok(Home { path: absolute(&path)? })
}

pub fn evidence_path() -> Result<String> {
    Ok(format!("{}/{}", home()?.path, evidence::FILE_NAME))
}

pub fn caller() -> Result<Caller> {
    Ok(Caller {
        cwd: absolute(Path::new("."))?,
        search_path: env::var_os("PATH").unwrap_or_default().to_string_lossy().into_owned(),
        config_dir: user_dir("XDG_CONFIG_HOME", ".config").and_then(|dir| absolute(&dir).ok()),
        has_artifacts_variable: env::var_os(ARTIFACTS_VARIABLE).is_some(),
    })
}

/// Opens the run that `name` means for as long as `body` takes.
pub async fn with_run<T>(
    io: &Io,
    name: &str,
    body: impl AsyncFnOnce(&mut Run) -> Result<T>,
) -> Result<T> {
    home()?.find(io, name).await?.using(io, body).await
}

/// What a checkout's own folder in the state directory is called. `root` has no symlink in it.
pub fn name_for(root: &str) -> String {
    let name = root.rsplit('/').next().unwrap_or_default().chars().take(40);
    let plain = |c: char| if c.is_alphanumeric() || "._".contains(c) { c } else { '-' };
    let digest = blake3::hash(root.as_bytes()).to_hex();
    format!("{}-{}", name.map(plain).collect::<String>(), &digest[..8])
}

/// The XDG specification says to ignore a relative path.
fn user_dir(variable: &str, below_home: &str) -> Option<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(below_home)))?.join("pinfold"))
}

/// Records are JSON, so a path in one must be text.
pub fn absolute(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path)
        .map_err(|error| Error::invalid(format!("cannot locate {path:?}: {error}")))?;
    let tidy: PathBuf = absolute.components().collect();
    tidy.into_os_string().into_string().map_err(|path| {
        Error::invalid(format!("the path {path:?} is not UTF-8"))
            .hint("rename it, or reach it through a symlink whose name is")
    })
}
