//! The seed or scenario file that a command starts from.

use std::fs::File;
use std::io::{self, Read};

use clap::Args;
use pinfold_core::{Error, ErrorKind, Result};
use pinfold_sim::case::Case;
use pinfold_sim::sabotage::Sabotage;
use pinfold_sim::scenario::Scenario;

use super::Subject;

const MAX_SCENARIO_BYTES: u64 = 1 << 20;

#[derive(Args)]
pub struct Source {
    /// A decimal seed, a scenario file or, for `replay`, a flight recording
    #[arg(value_name = "SEED|FILE")]
    pub what: String,
    #[command(flatten)]
    subject: Subject,
}

impl Source {
    /// `--sabotage` takes the place of the one that a file names.
    pub fn load(&self) -> Result<(Scenario, Option<Sabotage>)> {
        let Subject { workload, sabotage } = self.subject;
        if let Ok(seed) = self.what.parse() {
            return Ok((Scenario::draw(workload, seed), sabotage));
        }
        let case = Case::parse(&self.what, &read(&self.what)?)?;
        Ok((case.scenario, sabotage.or(case.sabotage.map(|planted| planted.name))))
    }

    pub fn is_seed(&self) -> bool {
        self.what.parse::<u64>().is_ok()
    }

    pub fn command(&self, verb: &str) -> String {
        self.subject.command(verb, &self.what)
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
