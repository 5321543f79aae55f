use std::fs::File;
use std::io::{self, Read};

use clap::Args;
use pinfold_core::{Error, ErrorKind, Result};
use pinfold_sim::scenario::{Options, Scenario};
use pinfold_sim::trace::{Entry, Trace};
use serde_json::json;

use super::{Output, Subject};

const LAST_STEPS: usize = 30;
const MAX_SCENARIO_BYTES: u64 = 1 << 20;

#[derive(Args)]
pub struct Arguments {
    /// A decimal seed, a scenario file or a flight recording
    #[arg(value_name = "SEED|FILE")]
    what: String,
    #[command(flatten)]
    subject: Subject,
    /// Show every step, not just the last that matter
    #[arg(long)]
    all: bool,
}

impl Arguments {
    pub fn run(&self) -> Result<Output> {
        if let Some(output) = super::flight::replay(&self.what, self.all) {
            return output;
        }
        let scenario = match self.what.parse() {
            Ok(seed) => Scenario::draw(self.subject.workload, seed),
            Err(_) => Scenario::parse(&self.what, &read(&self.what)?)?,
        };
        let outcome = scenario.run(Options { sabotage: self.subject.sabotage, trace: true });
        let (trace, effects) = (outcome.trace.unwrap_or_default(), outcome.tally.effects);
        let is_planned = |entry: &&Entry| [Trace::FAULT, Trace::OPERATOR].contains(&&*entry.who);
        let faults: Vec<&Entry> = trace.entries.iter().filter(is_planned).collect();
        let steps: Vec<&Entry> =
            trace.entries.iter().filter(|entry| self.all || entry.is_notable).collect();
        let steps = &steps[if self.all { 0 } else { steps.len().saturating_sub(LAST_STEPS) }..];

        let mut lines = vec!["Faults and operator's commands:".to_owned()];
        lines.extend(faults.iter().map(ToString::to_string));
        lines.push(if self.all { "\nSteps:" } else { "\nLast steps:" }.to_owned());
        lines.extend(steps.iter().map(ToString::to_string));
        lines.push(format!("\n{effects} effects, digest {}", trace.digest()));
        lines.extend(outcome.tally.waivers.keys().map(|reason| format!("waived: {reason}")));
        lines.push(
            outcome.violation.as_ref().map_or("Every invariant held.".to_owned(), |violation| {
                format!("VIOLATION {violation}\nThe rule: {}.", violation.invariant.rule)
            }),
        );
        let replay = outcome.violation.is_some().then(|| self.subject.replay_command(&self.what));
        let data = json!({
            "digest": trace.digest(), "effects": effects, "violation": outcome.violation,
            "faults": faults, "steps": steps,
        });
        Ok(Output { data, lines, replay })
    }
}

fn read(path: &str) -> Result<String> {
    let mut text = String::new();
    let read = File::open(path)
        .and_then(|file| file.take(MAX_SCENARIO_BYTES + 1).read_to_string(&mut text));
    match read {
        Ok(bytes) if bytes as u64 <= MAX_SCENARIO_BYTES => Ok(text),
        Ok(_) => Err(Error::invalid(format!("{path} is over 1 MiB, the limit for a scenario"))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::new(
            ErrorKind::NotFound,
            format!("{path} is neither a seed (0 to {}) nor a file", u64::MAX),
        )),
        Err(error) => Err(Error::invalid(format!("cannot read {path}: {error}"))),
    }
}
