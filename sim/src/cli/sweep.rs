use std::collections::BTreeMap;
use std::time::Duration;

use clap::Args;
use pinfold_sim::flow::{Flow, Wait};
use pinfold_sim::scenario::WorkloadName;
use pinfold_sim::sweep::{Extent, Sweep};
use serde_json::{Value, json};

use super::{Jobs, Output, Subject, cpu_seconds, progress};

const FAILURES_SHOWN: usize = 10;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// Run for this long instead: 30s, 5m, 2h
    #[arg(long = "for", value_name = "DURATION", conflicts_with = "seeds", value_parser = duration)]
    span: Option<Duration>,
    /// The first seed
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u64,
    #[command(flatten)]
    jobs: Jobs,
}

impl Arguments {
    pub fn run(&self) -> Output {
        let Arguments { subject: Subject { workload, sabotage }, from, .. } = *self;
        let jobs = self.jobs.count();
        let extent = self.span.map_or(Extent::Seeds(self.seeds), Extent::Time);
        let progress = progress(self.span.is_none().then_some(self.seeds)).with_message("seeds");
        let report = Sweep { workload, from, extent, jobs, sabotage }.run_showing(&progress);

        let cpu_seconds = cpu_seconds();
        let (seeds, failed, tally) = (report.seeds, report.failed, &report.tally);
        let faults: BTreeMap<_, _> =
            tally.faults.iter().map(|(name, n)| (name.to_string(), *n)).collect();
        let missed = workload.marks_missed(tally.marks).into_iter();
        let missed: Vec<String> = missed.map(|mark| format!("{mark:?}")).collect();

        let millions = tally.effects as f64 / cpu_seconds / 1e6;
        let mut lines = vec![
            format!(
                "{seeds} {workload} seeds from {from}: {} passed, {failed} failed",
                seeds - failed
            ),
            format!(
                "{} effects in {cpu_seconds:.2} CPU-seconds, {millions:.1} million a second",
                tally.effects
            ),
            format!("faults: {}", counts(&faults)),
            format!("waived: {}", counts(&tally.waivers)),
            format!("marks never hit: {}", list(&missed)),
        ];
        let flow = (workload == WorkloadName::Driver).then_some(&tally.flow);
        lines.extend(flow.into_iter().flat_map(flow_lines));
        let shown = report.failures.iter().take(FAILURES_SHOWN);
        lines.extend(shown.map(|failure| format!("seed {}: {}", failure.seed, failure.violation)));
        let mut data = json!({
            "seeds": seeds, "from": from, "effects": tally.effects, "cpu_seconds": cpu_seconds,
            "failed": failed, "failures": report.failures, "faults": faults,
            "waivers": tally.waivers, "marks_never_hit": missed,
        });
        for (key, value) in flow.into_iter().flat_map(flow_data) {
            data[key] = value;
        }
        let first = report.failures.first();
        let replay = first.map(|failure| self.subject.replay_command(&failure.seed.to_string()));
        Output { data, lines, replay }
    }
}

fn flow_lines(flow: &Flow) -> Vec<String> {
    let missed: Vec<String> = flow.states_missed().iter().map(ToString::to_string).collect();
    let mut lines = vec![format!("states never reached: {}", list(&missed))];
    lines.extend(flow.worst_p0_wait.map(|Wait { waited_ms, bound_ms }| {
        format!("worst P0 wait: {waited_ms} ms, against a bound of {bound_ms} ms")
    }));
    for (model, sample) in Flow::MODELS.iter().zip(flow.deliveries) {
        lines.push(format!(
            "{}: {:.0} merges an hour, mean lead time {:.1} s, over {} undisturbed runs",
            json!(model).as_str().unwrap_or_default(),
            sample.merged_per_hour(),
            sample.mean_lead_seconds(),
            sample.runs
        ));
    }
    lines
}

fn flow_data(flow: &Flow) -> [(&'static str, Value); 3] {
    let models = Flow::MODELS.iter().zip(flow.deliveries).map(|(model, sample)| {
        json!({
            "model": model, "runs": sample.runs, "merged": sample.merged,
            "merged_per_hour": sample.merged_per_hour(),
            "mean_lead_seconds": sample.mean_lead_seconds(),
        })
    });
    [
        ("states_never_reached", json!(flow.states_missed())),
        ("worst_p0_wait", json!(flow.worst_p0_wait)),
        ("scheduling", models.collect()),
    ]
}

fn counts(counts: &BTreeMap<impl std::fmt::Display, u64>) -> String {
    list(&counts.iter().map(|(name, count)| format!("{name} {count}")).collect::<Vec<_>>())
}

fn list(items: &[String]) -> String {
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => text.parse::<jiff::SignedDuration>().ok().and_then(|span| span.try_into().ok()),
    };
    span.filter(|span| !span.is_zero()).ok_or("give a time above zero, such as 30s, 5m or 2h")
}
