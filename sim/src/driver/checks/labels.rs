//! Which stage an issue ought to be in, from who set which label when.

use std::collections::BTreeSet;
use std::rc::Rc;

use pinfold_core::driver::state::{Stage, Stages, State};

use super::{CHECKPOINTS, INTENT_FIRST, Judge, LAPS, OWED_FIRST, PERSON_WINS, RIGHT_STAGE};
use crate::driver::forge::Ticket;
use crate::driver::records::{self, Ledger};
use crate::driver::scenario::Deed;
use crate::violation::{Verdict, require};
use crate::world::World;
use crate::world::disk::Disk;

/// What labels without compare-and-swap cannot tell from something else.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Race {
    /// A person sets a label that the driver is taking off.
    RetiringLabelSet,
    /// A person moves the issue again before the first move has been honoured.
    SecondDrag,
    /// A person's removal crosses the driver's swap.
    CurrentLabelRemoved,
    /// A person sets or removes the very label that the driver is adding.
    TargetTouched,
}

impl Race {
    pub fn name(self) -> &'static str {
        match self {
            Race::RetiringLabelSet => "W1_retiring_label_set",
            Race::SecondDrag => "W2_second_drag",
            Race::CurrentLabelRemoved => "W3_current_label_removed",
            Race::TargetTouched => "W4_target_touched",
        }
    }
}

/// A person's move that the ledger does not show yet.
#[derive(Clone, Copy)]
struct Wish {
    /// `None` if every label was taken off.
    label: Option<Stage>,
    is_read: bool,
}

pub struct Course {
    stage: Stage,
    wish: Option<Wish>,
    /// The driver's last fresh read showed the issue closed.
    is_read_closed: bool,
    /// Where the driver was bound when it made that read, which was then its compare.
    compared_for: Option<State>,
    /// The labels that the driver added, and how many of them were route-backs.
    transitions: Vec<Stage>,
    laps: usize,
    /// The stage that the driver's last add was to leave.
    leaving: Stage,
    moves_by_hand: usize,
    pub races: BTreeSet<Race>,
}

impl Course {
    pub fn new(stage: Stage) -> Course {
        Course {
            stage,
            wish: None,
            is_read_closed: false,
            compared_for: None,
            transitions: Vec::new(),
            laps: 0,
            leaving: stage,
            moves_by_hand: 0,
            races: BTreeSet::new(),
        }
    }

    pub fn is_stage_known(&self) -> bool {
        self.races.iter().all(|&race| race == Race::TargetTouched)
    }

    /// The label that a person set and that has not been honoured.
    pub fn unhonoured(&self) -> Option<Stage> {
        self.wish.filter(|_| self.is_stage_known())?.label
    }

    /// Takes in a durable ledger.
    pub fn follow(&mut self, ledger: &Ledger) {
        let is_honoured = |wish: &mut Wish| {
            wish.is_read && wish.label == Some(ledger.stage) && !ledger.state.has_ended()
        };
        if self.wish.take_if(is_honoured).is_some() {
            self.stage = ledger.stage;
        }
    }

    pub fn on_read(&mut self, ticket: &Ticket, is_whole: bool, bound_for: Option<State>) {
        self.compared_for = bound_for;
        self.wish.iter_mut().for_each(|wish| wish.is_read = true);
        if is_whole {
            self.is_read_closed = ticket.is_closed;
        }
    }

    pub fn on_add(&mut self, stage: Stage) {
        self.transitions.push(stage);
        self.laps += usize::from((self.leaving, stage) == (Stage::Review, Stage::Ready));
        self.stage = stage;
        if self.wish.take_if(|wish| wish.label.is_none()).is_some() && stage != Stage::Hitl {
            self.races.insert(Race::CurrentLabelRemoved);
        }
    }

    pub fn on_removal(&mut self, issue: u64, ticket: &Ticket, stage: Stage) -> Verdict {
        let is_undone = self.unhonoured() == Some(stage);
        require!(PERSON_WINS, !is_undone, "the driver took a person's {stage} off issue {issue}");
        let may_be_bare = self.moves_by_hand > 0 || ticket.merged_ms.is_some();
        require!(
            OWED_FIRST,
            may_be_bare || !ticket.labels.is_empty(),
            "issue {issue} has no label"
        );
        Ok(())
    }

