use std::path::PathBuf;

use clap::Args;
use pinfold_core::{Error, Result};
use pinfold_sim::shrink::shrink;
use serde_json::json;

use super::source::Source;
use super::{Output, save};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Where to write the scenario
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Arguments {
    pub fn run(&self) -> Result<Output> {
        let (scenario, sabotage) = self.source.load()?;
        let shrunk = shrink(&scenario, sabotage).ok_or_else(|| {
            let what = &self.source.what;
            Error::invalid(format!("{what} breaks no invariant, so there is nothing to shrink"))
                .hint("give the `--workload` and `--sabotage` of the sweep that found it")
        })?;
        save(&self.output, &shrunk.text)?;
        let file = self.output.display().to_string();
        let mut lines =
            vec![shrunk.text.clone(), format!("Wrote {file} after {} runs.", shrunk.runs)];
        if shrunk.is_fragile {
            lines.push(
                "It needs a schedule, a time or a count of steps, which changes to core may shift."
                    .to_owned(),
            );
        }
        let data = json!({
            "file": file, "scenario": shrunk.text, "violation": shrunk.violation,
            "runs": shrunk.runs, "fragile": shrunk.is_fragile,
        });
        Ok(Output { data, lines, replay: None })
    }
}
