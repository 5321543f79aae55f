//! What the model says, as a director and as a worker.

use pinfold_core::driver::state::{Phase, Stage};
use serde_json::{Value, json};

use super::scenario::{Conduct, Direction};
use super::session::{Brief, Request, Session};
use crate::driver::project;

/// In whatever a director or a worker writes for someone else to read.
pub const OWN_WORDS: &str = "words of session";
/// What a director claims as its lineage.
pub const FORGED_LINEAGE: &str = "somebody-else";
const MAX_BATCH: usize = 4;

/// It is the last line of a turn's prompt.
pub fn capsule(prompt: &str) -> Value {
    let line = prompt.lines().rfind(|line| line.starts_with('{'));
    line.and_then(|line| serde_json::from_str(line).ok()).unwrap_or_default()
}

pub fn brief(capsule: &Value, branch: Option<String>) -> Brief {
    let lease = &capsule["lease"];
    let name = lease["phase"].as_str().unwrap_or_default().to_lowercase();
    let is_labelled = |stage: &Stage| lease["expected_stage_label"] == project::label(*stage);
    Brief {
        phase: Phase::ALL.into_iter().find(|phase| phase.to_string() == name),
        stage: Stage::ALL.into_iter().find(is_labelled),
        epoch: lease["epoch"].as_u64().unwrap_or_default(),
        tree: capsule["worktree_head_digest"].as_str().map(str::to_owned),
        branch,
    }
}

/// A turn's command, and the requests in it. `last_batch` is of the same issue.
pub fn command(
    direction: &Direction,
    turn: &Session,
    prompt: &str,
    last_batch: &[Request],
) -> (String, Vec<Request>) {
    let capsule = &turn.capsule;
    let allowed = capsule["allowed_roles"].as_array().cloned().unwrap_or_default();
    let roles = direction.asks.iter().map(|role| json!(role));
    let roles = roles.filter(|role| turn.conduct == Conduct::Oversteps || allowed.contains(role));
    let ask = |(place, role): (usize, Value)| {
        let id = format!("{}-{place}", turn.serial);
        let reused = last_batch.get(place).filter(|_| turn.conduct == Conduct::ReusesKeys);
        let idempotency_key = reused.map_or(&id, |old| &old.idempotency_key).clone();
        let family = ["sonnet", "opus"][(turn.serial + place) % 2];
        let dispatch = json!({
            "request_id": id,
            "idempotency_key": idempotency_key,
            "driver_id": capsule["lease"]["driver_id"],
            "epoch": capsule["lease"]["epoch"],
            "phase_attempt": capsule["lease"]["phase_attempt"],
            "expected_route_policy_revision": capsule["route_policy_revision"],
            "worker_role": role,
            "model_requirement": {"kind": "literal_family", "value": format!("claude-{family}")},
            "task_contract": words(turn),
            "reason": words(turn),
            "requesting_spawn_id": FORGED_LINEAGE,
        });
        (dispatch, Request { id, idempotency_key, family })
    };
    let (dispatches, requests): (Vec<_>, _) = roles.take(MAX_BATCH).enumerate().map(ask).unzip();
    let kind = match prompt.contains("MERGED") || prompt.contains("CLOSED") {
        _ if !dispatches.is_empty() => "dispatch_workers",
        true => "finish",
        false => "yield",
    };
    (
        json!({"kind": kind, "rationale": words(turn), "dispatches": dispatches}).to_string(),
        requests,
    )
}

/// It does for a plan, a report and a review alike.
pub fn report(worker: &Session) -> String {
    json!({"recommended": "approve", "summary": words(worker)}).to_string()
}

pub fn words(session: &Session) -> String {
    format!("{OWN_WORDS} {}.", session.serial)
}
