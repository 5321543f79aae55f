//! Which hosted repository a checkout was cloned from.

use pinfold_core::{Error, Result};
use serde::Serialize;

use crate::cli::worktrees::git;

#[derive(Debug, PartialEq, Serialize)]
pub struct Cloned {
    pub url: String,
    pub repo: String,
}

/// From `origin`, or else the only remote. No message repeats its URL, which may hold a password.
pub fn cloned_from(root: &str) -> Result<Cloned> {
    let hint = "point it at the repository with `git remote add origin URL` or `set-url`";
    let names = git(&["-C", root, "remote"])?;
    let name = if names.lines().count() == 1 { &names } else { "origin" };
    let url = git(&["-C", root, "remote", "get-url", "--", name])
        .map_err(|_| Error::invalid("this checkout has no remote named `origin`").hint(hint))?;
    parse(&url).ok_or_else(|| {
        Error::invalid(format!("the remote `{name}` is not a repository on a forge")).hint(hint)
    })
}

fn parse(remote: &str) -> Option<Cloned> {
    let (scheme, authority, path) = match remote.split_once("://") {
        Some((scheme, rest)) => rest.split_once('/').map(|(host, path)| (scheme, host, path))?,
        None => remote.split_once(':').map(|(host, path)| ("ssh", host, path))?,
    };
    // A password with a slash in it, or a path that only looks like `host:path`.
    if path.contains(['@', '?', '#']) || authority.contains('/') {
        return None;
    }
    let host = authority.rsplit('@').next().filter(|host| !host.is_empty())?;
    let path = path.trim_matches('/');
    let parts: Vec<&str> = path.strip_suffix(".git").unwrap_or(path).split('/').collect();
    let (prefix, [owner, name]) = parts.split_last_chunk()?;
    let url = match scheme {
        "http" | "https" => [&[&*format!("{scheme}://{host}")], prefix].concat().join("/"),
        // The port is ssh's own, and says nothing of the web's.
        "ssh" | "git" | "git+ssh" => {
            let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
            format!("https://{}", with_port.map_or(host, |(host, _)| host))
        }
        _ => return None,
    };
    let is_alias = ["https://ssh.github.com", "https://www.github.com"].contains(&url.as_str());
    let url = if is_alias { "https://github.com".to_owned() } else { url };
    Some(Cloned { url, repo: format!("{owner}/{name}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_remote_gives_the_web_address_and_no_credential() {
        for (remote, url) in [
            ("git@github.com:o/r.git", "https://github.com"),
            ("ssh://git@ssh.github.com:443/o/r.git", "https://github.com"),
            ("ssh://git@forge.test:2222/o/r", "https://forge.test"),
            ("https://me:p@ss@github.com/o/r.git/", "https://github.com"),
            ("http://secret@127.0.0.1:3000/gitea/o/r.git", "http://127.0.0.1:3000/gitea"),
        ] {
            assert_eq!(parse(remote), Some(Cloned { url: url.into(), repo: "o/r".into() }));
        }
        for remote in ["/o/r", "./a:o/r", "file:///o/r", "https://h/r", "https://me:p/w@h/o/r"] {
            assert_eq!(parse(remote), None, "{remote}");
        }
    }
}
