//! Whether a request may go ahead. The first rule that matches decides, so a refusal can be replayed.

use std::collections::BTreeSet;

use super::contracts::{
    DriverLease, RejectionReason, WorkerDispatchRequest, WorkerRole, WriterLease,
};
use crate::money::Money;
use crate::sandbox::surface::Verified;
use crate::time::Timestamp;

/// Everything but the request comes from the driver and the broker's own records.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub lease: &'a DriverLease,
    pub writer_lease: &'a WriterLease,
    pub now: Timestamp,
    pub live_stage_label: &'a str,
    pub route_policy_revision: &'a str,
    /// Of the turn that made the request.
    pub sandbox: Option<&'a Verified>,
    pub allowed_roles: &'a BTreeSet<WorkerRole>,
    pub seen_idempotency_keys: &'a BTreeSet<String>,
    pub in_flight_for_role: usize,
    pub remaining_budget: Money,
    pub stop_requested: bool,
    pub draining: bool,
    /// The spawn that asked.
    pub lineage: Option<&'a str>,
    pub implementer_spawn_ids: &'a BTreeSet<String>,
}

pub fn admit_dispatch(
    request: &WorkerDispatchRequest,
    at: &Circumstances<'_>,
) -> Result<(), RejectionReason> {
    use RejectionReason::*;
    let (lease, writer, entry) = (at.lease, at.writer_lease, request.worker_role.entry());
    let lineage = at.lineage.unwrap_or_default().trim();
    let is_implementers = at.implementer_spawn_ids.iter().any(|spawn| spawn.trim() == lineage);
    let is_held =
        writer.holder_request_id.as_ref().is_some_and(|holder| *holder != request.request_id);
    let rules = [
        (at.stop_requested, StopFence),
        (at.draining, Draining),
        (at.sandbox.is_none(), SandboxUnverified),
        (request.driver_id != lease.driver_id, DriverIdentityMismatch),
        (request.epoch != lease.epoch, StaleEpoch),
        (request.phase_attempt != lease.phase_attempt, StalePhaseAttempt),
        (at.now >= lease.expires_at, LeaseExpired),
        (at.live_stage_label != &*lease.expected_stage_label, LiveLabelChanged),
        (!entry.phases.contains(&lease.phase), RolePhaseForbidden),
        (!at.allowed_roles.contains(&request.worker_role), RoleNotInCapsule),
        (entry.is_independent() && lineage.is_empty(), LineageUnknown),
        (entry.is_independent() && is_implementers, SelfReviewForbidden),
        (
            at.route_policy_revision != &*request.expected_route_policy_revision,
            RoutePolicyRevisionStale,
        ),
        (at.seen_idempotency_keys.contains(&*request.idempotency_key), DuplicateIdempotencyKey),
        (entry.writes() && writer.driver_id != lease.driver_id, DriverIdentityMismatch),
        (entry.writes() && writer.epoch != lease.epoch, LeaseExpired),
        (entry.writes() && is_held, WriterLeaseHeld),
        (at.in_flight_for_role >= entry.max_concurrency, FanoutOverflow),
        (at.remaining_budget == Money::default(), BudgetExhausted),
    ];
    first_broken(rules)
}

pub(super) fn first_broken<R, const RULES: usize>(rules: [(bool, R); RULES]) -> Result<(), R> {
    rules.into_iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, reason)| Err(reason))
}
