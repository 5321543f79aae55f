//! The commands and what they print.

mod explore;
mod flight;
mod replay;
mod shrink;
mod source;
mod sweep;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, CommandFactory, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pinfold_core::{Error, Result};
use pinfold_sim::sabotage::Sabotage;
use pinfold_sim::scenario::WorkloadName;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

/// Runs pinfold's own protocols in a model of Linux that kills, lies and loses power.
#[derive(Parser)]
#[command(name = "pinfold-sim", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object and nothing else
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run many seeds and check every invariant
    Sweep(sweep::Arguments),
    /// Run one seed or scenario file and show what happened
    Replay(replay::Arguments),
    /// Cut a failing seed down to a short scenario file
    Shrink(shrink::Arguments),
    /// Try every placement of a few crashes in a small scenario
    Explore(explore::Arguments),
    /// List the bugs that can be planted to prove that the checks fail
    Sabotages,
    /// Write a man page for each command into a directory
    Man { dir: PathBuf },
}

/// What is simulated.
#[derive(Args, Clone, Copy)]
struct Subject {
    #[arg(long, value_enum, default_value_t)]
    workload: WorkloadName,
    /// Plant a bug between core and the world
    #[arg(long, value_enum, value_name = "NAME", hide_possible_values = true)]
    sabotage: Option<Sabotage>,
}

impl Subject {
    fn command(self, verb: &str, what: &str) -> String {
        let sabotage = self.sabotage.map(|name| format!(" --sabotage {name}")).unwrap_or_default();
        // A file names its own workload.
        let workload = what.parse::<u64>().map(|_| format!(" --workload {}", self.workload));
        let what = shlex::try_quote(what).unwrap_or_default();
        format!("pinfold-sim {verb} {what}{}{sabotage}", workload.unwrap_or_default())
    }

    fn replay_command(self, what: &str) -> String {
        self.command("replay", what)
    }
}

const MAX_JOBS: i64 = 4096;

#[derive(Args, Clone, Copy)]
struct Jobs {
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_JOBS))]
    jobs: Option<u16>,
}

impl Jobs {
    fn count(self) -> NonZeroUsize {
        let jobs = self.jobs.and_then(|jobs| NonZeroUsize::new(jobs.into()));
        jobs.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }
}

/// It shows only if standard error is a terminal, and leaves nothing behind.
fn progress(length: Option<u64>) -> ProgressBar {
    let template = match length {
        Some(_) => "{wide_bar} {human_pos}/{human_len} {msg}, {eta} left",
        None => "{spinner} {human_pos} {msg} in {elapsed}",
    };
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

fn cpu_seconds() -> f64 {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9
}

fn save(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text)
        .map_err(|error| Error::invalid(format!("cannot write {}: {error}", path.display())))
}

pub struct Output {
    pub data: Value,
    pub lines: Vec<String>,
    /// The command that shows the violation, if there was one.
    pub replay: Option<String>,
}

impl Command {
    pub fn run(&self) -> Result<Output> {
        match self {
            Command::Sweep(arguments) => Ok(arguments.run()),
            Command::Replay(arguments) => arguments.run(),
            Command::Shrink(arguments) => arguments.run(),
            Command::Explore(arguments) => arguments.run(),
            Command::Sabotages => Ok(sabotages()),
            Command::Man { dir } => clap_mangen::generate_to(Arguments::command(), dir)
                .map(|()| Output { data: json!({}), lines: Vec::new(), replay: None })
                .map_err(|error| {
                    Error::invalid(format!("cannot write into {}: {error}", dir.display()))
                }),
        }
    }
}

fn sabotages() -> Output {
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for &sabotage in Sabotage::all() {
        let (name, workload, about) = (sabotage.to_string(), sabotage.workload(), sabotage.about());
        lines.push(format!("{name:<24} {workload}  {about}"));
        rows.push(json!({"name": name, "workload": workload, "about": about}));
    }
    Output { data: json!({"sabotages": rows}), lines, replay: None }
}
