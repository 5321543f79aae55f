//! Answers of HydraFlow's own pure functions, in `$PINFOLD_TEST_DATA/admission-vectors.jsonl`.

use std::path::Path;

use pinfold_core::director::admit::{Circumstances, admit_dispatch};
use pinfold_core::director::contracts::{ModelRequirement, RepoSlug, WorkerDispatchRequest};
use pinfold_core::driver::ledger::Patience;
use pinfold_core::sandbox::surface::{Surface, Verified, channels};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::fixture::read;

/// `ours` gives `None` for a vector that asks what pinfold has no setting for.
#[track_caller]
fn assert_agrees(function: &str, count: usize, ours: impl Fn(&Value) -> Option<Value>) {
    let data = std::env::var("PINFOLD_TEST_DATA").expect("run this with .ci/run");
    let text = read(Path::new(&data).join("admission-vectors.jsonl"));
    let vectors = text.lines().map(|line| line.parse::<Value>().unwrap());
    let mut compared = 0;
    for vector in vectors.filter(|vector| vector["function"] == function) {
        let Some(answer) = ours(&vector["input"]) else { continue };
        assert_eq!(answer, vector["expected"], "{vector}");
        compared += 1;
    }
    assert_eq!(compared, count);
}

#[track_caller]
fn field<T: DeserializeOwned>(input: &Value, name: &str) -> T {
    T::deserialize(&input[name]).unwrap_or_else(|error| panic!("{name}: {error} in {input}"))
}

fn verified() -> Verified {
    let init = json!({
        "type": "system", "subtype": "init", "claude_code_version": "1", "permissionMode": "m",
        "tools": [], "mcp_servers": [], "plugins": [], "agents": [], "skills": [], "slash_commands": [],
    });
    let probed =
        Surface { version: "1".into(), permission_mode: "m".into(), channels: channels(&init) };
    probed.verify(format!("{init}\n").as_bytes()).unwrap()
}

#[test]
#[ignore = "needs PINFOLD_TEST_DATA"]
fn admission_agrees() {
    let verified = verified();
    assert_agrees("admit_dispatch", 282, |input| {
        let request: WorkerDispatchRequest = field(input, "request");
        let circumstances = Circumstances {
            lease: &field(input, "lease"),
            writer_lease: &field(input, "writer_lease"),
            now: field(input, "now"),
            live_stage_label: input["live_stage_label"].as_str()?,
            route_policy_revision: input["route_policy_revision"].as_str()?,
            sandbox: field::<bool>(input, "sandbox_verified").then_some(&verified),
            allowed_roles: &field(input, "allowed_roles"),
            seen_idempotency_keys: &field(input, "seen_idempotency_keys"),
            in_flight_for_role: field(input, "in_flight_for_role"),
            // Money cannot be negative: what is overspent leaves nothing.
            remaining_budget: field::<f64>(input, "remaining_usd_budget")
                .max(0.0)
                .try_into()
                .ok()?,
            stop_requested: field(input, "stop_requested"),
            draining: field(input, "draining"),
            // The vectors have no broker, so their lineage is in the request.
            lineage: request.requesting_spawn_id.as_deref(),
            implementer_spawn_ids: &field(input, "implementer_spawn_ids"),
        };
        Some(
            admit_dispatch(&request, &circumstances)
                .map_or_else(|why| json!(why), |()| json!("admit")),
        )
    });
}

#[test]
#[ignore = "needs PINFOLD_TEST_DATA"]
fn provenance_agrees() {
    assert_agrees("model_satisfied_by", 42, |input| {
        let wanted = json!({"kind": input["kind"], "value": input["value"]});
        let wanted: ModelRequirement = serde_json::from_value(wanted).unwrap();
        Some(json!(wanted.is_satisfied_by(input["served_model"].as_str()?)))
    });
}

#[test]
#[ignore = "needs PINFOLD_TEST_DATA"]
fn repository_names_agree() {
    assert_agrees("canonicalize_repo", 8, |input| {
        Some(json!(RepoSlug::try_from(input.as_str()?.to_owned()).ok()))
    });
}

#[test]
#[ignore = "needs PINFOLD_TEST_DATA"]
fn oscillation_over_two_laps_agrees() {
    assert_agrees("detect_outer_oscillation", 20, |input| {
        let mut laps: Vec<Vec<String>> = field(input, "lap_signatures");
        let mut latest = || Some(laps.pop()?.concat()).filter(|findings| !findings.is_empty());
        let (last, signature) = (latest(), latest());
        (input["window"] == 2)
            .then(|| json!(Patience { signature, ..Patience::default() }.repeats(&last)))
    });
}
