//! Gives faults and commands moments that outlast changes to the code.

use std::collections::BTreeMap;

use toml::Value;

use super::edits::rewritten;
use super::with;
use crate::fault::{Side, When};
use crate::trace::Trace;

/// For each fault or command.
const MAX_TRIED: usize = 250;
/// From this [`fragility`] up, a moment is not a step's name.
const UNNAMED: u32 = 1 << 20;

/// The documents in which one moment is less fragile.
pub fn sturdier(document: &Value, trace: &Trace) -> impl Iterator<Item = Value> {
    replaced(document, trace, |new, old| fragility(new) < fragility(old))
}

/// The documents in which one moment is another.
pub fn moved(document: &Value, trace: &Trace) -> impl Iterator<Item = Value> {
    replaced(document, trace, |new, old| new != old)
}

pub fn any_unnamed(document: &Value) -> bool {
    let unnamed = |value: &Value| moment_of(value).filter(|when| fragility(when) >= UNNAMED);
    !rewritten(document, &|value| unnamed(value).map(|_| value.clone()).into_iter().collect())
        .is_empty()
}

/// Both sides of every step: the sturdiest first, and of those the nearest to step `near`.
pub fn named(trace: &Trace, near: usize) -> Vec<When> {
    let (mut counts, mut moments) = (BTreeMap::new(), Vec::new());
    for (index, (by, step)) in trace.steps.iter().enumerate() {
        let nth = counts.entry((String::from(by.clone()), String::from(step.clone()))).or_insert(0);
        *nth += 1;
        for (side, place) in [(Side::After, index + 1), (Side::Before, index)] {
            let when = When::Step { by: Some(by.clone()), side, step: step.clone(), nth: *nth };
            moments.push((place.abs_diff(near), when));
        }
    }
    // The step that was really struck is worth a try, however poor its name.
    moments.sort_by_key(|(distance, when)| (*distance > 0, fragility(when), *distance));
    moments.into_iter().map(|(_, when)| when).collect()
}

fn replaced(
    document: &Value,
    trace: &Trace,
    is_wanted: fn(&When, &When) -> bool,
) -> impl Iterator<Item = Value> {
    let candidates = rewritten(document, &|value| {
        let Some(old) = moment_of(value) else { return Vec::new() };
        let near = trace.strikes.iter().find(|strike| strike.0 == old).map_or(0, |strike| strike.1);
        let news = named(trace, near).into_iter().filter(|new| is_wanted(new, &old));
        let value = name_victim(value, trace);
        news.take(MAX_TRIED).map(|new| with(&value, "when", Value::try_from(new).ok())).collect()
    });
    candidates.into_iter()
}

/// `pid 104` becomes `runner`.
fn name_victim(fault: &Value, trace: &Trace) -> Value {
    let pid = fault.get("whom").and_then(Value::as_str).and_then(|whom| whom.strip_prefix("pid "));
    let suffix = pid.map(|pid| format!(" [{pid}]"));
    let name = suffix
        .and_then(|suffix| trace.entries.iter().find_map(|entry| entry.who.strip_suffix(&suffix)));
    name.map_or_else(|| fault.clone(), |name| with(fault, "whom", Some(name.into())))
}

fn moment_of(value: &Value) -> Option<When> {
    value.get("when")?.clone().try_into().ok()
}

/// How likely an unrelated change is to shift the moment. Bookkeeping steps come and go.
fn fragility(when: &When) -> u32 {
    match when {
        When::At(0) => 0,
        When::At(_) => UNNAMED,
        When::Turn(_) => UNNAMED + 1,
        When::Step { step, nth, .. } => match step.verb() {
            None => UNNAMED + 1,
            Some(_) if *nth > 5 => UNNAMED,
            Some(verb) => {
                nth + if verb.is_notable() { 0 } else { 2 } + u32::from(!step.has_subject())
            }
        },
    }
}
