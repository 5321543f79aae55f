//! The director's records, added up.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::contracts::{ReceiptStatus, RejectionReason};
use super::record::{Agreement, Observation, Spawn, TurnFailure};
use crate::money::Money;
use crate::time;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub turns: u64,
    pub agreement: BTreeMap<Agreement, u64>,
    pub failures: BTreeMap<TurnFailure, u64>,
    pub workers_dispatched: u64,
    pub receipts: BTreeMap<ReceiptStatus, u64>,
    pub reasons: BTreeMap<RejectionReason, u64>,
    /// Requests that were refused without being started.
    pub refused: u64,
    pub usd: Money,
    /// Of the turns that were timed.
    pub latency_ms_mean: Option<u64>,
}

impl Summary {
    pub fn of<'a>(observations: impl IntoIterator<Item = &'a Observation>) -> Summary {
        let (mut all, mut timed, mut took) = (Summary::default(), 0, Duration::ZERO);
        for observation in observations {
            all.turns += 1;
            all.usd += observation.spend();
            tally(&mut all.agreement, Some(observation.agreement));
            tally(&mut all.failures, observation.failure.as_ref().map(|(failure, _)| *failure));
            if let Some(latency) = observation.turn.took() {
                (timed, took) = (timed + 1, took + latency);
            }
            for dispatch in &observation.dispatches {
                let receipt = dispatch.receipt.as_ref();
                all.workers_dispatched += u64::from(dispatch.spawn.is_some());
                all.refused += u64::from(dispatch.spawn.is_none() && receipt.is_some());
                tally(&mut all.receipts, receipt.map(|receipt| receipt.status));
                tally(&mut all.reasons, receipt.and_then(|receipt| receipt.reason_code));
            }
        }
        Summary { latency_ms_mean: (took.as_millis() as u64).checked_div(timed), ..all }
    }
}

fn tally<K: Ord>(counts: &mut BTreeMap<K, u64>, key: Option<K>) {
    key.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
}

impl Spawn {
    pub fn took(&self) -> Option<Duration> {
        Some(time::between(self.started_at?, self.finished_at?))
    }
}
