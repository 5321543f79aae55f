//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use pinfold_core::leg::LegSpec;
use pinfold_core::round::Options;
use pinfold_core::{Error, Result};

/// A year.
const MAX_SECONDS: f64 = 31_536_000.0;

/// Runs coding agents unattended, and loses nothing when things are killed.
#[derive(Parser)]
#[command(name = "pinfold", version, max_term_width = 100)]
pub struct Cli {
    /// Print one JSON object on standard output, and nothing else there
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a manifest with one leg for each brief
    New(New),
    /// Check a manifest and show what it would run
    Check { manifest: PathBuf },
    /// Start a round and return at once
    Submit(Start),
    /// Start a round, show its legs and wait. Ctrl-C kills it; closing the terminal does not
    Run(Start),
    /// Show whether a run has ended, and how
    Status(Target),
    /// Show each leg's result and the harvested files
    Output(Target),
    /// Wait for a run to end
    Wait {
        #[command(flatten)]
        target: Target,
        /// Give up after this long, with exit code 124. The round goes on
        #[arg(long, value_name = "SECS", value_parser = seconds)]
        timeout: Option<Duration>,
    },
    /// Stop a run, harvest what its legs have written, and wait for it to end
    Kill {
        #[command(flatten)]
        target: Target,
        /// How long the runner gets to do that before it is killed and replaced [default: 30]
        #[arg(long, value_name = "SECS", value_parser = seconds)]
        grace: Option<Duration>,
    },
    /// Print a leg's standard output, then its standard error
    Logs(Logs),
    /// List runs, newest first
    List {
        /// Show at most this many [default: 25, or all with --json]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Finish every run whose runner is gone, and retry undelivered notices
    Reap,
    /// Start a new run of the legs that did not succeed, as they were submitted
    ///
    /// The old run's pace and notifier apply, unless options replace them.
    Retry(Retry),
    /// Remove old runs, with their logs and harvested files
    ///
    /// A run stays while it is unfinished, owes its notice, or has a scratch on disk.
    Gc(Gc),
    #[command(flatten)]
    Driver(super::driver::Command),
    /// Verify that the installed Claude Code can be sandboxed, which the director needs
    ///
    /// It runs against a built-in model, offline and with no account. Exits 1 unless verified.
    Probe,
    /// Serve rounds to an MCP client, over standard input and output
    Mcp,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a directory
    Man { dir: PathBuf },
}

#[derive(Args)]
pub struct Retry {
    #[command(flatten)]
    pub target: Target,
    /// Show its legs and wait, as `run` does
    #[arg(long)]
    pub watch: bool,
    #[command(flatten)]
    pub pace: Pace,
}

#[derive(Args)]
pub struct Gc {
    /// How long ago a run must have ended, such as 90m, 12h or 7d [default: 30d]
    #[arg(long, value_name = "AGE", value_parser = age)]
    pub older_than: Option<Duration>,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Target {
    /// A run id, a unique prefix of one, or `last`
    pub run: String,
}

#[derive(Args)]
pub struct Start {
    pub manifest: PathBuf,
    #[command(flatten)]
    pub pace: Pace,
}

#[derive(Args)]
pub struct Pace {
    /// How many legs may run at once [default: 16]
    #[arg(long, value_name = "N")]
    pub max_concurrent: Option<NonZeroUsize>,
    /// The least time between the starts of two legs
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub stagger: Option<Duration>,
    /// Run this, without a shell, when the round ends. It gets {run_id, status, outcome} on stdin
    #[arg(long, value_name = "COMMAND")]
    pub notify: Option<String>,
}

impl Pace {
    pub fn is_given(&self) -> bool {
        self.max_concurrent.is_some() || self.stagger.is_some() || self.notify.is_some()
    }

    /// `base`, with what was given in its place.
    pub fn over(&self, base: Options) -> Result<Options> {
        let split = |command: &String| {
            shlex::split(command).filter(|words| !words.is_empty()).ok_or_else(|| {
                Error::invalid(format!("--notify `{command}` is empty or has an unclosed quote"))
            })
        };
        Ok(Options {
            max_concurrent: self.max_concurrent.map_or(base.max_concurrent, NonZeroUsize::get),
            stagger: self.stagger.unwrap_or(base.stagger),
            notify: self.notify.as_ref().map(split).transpose()?.unwrap_or(base.notify),
            ..base
        })
    }
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("who").args(["model", "agent"]).required(true))]
pub struct New {
    #[arg(required = true, value_name = "BRIEF")]
    pub briefs: Vec<PathBuf>,
    /// `sh` runs each brief as a shell script
    #[arg(long, value_name = "SPEC")]
    pub model: Option<String>,
    /// The profile in .pinfold/agents/NAME.md
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Where every leg runs [default: here]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Run each leg in a new git worktree of this checkout, on a branch pinfold/LABEL
    #[arg(long, conflicts_with = "cwd")]
    pub worktrees: bool,
    /// For each leg [default: a day]
    #[arg(long, value_name = "SECS")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(LegSpec::MAX_TIMEOUT_SECONDS)))]
    pub timeout: Option<u32>,
    /// Save the manifest here instead of printing it
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace FILE if it exists
    #[arg(long, requires = "output")]
    pub force: bool,
    /// Run it too
    #[arg(long)]
    pub run: bool,
    #[command(flatten)]
    pub pace: Pace,
}

#[derive(Args)]
pub struct Logs {
    #[command(flatten)]
    pub target: Target,
    pub label: String,
    /// Keep printing until the leg ends
    #[arg(short, long)]
    pub follow: bool,
    /// Print the bytes as they are, control characters included, each stream to its own
    #[arg(long)]
    pub raw: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    span_of(text.parse().unwrap_or(f64::NAN))
}

pub fn span_of(seconds: f64) -> Result<Duration, &'static str> {
    let span = (0.0..=MAX_SECONDS).contains(&seconds).then(|| Duration::from_secs_f64(seconds));
    span.ok_or("expected a number of seconds, from 0 to a year")
}

/// A bare `7` is refused: taken for seconds, it would remove what was meant to stay for days.
fn age(text: &str) -> Result<Duration, &'static str> {
    let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
    let in_unit = |(unit, seconds): (&str, u64)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds)
    };
    let seconds = units.into_iter().find_map(in_unit).or((text == "0").then_some(0));
    seconds.map(Duration::from_secs).ok_or("expected a whole number and one of s, m, h, d, w")
}
