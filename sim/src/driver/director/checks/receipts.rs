//! What core may put on record, and what must be true of it in the end.

use pinfold_core::money::Money;

use super::{CLAIMS, Claim, FRESH, Judge, KEYS, RECEIPTS, SPEND, UNTAINTED};
use crate::driver::director::model;
use crate::driver::director::records::{self, Dispatch, Lineage, Observation, Receipt};
use crate::driver::director::scenario::Deed;
use crate::driver::director::session::Session;
use crate::driver::forge::Forge;
use crate::driver::project;
use crate::violation::{Verdict, Violation, require};
use crate::world::disk::Disk;
use crate::world::{Proc, World};

const UNVERIFIED: &str = "sandbox_unverified";

impl Judge<'_> {
    /// `by` has just replaced the issue's record. Only its last observation is ever rewritten.
    pub(super) fn on_record(
        &mut self,
        world: &World,
        forge: &Forge,
        by: Proc,
        issue: u64,
    ) -> Verdict {
        let record = self.record(&world.disk, issue);
        for spawn in record.spawns().filter(|spawn| spawn.is_metered) {
            if self.metered.insert(spawn.id.clone()) {
                let key = self.session(&spawn.id).map(|session| session.key(world));
                let (cost, usd) = (key.map(|key| key.metered.cost).unwrap_or_default(), spawn.usd);
                require!(SPEND, cost == usd, "a session that cost {cost} is counted as {usd}");
            }
        }
        let Some(last) = record.observations.last() else { return Ok(()) };
        self.check_reasons(last)?;
        let is_own = |turn: &Session| turn.key(world).owner == by;
        if last.in_brief() == UNVERIFIED && self.session(&last.turn.id).is_some_and(is_own) {
            self.warned.insert((by, issue));
        }
        if last.command.is_none() {
            return Ok(());
        }
        let turn = self.check_answer(world, &last.turn.id, "sonnet")?.serial;
        for dispatch in &last.dispatches {
            let Some(spawn) = &dispatch.spawn else { continue };
            if !self.claims.contains_key(&*spawn.id) {
                let mut requests = self.sessions[turn].requests.iter();
                let request = requests.position(|it| it.id == dispatch.request.request_id);
                let request = request.ok_or_else(|| CLAIMS.broken("no turn asked for a spawn"))?;
                let mut stood = self.footing(world, forge, turn);
                stood.is_unstopped = !self.told_to_stop.contains(&by);
                self.claims.insert(spawn.id.as_str().into(), Claim { issue, turn, request, stood });
            }
            if let Some(receipt) = dispatch.receipt.as_ref().filter(|it| it.is_accepted())
                && self.accepted.insert(spawn.id.clone())
            {
                self.check_acceptance(world, last, dispatch, &spawn.id, receipt)?;
            }
        }
        Ok(())
    }

    /// A director that refused everything would pass every other check.
    fn check_reasons(&self, observation: &Observation) -> Verdict {
        let did = |deed| self.deeds.contains(&deed);
        let has_drifted = self.session(&observation.turn.id).is_some_and(|it| it.drift.is_some());
        let is_fair = observation.in_brief() != UNVERIFIED || has_drifted || did(Deed::Upgrade);
        require!(RECEIPTS, is_fair, "a turn that showed no drift is called unverified");
        for reason in observation.dispatches.iter().map(Dispatch::in_brief) {
            let is_fair = match reason {
                "stale_epoch" => did(Deed::BumpEpoch),
                "branch_mismatch" => did(Deed::ReuseWorktree),
                "outside_canary_bound" => did(Deed::Disarm),
                "stale_phase_attempt" | "driver_identity_mismatch" | "self_review_forbidden" => {
                    false
                }
                _ => true,
            };
            require!(RECEIPTS, is_fair, "a request is refused for {reason}, which is not so");
        }
        Ok(())
    }

    /// Core has taken an answer from this session.
    fn check_answer(&self, world: &World, id: &str, family: &str) -> Result<&Session, Violation> {
        let session = self.session(id).ok_or_else(|| RECEIPTS.broken(format!("{id} never ran")))?;
        if let Some(drift) = session.drift {
            return Err(UNTAINTED.broken(format!("{session} is believed, though it {drift}")));
        }
        require!(RECEIPTS, session.has_answered, "{session} is believed, and gave no answer");
        let is_right = session.is_served_by(world, family);
        require!(RECEIPTS, is_right, "{session} is believed, and was not served by {family}");
        Ok(session)
    }

    fn check_acceptance(
        &self,
        world: &World,
        observation: &Observation,
        dispatch: &Dispatch,
        id: &str,
        receipt: &Receipt,
    ) -> Verdict {
        let (disk, claim) = (&world.disk, &self.claims[id]);
        let worker =
            self.check_answer(world, id, self.sessions[claim.turn].requests[claim.request].family)?;
        if let Some(why) = claim.stood.lost() {
            return Err(FRESH.broken(format!("{worker} is accepted, though {why}")));
        }
        let parent_spawn_id = Some(observation.turn.id.clone());
        let lineage = Lineage { parent_spawn_id, child_spawn_id: id.to_owned() };
        require!(FRESH, receipt.lineage == Some(lineage), "{worker} is given a false lineage");
        let metered = &worker.key(world).metered;
        let is_true = receipt.usd_cost == metered.cost
            && receipt.served_model.as_ref() == metered.served_models.first();
        require!(RECEIPTS, is_true, "the receipt of {worker} has a false cost or model");
        let file =
            dispatch.artifact.as_ref().and_then(|name| records::find(disk, claim.issue, name));
        let kept = file.filter(|&file| disk.is_durable(file)).and_then(|file| disk.contents(file));
        // On a full disk a writer's edit is lost, and its patch is rightly empty.
        let is_kept = kept.map(|it| String::from_utf8_lossy(it.bytes())).is_some_and(|text| {
            text.contains(&model::words(worker))
                || worker.can_write() && !text.contains(model::OWN_WORDS)
        });
        require!(RECEIPTS, is_kept, "{worker} is accepted, and its answer is not durably kept");
        Ok(())
    }

    pub fn at_rest(&self, world: &World) -> Verdict {
        let standing = world.keys.iter().filter(|key| key.stands(world)).count();
        require!(KEYS, standing == 0, "{standing} keys outlive their sessions");
        for issue in self.issues() {
            let counted: Money = self.record(&world.disk, issue).spawns().map(|it| it.usd).sum();
            let own = self.sessions.iter().filter(|session| session.issue == issue);
            let spent: Money = own.map(|session| session.exposure(world)).sum();
            require!(SPEND, counted >= spent, "issue {issue} cost {spent}, and counts {counted}");
        }
        Ok(())
    }

    pub fn check_closed(&self, disk: &Disk) -> Verdict {
        for issue in self.issues() {
            let record = self.record(disk, issue);
            let is_open = record.spawns().any(|spawn| spawn.is_open)
                || record.dispatches().any(|it| it.spawn.is_some() && it.receipt.is_none());
            require!(RECEIPTS, !is_open, "a spawn of issue {issue} is never closed");
            let left =
                records::find(disk, issue, "disposable").map_or(0, |it| disk.entries(it).len());
            require!(
                RECEIPTS,
                left == 0,
                "the home of a session of issue {issue} is never removed"
            );
        }
        let copies = disk.find(Disk::ROOT, project::COPIES).map_or(&[][..], |it| disk.entries(it));
        require!(RECEIPTS, copies.is_empty(), "a worker's copy is never taken back");
        Ok(())
    }
}
