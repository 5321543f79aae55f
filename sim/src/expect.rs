//! What the `expect` of every workload's scenario asks for in the same way.

use pinfold_core::mark::{Mark, Marks};

use crate::fault::When;
use crate::violation::{Invariant, Verdict, require};

pub fn all_came(missed: &[When]) -> Verdict {
    let missed = missed.first().and_then(|when| toml::Value::try_from(when).ok());
    require!(
        Invariant::EXPECTED_END,
        missed.is_none(),
        "the moment {} never came",
        missed.map(|when| when.to_string()).unwrap_or_default()
    );
    Ok(())
}

pub fn marks_passed(wanted: &[String], marks: Marks) -> Verdict {
    let passed = Mark::ALL.iter().filter(|&&mark| marks.contains(mark));
    let passed: Vec<String> = passed.map(|mark| format!("{mark:?}")).collect();
    for mark in wanted {
        require!(
            Invariant::EXPECTED_END,
            passed.contains(mark),
            "{mark} is not among the marks passed: {passed:?}"
        );
    }
    Ok(())
}

pub fn same<T: PartialEq + std::fmt::Debug>(
    what: &str,
    wanted: Option<&T>,
    found: Option<T>,
) -> Verdict {
    let (Some(wanted), false) = (wanted, wanted == found.as_ref()) else { return Ok(()) };
    let found = found.map_or("missing".to_owned(), |found| format!("{found:?}"));
    Err(Invariant::EXPECTED_END.broken(format!("{what} is {found}, not {wanted:?}")))
}
