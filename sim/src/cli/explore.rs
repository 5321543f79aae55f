use std::path::PathBuf;

use clap::Args;
use pinfold_core::Result;
use pinfold_sim::executor::Milestones;
use pinfold_sim::explore::{Report, Search};
use pinfold_sim::scenario::Scenario;
use pinfold_sim::shrink::shrink;
use serde_json::json;

use super::{Jobs, Output, Subject, cpu_seconds, progress, save};

const EVERYWHERE: &str = "\
A crash is SIGKILL for one pinfold process, in recovery too: for the running one after any effect,
or for any one between two turns. A crash after an effect that leaves no trace, such as a read,
counts as the one before it.";
const FIXED: &str = "\
Held fixed: the scenario, the order of turns (the oldest process runs until it waits), and the
absence of every other fault.";

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// The most crashes in one run
    #[arg(long, value_name = "K", default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=4))]
    crashes: u8,
    /// Crash any process after any effect, even in a workload that has milestones
    #[arg(long)]
    every_effect: bool,
    /// Where to write the scenario of a violation
    #[arg(short, long, value_name = "FILE", default_value = "violation.toml")]
    output: PathBuf,
    #[command(flatten)]
    jobs: Jobs,
}

impl Arguments {
    pub fn run(&self) -> Result<Output> {
        let Subject { workload, sabotage } = self.subject;
        let text = workload.small_scenario();
        let scenario = &Scenario::parse("the small scenario", text)?;
        let milestones = workload.milestones().filter(|_| !self.every_effect);
        let points = milestones.map_or(EVERYWHERE.to_owned(), describe);
        let search = Search {
            scenario,
            milestones,
            crashes: self.crashes.into(),
            jobs: self.jobs.count(),
            sabotage,
        };
        let Report { placements, next_placements, failure } = search.run(&progress(Some(1)));
        let (runs, cpu_seconds) = (placements.iter().sum::<u64>(), cpu_seconds());
        let covered = placements.len().checked_sub(1);
        let bound = covered.map_or("Even the run with no crash fails.".to_owned(), |crashes| {
            format!(
                "Every placement of up to {} passed, {runs} in all.\n{points}\n{FIXED}",
                count(crashes)
            )
        });
        let mut lines = vec![text.to_owned()];
        let levels = placements.iter().enumerate();
        lines.extend(
            levels.map(|(crashes, runs)| format!("{:<10} {runs:>10} passed", count(crashes))),
        );
        let rest = if failure.is_some() { "of which one or more fail" } else { "not tried" };
        lines.push(format!("{:<10} {next_placements:>10} {rest}", count(placements.len())));
        lines.push(format!("\n{bound}\nIt took {cpu_seconds:.1} CPU-seconds."));

        let file = self.output.display().to_string();
        let shrunk = failure.and_then(|failure| shrink(&failure.scenario, sabotage));
        if let Some(shrunk) = &shrunk {
            save(&self.output, &shrunk.text)?;
            lines.push(format!(
                "\nVIOLATION {}\nWrote {file}:\n\n{}",
                shrunk.violation,
                shrunk.text.trim_end()
            ));
        }
        let data = json!({
            "runs": runs, "crash_points": placements.get(1).unwrap_or(&next_placements),
            "violations": Vec::from_iter(shrunk.as_ref().map(|shrunk| &shrunk.violation)),
            "bound": bound, "crashes": covered, "placements": placements,
            "next_placements": next_placements, "cpu_seconds": cpu_seconds,
        });
        Ok(Output { data, lines, replay: shrunk.map(|_| self.subject.replay_command(&file)) })
    }
}

fn count(crashes: usize) -> String {
    format!("{crashes} {}", if crashes == 1 { "crash" } else { "crashes" })
}

fn describe(Milestones { role, steps }: Milestones) -> String {
    format!(
        "A crash is SIGKILL for the {role}, in recovery too, right after one of these steps:\n{}.\n\
         Other steps and processes are left out; `--every-effect` takes them in.",
        steps.join(", ")
    )
}
