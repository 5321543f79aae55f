//! The `pinfold-sim` command, as a user runs it.
#![allow(clippy::unwrap_used, reason = "a helper of a test fails the test")]

use std::process::Command;

use serde_json::{Value, json};

/// The exit code, the envelope and standard error.
fn run(words: &str) -> (i32, Value, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pinfold-sim"));
    command.current_dir(env!("CARGO_TARGET_TMPDIR")).args(words.split(' ')).arg("--json");
    let output = command.output().unwrap();
    let envelope = serde_json::from_slice(&output.stdout).unwrap();
    (output.status.code().unwrap(), envelope, String::from_utf8(output.stderr).unwrap())
}

fn replay_file(name: &str, text: &str) -> (i32, Value) {
    std::fs::write(format!("{}/{name}", env!("CARGO_TARGET_TMPDIR")), text).unwrap();
    let (code, envelope, _) = run(&format!("replay {name}"));
    (code, envelope)
}

fn written(name: &str) -> String {
    std::fs::read_to_string(format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"))).unwrap()
}

#[test]
fn a_sweep_reports_the_same_on_any_number_of_cores() {
    let [one, three] = [1, 3].map(|jobs| {
        let (code, mut envelope, _) = run(&format!("sweep --seeds 40 --from 7 --jobs {jobs}"));
        assert_eq!(code, 0);
        assert!(envelope["data"]["cpu_seconds"].take().as_f64().unwrap() > 0.0);
        envelope
    });
    assert_eq!(one, three);
    assert_eq!((&one["ok"], &one["contract_version"]), (&json!(true), &json!(1)));
    assert_eq!((&one["data"]["seeds"], &one["data"]["failures"]), (&json!(40), &json!([])));
    assert!(one["data"]["faults"]["crash"].as_u64().unwrap() > 0);
}

#[test]
fn a_timed_sweep_ends() {
    assert_eq!(run("sweep --for 50ms").0, 0);
}

#[test]
fn a_violation_exits_1_with_a_command_that_shows_it_again() {
    let (_, listed, _) = run("sabotages");
    let name = listed["data"]["sabotages"][0]["name"].as_str().unwrap();
    let (code, swept, advice) = run(&format!("sweep --seeds 20 --sabotage {name}"));
    assert_eq!(code, 1);
    let (code, replayed, _) = run(advice.trim().split_once("pinfold-sim ").unwrap().1);
    assert_eq!(code, 1);
    let (found, shown) = (&swept["data"]["failures"][0], &replayed["data"]["violation"]);
    assert_eq!((&found["invariant"], &found["detail"]), (&json!("I16"), &shown["detail"]));
}

#[test]
fn a_shrunk_file_replays_its_violation_with_no_more_arguments() {
    let (_, swept, _) = run("sweep --seeds 200 --sabotage no-receipt-before-removal");
    let found = &swept["data"]["failures"][0];
    let words =
        format!("shrink {} --sabotage no-receipt-before-removal -o short.toml", found["seed"]);
    assert_eq!(run(&words).0, 0);
    let (code, replayed, _) = run("replay short.toml");
    assert_eq!((code, &replayed["data"]["violation"]["invariant"]), (1, &found["invariant"]));
}

#[test]
fn a_search_counts_the_same_on_any_number_of_cores_and_foretells_its_next_size() {
    let none = run("explore --crashes 0").1;
    for jobs in [1, 3] {
        let (code, one, _) = run(&format!("explore --crashes 1 --jobs {jobs}"));
        assert_eq!((code, &one["data"]["violations"]), (0, &json!([])));
        assert_eq!(one["data"]["placements"], json!([1, none["data"]["next_placements"]]));
    }
}

#[test]
fn the_director_survives_a_crash_at_each_of_its_milestones() {
    let (code, searched, _) = run("explore --workload director --crashes 1");
    assert_eq!((code, &searched["data"]["violations"]), (0, &json!([])));
}

#[test]
fn a_search_finds_a_planted_bug_and_writes_it_with_named_steps() {
    let (code, found, advice) = run("explore --sabotage no-receipt-before-removal -o found.toml");
    assert_eq!((code, &found["data"]["crashes"]), (1, &json!(0)));
    let (code, replayed, _) = run(advice.trim().split_once("pinfold-sim ").unwrap().1);
    assert_eq!((code, &replayed["data"]["violation"]), (1, &found["data"]["violations"][0]));
    let text = written("found.toml");
    assert!(
        text.contains("\"crash\"") && !text.contains("nth") && !text.contains("turn"),
        "{text}"
    );
}

#[test]
fn a_page_shows_hostile_names_as_text() {
    let legs = "legs = [{ label = 'a', script = [{ write = '<script>alert(1)' }] }]";
    replay_file("hostile.toml", &format!("workload = 'round'\n{legs}"));
    assert_eq!(run("replay hostile.toml --html hostile.html").0, 0);
    let page = written("hostile.html");
    assert!(page.contains("copy &lt;script&gt;alert(1)") && !page.contains("<script"));
    assert!(page.contains("round.json: completed"));
}

#[test]
fn a_seed_has_one_digest() {
    let digest = |seed: u64| run(&format!("replay {seed}")).1["data"]["digest"].take();
    assert_eq!(digest(u64::MAX), digest(u64::MAX));
    assert_ne!(digest(u64::MAX), digest(0));
}

#[test]
fn a_typo_in_a_scenario_is_refused_with_its_line() {
    let head = "workload = 'round'\nlegs = [{ label = 'a', script = [] }]\n";
    for typo in [
        "fault = []",
        "sabotage = { name = 'skip-sinks', breaks = 'I16' }",
        "stagger_ms = 1_000_000_000",
        "faults = [{ what = 'crsh', when = { at_ms = 1 } }]",
        "faults = [{ what = 'crash', when = { after = 'renam round.json' } }]",
        "faults = [{ what = 'crash', when = { at_ms = 1, after = 'sync' } }]",
    ] {
        let (code, envelope) = replay_file("typo.toml", &format!("{head}{typo}"));
        assert_eq!((code, &envelope["error"]["detail"]["line"]), (2, &json!(3)), "{envelope}");
    }
}

#[test]
fn a_scenario_fails_if_it_ends_otherwise_or_its_fault_never_strikes() {
    let head = "\u{feff}workload = 'round'\r\nlegs = [{ label = 'a', script = [] }]\r\n";
    for (rest, wanted) in [
        ("expect = { result = 'completed' }", 0),
        ("expect = { result = 'failed' }", 1),
        ("expect = {}\nfaults = [{ what = 'crash', when = { after = 'rename nothing' } }]", 1),
    ] {
        assert_eq!(replay_file("end.toml", &format!("{head}{rest}")).0, wanted, "{rest}");
    }
}

#[test]
fn bad_arguments_exit_2_with_an_envelope() {
    for (words, kind) in [
        ("replay no-such-file", "not_found"),
        ("sweep --sabotage nothing", "invalid_input"),
        ("sweep --seeds 1 --for 1s", "invalid_input"),
        ("shrink 0 -o nothing.toml", "invalid_input"),
        ("explore --crashes 99", "invalid_input"),
        ("sweep --jobs 0", "invalid_input"),
    ] {
        let (code, envelope, _) = run(words);
        assert_eq!(
            (code, &envelope["ok"], &envelope["error"]["kind"]),
            (2, &json!(false), &json!(kind))
        );
    }
}
