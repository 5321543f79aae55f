//! Who waits for a permit, and for how long. These hold only while no fault is at work.

use pinfold_core::driver::state::{Band, Phase};

use super::{IDLE, Judge, P0_WAIT};
use crate::driver::director::LONGEST_HOLD_MS;
use crate::driver::forge::Forge;
use crate::driver::project::{POLL_MS, TIMEOUT_MS};
use crate::driver::records::Ledger;
use crate::driver::scenario::Conduct;
use crate::executor::{Hazard, Tally};
use crate::fault::Kind;
use crate::flow::{Deliveries, Wait};
use crate::violation::{Verdict, require};
use crate::world::World;

/// The longest that core leaves an issue alone after a failure, and a little more.
const AFTERMATH_MS: u64 = 330_000;
/// A job keeps its permit until its timeout, and then through the grace of a sweep.
const LONGEST_JOB_MS: u64 = TIMEOUT_MS + 5_000;
/// The driver learns of a label at its next poll.
const TICK_MS: u64 = POLL_MS + 1_000;

#[derive(Clone, Copy)]
pub struct Waiting {
    phase: Phase,
    since_ms: u64,
    /// Since when a permit and a slot have been free for it.
    free_since_ms: Option<u64>,
    /// The jobs of other P0s that have started in its phase meanwhile.
    p0s_ahead: u64,
}

