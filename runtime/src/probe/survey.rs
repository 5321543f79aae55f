//! Learns what the CLI lists when it has been asked to hold nothing. The proofs then go by that.

use std::collections::BTreeSet;

use pinfold_core::effect::{Io, Launch, Program};
use pinfold_core::error::Context;
use pinfold_core::round::{Home, RunId};
use pinfold_core::sandbox::evidence::{self, Evidence};
use pinfold_core::sandbox::{self, Folders, Reach, command_line, frames, surface};
use pinfold_core::{Result, command};
use serde_json::Value;

use super::bench::{MODEL, SYSTEM_PROMPT, TIMEOUT, serve};
use super::trial::{direct_variables, say};

pub struct Survey {
    /// With no proofs yet.
    pub evidence: Evidence,
    /// Why no session can be tried, if the CLI would not start as the sandbox starts it.
    pub obstacle: Option<String>,
}

pub async fn survey(io: &Io, cli: &str, home: &Home) -> Result<Survey> {
    let agent_cli_version = sandbox::installed_version(io, cli).await?;
    let first = init_frame(io, cli, home, &BTreeSet::new()).await?.unwrap_or_default();
    let plugins = first["plugins"].as_array().into_iter().flatten();
    let builtin_plugins = (plugins.filter(|plugin| plugin["path"] == "builtin"))
        .filter_map(|plugin| plugin["source"].as_str().filter(|name| is_plain(name)))
        .map(str::to_owned)
        .collect();
    let init = init_frame(io, cli, home, &builtin_plugins).await?;
    let mut channels = init.as_ref().map(surface::channels).unwrap_or_default();
    // What is left out here is then refused in every session, so the proofs fail.
    channels.values_mut().for_each(|names| names.retain(|name| is_plain(name)));
    let evidence = Evidence {
        format: evidence::FORMAT,
        probed_at: io.now().await.wall,
        agent_cli_version,
        builtin_plugins,
        channels,
        proofs: Vec::new(),
    };
    Ok(Survey { evidence, obstacle: init.err() })
}

/// Whether it is a name, rather than a path or a structure that might hold anything.
fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@ ".contains(c))
}

async fn init_frame(
    io: &Io,
    cli: &str,
    home: &Home,
    plugins: &BTreeSet<String>,
) -> Result<Result<Value, String>> {
    let folders = Folders::of(home, &RunId::new(io.now().await.wall, io.random().await));
    folders.create(io).await?;
    let model = serve(vec![say("Nothing was asked.")])?;
    let args = command_line::arguments(&Reach::Nothing, MODEL, SYSTEM_PROMPT, plugins);
    let (stdin, input) = io.pipe().await.doing("make a pipe")?;
    let launch = Launch {
        only: Some(command_line::INHERITED.map(str::to_owned).into()),
        set: command_line::variables(&folders)
            .into_iter()
            .chain(direct_variables(&model))
            .collect(),
        stdin: Some(stdin),
        ..Launch::new(Program::Command { path: cli.to_owned(), args }, &folders.empty)
    };
    let finished = io.with(stdin, async {
        io.with(input, io.write(input, frames::preflight())).await?;
        command::run(io, launch, TIMEOUT).await
    });
    let [stdout, stderr] = finished.await.doing(format_args!("run {cli}"))?.outputs;
    Ok(frames::read(&stdout).flatten().find(frames::is_init).ok_or_else(|| {
        let stderr = String::from_utf8_lossy(&stderr);
        stderr.trim().lines().next().unwrap_or("it printed no init frame").to_owned()
    }))
}
