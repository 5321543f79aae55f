//! A scenario file: a scenario, and perhaps the sabotage that it is there to catch.

use clap::ValueEnum;
use pinfold_core::Error;
use serde::{Deserialize, Deserializer};

use crate::sabotage::Sabotage;
use crate::scenario::{Options, Scenario, located};
use crate::violation::{Invariant, Verdict, require};

pub struct Case {
    pub scenario: Scenario,
    pub sabotage: Option<Planted>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Planted {
    #[serde(deserialize_with = "by_name")]
    pub name: Sabotage,
    /// The invariant that must catch it.
    pub breaks: String,
}

impl Case {
    /// `file` is only for the error.
    pub fn parse(file: &str, text: &str) -> Result<Case, Error> {
        #[derive(Deserialize)]
        struct Head {
            sabotage: Option<Planted>,
        }
        let Head { sabotage } = located(file, text, toml::from_str(text))?;
        Ok(Case { scenario: Scenario::parse(file, text)?, sabotage })
    }

    /// The scenario must pass, and with its sabotage it must break the invariant that it names.
    pub fn check(&self) -> Verdict {
        self.scenario.run(Options::default()).violation.map_or(Ok(()), Err)?;
        let Some(Planted { name, breaks }) = &self.sabotage else { return Ok(()) };
        let violation =
            self.scenario.run(Options { sabotage: Some(*name), trace: false }).violation;
        let broken = violation.map_or("nothing", |violation| violation.invariant.id);
        require!(Invariant::EXPECTED_END, broken == breaks, "{name} breaks {broken}, not {breaks}");
        Ok(())
    }
}

fn by_name<'de, D: Deserializer<'de>>(from: D) -> Result<Sabotage, D::Error> {
    let name = String::deserialize(from)?;
    Sabotage::from_str(&name, false).map_err(|_| {
        serde::de::Error::custom(format!("{name:?} is not among `pinfold-sim sabotages`"))
    })
}
