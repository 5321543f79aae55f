//! Budgets and usage limits, with a `claude` that only prints frames.

use serde_json::json;

use super::{AUTO, Pipeline, READY, assert_says};
use crate::fixture::{Running, start};

const ANSWER: &str = r#"answer() {
    echo '{"type": "result", "is_error": false, "num_turns": 1, "result": "Done.", "total_cost_usd": 3}'
}"#;

fn implemented_by_claude(settings: &str, story: &str) -> Pipeline {
    let pipeline = Pipeline::new(&with_claude(settings), &format!("{ANSWER}\n{story}"));
    pipeline.script("bin/claude", "exec sh \"$SANDBOX/agent.sh\"");
    pipeline
}

fn with_claude(settings: &str) -> String {
    format!("{AUTO}\n{settings}\n[phase.implement]\nmodel = 'claude'")
}

/// Its own `claude` comes first on the path, so no other can be reached.
fn start_driver(pipeline: &Pipeline) -> Running {
    let path = format!("{}:{}", pipeline.path("bin").display(), std::env::var("PATH").unwrap());
    start(pipeline.cli(&["drive", "--until-idle"]).env("PATH", path))
}

#[test]
fn an_issue_over_its_budget_stops_until_a_person_raises_it() {
    let pipeline =
        implemented_by_claude("[budget]\nissue_usd = 2", "implement() { change; answer; }");
    pipeline.file(&[READY]);
    for _ in 0..2 {
        pipeline.finish_at(start_driver(&pipeline), &["ESCALATED"]);
    }
    assert_eq!(pipeline.phases_of(1), "implement check");
    pipeline.assert_status_says("budget.issue_usd");
    pipeline.configure(&with_claude("[budget]\nissue_usd = 10"));
    pipeline.ask(&["issue", "label", "1", "--add", "pinfold-review"]);
    pipeline.finish_at(start_driver(&pipeline), &["MERGED"]);
    assert_eq!(pipeline.phases_of(1), "implement check review");
}

#[test]
fn the_days_budget_holds_up_every_issue_and_outlasts_a_restart() {
    let pipeline =
        implemented_by_claude("[budget]\nday_usd = 2", "implement() { change; answer; }");
    (0..2).for_each(|_| pipeline.file(&[READY]));
    for _ in 0..2 {
        let finished = start_driver(&pipeline).finish();
        assert_says(&(finished.stdout + &finished.stderr), "budget.day_usd");
        assert_eq!(pipeline.calls(), ["1 implement"]);
    }
}

#[test]
fn agents_that_name_no_cost_are_bounded_by_their_runs() {
    let pipeline = Pipeline::new("[budget]\nissue_runs = 2", "implement() { false; }");
    pipeline.file(&[READY]);
    pipeline.drive_to(&["ESCALATED"]);
    assert_eq!(pipeline.phases_of(1), "implement implement");
}

#[test]
fn a_usage_limit_pauses_every_issue_and_costs_no_attempt() {
    let content = json!([{"type": "text", "text": "You have hit your limit."}]);
    let refusal =
        json!({"type": "assistant", "error": "rate_limit", "message": {"content": content}});
    let result = json!({"type": "result", "is_error": true, "api_error_status": 429});
    let story = format!(
        r#"implement() {{
            date +%s%3N >>"$SANDBOX/times"
            if once; then echo '{refusal}'; echo '{result}'; exit 1; fi
            change; answer
        }}"#
    );
    let pipeline = implemented_by_claude("max_attempts = 1\nlimit_pause_seconds = 1", &story);
    (0..2).for_each(|_| pipeline.file(&[READY]));
    pipeline.finish_at(start_driver(&pipeline), &["MERGED"; 2]);
    assert_eq!(pipeline.results(1)[..2], ["limited", "answered"]);
    let times: Vec<u64> = pipeline.read("times").lines().map(|ms| ms.parse().unwrap()).collect();
    assert!(times[1] - times[0] >= 1000, "an agent started during the pause: {times:?}");
}
