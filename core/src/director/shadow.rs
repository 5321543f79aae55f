//! One turn at each boundary: capsule, turn, command, broker, agreement.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::broker::{self, Asker};
use super::canary::Canary;
use super::contracts::{
    Batch, DirectorCapsule, DirectorCommand, DriverCheckpoint, DriverPhase, Family,
    RejectionReason, Text, Version,
};
use super::record::{Agreement, Dispatch, Observation, Record, Refused, Spawn, TurnFailure};
use super::tier::TierDecision;
use super::{Boundary, Decline, Dials, Host, Tidings, prompt};
use crate::durable::encode_line;
use crate::forge::IssueNumber;
use crate::mark::Mark;
use crate::money::Money;
use crate::quote::clip;
use crate::sandbox::surface::Verified;
use crate::sandbox::{Fault, Outcome, Reach, Session};
use crate::time::Timestamp;
use crate::{Error, Result};

const FAMILY: Family = Family::Sonnet;
const DETAIL_BYTES: usize = 500;

/// It observes one boundary of an issue at a time, and any number of issues.
pub struct Director<H> {
    pub(super) host: H,
    /// By issue, with what open spawns may yet spend. `None` until every record has been read.
    spend: RefCell<Option<BTreeMap<IssueNumber, Money>>>,
    is_taking_stock: Cell<bool>,
    /// The one issue that the plan canary works on.
    pub(super) latch: Cell<Option<IssueNumber>>,
    /// What was last said of whether it can work.
    standing: RefCell<Option<Result<()>>>,
}

impl<H: Host> Director<H> {
    pub fn new(host: H) -> Director<H> {
        Director {
            host,
            spend: RefCell::default(),
            is_taking_stock: Cell::default(),
            latch: Cell::default(),
            standing: RefCell::default(),
        }
    }

    /// Ends what the last driver left, adds up the spend, and checks the sandbox. It must return
    /// before the first boundary is observed.
    pub async fn boot(&self) {
        self.is_attached(&self.host.dials().await).await;
    }

    /// Whatever goes wrong here is told, and reaches nothing else.
    pub async fn observe(&self, boundary: &Boundary) {
        let issue = boundary.ledger.number;
        match self.consider(boundary).await {
            Ok(Err(decline)) => self.host.tell(Tidings::Declined(decline)),
            Ok(Ok(observation)) => self.host.tell(Tidings::Observed(issue, &observation)),
            Err(error) => {
                self.host.tell(Tidings::Failed(issue, &error));
                let _ = self.recover(issue).await;
            }
        }
    }

    async fn is_attached(&self, dials: &Dials) -> bool {
        // Without every record, the spend would be a guess.
        if self.spend.borrow().is_none() {
            if self.is_taking_stock.replace(true) {
                return false;
            }
            let taken = self.take_stock().await;
            self.is_taking_stock.set(false);
            if taken.is_err() {
                self.announce(taken);
                return false;
            }
        }
        let checked = self.host.check_sandbox(dials).await;
        self.announce(checked.clone());
        checked.is_ok()
    }

    /// It closes every open spawn, so it runs once at a time and never beside a turn.
    async fn take_stock(&self) -> Result<()> {
        let mut spend = BTreeMap::new();
        for issue in self.host.issues().await? {
            spend.insert(issue, self.recover(issue).await?.spend());
        }
        self.spend.replace(Some(spend));
        Ok(())
    }

    fn announce(&self, standing: Result<(), Error>) {
        if self.standing.borrow().as_ref() != Some(&standing) {
            self.host
                .tell(standing.as_ref().map_or_else(Tidings::Detached, |()| Tidings::Attached));
            self.standing.replace(Some(standing));
        }
    }

