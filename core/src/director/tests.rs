//! The contracts and the pure rules.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::adjudicate::{Case, Ground, Proposal, adjudicate};
use super::contracts::*;
use super::fence::{Footing, check_worker_fence};
use super::tier::{Rule, TierDecision};
use crate::driver::answer::Recommendation;
use crate::repo::{Sha, WorktreeState};

fn sha(digit: char) -> Sha {
    digit.to_string().repeat(40).try_into().unwrap()
}

fn request(id: &str) -> Value {
    json!({
        "request_id": id, "driver_id": "d", "idempotency_key": id, "epoch": 1, "phase_attempt": 0,
        "worker_role": "planner", "model_requirement": {"kind": "capability", "value": "balanced"},
        "task_contract": "t", "reason": "r", "expected_route_policy_revision": "v",
    })
}

fn lineage() -> Value {
    json!({"driver_id": "d", "epoch": 1, "child_spawn_id": "c", "depth": 1})
}

fn receipt() -> Value {
    json!({
        "request_id": "a", "idempotency_key": "a", "status": "accepted", "lineage": lineage(),
        "worker_role": "planner", "served_model": "claude-opus-5-6", "usd_cost": 0.5,
        "requested_model": {"kind": "literal_family", "value": "claude-opus"},
        "route_policy_revision": "v",
    })
}

fn lease() -> Value {
    json!({
        "driver_id": "d", "epoch": 1, "repo_slug": "a/b", "issue_number": 7, "phase": "PLAN",
        "expected_stage_label": "l", "phase_attempt": 0, "expires_at": "2026-01-01T00:00:00Z",
    })
}

/// `valid` parses and survives storage. With any one of `breaks`, or a field or a version that is
/// not known, it does not parse.
#[track_caller]
fn assert_closed<T>(valid: &Value, breaks: &Value)
where
    T: DeserializeOwned + serde::Serialize + PartialEq + std::fmt::Debug,
{
    let parsed: T = serde_json::from_value(valid.clone()).unwrap();
    assert_eq!(json!(parsed)["schema_version"], 1);
    assert_eq!(serde_json::from_value::<T>(json!(parsed)).unwrap(), parsed);
    let always = json!([["extra", 1], ["schema_version", 2]]);
    for change in [&always, breaks].iter().flat_map(|list| list.as_array().unwrap()) {
        let mut broken = valid.clone();
        broken[change[0].as_str().unwrap()] = change[1].clone();
        assert!(serde_json::from_value::<T>(broken).is_err(), "{change} was let through");
    }
}

#[test]
fn a_request_names_a_catalogued_role_and_never_a_model() {
    let concrete = json!({"kind": "concrete_model", "value": "claude-opus-5-6"});
    let family = json!({"kind": "literal_family", "value": "claude-haiku"});
    let breaks = json!([
        ["worker_role", "merger"],
        ["model_requirement", concrete],
        ["model_requirement", family],
        ["request_id", ""],
        ["epoch", -1],
        ["task_contract", "é".repeat(8001)],
    ]);
    assert_closed::<WorkerDispatchRequest>(&request("a"), &breaks);
}

#[test]
fn only_dispatch_workers_carries_requests_and_they_are_one_to_four_distinct_ones() {
    let command =
        json!({"kind": "dispatch_workers", "dispatches": (["a", "b", "c", "d"].map(request))});
    let breaks = json!([
        ["kind", "yield"],
        ["kind", "merge"],
        ["dispatches", []],
        ["dispatches", (["a", "a"].map(request))],
        ["dispatches", (["a", "b", "c", "d", "e"].map(request))],
    ]);
    assert_closed::<DirectorCommand>(&command, &breaks);
}

#[test]
fn an_accepted_receipt_has_a_lineage_and_a_model_of_the_kind_asked_for() {
    let breaks = json!([
        ["lineage", null],
        ["served_model", null],
        ["served_model", "claude-sonnet-5-6"],
        ["served_model", "glm-opus"],
        ["reason_code", "draining"],
        ["status", "rejected"],
        ["usd_cost", -0.1],
    ]);
    assert_closed::<WorkerReceipt>(&receipt(), &breaks);
    assert_closed::<WorkerLineage>(&lineage(), &json!([["depth", 0], ["depth", 3]]));
}

