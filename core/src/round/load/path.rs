//! Paths as text. None is made canonical: records show what was typed.

use crate::{Error, Result};

/// `PATH_MAX`, less its NUL.
const MAX_BYTES: usize = 4095;

/// What a path that is not absolute was probably meant to start from.
#[derive(Clone, Copy)]
pub(super) struct Base<'a> {
    pub folder: &'a str,
    pub home: Option<&'a str>,
}

impl Base<'_> {
    pub fn check_absolute(self, path: &str) -> Result<()> {
        if path.len() > MAX_BYTES {
            let problem = format!("the path is longer than {MAX_BYTES} bytes");
            return Err(Error::invalid(problem).hint("give the name of a file, not its contents"));
        }
        if path.starts_with('/') {
            return Ok(());
        }
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        let meant = match first {
            "~" | "$HOME" | "${HOME}" => self.home.map(|home| join(home, rest)),
            _ if first.is_empty() || first.starts_with(['~', '$']) => None,
            _ => Some(join(self.folder, path)),
        };
        Err(Error::invalid(format!("`{path}` is not an absolute path")).hint(match meant {
            Some(absolute) => format!("write {absolute}"),
            None => "write it out from `/`; neither `~` nor a variable is expanded".to_owned(),
        }))
    }
}

/// `path` as seen from `folder`.
pub(super) fn join(folder: &str, path: &str) -> String {
    match path.trim_start_matches("./") {
        _ if path.starts_with('/') => path.to_owned(),
        "" | "." => folder.to_owned(),
        rest => format!("{}/{rest}", folder.trim_end_matches('/')),
    }
}

pub(super) fn folder(path: &str) -> &str {
    path.rsplit_once('/').map(|(folder, _)| folder).filter(|f| !f.is_empty()).unwrap_or("/")
}

/// `start` and the folders above it, nearest first. `/a/b/..` does not have `/a/b` above it.
pub(super) fn upward(start: &str) -> Vec<String> {
    let mut names: Vec<_> = start.split('/').filter(|name| !["", "."].contains(name)).collect();
    let depth = names.iter().fold(0_usize, |depth, &name| match name {
        ".." => depth.saturating_sub(1),
        _ => depth + 1,
    });
    let step = |_| {
        let folder = format!("/{}", names.join("/"));
        if names.last() == Some(&"..") {
            names.push("..");
        } else {
            names.pop();
        }
        folder
    };
    (0..=depth).map(step).collect()
}