    async fn consider(&self, boundary: &Boundary) -> Result<Result<Observation, Decline>> {
        let (host, issue) = (&self.host, boundary.ledger.number);
        let dials = host.dials().await;
        if !dials.enabled {
            return Ok(Err(Decline::Disabled));
        } else if !self.is_attached(&dials).await {
            return Ok(Err(Decline::Detached));
        }
        let mut record = self.recover(issue).await?;
        if record.observations.last().is_some_and(|last| last.boundary == boundary.key()) {
            return Ok(Err(Decline::NotABoundary));
        }
        let is_fenced = boundary.is_covered_by(&dials) && boundary.phase() != DriverPhase::Plan;
        let worktree = if is_fenced { host.measure(issue).await.ok() } else { None };
        let footing = boundary.footing(worktree);
        let (run_id, now) = (host.new_spawn_id().await, host.now().await);
        let budget = self.allowance(&dials, Money::default());
        if host.is_stopping() {
            return Ok(Err(Decline::Stopped));
        } else if budget == Money::default() {
            host.mark(Mark::SpendCeilingReached);
            return Ok(Err(Decline::SpendCeilingReached));
        }
        let capsule = boundary.capsule(&footing, &record, &dials, budget, now);
        let turn = Spawn::reserve(run_id.clone(), budget);
        record.observations.push(unscored(boundary, &capsule, turn, now));
        self.save(&record).await?;
        let session = Session {
            run_id,
            name: "director".to_owned(),
            model: FAMILY.model().to_owned(),
            reach: Reach::Nothing,
            system_prompt: prompt::DIRECTOR.to_owned(),
            prompt: prompt::for_turn(boundary.ledger.state(), &capsule),
            timeout: dials.turn_timeout,
            budget,
        };
        let outcome = host.run(issue, &dials, session).await?;
        // Drift is reported even by a session that could not be cleared away.
        let may_remain = matches!(outcome.answer, Err(Fault::SandboxUnverified(_)));
        let asked = score(record.latest(), outcome);
        self.count(&record);
        if !may_remain || host.settle(issue, &record.latest().turn.id).await.is_ok() {
            record.latest().turn.close(true);
        }
        let mut admitted = Vec::new();
        if let Some((batch, verified)) = asked {
            admitted = self.admit(&mut record, &batch, &capsule, &verified).await;
        }
        self.save(&record).await?;
        if boundary.is_covered_by(&dials) {
            let deadline = host.now().await.checked_add(dials.worker_timeout).unwrap_or(now);
            let canary = Canary { director: self, boundary, briefed: &footing, deadline };
            for index in admitted {
                canary.dispatch(&mut record, index).await?;
            }
        }
        // A session that showed drift has detached the director, which the operator should hear now.
        self.is_attached(&dials).await;
        Ok(Ok(record.latest().clone()))
    }

    /// Puts the batch on record, with a receipt for each refusal. Gives the places of the rest.
    async fn admit(
        &self,
        record: &mut Record,
        batch: &Batch,
        capsule: &DirectorCapsule,
        sandbox: &Verified,
    ) -> Vec<usize> {
        let (dials, now) = (self.host.dials().await, self.host.now().await);
        let (spawn, spent) = (record.latest().turn.id.clone(), record.latest().spend());
        let asker = Asker {
            capsule,
            spawn: &spawn,
            sandbox,
            now,
            remaining_budget: self.allowance(&dials, spent),
            stop_requested: self.host.is_stopping(),
            draining: !dials.enabled,
        };
        let verdicts = broker::judge(batch, asker, record);
        let (observation, mut admitted) = (record.latest(), Vec::new());
        for (index, (request, verdict)) in batch.iter().zip(verdicts).enumerate() {
            let (role, requirement) = (request.worker_role, request.model_requirement);
            observation.dispatches.push(Dispatch {
                request: request.clone(),
                tier: TierDecision::make(role, capsule.lease.phase, requirement),
                spawn: None,
                receipt: None,
                artifact: None,
                verdict: None,
            });
            match verdict {
                Ok(()) => admitted.push(index),
                Err(reason) => observation.close(index, Err(reason.into())),
            }
        }
        admitted
    }

    /// What the next spawn may spend, at a boundary that has cost `so_far`.
    pub(super) fn allowance(&self, dials: &Dials, so_far: Money) -> Money {
        let total: Money = self.spend.borrow().iter().flat_map(BTreeMap::values).copied().sum();
        dials.boundary_usd.less(so_far).min(dials.usd_ceiling.less(total))
    }