    pub fn on_deed(
        &mut self,
        deed: Deed,
        before: &Stages,
        ticket: &Ticket,
        ledger: Option<(Rc<Ledger>, bool)>,
    ) {
        let set = match deed {
            Deed::Drag(stage) | Deed::Intrude(stage) | Deed::Add(stage) => Some(stage),
            Deed::Remove(_) | Deed::Unlabel | Deed::Close => None,
            _ => return,
        };
        self.moves_by_hand += 1;
        let removed: Stages = before.difference(&ticket.labels).copied().collect();
        if set.is_none() && removed.is_empty() {
            return;
        }
        let Some((ledger, is_durable)) = ledger else {
            // With no ledger to compare against, only a lone label says anything.
            match ticket.labels.first() {
                Some(&only) if ticket.labels.len() == 1 && self.wish.is_none() => {
                    self.wish = Some(Wish { label: Some(only), is_read: false });
                }
                _ => drop(self.races.insert(Race::SecondDrag)),
            }
            return;
        };
        // What a power loss could bring back: an intent for the stage that is now committed.
        let target = ledger.intent.or((!is_durable).then_some(ledger.stage));
        if target.is_some_and(|to| set == Some(to) || removed.contains(&to)) {
            self.races.insert(Race::TargetTouched);
        }
        // The same race, between the compare and the write of the intent.
        let pending =
            ledger.next.as_ref().map(|next| next.to).filter(|&to| Some(to) == self.compared_for);
        let sets = |to: State| {
            set.is_some_and(|stage| {
                stage.state() == to || (stage, to) == (Stage::Hitl, State::Escalated)
            })
        };
        if pending.is_some_and(sets) {
            self.races.insert(Race::TargetTouched);
        }
        let is_ending = !ledger.wound_up && (ledger.state.has_ended() || self.is_read_closed);
        let is_retiring = |stage: Stage| {
            is_ending
                || ledger.owed.contains(&stage)
                || (ledger.intent.is_some() || !is_durable) && self.leaving == stage
                || ledger.intent.is_some() && ledger.stage == stage
        };
        let is_new = set.is_some_and(|stage| !before.contains(&stage) || ledger.state.has_ended());
        let wished = self.wish.and_then(|wish| wish.label);
        let race = match set {
            Some(stage) if is_retiring(stage) => Some(Race::RetiringLabelSet),
            _ if wished.is_some_and(|stage| removed.contains(&stage)) => Some(Race::SecondDrag),
            Some(_) if is_new => self.wish.map(|_| Race::SecondDrag),
            None if self.wish.is_none() && removed.contains(&self.stage) => {
                (!ticket.labels.is_empty() || target.is_some()).then_some(Race::CurrentLabelRemoved)
            }
            _ => return,
        };
        self.races.extend(race);
        self.wish = Some(Wish { label: set, is_read: false });
    }

    /// Closing an issue that was read as closed could only undo a person's reopening it.
    pub fn check_close(&self, issue: u64, ticket: &Ticket) -> Verdict {
        require!(PERSON_WINS, ticket.merged_ms.is_some(), "issue {issue} is closed unmerged");
        require!(PERSON_WINS, !self.is_read_closed, "issue {issue} is closed a second time");
        Ok(())
    }

    fn check_not_overruling(&self, issue: u64, doing: &str) -> Verdict {
        require!(PERSON_WINS, !self.is_read_closed, "{doing}, though issue {issue} is closed");
        let is_read = self.wish.is_some_and(|wish| wish.is_read) && self.is_stage_known();
        require!(PERSON_WINS, !is_read, "{doing}, though a person has moved issue {issue}");
        Ok(())
    }

    pub fn check_dispatch(&self, issue: u64, stage: Stage) -> Verdict {
        self.check_not_overruling(issue, "a job started")?;
        let (invariant, wanted) =
            (if self.moves_by_hand == 0 { RIGHT_STAGE } else { PERSON_WINS }, self.stage);
        let is_right = stage == wanted || !self.is_stage_known();
        require!(invariant, is_right, "issue {issue} is at {wanted}, and got a job for {stage}");
        Ok(())
    }

    pub fn check_counts(&self, disk: &Disk, issue: u64, ledger: &Ledger) -> Verdict {
        let (counted, landed) = (ledger.laps, self.laps);
        let is_exact = !self.races.contains(&Race::TargetTouched);
        let slack = if is_exact { 0 } else { self.moves_by_hand };
        let is_right = counted.abs_diff(landed) <= slack;
        require!(
            LAPS,
            is_right,
            "issue {issue} has {counted} laps, and {landed} route-backs landed"
        );
        let (noted, landed) = (records::checkpoints(disk, issue), &self.transitions);
        let is_right = !is_exact || noted == *landed;
        require!(CHECKPOINTS, is_right, "issue {issue} moved to {landed:?}, and notes {noted:?}");
        let is_false = records::recovers_from_nobody(disk, issue);
        require!(CHECKPOINTS, !is_false, "issue {issue} notes a recovery, and no driver had died");
        Ok(())
    }
}

impl Judge<'_> {
    pub(super) fn check_add(&mut self, world: &World, issue: u64, to: Stage) -> Verdict {
        let durable = self.ledger(&world.disk, issue).filter(|(_, is_durable)| *is_durable);
        let Some((ledger, _)) = durable.filter(|(ledger, _)| ledger.intent == Some(to)) else {
            return Err(
                INTENT_FIRST.broken(format!("issue {issue} got {to} with no durable intent"))
            );
        };
        let course = &mut self.case(issue).course;
        course.leaving = ledger.stage;
        match course.wish.map(|wish| wish.label) {
            Some(Some(wished)) if wished == to => drop(course.races.insert(Race::TargetTouched)),
            Some(None) if to == Stage::Hitl => {}
            _ => course.check_not_overruling(issue, "a label was added")?,
        }
        self.check_answer(world, issue, ledger.stage, to)
    }

    pub(super) fn check_removal(&mut self, disk: &Disk, issue: u64, stage: Stage) -> Verdict {
        let ledger = self.ledger(disk, issue);
        let course = &mut self.case(issue).course;
        // An issue that ends loses every label, whoever set it.
        if ledger.as_ref().is_some_and(|(ledger, _)| ledger.state.has_ended())
            && course.wish.take().is_some_and(|_| !course.is_read_closed)
        {
            course.races.insert(Race::RetiringLabelSet);
        }
        let is_undone = course.unhonoured() == Some(stage);
        require!(PERSON_WINS, !is_undone, "the driver takes a person's {stage} off issue {issue}");
        let is_owed = ledger.is_some_and(|(it, is_durable)| is_durable && it.owed.contains(&stage));
        require!(OWED_FIRST, is_owed, "issue {issue} loses {stage}, which is not durably owed");
        Ok(())
    }
}
