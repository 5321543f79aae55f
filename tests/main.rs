//! Tests of the built binaries, on real processes and a real file system.
//!
//! Each file tells the stories of one behaviour, and all of them share [`fixture::Sandbox`].

#![allow(clippy::unwrap_used, reason = "a panic is how a fixture fails its test")]

mod admission_vectors;
mod agent_output;
mod checkout;
mod completions;
mod conformance;
mod crashes;
mod damaged_records;
mod driver;
mod driver_commands;
mod examples;
mod fixture;
mod flight_recordings;
mod forge;
mod gc;
mod github;
mod harvest_caps;
mod harvest_races;
mod hostile_files;
mod human_output;
mod killing;
mod logs;
mod machine_output;
mod many_runs;
mod mcp;
mod notices;
mod probe;
mod profiles;
mod real_agents;
mod real_kills;
mod recorded_streams;
mod refusals;
mod released_state;
mod repo;
mod retry;
mod scheduling;
mod status_page;
mod terminal;
mod thirteen_legs;
mod transport;
mod worktrees;

#[test]
fn every_test_file_is_a_module() {
    for file in fixture::names_in(fixture::repository().join("tests")) {
        if let Some(name) = file.strip_suffix(".rs").filter(|&name| name != "main") {
            assert!(include_str!("main.rs").contains(&format!("mod {name};")), "{file} never runs");
        }
    }
}
