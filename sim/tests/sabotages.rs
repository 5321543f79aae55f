//! The evidence that the checks can fail, and that a failure can be kept.
#![allow(clippy::unwrap_used, reason = "a helper of a test fails the test")]

use clap::ValueEnum;
use pinfold_sim::case::Case;
use pinfold_sim::sabotage::Sabotage;
use pinfold_sim::scenario::{Options, Scenario, WorkloadName};
use pinfold_sim::shrink::shrink;

/// The first of 1,000 seeds at which the sabotage breaks the invariant that is there to catch it.
fn catch(sabotage: Sabotage, from: u64) -> Option<Scenario> {
    let options = Options { sabotage: Some(sabotage), trace: false };
    (from..from + 1000).map(|seed| Scenario::draw(sabotage.workload(), seed)).find(|scenario| {
        scenario.run(options).violation.is_some_and(|found| found.invariant.id == sabotage.breaks())
    })
}

#[test]
fn every_invariant_has_a_sabotage() {
    for &workload in WorkloadName::value_variants() {
        let sabotages = Sabotage::all().iter().filter(|it| it.workload() == workload);
        let tripped: Vec<_> = sabotages.map(|sabotage| sabotage.breaks()).collect();
        let ids = workload.invariants().iter().map(|invariant| invariant.id);
        assert_eq!(ids.filter(|id| !tripped.contains(id)).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn every_sabotage_breaks_its_invariant_within_a_thousand_seeds() {
    for &sabotage in Sabotage::all() {
        // A director's seed costs the most. The test of shrinking starts it from 0.
        let skipped = if sabotage.workload() == WorkloadName::Director { 3 } else { 0 };
        for from in [0, 1 << 20, 1 << 40, u64::MAX - 1000].into_iter().skip(skipped) {
            assert!(catch(sabotage, from).is_some(), "{sabotage} got past the seeds from {from}");
        }
    }
}

#[test]
fn every_sabotage_shrinks_to_a_short_file_that_catches_it() {
    for &sabotage in Sabotage::all() {
        let text = shrink(&catch(sabotage, 0).unwrap(), Some(sabotage)).unwrap().text;
        let case = Case::parse("shrunk", &text).unwrap();
        assert_eq!(case.check(), Ok(()), "{text}");
        assert_eq!(case.sabotage.unwrap().breaks, sabotage.breaks());
        assert!(text.lines().count() <= 16, "{text}");
    }
}