    /// A reservation counts from before its write, so two issues cannot both take the last dollar.
    pub(super) async fn save(&self, record: &Record) -> Result<()> {
        self.count(record);
        self.host.save(record).await
    }

    fn count(&self, record: &Record) {
        if let Some(spend) = &mut *self.spend.borrow_mut() {
            spend.insert(record.number, record.spend());
        }
    }

    /// Reads an issue's record, and closes whatever is open in it. A worker's lease lasts until
    /// its processes are proved gone.
    async fn recover(&self, issue: IssueNumber) -> Result<Record> {
        let mut record = self.host.load(issue).await?;
        let Some(last) = record.observations.last_mut() else { return Ok(record) };
        let mut has_changed = last.turn.is_open;
        if last.turn.is_open {
            last.turn.close(self.host.settle(issue, &last.turn.id).await?);
        }
        for index in 0..last.dispatches.len() {
            let Dispatch { spawn: Some(spawn), receipt, .. } = &mut last.dispatches[index] else {
                continue;
            };
            if spawn.is_open {
                self.host.mark(Mark::WorkerInherited);
                spawn.close(self.host.settle(issue, &spawn.id).await?);
                if receipt.is_none() {
                    last.close(index, Err(Refused::superseded(RejectionReason::LeaseExpired)));
                }
                has_changed = true;
            }
        }
        if has_changed {
            self.save(&record).await?;
        }
        Ok(record)
    }
}

fn unscored(
    boundary: &Boundary,
    capsule: &DirectorCapsule,
    turn: Spawn,
    at: Timestamp,
) -> Observation {
    let checkpoint = DriverCheckpoint {
        schema_version: Version,
        driver_id: capsule.lease.driver_id.clone(),
        epoch: capsule.lease.epoch,
        last_committed_phase: capsule.lease.phase,
        committed_stage_label: capsule.live_stage_label.clone(),
        capsule_digest: Text::fitted(&blake3::hash(&encode_line(capsule)).to_hex()),
        outstanding_request_ids: Vec::new(),
        receipts: Vec::new(),
        vendor_session_id: None,
        rotation_reason: None,
    };
    Observation {
        at,
        boundary: boundary.key(),
        checkpoint,
        turn,
        agreement: Agreement::Unscored,
        command: None,
        rationale: String::new(),
        failure: None,
        dispatches: Vec::new(),
    }
}

/// Takes a turn's outcome into its observation. Gives the workers that it asked for.
fn score(observation: &mut Observation, outcome: Outcome) -> Option<(Batch, Verified)> {
    observation.turn.meter(&outcome);
    let command = outcome.answer.and_then(|(text, verified)| {
        if !FAMILY.served(&outcome.served_models) {
            return Err(Fault::TurnError(format!("{:?} served it", outcome.served_models)));
        }
        Ok((prompt::last_object(&text).map_err(Fault::MalformedOutput)?, verified))
    });
    let (command, verified): (DirectorCommand, _) = match command {
        Ok(answered) => answered,
        Err(fault) => {
            let (failure, detail) = match fault {
                Fault::CutShort => return None,
                Fault::TimedOut => (TurnFailure::TimedOut, String::new()),
                Fault::MalformedOutput(detail) => (TurnFailure::MalformedOutput, detail),
                Fault::SandboxUnverified(detail) => (TurnFailure::SandboxUnverified, detail),
                Fault::ResumeLoss(detail) => (TurnFailure::ResumeLoss, detail),
                Fault::TurnError(detail) => (TurnFailure::TurnError, detail),
            };
            observation.failure = Some((failure, clip(&detail, DETAIL_BYTES).into_owned()));
            observation.agreement = Agreement::NoCommand;
            return None;
        }
    };
    let agrees = command.kind() == observation.boundary.expected_command();
    observation.agreement = if agrees { Agreement::Agreed } else { Agreement::Diverged };
    observation.command = Some(command.kind());
    let (batch, rationale) = match command {
        DirectorCommand::DispatchWorkers { batch, rationale } => (Some(batch), rationale),
        DirectorCommand::Yield { rationale } | DirectorCommand::Finish { rationale } => {
            (None, rationale)
        }
    };
    observation.rationale = rationale.to_string();
    Some((batch?, verified))
}
