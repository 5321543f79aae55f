//! Turns an admitted request into a real worker, and what that says into an artifact and a receipt.
//!
//! The workers of a batch run one after another. None is ever retried.

use super::adjudicate::{Case, Proposal, adjudicate};
use super::admit::first_broken;
use super::catalog::WriteScope;
use super::contracts::{DriverPhase, RejectionReason, WorkerDispatchRequest};
use super::fence::{Footing, check_slice, check_worker_fence};
use super::record::{Dispatch, Record, Refused, Spawn};
use super::review_evidence::ReviewEvidence;
use super::{Boundary, Dials, Director, Host, prompt};
use crate::Result;
use crate::driver::state::State;
use crate::mark::Mark;
use crate::money::Money;
use crate::round::RunId;
use crate::sandbox::{Fault, Outcome, Reach, Session};
use crate::time::{self, Timestamp};

pub(super) struct Canary<'a, H> {
    pub director: &'a Director<H>,
    pub boundary: &'a Boundary,
    /// The world that the director, and so each of its workers, was briefed on.
    pub briefed: &'a Footing,
    /// For the whole batch.
    pub deadline: Timestamp,
}

impl<H: Host> Canary<'_, H> {
    /// `index` is the request's place in the record's latest observation.
    pub async fn dispatch(&self, record: &mut Record, index: usize) -> Result<()> {
        let (host, issue) = (&self.director.host, record.number);
        let (dials, mut session) = match self.prepare(record, index).await {
            Ok(prepared) => prepared,
            Err(refused) => {
                record.latest().close(index, Err(refused));
                return self.director.save(record).await;
            }
        };
        // This write claims the idempotency key, the money and a writer's lease.
        let id = session.run_id.clone();
        let dispatch = &mut record.latest().dispatches[index];
        dispatch.spawn = Some(Spawn::reserve(id.clone(), session.budget));
        let scope = dispatch.request.worker_role.entry().write_scope;
        self.director.save(record).await?;
        session.reach = self.lend(scope, &id).await?;
        let answer = match self.check_before_spawn().await {
            Ok(_) => {
                let budget = session.budget;
                let outcome = host.run(issue, &dials, session).await?;
                let dispatch = &mut record.latest().dispatches[index];
                dispatch.spawn.iter_mut().for_each(|spawn| spawn.meter(&outcome));
                let answer = take_answer(&dispatch.request, outcome, budget);
                // What it cost is kept, whatever becomes of its answer.
                self.director.save(record).await?;
                answer
            }
            Err(refused) => Err(refused),
        };
        let artifact = match answer {
            Ok(text) => self.accept(record, index, &id, text).await?,
            Err(refused) => Err(refused),
        };
        let has_run = host.settle(issue, &id).await?;
        let observation = record.latest();
        observation.dispatches[index].spawn.iter_mut().for_each(|spawn| spawn.close(has_run));
        observation.close(index, artifact);
        self.director.save(record).await
    }

    /// Everything that can refuse a request without using up its key.
    async fn prepare(
        &self,
        record: &mut Record,
        index: usize,
    ) -> Result<(Dials, Session), Refused> {
        let host = &self.director.host;
        let (spent, dispatch) = (record.latest().spend(), &record.latest().dispatches[index]);
        let model = dispatch.tier.selected()?.to_owned();
        let dials = self.check_before_spawn().await?;
        self.take_latch().await?;
        let prompt = self.brief(&dispatch.request).await;
        let prompt = prompt.map_err(|_| RejectionReason::WorktreeUnmeasured)?;
        let run_id = host.new_spawn_id().await;
        let timeout = time::between(host.now().await, self.deadline).min(dials.worker_timeout);
        let budget = self.director.allowance(&dials, spent);
        if timeout.as_secs() == 0 {
            return Err(Refused::TIMED_OUT);
        } else if budget == Money::default() {
            return Err(RejectionReason::BudgetExhausted.into());
        }
        let role = dispatch.request.worker_role;
        let (name, system_prompt) =
            (role.to_string(), prompt::for_role(role, self.boundary.phase()));
        let reach = Reach::Nothing;
        Ok((dials, Session { run_id, name, model, reach, system_prompt, prompt, timeout, budget }))
    }

    /// Admission went by a snapshot. A stop, a drag or a cleared dial may have come since.
    async fn check_before_spawn(&self) -> Result<Dials, Refused> {
        use RejectionReason::*;
        let host = &self.director.host;
        let is_verified = host.check_sandbox(&host.dials().await).await.is_ok();
        let (fence, dials) = (self.check_fence().await, host.dials().await);
        let switches = [
            (host.is_stopping(), StopFence),
            (!dials.enabled, Draining),
            (!self.boundary.is_covered_by(&dials), OutsideCanaryBound),
            (!is_verified, SandboxUnverified),
        ];
        first_broken(switches).and(fence).inspect_err(|_| host.mark(Mark::SpawnFenced))?;
        Ok(dials)
    }

    async fn check_fence(&self) -> Result<(), RejectionReason> {
        let (host, issue) = (&self.director.host, self.boundary.ledger.number);
        let phase = self.boundary.phase();
        // A label that cannot be read is not known to be the same.
        let mut live = host.look(issue).await.map_err(|_| RejectionReason::LiveLabelChanged)?;
        let is_asleep = matches!(live.state, State::Parked | State::Diagnose | State::HitlWait);
        if is_asleep && phase == DriverPhase::Implement {
            return Err(RejectionReason::Hibernating);
        }
        check_slice(self.briefed, &live.footing)?;
        if phase == DriverPhase::Plan {
            return Ok(());
        }
        live.footing.worktree = host.measure(issue).await.ok();
        check_worker_fence(self.briefed, &live.footing)
    }

    /// The plan canary works on one issue until that leaves PLAN. A restart frees it.
    async fn take_latch(&self) -> Result<(), RejectionReason> {
        let (Director { host, latch, .. }, issue) = (self.director, self.boundary.ledger.number);
        if self.boundary.phase() != DriverPhase::Plan {
            return Ok(());
        }
        if let Some(holder) = latch.get().filter(|&holder| holder != issue) {
            let has_left = host.state(holder).await.is_ok_and(|state| state != State::Plan);
            // Another issue may have taken it during that read.
            if !has_left || latch.get() != Some(holder) {
                host.mark(Mark::CanarySlotHeld);
                return Err(RejectionReason::CanarySlotHeld);
            }
        }
        latch.set(Some(issue));
        Ok(())
    }

    async fn brief(&self, request: &WorkerDispatchRequest) -> Result<String> {
        let (host, ledger) = (&self.director.host, &self.boundary.ledger);
        let plan = host.plan(ledger).await?;
        let reviewed = self.briefed.worktree.as_ref().filter(|_| self.is_review());
        let Some(worktree) = reviewed else {
            return Ok(prompt::for_worker(self.boundary, plan.as_deref(), request));
        };
        let diff = host.diff(ledger.number, worktree).await?;
        let evidence = ReviewEvidence::gather(ledger, worktree, plan, &diff, host.check_command());
        Ok(prompt::for_reviewer(&evidence))
    }

    fn is_review(&self) -> bool {
        self.boundary.phase() == DriverPhase::Review
    }

    async fn lend(&self, scope: WriteScope, id: &RunId) -> Result<Reach> {
        let reach = match scope {
            WriteScope::None => return Ok(Reach::Nothing),
            WriteScope::ReadOnlySnapshot => Reach::Read,
            WriteScope::IssueWorktree => Reach::Edit,
        };
        self.director.host.lend(id, self.boundary.start()).await.map(reach)
    }

    /// Keeps the answer of a worker whose world still stands. Gives its digest, and whether it has
    /// the form that was asked for.
    async fn accept(
        &self,
        record: &mut Record,
        index: usize,
        id: &RunId,
        text: String,
    ) -> Result<Result<(String, bool), Refused>> {
        let (host, ledger) = (&self.director.host, &self.boundary.ledger);
        let asker = record.latest().turn.id.to_string();
        let is_independent = !record.implementer_spawn_ids().contains(&asker);
        let Dispatch { request, artifact, verdict, .. } = &mut record.latest().dispatches[index];
        let proposal = self.is_review().then(|| prompt::last_object::<Proposal>(&text).ok());
        let (extension, bytes) = match &proposal {
            _ if request.worker_role.entry().writes() => {
                ("patch", host.patch(id, self.boundary.start()).await?)
            }
            Some(Some(proposal)) => ("json", crate::durable::encode(proposal)),
            _ => ("md", text.into_bytes()),
        };
        if let Err(reason) = self.check_fence().await {
            host.mark(Mark::WorkerSuperseded);
            return Ok(Err(Refused::superseded(reason)));
        }
        if let Some(Some(proposal)) = &proposal {
            let case = Case {
                is_independent,
                reviewed_head: Some(self.boundary.start()),
                live_head: self.briefed.worktree.as_ref().map(|worktree| &worktree.head),
                hitl_required: !ledger.guidance.pending().is_empty(),
                ci_is_green: host.ci_is_green(ledger, self.boundary.start()).await == Ok(true),
            };
            *verdict = Some(adjudicate(proposal, case));
        }
        let is_well_formed = !bytes.trim_ascii().is_empty() && proposal != Some(None);
        let (name, digest) = (path!("{id}.{extension}"), blake3::hash(&bytes).to_string());
        host.keep(ledger.number, &name, bytes).await?;
        host.mark(Mark::WorkerAccepted);
        *artifact = Some(name);
        Ok(Ok((digest, is_well_formed)))
    }
}

fn take_answer(
    request: &WorkerDispatchRequest,
    outcome: Outcome,
    budget: Money,
) -> Result<String, Refused> {
    match outcome.answer {
        Ok((text, _)) if request.model_requirement.family().served(&outcome.served_models) => {
            Ok(text)
        }
        Ok(_) => Err(RejectionReason::ModelRequirementUnsatisfiable.into()),
        Err(Fault::TimedOut) => Err(Refused::TIMED_OUT),
        Err(Fault::CutShort) => Err(Refused::superseded(RejectionReason::StopFence)),
        Err(Fault::SandboxUnverified(_)) => Err(RejectionReason::SandboxUnverified.into()),
        Err(_) if outcome.cost >= budget => Err(RejectionReason::BudgetExhausted.into()),
        Err(_) => Err(RejectionReason::RouteUnavailable.into()),
    }
}
