//! Everything that one simulation depends on. A seed draws a scenario, a file spells one out, and
//! running one is a pure function.

use std::fmt;

use pinfold_core::Error;
use pinfold_core::mark::{Mark, Marks};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use crate::choice::Choices;
use crate::executor::{Executor, Tally};
use crate::sabotage::Sabotage;
use crate::trace::Trace;
use crate::violation::Violation;
use crate::{driver, round};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum WorkloadName {
    /// One round, from `submit` to its notice.
    #[default]
    Round,
    /// A few labelled issues, until each has ended or waits for a person.
    Driver,
}

impl WorkloadName {
    /// The marks in this workload's own protocols that are not among `passed`.
    pub fn marks_missed(self, passed: Marks) -> Vec<Mark> {
        let owner = |mark: Mark| {
            if mark < Mark::IntentLanded { WorkloadName::Round } else { WorkloadName::Driver }
        };
        let is_missed = |&mark: &Mark| owner(mark) == self && !passed.contains(mark);
        Mark::ALL.iter().copied().filter(is_missed).collect()
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Scenario {
    Round(round::Scenario),
    Driver(driver::Scenario),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub sabotage: Option<Sabotage>,
    pub trace: bool,
}

pub struct Outcome {
    pub violation: Option<Violation>,
    pub tally: Tally,
    pub trace: Option<Trace>,
}

impl Scenario {
    pub fn draw(workload: WorkloadName, seed: u64) -> Scenario {
        Scenario::draw_from(workload, &mut Choices::seeded(seed))
    }

    pub fn draw_from(workload: WorkloadName, choices: &mut Choices) -> Scenario {
        match workload {
            WorkloadName::Round => Scenario::Round(round::Scenario::draw(choices)),
            WorkloadName::Driver => Scenario::Driver(driver::Scenario::draw(choices)),
        }
    }

    /// `file` is only for the error.
    pub fn parse(file: &str, text: &str) -> Result<Scenario, Error> {
        #[derive(Deserialize)]
        struct Head {
            workload: WorkloadName,
        }
        // Two passes, because a tagged enum would lose the line of a mistake.
        match from_toml::<Head>(file, text)?.workload {
            WorkloadName::Round => from_toml(file, text).map(Scenario::Round),
            WorkloadName::Driver => from_toml(file, text).map(Scenario::Driver),
        }
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("a scenario is a table")
    }

    pub fn run(&self, options: Options) -> Outcome {
        let schedule = match self {
            Scenario::Round(round) => round.schedule,
            Scenario::Driver(driver) => driver.schedule,
        };
        self.run_on(schedule.map_or_else(Choices::uneventful, Choices::seeded), options)
    }

    /// `choices` take the place of the scenario's own schedule.
    pub fn run_on(&self, choices: Choices, Options { sabotage, trace }: Options) -> Outcome {
        let mut executor =
            Executor::new(choices, sabotage.map(Sabotage::layer), trace.then(Trace::default));
        let violation = match self {
            Scenario::Round(round) => round.play(&mut executor).err(),
            Scenario::Driver(driver) => driver.play(&mut executor, sabotage).err(),
        };
        Outcome { violation, tally: executor.tally, trace: executor.trace }
    }
}

/// For `deserialize_with`: refuses a number that would cost far more than any test needs.
pub(crate) fn within<'de, D: Deserializer<'de>, const LEAST: u64, const MOST: u64>(
    from: D,
) -> Result<u64, D::Error> {
    let number = u64::deserialize(from)?;
    let refusal = || serde::de::Error::custom(format!("give a number from {LEAST} to {MOST}"));
    (LEAST..=MOST).contains(&number).then_some(number).ok_or_else(refusal)
}

fn from_toml<T: DeserializeOwned>(file: &str, text: &str) -> Result<T, Error> {
    toml::from_str(text).map_err(|mistake| {
        let before = &text.as_bytes()[..mistake.span().map_or(0, |span| span.start)];
        let line = before.split(|&byte| byte == b'\n').count() as u64;
        let mut error = Error::invalid(format!("{file}:{line}: {}", mistake.message()));
        (error.detail.file, error.detail.line) = (Some(file.to_owned()), Some(line));
        error
    })
}
