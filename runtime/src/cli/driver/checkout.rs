//! What the driver needs of git and of the operator's checkout. These only read.

use pinfold_core::driver::config::FILE_NAME;
use pinfold_core::{Error, Result};

use crate::cli::worktrees::git;

/// For `git merge-tree --write-tree`.
const OLDEST_GIT: (u32, u32) = (2, 38);

/// Gives its version.
pub fn check_git() -> Result<String> {
    let (major, minor) = OLDEST_GIT;
    let hint = format!("install git {major}.{minor} or later, and put it on PATH");
    let said = git(&["version"]).map_err(|error| error.hint(&hint))?;
    let mut numbers = said.trim_start_matches("git version ").split('.').map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(major)), Some(Ok(minor))) if (major, minor) >= OLDEST_GIT => Ok(said),
        _ => Err(Error::unavailable(format!("`{said}` is too old")).hint(hint)),
    }
}

/// The top of the checkout that `dir` is in.
pub fn top(dir: &str) -> Result<String> {
    git(&["-C", dir, "rev-parse", "--show-toplevel"]).map_err(|error| {
        error.hint("the driver works in a git checkout; run `git init` and commit something")
    })
}

pub fn check_root(root: &str) -> Result<()> {
    match top(root)? {
        top if top == root => Ok(()),
        top => Err(Error::invalid(format!("{root}/{FILE_NAME} is not at the top of its checkout"))
            .hint(format!("move it to {top}"))),
    }
}

pub fn has_branch(root: &str, name: &str) -> bool {
    git(&["-C", root, "show-ref", "--verify", "--quiet", &format!("refs/heads/{name}")]).is_ok()
}

pub fn check_base(root: &str, base: &str) -> Result<()> {
    if has_branch(root, base) {
        return Ok(());
    }
    Err(Error::invalid(format!("the base, `{base}`, is not a branch with a commit in {root}"))
        .hint(format!("commit something on it, or set `base` under [forge] in {FILE_NAME}")))
}
