//! From a failing scenario to a short one that breaks the same invariant.
//!
//! It edits the scenario as a TOML document, so a workload supplies nothing for it. It knows only
//! the keys that all share: `schedule`, `faults`, `expect`, and any `when`. Each candidate is run
//! from the very text that would be saved.

mod edits;
mod layout;
mod moments;

use toml::{Table, Value};

use crate::fault::{Fault, Kind};
use crate::sabotage::Sabotage;
use crate::scenario::{Options, Scenario};
use crate::trace::Trace;
use crate::violation::Violation;

const SCHEDULE: &str = "schedule";
/// An edit changes what a schedule's seed means, so it gets this many more chances.
const OTHER_SCHEDULES: i64 = 8;
/// Enough to let every other process go first, and enough to outlast a poll.
const DELAYS_MS: [u64; 2] = [1, 2000];
const MAX_DELAYS_TRIED: usize = 300;

pub struct Shrunk {
    /// The scenario file.
    pub text: String,
    pub violation: Violation,
    pub runs: u64,
    /// Whether it needs a schedule, a time or a count of unnamed steps, which other changes may shift.
    pub is_fragile: bool,
}

/// `None` if the scenario breaks no invariant.
pub fn shrink(scenario: &Scenario, sabotage: Option<Sabotage>) -> Option<Shrunk> {
    let violation = scenario.run(Options { sabotage, trace: false }).violation?;
    let mut shrinker = Shrinker { best: document(scenario), violation, sabotage, runs: 0 };
    shrinker.simplify();
    if shrinker.drop_schedule() {
        shrinker.simplify();
    }
    Some(shrinker.finish())
}

/// The scenario as a file, laid out for reading.
pub fn spell_out(scenario: &Scenario) -> String {
    layout::tidy(&document(scenario))
}

fn document(scenario: &Scenario) -> Value {
    Value::try_from(scenario).expect("a scenario is a table")
}

struct Shrinker {
    best: Value,
    violation: Violation,
    sabotage: Option<Sabotage>,
    runs: u64,
}

impl Shrinker {
    fn simplify(&mut self) {
        loop {
            let (mut index, mut has_shrunk) = (0, false);
            let mut candidates = edits::smaller(&self.best);
            while let Some(candidate) = candidates.get(index) {
                if self.adopt_on_any_schedule(candidate) {
                    (candidates, has_shrunk) = (edits::smaller(&self.best), true);
                } else {
                    index += 1;
                }
            }
            if !has_shrunk && !self.name_a_moment() {
                return;
            }
        }
    }

    fn name_a_moment(&mut self) -> bool {
        let (trace, best) = (self.trace(&self.best), self.best.clone());
        moments::sturdier(&best, &trace).any(|candidate| self.adopt(candidate))
    }

    /// Without a seed the oldest process runs first. A race that needs another order may come back
    /// if a fault moves, or if one process is held up at a named step.
    fn drop_schedule(&mut self) -> bool {
        if self.best.get(SCHEDULE).is_none() {
            return false;
        }
        let (seeded, plain) = (self.trace(&self.best), with(&self.best, SCHEDULE, None));
        if moments::moved(&plain, &seeded).any(|candidate| self.adopt(candidate)) {
            return true;
        }
        let moments = moments::named(&self.trace(&plain), usize::MAX);
        moments.into_iter().take(MAX_DELAYS_TRIED).any(|when| {
            DELAYS_MS.into_iter().any(|ms| {
                let delay =
                    Fault { what: Kind::Hang, whom: None, for_ms: Some(ms), when: when.clone() };
                let mut faults =
                    plain.get("faults").and_then(Value::as_array).cloned().unwrap_or_default();
                faults.extend(Value::try_from(delay));
                self.adopt(with(&plain, "faults", Some(faults.into())))
            })
        })
    }

    fn adopt_on_any_schedule(&mut self, candidate: &Value) -> bool {
        let reseeded = |seed: i64| with(candidate, SCHEDULE, Some(seed.into()));
        let is_seeded =
            candidate.get(SCHEDULE).is_some() && candidate.get(SCHEDULE) == self.best.get(SCHEDULE);
        is_seeded && self.adopt(with(candidate, SCHEDULE, None))
            || self.adopt(candidate.clone())
            || is_seeded && (0..OTHER_SCHEDULES).any(|seed| self.adopt(reseeded(seed)))
    }

    /// Keeps `candidate` if it breaks the same invariant.
    fn adopt(&mut self, candidate: Value) -> bool {
        let Some(scenario) = parse(&candidate) else { return false };
        self.runs += 1;
        let violation = scenario.run(Options { sabotage: self.sabotage, trace: false }).violation;
        let Some(violation) = violation.filter(|new| new.invariant == self.violation.invariant)
        else {
            return false;
        };
        (self.best, self.violation) = (candidate, violation);
        true
    }

    fn trace(&self, document: &Value) -> Trace {
        let options = Options { sabotage: self.sabotage, trace: true };
        parse(document).and_then(|scenario| scenario.run(options).trace).unwrap_or_default()
    }

    /// Either addition makes the file fail, rather than pass idly, once it stops reaching its bug.
    fn finish(mut self) -> Shrunk {
        let invariant = self.violation.invariant;
        if let Some(sabotage) = self.sabotage {
            let planted = [("name", sabotage.to_string()), ("breaks", invariant.id.to_owned())];
            let planted: Table =
                planted.map(|(key, text)| (key.to_owned(), text.into())).into_iter().collect();
            self.best = with(&self.best, "sabotage", Some(planted.into()));
        } else if self.best.get("expect").is_none() {
            self.adopt(with(&self.best, "expect", Some(Table::new().into())));
        }
        let heading = layout::comment(&format!("Found as a violation of {}.", self.violation));
        Shrunk {
            text: heading + &layout::tidy(&self.best),
            is_fragile: self.best.get(SCHEDULE).is_some() || moments::any_unnamed(&self.best),
            violation: self.violation,
            runs: self.runs,
        }
    }
}

fn parse(document: &Value) -> Option<Scenario> {
    Scenario::parse("", &layout::tidy(document)).ok()
}

fn with(document: &Value, key: &str, value: Option<Value>) -> Value {
    let mut table = document.as_table().cloned().unwrap_or_default();
    table.remove(key);
    table.extend(value.map(|value| (key.to_owned(), value)));
    table.into()
}
