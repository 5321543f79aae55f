//! Everything that one simulation depends on. A seed draws a scenario, a file spells one out, and
//! running one is a pure function.

use std::fmt;

use pinfold_core::Error;
use pinfold_core::mark::{Mark, Marks};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use crate::choice::Choices;
use crate::driver::{self, director};
use crate::executor::{CrashPoint, CrashPoints, Executor, Milestones, Tally};
use crate::fault::Fault;
use crate::round;
use crate::sabotage::Sabotage;
use crate::trace::Trace;
use crate::violation::{Invariant, Violation};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum WorkloadName {
    /// One round, from `submit` to its notice.
    #[default]
    Round,
    /// A few labelled issues, until each has ended or waits for a person.
    Driver,
    /// The same, with a director whose CLI drifts.
    Director,
}

impl WorkloadName {
    /// The marks in this workload's own protocols that are not among `passed`.
    pub fn marks_missed(self, passed: Marks) -> Vec<Mark> {
        let owner = |mark: Mark| match mark {
            _ if mark < Mark::IntentLanded => WorkloadName::Round,
            _ if mark < Mark::SpendCeilingReached => WorkloadName::Driver,
            _ => WorkloadName::Director,
        };
        let is_missed = |&mark: &Mark| owner(mark) == self && !passed.contains(mark);
        Mark::ALL.iter().copied().filter(is_missed).collect()
    }

    /// The director workload keeps the driver's too.
    pub fn invariants(self) -> &'static [Invariant] {
        match self {
            WorkloadName::Round => round::INVARIANTS,
            WorkloadName::Driver => driver::INVARIANTS,
            WorkloadName::Director => director::INVARIANTS,
        }
    }

    /// The file of the scenario in which `explore` places its crashes.
    pub fn small_scenario(self) -> &'static str {
        match self {
            WorkloadName::Round => include_str!("round/small.toml"),
            WorkloadName::Driver => include_str!("driver/small.toml"),
            WorkloadName::Director => include_str!("driver/director/small.toml"),
        }
    }

    /// Where that scenario is too long for a crash after every effect: who is crashed, and after what.
    pub fn milestones(self) -> Option<Milestones> {
        match self {
            WorkloadName::Round => None,
            WorkloadName::Driver => Some(driver::MILESTONES),
            WorkloadName::Director => Some(director::MILESTONES),
        }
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
    /// With or without a director.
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
    pub(crate) crash_points: Vec<CrashPoint>,
}

impl Scenario {
    pub fn draw(workload: WorkloadName, seed: u64) -> Scenario {
        Scenario::draw_from(workload, &mut Choices::seeded(seed))
    }

    pub fn draw_from(workload: WorkloadName, choices: &mut Choices) -> Scenario {
        match workload {
            WorkloadName::Round => Scenario::Round(round::Scenario::draw(choices)),
            WorkloadName::Driver => Scenario::Driver(driver::Scenario::draw(choices)),
            WorkloadName::Director => Scenario::Driver(driver::Scenario::draw_directed(choices)),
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
            WorkloadName::Driver | WorkloadName::Director => {
                from_toml(file, text).map(Scenario::Driver)
            }
        }
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("a scenario is a table")
    }

    pub fn faults_mut(&mut self) -> &mut Vec<Fault> {
        match self {
            Scenario::Round(round) => &mut round.faults,
            Scenario::Driver(driver) => &mut driver.faults,
        }
    }

    pub fn run(&self, options: Options) -> Outcome {
        self.run_gathering(options, None)
    }

    pub(crate) fn run_gathering(
        &self,
        options: Options,
        crash_points: Option<CrashPoints>,
    ) -> Outcome {
        let schedule = match self {
            Scenario::Round(round) => round.schedule,
            Scenario::Driver(driver) => driver.schedule,
        };
        self.play(schedule.map_or_else(Choices::uneventful, Choices::seeded), options, crash_points)
    }

    /// `choices` take the place of the scenario's own schedule.
    pub fn run_on(&self, choices: Choices, options: Options) -> Outcome {
        self.play(choices, options, None)
    }

    fn play(
        &self,
        choices: Choices,
        Options { sabotage, trace }: Options,
        crash_points: Option<CrashPoints>,
    ) -> Outcome {
        let mut executor =
            Executor::new(choices, sabotage.map(Sabotage::layer), trace.then(Trace::default));
        executor.crash_points = crash_points;
        let violation = match self {
            Scenario::Round(round) => round.play(&mut executor).err(),
            Scenario::Driver(driver) => driver.play(&mut executor, sabotage).err(),
        };
        let Executor { tally, trace, crash_points, .. } = executor;
        Outcome {
            violation,
            tally,
            trace,
            crash_points: crash_points.map(|points| points.found).unwrap_or_default(),
        }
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

/// Leaves out the key that belongs to the [`Case`](crate::case::Case).
fn from_toml<T: DeserializeOwned>(file: &str, text: &str) -> Result<T, Error> {
    let parsed = toml::de::DeTable::parse(text).and_then(|mut table| {
        table.get_mut().remove("sabotage");
        T::deserialize(toml::Deserializer::from(table))
    });
    located(file, text, parsed)
}

pub(crate) fn located<T>(
    file: &str,
    text: &str,
    parsed: Result<T, toml::de::Error>,
) -> Result<T, Error> {
    parsed.map_err(|mistake| {
        let before = &text.as_bytes()[..mistake.span().map_or(0, |span| span.start)];
        let line = before.split(|&byte| byte == b'\n').count() as u64;
        let mut error = Error::invalid(format!("{file}:{line}: {}", mistake.message()));
        (error.detail.file, error.detail.line) = (Some(file.to_owned()), Some(line));
        error
    })
}