#[test]
fn leases_capsules_and_checkpoints_are_bounded() {
    let breaks =
        json!([["issue_number", 0], ["repo_slug", "a"], ["expires_at", "2026-01-01T00:00:00"]]);
    assert_closed::<DriverLease>(&lease(), &breaks);
    let writer = json!({
        "driver_id": "d", "epoch": 1, "worktree_base_digest": "b", "worktree_head_digest": "h",
    });
    assert_closed::<WriterLease>(&writer, &json!([["worktree_head_digest", ""]]));
    let capsule = json!({
        "lease": lease(), "issue_goal": "g", "live_stage_label": "l", "allowed_roles": ["planner"],
        "route_policy_revision": "v", "remaining_usd_budget": 1, "remaining_wall_clock_seconds": 1,
        "prior_receipts": vec![receipt(); 20],
    });
    let breaks = json!([["prior_receipts", vec![receipt(); 21]], ["allowed_roles", ["root"]]]);
    assert_closed::<DirectorCapsule>(&capsule, &breaks);
    let checkpoint = json!({
        "driver_id": "d", "epoch": 1, "last_committed_phase": "PLAN",
        "committed_stage_label": "l", "capsule_digest": "c",
    });
    assert_closed::<DriverCheckpoint>(&checkpoint, &json!([["rotation_reason", "r".repeat(201)]]));
}

#[test]
fn a_tier_decision_says_which_rule_chose_and_no_writer_is_chosen_at_review() {
    let tier = Tier::Capability(Capability::HighReasoning);
    let decide = |phase| TierDecision::make(WorkerRole::Debugger, phase, tier);
    let chosen = decide(DriverPhase::Implement);
    assert_eq!(
        (chosen.rule, chosen.selected()),
        (Rule::CapabilityMapped, Ok(Family::Opus.model()))
    );
    assert_eq!(decide(DriverPhase::Review).selected(), Err(RejectionReason::RolePhaseForbidden));
    assert_eq!(decide(DriverPhase::Hitl).selected(), Err(RejectionReason::OutsideCanaryBound));
    assert_eq!(chosen.decision_id, decide(DriverPhase::Implement).decision_id);
    assert_ne!(chosen.decision_id, decide(DriverPhase::Review).decision_id);
    assert!([Family::Opus, Family::Sonnet].iter().all(|family| family.includes(family.model())));
}

#[test]
fn the_worker_fence_names_the_gravest_breach() {
    use RejectionReason::*;
    let tree = WorktreeState { branch: "b".into(), base: sha('1'), head: sha('2'), tree: sha('3') };
    let briefed = Footing {
        driver_id: Id::fitted("d"),
        epoch: 1,
        phase_attempt: 1,
        label: "l".into(),
        worktree: Some(tree),
    };
    let mut live = briefed.clone();
    assert_eq!(check_worker_fence(&briefed, &live), Ok(()));
    let mut worsen = |reason, change: fn(&mut Footing)| {
        change(&mut live);
        assert_eq!(check_worker_fence(&briefed, &live), Err(reason));
    };
    worsen(WorktreeDigestStale, |it| it.worktree.as_mut().unwrap().tree = sha('4'));
    worsen(BranchMismatch, |it| it.worktree.as_mut().unwrap().branch.clear());
    worsen(WorktreeUnmeasured, |it| it.worktree = None);
    worsen(LiveLabelChanged, |it| it.label.clear());
    worsen(StalePhaseAttempt, |it| it.phase_attempt = 0);
    worsen(StaleEpoch, |it| it.epoch = 2);
    worsen(DriverIdentityMismatch, |it| it.driver_id = Id::fitted("e"));
    assert_eq!(check_worker_fence(&live, &live), Err(WorktreeUnmeasured));
}

#[test]
fn code_overrules_a_reviewers_approval_on_the_first_ground_that_holds() {
    use Recommendation::*;
    let approve = |findings: Value| {
        serde_json::from_value::<Proposal>(json!({"recommended": "approve", "findings": findings}))
    };
    let (head, other) = (sha('1'), sha('2'));
    let mut case = Case {
        is_independent: true,
        reviewed_head: Some(&head),
        live_head: Some(&head),
        hitl_required: false,
        ci_is_green: true,
    };
    let nit = json!({"summary": "s", "blocking": false});
    let (clean, advised) = (approve(json!([])).unwrap(), approve(json!([nit])).unwrap());
    assert_eq!(adjudicate(&clean, case), (Approve, Ground::RecommendationAccepted));
    assert_eq!(adjudicate(&advised, case), (Comment, Ground::FindingsPresent));
    assert!(approve(json!(vec![nit; 51])).is_err());

    let blocked = approve(json!([{"summary": "s"}])).unwrap();
    let veto = |case, ground| assert_eq!(adjudicate(&blocked, case), (RequestChanges, ground));
    veto(case, Ground::FindingsPresent);
    case.ci_is_green = false;
    veto(case, Ground::CiNotGreen);
    case.hitl_required = true;
    veto(case, Ground::HitlRequired);
    case.live_head = None;
    veto(case, Ground::SnapshotUnknown);
    case.live_head = Some(&other);
    veto(case, Ground::EvidenceStale);
    case.is_independent = false;
    veto(case, Ground::NotIndependent);
}
