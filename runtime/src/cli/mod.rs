//! The `pinfold` command.

pub(crate) mod agent;
pub(crate) mod args;
pub(crate) mod driver;
mod gc;
mod live;
pub(crate) mod logs;
mod new;
mod probe;
pub(crate) mod report;
pub(crate) mod rounds;
pub(crate) mod show;
mod worktrees;

use std::env;
use std::process::ExitCode;

use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use pinfold_core::effect::Io;
use pinfold_core::flight::Subject;
use pinfold_core::role::Role;
use pinfold_core::{Error, Result};
use report::{Format, Report};

use crate::mcp;
use crate::os::{self, Os, Watch};

pub fn main(watch: Watch) -> ExitCode {
    let words: Vec<_> = env::args_os().collect();
    if let [_, first, role] = words.as_slice()
        && first == os::INTERNAL_COMMAND
    {
        return play(watch, role.as_encoded_bytes());
    }
    os::keep_child_exits();
    match Cli::try_parse_from(&words) {
        Ok(Cli { json, command }) => {
            let format = if json { Format::Json } else { Format::Text };
            format.deliver(match command {
                Command::Driver(command) => {
                    forget_locating_variables();
                    driver::run(watch, command, format)
                }
                Command::Probe => probe::probe(format),
                command => {
                    Os::new().watched(watch).run(async |io| dispatch(io, command, format).await)
                }
            })
        }
        Err(usage) if usage.use_stderr() && words.iter().any(|word| word == "--json") => {
            let text = usage.render().to_string();
            let problem =
                text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            let problem = problem.split_whitespace().collect::<Vec<_>>().join(" ");
            Format::Json.deliver(Err(Error::invalid(problem).hint("see `pinfold --help`")))
        }
        Err(usage) => usage.exit(),
    }
}

/// A job that inherited these would run its git on the operator's checkout, not on its worktree.
#[expect(unsafe_code, reason = "the environment has no safe way to change")]
fn forget_locating_variables() {
    for name in pinfold_core::repo::LOCATING_VARIABLES {
        // SAFETY: `main` calls this before any other thread has been started.
        unsafe { env::remove_var(name) };
    }
}

async fn dispatch(io: &Io, command: Command, format: Format) -> Result<Report> {
    match command {
        Command::New(args) => new::new(io, &args, format).await,
        Command::Check { manifest } => rounds::check(io, &manifest, format).await,
        Command::Submit(start) => rounds::submit(io, &start, format).await,
        Command::Run(start) => live::run(io, rounds::start(io, &start), format).await,
        Command::Status(target) => rounds::status(io, &target.run, format).await,
        Command::Output(target) => rounds::output(io, &target.run, format).await,
        Command::Wait { target, timeout } => rounds::wait(io, &target.run, timeout, format).await,
        Command::Kill { target, grace } => rounds::kill(io, &target.run, grace, format).await,
        Command::Logs(args) => logs::logs(io, &args, format).await,
        Command::List { limit } => rounds::list(io, limit, format).await,
        Command::Reap => rounds::reap(io, format).await,
        Command::Retry(args) if args.watch => {
            live::run(io, rounds::restart(io, &args), format).await
        }
        Command::Retry(args) => {
            rounds::accepted(io, rounds::restart(io, &args).await?, format).await
        }
        Command::Gc(args) => gc::gc(io, &args, format).await,
        Command::Driver(_) | Command::Probe => {
            unreachable!("it chooses its own world, and `main` has run it")
        }
        // Standard output is the protocol's, so not even --json adds to it.
        Command::Mcp => mcp::serve().map(|()| Format::Text.report(&(), |()| Vec::new())),
        Command::Completions { shell } => Ok(completions(shell, format)),
        Command::Man { dir } => clap_mangen::generate_to(Cli::command(), &dir)
            .map(|()| format.report(&serde_json::json!({}), |_| Vec::new()))
            .map_err(|error| {
                Error::invalid(format!("cannot write into {}: {error}", dir.display()))
            }),
    }
}

fn completions(shell: Shell, format: Format) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "pinfold", &mut script);
    let script = String::from_utf8_lossy(&script);
    let lines = |_: &_| script.lines().map(str::to_owned).collect();
    format.report(&serde_json::json!({ "script": script }), lines)
}

/// The life of a background process. Its standard error is its run's `pinfold.log`.
fn play(watch: Watch, role: &[u8]) -> ExitCode {
    let role = serde_json::from_slice(role).map_err(|error| Error::invalid(error.to_string()));
    let played = role.and_then(|role: Role| {
        os::name_process(match role {
            Role::Runner { .. } => c"pinfold-runner",
            Role::Reaper { .. } => c"pinfold-reaper",
        });
        Os::new()
            .watched(watch)
            .run_as(Some(&Subject::Role(role.clone())), async |io| role.play(io).await)
    });
    Format::Text.deliver(played.map(|()| Format::Text.report(&(), |()| Vec::new())))
}
