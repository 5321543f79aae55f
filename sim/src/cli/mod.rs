//! The commands and what they print.

mod flight;
mod replay;
mod sweep;

use clap::{Args, Parser, Subcommand};
use pinfold_core::Result;
use pinfold_sim::sabotage::Sabotage;
use pinfold_sim::scenario::WorkloadName;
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
    /// List the bugs that can be planted to prove that the checks fail
    Sabotages,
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
    fn replay_command(self, what: &str) -> String {
        let sabotage = self.sabotage.map(|name| format!(" --sabotage {name}")).unwrap_or_default();
        let what = shlex::try_quote(what).unwrap_or_default();
        format!("pinfold-sim replay {what} --workload {}{sabotage}", self.workload)
    }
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
            Command::Sabotages => Ok(sabotages()),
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
