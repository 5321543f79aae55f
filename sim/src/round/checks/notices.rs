//! What the notify command is told, when, and how often.

use pinfold_core::effect::Exit;

use super::{I24, I29, Judge};
use crate::executor::Tally;
use crate::fault::Kind;
use crate::round::records::{self, End, Notice};
use crate::violation::{Verdict, require};
use crate::world::{Proc, World};

#[derive(Default)]
pub(super) struct Notices {
    /// What the notifier that is just starting found on its standard input.
    heard: Vec<u8>,
    first: Option<Notice>,
    senders: Vec<Proc>,
    delivered: usize,
}

impl Judge<'_> {
    pub fn hear(&mut self, payload: Vec<u8>) {
        self.notices.heard = payload;
    }

    pub fn notices_delivered(&self) -> usize {
        self.notices.delivered
    }

    pub(super) fn on_notice(&mut self, world: &World, notifier: Proc) -> Verdict {
        let disk = &world.disk;
        let end = self.file(disk, records::END).filter(|&end| disk.has_durable_path(end));
        let end = end.ok_or_else(|| I24.broken("a notice came before the durable end"))?;
        // An end that makes no sense reads the same after any power loss.
        let is_lasting = disk.is_durable(end) || records::parse::<End>(disk, end).is_none();
        require!(I24, is_lasting, "a notice came before the end's bytes were durable");
        let is_complete = self.complete(disk).is_some_and(|summary| disk.is_durable(summary));
        require!(I24, is_complete, "a notice came before the round was durably complete");
        let notice: Notice =
            serde_json::from_slice(&self.notices.heard).map_err(|error| I24.broken(error))?;
        let outcome =
            records::parse::<End>(disk, end).map_or("indeterminate".into(), |end| end.outcome);
        let is_true =
            notice.run_id.as_bytes() == &*disk[disk[end].parent].name && notice.outcome == outcome;
        require!(
            I24,
            is_true,
            "a notice says {} of {}, which ended {outcome}",
            notice.outcome,
            notice.run_id
        );
        require!(
            I24,
            self.notices.first.as_ref().is_none_or(|first| *first == notice),
            "two notices differ"
        );
        self.notices.first = Some(notice);
        self.notices.senders.push(world.processes[notifier].parent);
        Ok(())
    }

    pub(super) fn on_notifier_exit(&mut self, exit: Option<Exit>) {
        self.notices.delivered += usize::from(exit == Some(Exit::Code(0)));
    }

    pub(super) fn is_notice_owed(&self) -> bool {
        self.scenario.notifier.is_some() && self.notices.delivered == 0
    }

    pub(super) fn check_delivery(&self, world: &World, tally: &Tally) -> Verdict {
        require!(I29, !self.is_notice_owed(), "the notice was never delivered");
        let was_cut_off =
            |&sender: &Proc| !matches!(world.processes[sender].exit(), Some(Exit::Code(_)));
        let may_repeat = self.notices.senders.iter().any(was_cut_off)
            || tally.has_any(&[
                Kind::IoError,
                Kind::DiskFull,
                Kind::PowerLoss,
                Kind::Hang,
                Kind::Stop,
            ]);
        let delivered = self.notices.delivered;
        require!(I24, delivered <= 1 || may_repeat, "the notice was delivered {delivered} times");
        Ok(())
    }
}
