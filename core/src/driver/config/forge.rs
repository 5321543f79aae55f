//! The `[forge]` section.

use std::time::Duration;

use super::table::{Field, Section};
use super::{ForgeConfig, ForgeKind, Hosting, TokenSource};
use crate::Result;
use crate::forge::hosted::{self, Dialect, MergeMethod, Remote};
use crate::leg::LegSpec;

pub(super) const KEYS: &[&str] = &[
    "kind",
    "base",
    "poll_seconds",
    "repo",
    "url",
    "token_env",
    "token_command",
    "merge_method",
    "checks_grace_seconds",
    "settle_seconds",
];
const HOSTED_KEYS: &[&str] = KEYS.split_at(4).1;
const SETTLE_MARGIN: Duration = Duration::from_secs(5);

pub(super) fn read(section: &Section<'_>) -> Result<ForgeConfig> {
    let kind = section.read("kind", |field| field.one_of(&ForgeKind::NAMED))?;
    let kind = kind.unwrap_or(ForgeKind::Local);
    let base = section.read("base", |field| {
        field.text_that(is_base, "a branch's name", "give the bare name, such as \"main\"")
    })?;
    let base = base.unwrap_or("main".into());
    let (hosting, usual_poll) = match kind {
        ForgeKind::Local => (None, 1),
        ForgeKind::Github => (Some(hosting(section, Dialect::GitHub, &base)?), 30),
        ForgeKind::Gitea => (Some(hosting(section, Dialect::Gitea, &base)?), 5),
    };
    let unused = HOSTED_KEYS.iter().find_map(|name| section.get(name));
    if let Some(field) = unused.filter(|_| hosting.is_none()) {
        return Err(field.place.refuse("the local forge has no use for it", "remove it"));
    }
    let poll = duration(section, "poll_seconds", 1)?.unwrap_or(Duration::from_secs(usual_poll));
    let repo = section.read("repo", |field| field.text().map(str::to_owned))?;
    Ok(ForgeConfig { kind, base, poll, repo, hosting })
}

fn duration(section: &Section<'_>, name: &str, least: u32) -> Result<Option<Duration>> {
    let seconds = section.read(name, |field| field.whole(least..=LegSpec::MAX_TIMEOUT_SECONDS))?;
    Ok(seconds.map(|seconds| Duration::from_secs(seconds.into())))
}

fn hosting(section: &Section<'_>, dialect: Dialect, base: &str) -> Result<Hosting> {
    let missing = |name, example| {
        let place = section.place.member(name, None);
        place.refuse("is missing", format!("write `{name} = \"{example}\"` under [forge]"))
    };
    let is_github = dialect == Dialect::GitHub;
    let url = section.read("url", url)?.or(is_github.then(|| "https://github.com".to_owned()));
    let url = url.ok_or_else(|| missing("url", "https://gitea.example.com"))?;
    let repo = section.read("repo", |field| {
        field.text_that(is_repo, "owner/name", "give just those two, with no URL or `.git`")
    })?;
    let token = match section.either(["token_env", "token_command"])? {
        [Some(name), _] => TokenSource::Variable(variable(&name)?),
        [_, Some(command)] => TokenSource::Command(words(&command)?),
        _ if is_github => {
            TokenSource::Gh { host: url.split('/').nth(2).unwrap_or_default().to_owned() }
        }
        _ => TokenSource::Variable("GITEA_TOKEN".to_owned()),
    };
    let methods = [("squash", MergeMethod::Squash), ("merge", MergeMethod::Merge)];
    let merge_method = section.read("merge_method", |field| field.one_of(&methods))?;
    let usual_grace = Duration::from_secs(if is_github { 20 } else { 3 });
    let remote = Remote {
        dialect,
        url,
        repo: repo.ok_or_else(|| missing("repo", "owner/name"))?,
        base: base.to_owned(),
        merge_method: merge_method.unwrap_or(MergeMethod::Squash),
        checks_grace: duration(section, "checks_grace_seconds", 0)?.unwrap_or(usual_grace),
        settle_time: duration(section, "settle_seconds", 0)?
            .unwrap_or(hosted::TIMEOUT + SETTLE_MARGIN),
    };
    Ok(Hosting { remote, token })
}

pub(super) fn variable(field: &Field<'_>) -> Result<String> {
    let hint = "give its name in capitals, with no `$`, and never the token itself";
    field.text_that(is_variable, "a variable's name", hint)
}

fn words(field: &Field<'_>) -> Result<Vec<String>> {
    shlex::split(field.text()?).filter(|words| !words.is_empty()).ok_or_else(|| {
        field.place.refuse("expected a command", "name a program, and close every quote")
    })
}

/// In one spelling, since it names the project's state.
fn url(field: &Field<'_>) -> Result<String> {
    let refuse = |hint| field.place.refuse("expected the address of the forge's front page", hint);
    let url = address(field.text()?).map_err(refuse)?;
    let host = url.split('/').nth(2).unwrap_or_default();
    let is_public_github = ["github.com", "api.github.com", "www.github.com"].contains(&host);
    if is_public_github && url != "https://github.com" {
        Err(refuse("write \"https://github.com\", and name the repository in `repo`"))
    } else if url.ends_with("/api/v1") || url.ends_with("/api/v3") {
        Err(refuse("leave out the path of its API"))
    } else {
        Ok(url)
    }
}

/// A server's address in one spelling, or how to mend it.
pub(super) fn address(text: &str) -> Result<String, &'static str> {
    let (scheme, rest) = text.trim().trim_end_matches('/').split_once("://").unwrap_or_default();
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (scheme, host) = (scheme.to_ascii_lowercase(), host.to_ascii_lowercase());
    let usual_port = match scheme.as_str() {
        "https" => ":443",
        "http" => ":80",
        _ => return Err("start it with https://"),
    };
    let host = host.strip_suffix(usual_port).unwrap_or(&host);
    if host.contains('@') {
        Err("leave out the name and password; secrets come from `token_env` and `key_env`")
    } else if !is_host(host) || !path.split('/').skip(1).all(is_name) {
        Err("give only a host, and a port and a path if it has them")
    } else {
        Ok(format!("{scheme}://{host}{path}"))
    }
}

fn is_host(text: &str) -> bool {
    let with_port = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(text, |(host, _)| host);
    let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    bracketed.map_or(is_name(host), |address| address.parse::<core::net::Ipv6Addr>().is_ok())
}

/// Safe as one part of a path.
fn is_name(text: &str) -> bool {
    !["", ".", ".."].contains(&text)
        && text.len() <= 255
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_repo(text: &str) -> bool {
    !text.ends_with(".git") && text.split_once('/').is_some_and(|(a, b)| is_name(a) && is_name(b))
}

/// No token passes, so one that was pasted here is never repeated in a message.
fn is_variable(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
}

/// The rules of git-check-ref-format(1), and nothing that reads as an option or as a refspec's sign.
fn is_base(name: &str) -> bool {
    let is_part =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.len() <= 255
        && name.split('/').all(is_part)
        && !["@", "HEAD"].contains(&name)
        && !["-", "+", "refs/"].iter().any(|start| name.starts_with(start))
        && !name.ends_with('.')
        && !name.contains("..")
        && !name.contains("@{")
        && !name.contains(|c: char| c.is_control() || c.is_whitespace() || "~^:?*[\\".contains(c))
}
