//! What must be true once the faults have stopped and the driver has had its time.

use pinfold_core::driver::state::State;
use pinfold_core::forge::{Checks, Pull};

use super::{Judge, ONCE, SETTLED};
use crate::driver::forge::Forge;
use crate::driver::operator::DAMAGE;
use crate::driver::records::Ledger;
use crate::violation::{Verdict, require};
use crate::world::World;
use crate::world::disk::Disk;

impl Judge<'_> {
    pub fn at_rest(&mut self, world: &World, forge: &Forge) -> Verdict {
        let mut others = world.processes.alive().map(|proc| world.processes[proc].name.role);
        let busy = others.find(|role| !["init", "driver", "stranger"].contains(role));
        require!(SETTLED, busy.is_none(), "a {} is still there", busy.unwrap_or_default());
        (1..=self.cases.len() as u64).try_for_each(|issue| self.check_settled(world, forge, issue))
    }

    fn check_settled(&mut self, world: &World, forge: &Forge, issue: u64) -> Verdict {
        let (ticket, case) = (&forge[issue], self.case(issue));
        if case.is_damaged {
            let is_kept = world.disk.read(Disk::ROOT, &case.ledger_path) == Some(DAMAGE);
            require!(SETTLED, is_kept, "the damaged ledger of issue {issue} was overwritten");
            return Ok(());
        }
        let Some((ledger, _)) = self.ledger(&world.disk, issue) else {
            let is_ours = !ticket.is_closed && !ticket.labels.is_empty() && !ticket.is_untrusted;
            require!(SETTLED, !is_ours, "issue {issue} was never taken up");
            return Ok(());
        };
        let (state, labels) = (ledger.state, &ticket.labels);
        let is_done = ledger.intent.is_none() && ledger.owed.is_empty() && ledger.next.is_none();
        require!(
            SETTLED,
            is_done && ledger.running.is_none(),
            "issue {issue} is half way in {state}"
        );
        if state.has_ended() {
            let is_left = ticket.is_closed || labels.is_empty();
            require!(
                SETTLED,
                ledger.wound_up && is_left,
                "issue {issue} is {state}, with {labels:?}"
            );
            let is_true = state == State::Closed || ticket.merged_ms.is_some();
            require!(SETTLED, is_true, "issue {issue} is {state}, and nothing was merged");
        } else {
            require!(SETTLED, !ticket.is_closed, "issue {issue} is closed, and still {state}");
            let is_agreed = labels.iter().eq([&ledger.stage]);
            require!(SETTLED, is_agreed, "issue {issue} is {state}, with {labels:?}");
            let ignored = self.case(issue).course.unhonoured();
            require!(
                SETTLED,
                ignored.is_none(),
                "issue {issue} was moved to {ignored:?}, and is {state}"
            );
            self.check_wait(world, forge, issue, &ledger)?;
        }
        let merged = ticket.pulls.iter().filter(|&pull| *pull == Pull::Merged).count();
        let is_once = merged <= 1 || self.scenario.has_operator();
        require!(ONCE, is_once, "issue {issue} was merged {merged} times");
        self.case(issue).course.check_counts(&world.disk, issue, &ledger)?;
        self.check_spend(world, issue, &ledger)
    }

    /// An open issue may rest only where a person has to act.
    fn check_wait(&self, world: &World, forge: &Forge, issue: u64, ledger: &Ledger) -> Verdict {
        let (ticket, settings, state) = (&forge[issue], &self.scenario.settings, ledger.state);
        let (taken, sent) = (&ledger.guidance.corrections, &ticket.corrections);
        if ledger.unadmitted {
            require!(SETTLED, ticket.is_untrusted, "issue {issue} is refused for no reason");
            return Ok(());
        }
        require!(SETTLED, taken == sent, "issue {issue} was sent {sent:?}, and took {taken:?}");
        let needs_person = match state {
            State::HitlWait => true,
            State::Escalated => return Ok(()),
            State::Parked => ticket.branch.is_some_and(|tip| {
                let checks = forge.checks(tip, world.clock.elapsed_ms);
                let is_unchecked = checks == Checks::None && !settings.check;
                (is_unchecked || !settings.auto_merge)
                    && matches!(checks, Checks::None | Checks::Green)
                    && ticket.open_pull().is_some()
                    && forge.git.descends(tip, forge.git.base)
                    && self.is_approved(world, forge, issue, tip)
            }),
            _ => false,
        };
        require!(SETTLED, needs_person, "issue {issue} stays {state}");
        self.check_offered(issue, sent)
    }
}
