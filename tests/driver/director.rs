//! The director and its workers: the real Claude Code, through the gateway, to a scripted model.

use std::process::Command;

use pinfold::mock_model::{MockModel, Step};
use pinfold_core::director::{driver_id, tier};
use pinfold_core::leg::agent::Cli;
use serde_json::{Value, json};

use super::{AUTO, FIND, Pipeline, READY, assert_says};
use crate::fixture::{Finished, assert_has, files_below, finish, start};
use crate::real_agents::{call, say, use_mock};

const DIRECTED: &str = "[director]\nexecution_runtime = 'fable_director'";
const REAL_KEY: &str = "made-up-key-of-the-provider";
const SONNET: &str = "claude-sonnet-5-6";
const OPUS: &str = "claude-opus-5-6";

struct Directed {
    pipeline: Pipeline,
    driver_id: String,
}

impl Directed {
    /// Issue 1 has a ledger and waits, and the CLI has been probed.
    fn new(story: &str) -> Directed {
        let pipeline = Pipeline::new("", story);
        pipeline.ask(&["issue", "new", "Add a flange", "--label", "pinfold-hitl"]);
        pipeline.drive_to(&["HITL_WAIT"]);
        let driver_id = driver_id(&serde_json::from_value(pipeline.ledger(1)).unwrap()).to_string();
        let directed = Directed { pipeline, driver_id };
        finish(&mut directed.cli(&["probe"], &MockModel::start([]).unwrap())).exits(0);
        directed
    }

    fn cli(&self, args: &[&str], model: &MockModel) -> Command {
        let mut command = self.pipeline.cli(args);
        use_mock(&mut command, Cli::Claude, &self.pipeline, model);
        command.env("ANTHROPIC_API_KEY", REAL_KEY);
        command
    }

    /// The director's answer, after that many agents have run.
    fn ask_for(&self, agent_runs: u32, workers: &[(&str, &str)]) -> Step {
        let request = |&(role, capability): &(&str, &str)| {
            json!({
                "request_id": role, "idempotency_key": format!("{role}-{agent_runs}"),
                "driver_id": self.driver_id, "epoch": 2, "phase_attempt": agent_runs,
                "worker_role": role, "task_contract": "Mind the director's words.", "reason": "r",
                "model_requirement": {"kind": "capability", "value": capability},
                "expected_route_policy_revision": tier::REVISION,
            })
        };
        let dispatches = Vec::from_iter(workers.iter().map(request));
        say(&json!({"kind": "dispatch_workers", "dispatches": dispatches}).to_string())
    }

    /// From `label` to merged.
    fn drive(&self, label: &str, dials: &str, script: Vec<Step>) -> (MockModel, Finished) {
        self.pipeline.configure(&format!("{AUTO}\n[forge]\nrepo = 'a/b'\n{DIRECTED}\n{dials}"));
        self.pipeline.ask(&["issue", "label", "1", "--add", label]);
        let model = MockModel::start(script).unwrap();
        let driver = start(&mut self.cli(&["drive", "--until-idle"], &model));
        let finished = self.pipeline.finish_at(driver, &["MERGED"]);
        (model, finished)
    }

    fn observations(&self) -> Vec<Value> {
        let history = self.pipeline.ask(&["timeline", "1"]);
        history["director"]["observations"].as_array().unwrap().clone()
    }

    fn answer(&self, dispatch: &Value) -> String {
        let run = dispatch["spawn"]["id"].as_str().unwrap();
        finish(&mut self.pipeline.cli(&["timeline", "1", "--answer", run, "--raw"])).exits(0).stdout
    }
}

