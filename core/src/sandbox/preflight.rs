//! What a session needs before it can start: the CLI that was probed, and a key.

use std::time::Duration;

use super::Reach;
use super::command_line::INHERITED;
use super::evidence::Evidence;
use crate::effect::{Errno, Exit, Fd, Io, Launch, Program};
use crate::error::Context;
use crate::gateway::{Grant, Upstream};
use crate::leg::agent::Cli;
use crate::money::Money;
use crate::round::load::{self, Caller};
use crate::{Error, Result, command};

const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

/// The fence at boot: the CLI on `PATH` is the version that was probed, and a key can be minted.
pub async fn preflight(
    io: &Io,
    caller: &Caller,
    evidence: &Evidence,
    upstream: &Upstream,
) -> Result<()> {
    if let Some(change) = version_change(io, caller, evidence).await? {
        return Err(Error::unavailable(change).hint("run `pinfold probe` again"));
    }
    let key = mint(io, upstream, "", &Reach::Nothing, Duration::ZERO, Money::default()).await?;
    io.revoke(key).await;
    Ok(())
}

pub(super) async fn version_change(
    io: &Io,
    caller: &Caller,
    evidence: &Evidence,
) -> Result<Option<String>> {
    let found = installed_version(io, &find_cli(io, caller).await?).await?;
    let probed = &evidence.agent_cli_version;
    Ok((found != *probed).then(|| format!("Claude Code is now {found}, and {probed} was probed")))
}

pub(super) async fn mint(
    io: &Io,
    upstream: &Upstream,
    model: &str,
    reach: &Reach,
    lifetime: Duration,
    budget: Money,
) -> Result<Fd> {
    let tools = reach.tools().iter().map(|&tool| tool.to_owned()).collect();
    let grant =
        Grant { upstream: upstream.clone(), model: model.to_owned(), tools, lifetime, budget };
    match io.mint(grant).await {
        Err(Errno::NO_KEY) => {
            let variable = upstream.key_variable.as_deref().unwrap_or("ANTHROPIC_API_KEY");
            Err(Error::unavailable("the gateway has no key for the model's provider")
                .hint(format!("start pinfold with an API key in {variable}")))
        }
        minted => minted.doing("mint a key at the gateway"),
    }
}

pub async fn find_cli(io: &Io, caller: &Caller) -> Result<String> {
    load::find_program(io, caller, Cli::Claude.name()).await.ok_or_else(|| {
        Error::unavailable("the program `claude` is not on PATH")
            .hint(format!("install it with `npm install -g {}`", Cli::Claude.npm_package()))
    })
}

/// The first word of what `--version` prints, which is how an init frame gives it too.
pub async fn installed_version(io: &Io, program: &str) -> Result<String> {
    let command = Program::Command { path: program.to_owned(), args: vec!["--version".to_owned()] };
    let launch = Launch {
        only: Some(INHERITED.map(str::to_owned).into()),
        // With no HOME it would look the user's up.
        set: vec![("HOME".to_owned(), "/dev/null".to_owned())],
        ..Launch::new(command, "/")
    };
    let finished = command::run(io, launch, VERSION_TIMEOUT).await;
    let finished = finished.doing(format_args!("run {program}"))?;
    let printed = String::from_utf8_lossy(&finished.outputs[0]);
    let is_version = |word: &&str| {
        word.starts_with(|c: char| c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c))
    };
    match (finished.exit, printed.split_whitespace().next().filter(is_version)) {
        (Some(Exit::Code(0)), Some(version)) => Ok(version.to_owned()),
        _ => Err(Error::unavailable(format!("`{program} --version` gave no version"))
            .hint("install Claude Code again")),
    }
}
