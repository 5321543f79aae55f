use std::path::PathBuf;

use clap::Args;
use console::truncate_str;
use pinfold_core::Result;
use pinfold_sim::page::Page;
use pinfold_sim::scenario::Options;
use pinfold_sim::shrink::spell_out;
use pinfold_sim::trace::{Entry, Trace};
use serde_json::json;

use super::source::Source;
use super::{Output, save};

const LAST_STEPS: usize = 20;
const LINE_WIDTH: usize = 110;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Show every step, not just the last that matter
    #[arg(long)]
    all: bool,
    /// Also write the run as one web page, with a lane for each process
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Arguments {
    pub fn run(&self) -> Result<Output> {
        if let Some(output) = super::flight::replay(&self.source.what, self.all) {
            return output;
        }
        let (scenario, sabotage) = self.source.load()?;
        let outcome = scenario.run(Options { sabotage, trace: true });
        let (trace, effects) = (outcome.trace.unwrap_or_default(), outcome.tally.effects);
        let violation = outcome.violation.as_ref();
        if let Some(path) = &self.html {
            let (title, scenario) = (&self.source.command("replay"), &spell_out(&scenario));
            save(path, &Page { title, scenario, trace: &trace, violation }.render())?;
        }
        let faults: Vec<&Entry> = trace.entries.iter().filter(|entry| entry.is_planned()).collect();
        let steps: Vec<&Entry> =
            trace.entries.iter().filter(|entry| self.all || entry.is_notable).collect();
        let steps = &steps[if self.all { 0 } else { steps.len().saturating_sub(LAST_STEPS) }..];

        let mut lines =
            Vec::from_iter(sabotage.map(|it| format!("Sabotage {it}: {}.\n", it.about())));
        lines.extend(section("Faults and operator's commands", &faults));
        lines.extend(if self.all {
            section("Steps", steps)
        } else {
            section("Last steps", &clipped(steps))
        });
        lines.extend(section("As things stand", &last_states(&trace)));
        lines.push(format!("{effects} effects, digest {}", trace.digest()));
        lines.extend(outcome.tally.waivers.keys().map(|reason| format!("waived: {reason}")));
        lines.push(violation.map_or("Every invariant held.".to_owned(), |violation| {
            format!("VIOLATION {violation}\nThe rule: {}.", violation.invariant.rule)
        }));
        if violation.is_some() && self.source.is_seed() {
            lines.push(format!("Shrink it with: {} -o FILE", self.source.command("shrink")));
        }
        let data = json!({
            "digest": trace.digest(), "effects": effects, "violation": violation,
            "faults": faults, "steps": steps,
        });
        Ok(Output { data, lines, replay: violation.map(|_| self.source.command("replay")) })
    }
}

fn clipped(steps: &[&Entry]) -> Vec<String> {
    steps
        .iter()
        .map(|step| truncate_str(&step.to_string(), LINE_WIDTH, "...").into_owned())
        .collect()
}

fn last_states(trace: &Trace) -> Vec<String> {
    let last = trace.states.iter().filter_map(|(name, history)| Some((name, &history.last()?.1)));
    last.map(|(name, value)| format!("   {name:<26} {value}")).collect()
}

fn section(heading: &str, items: &[impl ToString]) -> Option<String> {
    let lines: String = items.iter().map(|item| item.to_string() + "\n").collect();
    (!items.is_empty()).then(|| format!("{heading}:\n{lines}"))
}
