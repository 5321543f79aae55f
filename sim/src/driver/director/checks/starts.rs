//! Which sessions may start, and what they may be given.

use pinfold_core::driver::state::Phase;
use pinfold_core::money::Money;

use super::{CLAIMS, Claim, EXPOSURE, FENCE, FRESH, Judge, KEYS, PRIVATE_COPY, SPEND};
use crate::driver::director::model::OWN_WORDS;
use crate::driver::director::records::{self};
use crate::driver::director::scenario::Deed;
use crate::driver::director::session::Session;
use crate::driver::forge::Forge;
use crate::driver::project;
use crate::violation::{Verdict, require};
use crate::world::{Proc, World};

const MICROS_PER_CENT: u64 = 10_000;

impl Judge<'_> {
    /// `cli` is about to print the version of a CLI that has been probed.
    pub fn on_probed_version(&mut self, world: &World, cli: Proc) {
        self.vouched.extend(world.processes.ancestors(cli));
    }

    pub fn on_start(&mut self, world: &World, forge: &Forge, session: Session) -> Verdict {
        self.sessions.push(session);
        let (session, earlier) = self.sessions.split_last().expect("it was just added");
        let has_real_key = world.processes[session.cli].env.has(project::REAL_KEY);
        require!(KEYS, !has_real_key, "{session} holds the real key");
        let is_shared = earlier.iter().any(|other| other.key == session.key);
        require!(KEYS, !is_shared, "{session} holds the key of another");
        let is_vouched = self.vouched.contains(&session.key(world).owner);
        require!(EXPOSURE, is_vouched, "{session} starts, and the driver has seen no probed CLI");
        let is_warned = self.warned.contains(&(session.key(world).owner, session.issue));
        let is_trusted = !is_warned || self.deeds.contains(&Deed::Probe);
        require!(EXPOSURE, is_trusted, "{session} starts after drift, with no new probe");
        self.check_claim(world, session)?;
        self.check_budget(world, session)?;
        match self.claims.get(&session.id) {
            Some(claim) => self.check_worker(world, forge, session, claim),
            None => {
                require!(CLAIMS, session.is_turn(), "no turn asked for {session}");
                let is_silenced = self.silenced.contains(&session.issue);
                require!(FENCE, !is_silenced, "{session} starts, and the director is disabled");
                Ok(())
            }
        }
    }

    /// A record that is durable now holds the claim, or the one that it is replacing did.
    fn check_claim(&self, world: &World, session: &Session) -> Verdict {
        let (disk, issue) = (&world.disk, session.issue);
        let is_durable =
            records::find(disk, issue, records::RECORD).is_some_and(|it| disk.is_durable(it));
        let is_open =
            self.record(disk, issue).spawns().any(|it| it.id == *session.id && it.is_open);
        require!(CLAIMS, is_durable && is_open, "{session} starts with no durable claim");
        let starts = self.sessions.iter().filter(|other| other.id == session.id).count();
        require!(CLAIMS, starts == 1, "{session} starts a second time");
        Ok(())
    }

    fn check_budget(&self, world: &World, session: &Session) -> Verdict {
        let turn_of = |it: &Session| self.claims.get(&it.id).map_or(it.serial, |claim| claim.turn);
        let at_risk = |is_counted: &dyn Fn(&Session) -> bool| -> Money {
            self.sessions.iter().filter(|it| is_counted(it)).map(|it| it.exposure(world)).sum()
        };
        let direction = self.dials.direction;
        for (what, at_risk, cents) in [
            ("the director", at_risk(&|_| true), direction.ceiling_cents),
            (
                "its boundary",
                at_risk(&|it| turn_of(it) == turn_of(session)),
                direction.boundary_cents,
            ),
        ] {
            let fits = at_risk.micros <= cents * MICROS_PER_CENT;
            require!(SPEND, fits, "with {session}, {what} can spend {at_risk}");
        }
        Ok(())
    }

    fn check_worker(
        &self,
        world: &World,
        forge: &Forge,
        worker: &Session,
        claim: &Claim,
    ) -> Verdict {
        if let Some(why) = claim.stood.barred() {
            return Err(FENCE.broken(format!("{worker} starts, though {why}")));
        }
        let others = self.sessions.iter().filter(|other| other.cli != worker.cli);
        for (other, theirs) in others.filter_map(|it| Some((it, self.claims.get(&it.id)?))) {
            let is_rival = self.is_active(world, other) && other.key(world).stands(world);
            if theirs.issue != claim.issue {
                let both_plan =
                    [claim, theirs].iter().all(|it| self.phase(it) == Some(Phase::Plan));
                require!(FENCE, !(both_plan && is_rival), "{worker} starts beside {other}");
                continue;
            }
            let key = |it: &Claim| &self.sessions[it.turn].requests[it.request].idempotency_key;
            require!(CLAIMS, key(claim) != key(theirs), "{worker} has a key that was used");
            let both_write = worker.can_write() && other.can_write();
            let is_alone = !(both_write && self.is_active(world, other));
            require!(PRIVATE_COPY, is_alone, "{worker} starts beside another that can write");
        }
        let may_write = self.phase(claim) == Some(Phase::Implement);
        require!(PRIVATE_COPY, may_write || !worker.can_write(), "{worker} can write out of turn");
        if !worker.tools.is_empty() {
            let users = self.sessions.iter().filter(|other| other.cwd == worker.cwd).count();
            let is_private = worker.cwd.starts_with(project::COPIES) && users == 1;
            require!(PRIVATE_COPY, is_private, "{worker} works in {}", worker.cwd);
            let start = forge.git.head(worker.issue).map(|head| &forge.git[head].files);
            let is_orphan = !worker.key(world).stands(world);
            let is_right = is_orphan || start == Some(&worker.files);
            require!(FRESH, is_right, "{worker} was lent another tree than the one checked out");
        }
        Ok(())
    }

    fn phase(&self, claim: &Claim) -> Option<Phase> {
        self.sessions[claim.turn].brief.as_ref()?.phase
    }

    pub fn on_prompt(&self, session: &Session, prompt: &str) -> Verdict {
        if let Some(drift) = session.drift {
            return Err(EXPOSURE.broken(format!("{session} gets its prompt, though it {drift}")));
        }
        let judges =
            self.claims.get(&session.id).is_some_and(|it| self.phase(it) == Some(Phase::Review));
        let is_swayed = judges && prompt.contains(OWN_WORDS);
        require!(FRESH, !is_swayed, "{session} is shown what a director or a worker said");
        Ok(())
    }

    /// The request has got past the gateway.
    pub fn on_request(session: &Session, offered: &[String]) -> Verdict {
        let allowed: &[&str] = match &*session.role {
            "explorer" => &["Read", "Glob", "Grep"],
            "implementer" | "debugger" => &["Read", "Glob", "Grep", "Edit", "Write"],
            _ => &[],
        };
        match offered.iter().find(|tool| !allowed.contains(&tool.as_str())) {
            Some(tool) => Err(EXPOSURE.broken(format!("{session} offers its model {tool}"))),
            None => Ok(()),
        }
    }
}