fn finish_it() -> Step {
    say(r#"{"kind": "finish"}"#)
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn each_canary_dispatches_a_real_worker_whose_answer_changes_nothing() {
    let directed = Directed::new("");
    let script = vec![
        directed.ask_for(0, &[("explorer", "balanced"), ("planner", "balanced")]),
        call("Read", json!({"file_path": "tracked.txt"})),
        say("One file is tracked."),
        say("First, bolt it on."),
        directed.ask_for(1, &[("implementer", "balanced"), ("debugger", "balanced")]),
        call("Write", json!({"file_path": "flange.txt", "content": "bolted\n"})),
        say("I wrote the flange."),
        directed.ask_for(2, &[("reviewer", "high-reasoning")]),
        say(r#"{"recommended": "approve", "findings": [{"summary": "It has no flange."}]}"#),
        finish_it(),
    ];
    let dials = ["plan", "implement", "review"].map(|it| format!("{it}_canary_repo = 'a/b'\n"));
    let (model, finished) = directed.drive("pinfold-plan", &dials.concat(), script);

    let observations = directed.observations();
    assert_eq!(observations.len(), 4, "{}", finished.stderr);
    assert!(observations.iter().all(|it| it["agreement"] == "agreed"), "{}", finished.stderr);
    let worker = |turn: usize, index: usize, served: &str| {
        let dispatch = &observations[turn]["dispatches"][index];
        assert_has!(dispatch["receipt"], {"status": "accepted", "served_model": served});
        assert_has!(dispatch["receipt"]["lineage"], {
            "driver_id": directed.driver_id,
            "parent_spawn_id": observations[turn]["turn"]["id"],
            "child_spawn_id": dispatch["spawn"]["id"],
        });
        assert!(dispatch["receipt"]["usd_cost"].as_f64() > Some(0.0));
        let answer = directed.answer(dispatch);
        assert_eq!(
            dispatch["receipt"]["artifact_digest"],
            *blake3::hash(answer.as_bytes()).to_hex()
        );
        answer
    };
    assert_eq!(worker(0, 0, SONNET), "One file is tracked.");
    assert_eq!(worker(0, 1, SONNET), "First, bolt it on.");
    assert_says(&worker(1, 0, SONNET), "+++ b/flange.txt\n@@ -0,0 +1 @@\n+bolted\n");
    assert_says(&worker(2, 0, OPUS), "It has no flange.");
    assert_has!(observations[1]["dispatches"][1]["receipt"], {"reason_code": "writer_lease_held"});
    let verdict = &observations[2]["dispatches"][0]["verdict"];
    assert_eq!(*verdict, json!(["request-changes", "findings_present"]));

    let (pipeline, turns) = (&directed.pipeline, model.turns());
    assert_says(&turns[2]["messages"].to_string(), "\\ttracked");
    let shown_to_reviewer = turns[8].to_string();
    assert_says(&shown_to_reviewer, "+implement 0");
    assert!(!shown_to_reviewer.contains("director's words") && !shown_to_reviewer.contains("bolt"));
    assert_eq!(pipeline.phases_of(1), "plan implement check review");
    assert!(!pipeline.path("repo/flange.txt").exists());
    for file in files_below(&pipeline.home()) {
        let stored = std::fs::read(&file).unwrap();
        assert!(!String::from_utf8_lossy(&stored).contains(REAL_KEY), "{}", file.display());
    }
    let timeline = finish(&mut pipeline.cli(&["timeline", "1"])).exits(0).stdout;
    assert_says(&timeline, "accepted: request-changes (findings present)");
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn in_shadow_mode_no_worker_starts_and_the_ceiling_outlasts_a_restart() {
    let directed = Directed::new("");
    let script = vec![directed.ask_for(0, &[("implementer", "balanced")])];
    // A turn costs $0.003.
    let (model, finished) = directed.drive(READY, "usd_ceiling = 0.005", script);
    assert_says(&finished.stderr, "implementer admitted, not started");
    assert_says(&finished.stderr, "usd_ceiling is spent or reserved");
    assert_eq!((directed.observations().len(), model.turns().len()), (2, 2));

    directed.pipeline.file(&[READY]);
    let driven = finish(&mut directed.cli(&["drive", "--until-idle", "--json"], &model));
    assert_eq!(driven.exits(0).data()["director_declined"], json!({"spend_ceiling_reached": 3}));
    assert_eq!(model.turns().len(), 2);
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn a_dial_arms_and_disarms_under_a_running_driver() {
    // Each agent's edit is in force by the boundary that follows it.
    let story = r#"
        turn_dial() { sed -i "s|^$1_canary_repo.*|$1_canary_repo = '$2'|" "$SANDBOX/repo/pinfold.toml"; }
        plan() { turn_dial implement ''; turn_dial review a/b; echo Go. >"$LIONAGI_LEG_ARTIFACTS/plan.md"; }
    "#;
    let directed = Directed::new(story);
    let script = vec![
        directed.ask_for(0, &[("planner", "balanced")]),
        say("A plan."),
        directed.ask_for(1, &[("implementer", "balanced")]),
        directed.ask_for(2, &[("reviewer", "balanced")]),
        say(r#"{"recommended": "approve"}"#),
        finish_it(),
    ];
    let dials = "plan_canary_repo = 'a/b'\nimplement_canary_repo = 'a/b'\nreview_canary_repo = ''";
    let (_, finished) = directed.drive("pinfold-plan", dials, script);
    let statuses = directed.observations().into_iter();
    let statuses = statuses.map(|it| it["dispatches"][0]["receipt"]["status"].clone());
    let expected = json!(["accepted", null, "accepted", null]);
    assert_eq!(Value::from_iter(statuses), expected, "{}", finished.stderr);
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn the_kill_switch_holds_beside_an_edit_that_the_driver_turns_down_and_when_it_is_mistyped() {
    for edit in [r"s/^repo.*/&\npoll_seconds = 2/; $a enabled = false", "$a enabled = False"] {
        let directed = Directed::new(&format!(
            r#"plan() {{ sed -i '{edit}' "$SANDBOX/repo/pinfold.toml"; echo Go. >"$out/plan.md"; }}"#
        ));
        let pipeline = &directed.pipeline;
        pipeline.configure(&format!(
            "{AUTO}\n[forge]\nrepo = 'a/b'\n{DIRECTED}\nplan_canary_repo = 'a/b'"
        ));
        pipeline.ask(&["issue", "label", "1", "--add", "pinfold-plan"]);
        let model = MockModel::start([finish_it()]).unwrap();
        finish(&mut directed.cli(&["drive", "--until-idle"], &model)).exits(0);
        assert_eq!((&pipeline.ledger(1)["state"], model.turns().len()), (&json!("MERGED"), 1));
    }
}

#[test]
fn without_a_probe_the_director_stays_off_and_the_driver_carries_on() {
    let pipeline = Pipeline::new(&format!("{AUTO}\n{DIRECTED}"), "");
    pipeline.file(&[FIND]);
    let said = pipeline.drive_to(&["MERGED"]).stderr;
    assert_eq!(said.matches("the director is off").count(), 1, "{said}");
    assert_says(&said, "pinfold probe");
    assert_says(&finish(&mut pipeline.cli(&["doctor"])).exits(1).stdout, "pinfold probe");
    assert!(!pipeline.state_dir().join("director").exists());
}

#[test]
fn a_damaged_record_of_the_directors_hides_no_timeline_and_is_left_as_it_is() {
    let pipeline = Pipeline::new(&format!("{AUTO}\n{DIRECTED}"), "");
    pipeline.drive_to(&[]);
    let record = pipeline.state_dir().join("director/1/record.json");
    pipeline.write(record.to_str().unwrap(), "{torn");
    pipeline.file(&[FIND]);
    assert_says(&pipeline.drive_to(&["MERGED"]).stderr, "record.json");
    let timeline = finish(&mut pipeline.cli(&["timeline", "1"])).exits(0).stdout;
    assert!(timeline.contains("review answered") && timeline.contains("record.json"), "{timeline}");
    assert_eq!(crate::fixture::read(record), "{torn");
    let review = pipeline.ask(&["timeline", "1", "--answer", "last"]);
    assert_eq!(review["text"], "{\"recommended\": \"approve\"}\n");
}
