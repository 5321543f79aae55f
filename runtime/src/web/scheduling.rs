//! `/api/scheduling/status`, in the shape that HydraFlow gives it.

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::response::{IntoResponse, Response};
use pinfold_core::Error;
use pinfold_core::director::Decline;
use pinfold_core::director::contracts::RejectionReason;
use pinfold_core::director::record::{Agreement, Dispatch, TurnFailure};
use pinfold_core::driver::config::ExecutionRuntime::{self, FableDirector, StageSubprocess};
use pinfold_core::driver::overview::Overview;
use pinfold_core::driver::presence::Attachment;
use pinfold_core::driver::schedule::SchedulingModel::{self, IssueController, PhaseRequeue};
use serde::Deserialize;
use serde_json::{Value, json};

use super::pages::director::{Director, LATEST, Turn};
use super::request::{Asked, Site};

const PRESETS: [(&str, SchedulingModel, ExecutionRuntime, &str); 3] = [
    (
        "Classic",
        PhaseRequeue,
        StageSubprocess,
        "An issue goes to the back of the queue after each job.",
    ),
    (
        "Deterministic controller",
        IssueController,
        StageSubprocess,
        "An issue keeps its place until it ends.",
    ),
    (
        "Fable director (shadow)",
        IssueController,
        FableDirector,
        "The same, with a director that has no authority.",
    ),
];

#[derive(Deserialize)]
pub struct Limit {
    limit: Option<i64>,
}

pub async fn status(asked: Asked, query: Result<Query<Limit>, QueryRejection>) -> Response {
    let read = async |io: &_, site: &Site| {
        let limit = query.map_err(|refusal| Error::invalid(refusal.body_text()))?.limit;
        let (workspace, _) = site.workspace(io).await?;
        let director = Director::read(io, &workspace).await?;
        let effective = match &director.driver {
            None => json!({"running": false}),
            Some(driver) => {
                let (known, _) = workspace.survey_at_home(io).await?;
                let overview = Overview::of(&known, &workspace.config, None, io.now().await.wall);
                json!({
                    "running": true,
                    "driver_manager_built": true,
                    "fable_director_built": driver.director != Attachment::Absent,
                    "director_attached": driver.director == Attachment::Attached,
                    "drivers_in_flight": overview.in_flight,
                })
            }
        };
        let limit = limit.unwrap_or(20).clamp(1, LATEST as i64) as usize;
        let presets = PRESETS.map(|(name, model, runtime, reason)| {
            json!({"name": name, "scheduling_model": model, "execution_runtime": runtime, "reason": reason})
        });
        let status = json!({
            "desired": desired(&director),
            "effective": effective,
            "shadow": shadow(&director, limit),
            "selectable_presets": presets,
        });
        Ok(Json(status).into_response())
    };
    asked.answer(read).await
}

fn desired(Director { desired, driver, .. }: &Director) -> Value {
    let (model, runtime) = (desired.scheduling_model, desired.execution_runtime);
    let has_no_director = driver.as_ref().is_some_and(|it| it.director == Attachment::Absent);
    json!({
        "preset": PRESETS.iter().find(|it| (it.1, it.2) == (model, runtime)).map(|it| it.0),
        "scheduling_model": model,
        "execution_runtime": runtime,
        "uses_issue_driver": model == IssueController,
        "uses_fable_director": runtime == FableDirector,
        "director_dispatch_armed": !desired.armed.is_empty(),
        "restart_required": runtime == FableDirector && has_no_director,
    })
}

fn shadow(Director { desired, driver, summary, latest, .. }: &Director, limit: usize) -> Value {
    let rows = Value::from_iter(latest.iter().take(limit).rev().map(row));
    if desired.execution_runtime != FableDirector {
        return json!({"active": false, "observations": rows});
    }
    let scored = |agreement| summary.agreement.get(&agreement).unwrap_or(&0);
    let failed = |failure| summary.failures.get(&failure).unwrap_or(&0);
    let declined = |why| driver.as_ref().and_then(|driver| driver.declined.get(&why)).unwrap_or(&0);
    let summary = json!({
        "observations": summary.turns,
        "agreed": scored(Agreement::Agreed),
        "diverged": scored(Agreement::Diverged),
        "no_command": scored(Agreement::NoCommand),
        "unscored": scored(Agreement::Unscored),
        "invalid_requests": summary.refused,
        "route_revisions": summary.reasons.get(&RejectionReason::RoutePolicyRevisionStale).unwrap_or(&0),
        "resume_failures": failed(TurnFailure::ResumeLoss),
        "turn_error": failed(TurnFailure::TurnError),
        "timed_out": failed(TurnFailure::TimedOut),
        "sandbox_unverified": failed(TurnFailure::SandboxUnverified),
        "malformed_output": failed(TurnFailure::MalformedOutput),
        "spend_ceiling_reached": declined(Decline::SpendCeilingReached),
        "not_a_boundary": declined(Decline::NotABoundary),
        "stopped": declined(Decline::Stopped),
        "disabled": declined(Decline::Disabled),
        "usd_cost_total": summary.usd,
        "latency_ms_mean": summary.latency_ms_mean.unwrap_or_default(),
        "workers_dispatched": summary.workers_dispatched,
        "shadow_mode": desired.armed.is_empty(),
    });
    json!({"active": true, "observations": rows, "summary": summary})
}

fn row(Turn { number, observation: turn }: &Turn) -> Value {
    let is_refused = |it: &&Dispatch| it.spawn.is_none() && it.receipt.is_some();
    let (refused, admitted): (Vec<_>, Vec<_>) = turn.dispatches.iter().partition(is_refused);
    let reasons: Vec<_> =
        refused.iter().filter_map(|it| it.receipt.as_ref()?.reason_code).collect();
    let node = |Dispatch { request, spawn, .. }: &&Dispatch| {
        json!({
            "request_id": request.request_id,
            "role": request.worker_role,
            "write_scope": request.worker_role.entry().write_scope,
            "model_requirement": request.model_requirement,
            "reason": request.reason,
            "dispatched": spawn.is_some(),
        })
    };
    let (failure, detail) = turn.failure.clone().unzip();
    let is_unverified = failure == Some(TurnFailure::SandboxUnverified);
    json!({
        "schema_version": 2,
        "recorded_at": turn.at,
        "issue_number": number,
        "driver_id": turn.checkpoint.driver_id,
        "epoch": turn.checkpoint.epoch,
        "phase": turn.phase(),
        "live_outcome": if turn.boundary.state.has_ended() { "retired" } else { "committed" },
        "live_state": turn.boundary.state,
        "agreement": turn.agreement,
        "command_kind": turn.command,
        "turn_failure": failure,
        "turn_failure_detail": detail,
        "would_dispatch": Value::from_iter(admitted.iter().map(node)),
        "dispatched": Value::from_iter(admitted.iter().filter_map(|it| it.receipt.as_ref().map(|it| json!(it)))),
        "invalid_requests": refused.len(),
        "route_revisions": reasons.iter().filter(|&&it| it == RejectionReason::RoutePolicyRevisionStale).count(),
        "rejection_reasons": reasons,
        "capsule_reconstructed_fresh": turn.checkpoint.vendor_session_id.is_none(),
        "usd_cost": turn.spend(),
        "latency_ms": turn.turn.took().map(|took| took.as_millis() as u64),
        "sandbox_verdict": turn.command.map(|_| "verified").or(is_unverified.then_some("unverified")),
    })
}
