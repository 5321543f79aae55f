//! The simulator over the scenario files and fixed seeds.
#![allow(clippy::unwrap_used, reason = "a helper of a test fails the test")]

use std::path::Path;

use pinfold_sim::case::Case;
use pinfold_sim::scenario::{Options, Scenario, WorkloadName};
use pinfold_sim::sweep::{Extent, Sweep};

const ROUND: WorkloadName = WorkloadName::Round;

#[test]
fn every_scenario_file_ends_as_it_says() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scenarios");
    let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    let failure = |path: &Path| {
        let (name, text) = (path.display().to_string(), std::fs::read_to_string(path).unwrap());
        let violation = Case::parse(&name, &text).unwrap().check().err()?;
        Some(format!("{name}: {violation}"))
    };
    assert_eq!(files.iter().filter_map(|path| failure(path)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn fixed_seeds_break_no_invariant_and_pass_every_mark() {
    let jobs = std::thread::available_parallelism().unwrap();
    let extent = Extent::Seeds(3000);
    let report = Sweep { workload: ROUND, from: 0, extent, jobs, sabotage: None }.run();
    assert!(report.failures.is_empty(), "{:#?}", report.failures);
    assert_eq!(ROUND.marks_missed(report.tally.marks), []);
}

#[test]
fn fixed_driver_seeds_break_no_invariant_and_reach_every_state_and_mark() {
    let (workload, jobs) = (WorkloadName::Driver, std::thread::available_parallelism().unwrap());
    let report =
        Sweep { workload, from: 0, extent: Extent::Seeds(600), jobs, sabotage: None }.run();
    assert!(report.failures.is_empty(), "{:#?}", report.failures);
    assert_eq!(workload.marks_missed(report.tally.marks), []);
    assert_eq!(report.tally.flow.states_missed(), []);
}

#[test]
fn fixed_director_seeds_break_no_invariant_and_pass_every_mark() {
    let (workload, jobs) = (WorkloadName::Director, std::thread::available_parallelism().unwrap());
    let report =
        Sweep { workload, from: 0, extent: Extent::Seeds(300), jobs, sabotage: None }.run();
    assert!(report.failures.is_empty(), "{:#?}", report.failures);
    assert_eq!(workload.marks_missed(report.tally.marks), []);
}

#[test]
fn a_driver_seed_written_out_as_a_file_is_the_same_scenario() {
    for workload in [WorkloadName::Driver, WorkloadName::Director] {
        for seed in 0..200 {
            let drawn = Scenario::draw(workload, seed);
            assert_eq!(Scenario::parse("seed", &drawn.to_toml()).unwrap(), drawn, "seed {seed}");
        }
    }
}

#[test]
fn a_seed_written_out_as_a_file_runs_the_same_and_shows_no_secret() {
    let traced = |scenario: &Scenario| {
        let outcome = scenario.run(Options { sabotage: None, trace: true });
        (outcome.trace.unwrap(), outcome.tally.effects)
    };
    for seed in 0..50 {
        let drawn = Scenario::draw(ROUND, seed);
        let (trace, effects) = traced(&drawn);
        let read_back = Scenario::parse("seed", &drawn.to_toml()).unwrap();
        assert_eq!(traced(&read_back).0.digest(), trace.digest(), "seed {seed}");
        assert_eq!(drawn.run(Options::default()).tally.effects, effects, "seed {seed}");
        for secret in ["not-for-traces", "manifest_version"] {
            assert!(trace.entries.iter().all(|entry| !entry.text.contains(secret)), "seed {seed}");
        }
    }
}