impl Judge<'_> {
    pub fn note_faults(&mut self, tally: &Tally, now_ms: u64) {
        let faults =
            tally.faults.iter().take_while(|(hazard, _)| matches!(hazard, Hazard::Fault(_)));
        let struck = faults.map(|(_, count)| count).sum();
        if struck > self.faults_struck {
            self.faults_struck = struck;
            self.unsettle(now_ms);
        }
    }

    pub(super) fn unsettle(&mut self, now_ms: u64) {
        let is_paused = self.scenario.has_fault(&[Kind::ClockBack]);
        let aftermath_ms = if is_paused { u64::MAX } else { crate::driver::CALM_MS + AFTERMATH_MS };
        self.unsteady_until_ms = now_ms.saturating_add(aftermath_ms);
    }

    pub fn has_seen_trouble(&self) -> bool {
        self.unsteady_until_ms > 0
    }

    fn has_canary(&self, phase: Phase) -> bool {
        self.scenario.director.as_ref().is_some_and(|it| it.canaries.contains(&phase))
    }

    /// A usage limit pauses every issue.
    fn is_steady(&self, now_ms: u64) -> bool {
        let mut jobs = self.cases.iter().flat_map(|case| &case.jobs);
        now_ms >= self.unsteady_until_ms && jobs.all(|job| job.conduct != Conduct::Limit)
    }

    fn is_p0(&self, issue: u64) -> bool {
        self.scenario.issues[issue as usize - 1].band == Some(Band::P0)
    }

    /// Time has just passed, so nothing could move in the state that this sees.
    pub(super) fn check_permits(&mut self, world: &World, forge: &Forge) -> Verdict {
        let now_ms = world.clock.elapsed_ms;
        let since_ms = std::mem::replace(&mut self.last_time_ms, now_ms);
        if !self.is_steady(now_ms) {
            self.cases.iter_mut().for_each(|case| case.waiting = None);
            return Ok(());
        }
        let (mut busy, mut in_flight, mut wanted) = ([0; Phase::ALL.len()], 0, Vec::new());
        for issue in forge.filed(since_ms) {
            let (ticket, ledger) = (&forge[issue], self.ledger(&world.disk, issue));
            let stage = ticket.labels.last().filter(|_| !ticket.is_closed && !ticket.is_untrusted);
            let phase = match ledger.as_ref().map(|(ledger, _)| ledger) {
                None => stage.and_then(|stage| stage.state().phase()),
                Some(ledger) => {
                    let phase = ledger.state.phase().filter(|_| !ledger.unadmitted);
                    let is_held = ledger.running.is_none()
                        && self.attended.contains(&issue)
                        && phase.is_some_and(|phase| self.has_canary(phase));
                    self.case(issue).was_held |= is_held;
                    let has_permit = is_held || ledger.running.is_some();
                    in_flight += u64::from(ledger.queue.started || is_held);
                    if let Some(phase) = phase.filter(|_| has_permit) {
                        busy[phase as usize] += 1;
                    }
                    phase.filter(|_| !has_permit && stage == Some(&ledger.stage))
                }
            };
            wanted.push((issue, phase));
        }
        let settings = &self.scenario.settings;
        for (issue, phase) in wanted {
            let (has_slot, case) =
                (in_flight < settings.max_in_flight() || self.is_p0(issue), self.case(issue));
            case.waiting = case.waiting.filter(|waiting| Some(waiting.phase) == phase);
            let Some(phase) = phase.filter(|_| !case.is_damaged) else { continue };
            let fresh = Waiting { phase, since_ms, free_since_ms: None, p0s_ahead: 0 };
            let waiting = case.waiting.get_or_insert(fresh);
            let is_free = has_slot && busy[phase as usize] < settings.cap;
            waiting.free_since_ms = waiting.free_since_ms.or(Some(since_ms)).filter(|_| is_free);
            let idle_ms = waiting.free_since_ms.map_or(0, |free_ms| now_ms - free_ms);
            require!(
                IDLE,
                idle_ms <= TICK_MS,
                "issue {issue} has waited {idle_ms} ms beside a free {phase} permit"
            );
        }
        Ok(())
    }

    pub(super) fn check_start_order(
        &mut self,
        world: &World,
        issue: u64,
        ledger: &Ledger,
    ) -> Verdict {
        let (now_ms, is_p0) = (world.clock.elapsed_ms, self.is_p0(issue));
        let own = self.case(issue).waiting.take();
        let was_held = std::mem::take(&mut self.case(issue).was_held);
        if !self.is_steady(now_ms) {
            return Ok(());
        }
        for other in (1..=self.cases.len() as u64).filter(|&other| other != issue) {
            // In this same instant it may have had its turn, and found that it needs no job.
            let found = self.ledger(&world.disk, other);
            let still_waits = found.is_none_or(|(it, _)| it.state.phase() == ledger.state.phase());
            let (is_urgent, waiting) =
                (self.is_p0(other) && still_waits, self.case(other).waiting.as_mut());
            let Some(waiting) =
                waiting.filter(|it| is_urgent && Some(it.phase) == ledger.state.phase())
            else {
                continue;
            };
            waiting.p0s_ahead += u64::from(is_p0);
            // With a second permit, the two may have been granted together.
            let is_overtaken = !is_p0 && !was_held && now_ms - waiting.since_ms > TICK_MS;
            require!(
                P0_WAIT,
                !is_overtaken || self.scenario.settings.cap > 1,
                "issue {issue} starts before the P0 {other}"
            );
        }
        if let Some(waiting) = own.filter(|_| is_p0) {
            let turns = (waiting.p0s_ahead + 1).div_ceil(self.scenario.settings.cap);
            let hold_ms = if self.has_canary(waiting.phase) { LONGEST_HOLD_MS } else { 0 };
            let (waited_ms, bound_ms) =
                (now_ms - waiting.since_ms, turns * (hold_ms + LONGEST_JOB_MS) + TICK_MS);
            self.flow.note_p0_wait(Wait { waited_ms, bound_ms });
            require!(
                P0_WAIT,
                waited_ms <= bound_ms,
                "the P0 {issue} waited {waited_ms} ms, over its bound of {bound_ms}"
            );
        }
        Ok(())
    }

    pub(super) fn measure_deliveries(&mut self, forge: &Forge) {
        let scenario = self.scenario;
        let merges = forge.tickets.iter().zip(&scenario.issues);
        let merges = merges.filter_map(|(ticket, issue)| Some((issue.filed_ms, ticket.merged_ms?)));
        let is_undisturbed = self.faults_struck == 0 && scenario.operator.is_empty();
        let Some(span_ms) = merges.clone().map(|(_, merged_ms)| merged_ms).max() else { return };
        if is_undisturbed && scenario.issues.len() > 1 {
            let lead_ms = merges.clone().map(|(filed_ms, merged_ms)| merged_ms - filed_ms).sum();
            self.flow.deliveries[scenario.settings.scheduling_model as usize] =
                Deliveries { runs: 1, merged: merges.count() as u64, lead_ms, span_ms };
        }
    }
}
