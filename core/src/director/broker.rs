//! Judges a batch of requests against the moment at which they were asked for. It starts nothing.

use std::collections::BTreeMap;

use super::admit::{Circumstances, admit_dispatch};
use super::contracts::{
    Batch, DirectorCapsule, RejectionReason, Text, Version, WorkerRole, WriterLease,
};
use super::record::Record;
use crate::money::Money;
use crate::round::RunId;
use crate::sandbox::surface::Verified;
use crate::time::Timestamp;

/// The turn that asked, and how things stand now that it has.
#[derive(Clone, Copy)]
pub(super) struct Asker<'a> {
    pub capsule: &'a DirectorCapsule,
    pub spawn: &'a RunId,
    pub sandbox: &'a Verified,
    pub now: Timestamp,
    pub remaining_budget: Money,
    pub stop_requested: bool,
    pub draining: bool,
}

/// Each request that is admitted counts against those after it.
pub(super) fn judge(
    batch: &Batch,
    asker: Asker<'_>,
    record: &Record,
) -> Vec<Result<(), RejectionReason>> {
    let (capsule, lease) = (asker.capsule, &asker.capsule.lease);
    let digest =
        |digest: &Option<Text<0, 128>>| Text::fitted(digest.as_deref().unwrap_or("unobserved"));
    // No turn starts while a spawn of its issue is open, so nobody holds it yet.
    let mut writer_lease = WriterLease {
        schema_version: Version,
        driver_id: lease.driver_id.clone(),
        epoch: lease.epoch,
        holder_request_id: None,
        worktree_base_digest: digest(&capsule.worktree_base_digest),
        worktree_head_digest: digest(&capsule.worktree_head_digest),
    };
    let (keys, implementers) = (record.claimed_keys(), record.implementer_spawn_ids());
    let mut in_flight = BTreeMap::<WorkerRole, usize>::new();
    let verdicts = batch.iter().map(|request| {
        let of_role = in_flight.entry(request.worker_role).or_default();
        let circumstances = Circumstances {
            lease,
            writer_lease: &writer_lease,
            now: asker.now,
            live_stage_label: &capsule.live_stage_label,
            route_policy_revision: &capsule.route_policy_revision,
            sandbox: Some(asker.sandbox),
            allowed_roles: &capsule.allowed_roles,
            seen_idempotency_keys: &keys,
            in_flight_for_role: *of_role,
            remaining_budget: asker.remaining_budget,
            stop_requested: asker.stop_requested,
            draining: asker.draining,
            lineage: Some(asker.spawn.as_str()),
            implementer_spawn_ids: &implementers,
        };
        admit_dispatch(request, &circumstances)?;
        *of_role += 1;
        if request.worker_role.entry().writes() {
            writer_lease.holder_request_id = Some(request.request_id.clone());
        }
        Ok(())
    });
    verdicts.collect()
}
