//! Calls to something that is not this machine's kernel, such as a forge.
//!
//! Core reaches those through traits, which a workload implements. Each call travels as one effect
//! on a descriptor that no process can have, so it is scheduled, named and struck like any other.

use pinfold_core::effect::{Effect, Fd};

use crate::step::Verb::{self, *};

const FIRST_FD: i32 = Fd::ROOT.0 - 1;

/// Each with whether it changes something far away, and so can land without its sender.
const VERBS: [(Verb, bool); 25] = [
    (Prepare, false),
    (ListIssues, false),
    (GetIssue, false),
    (Admit, false),
    (GetCorrections, false),
    (AddLabel, true),
    (RemoveLabel, true),
    (PostStatus, true),
    (CloseIssue, true),
    (OpenPull, true),
    (GetPull, false),
    (GetChecks, false),
    (PostVerdict, true),
    (MergePull, true),
    (Fetch, false),
    (CheckOut, false),
    (Commit, false),
    (Merge, false),
    (Diff, false),
    (Push, true),
    (Discard, false),
    (Measure, false),
    (Lend, false),
    (Patch, false),
    (TakeBack, false),
];

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub verb: Verb,
    /// By which the workload finds what was asked.
    pub number: usize,
    pub is_remote_write: bool,
}

impl Call {
    #[inline]
    pub fn of(effect: &Effect) -> Option<Call> {
        let Effect::Stat { at, .. } = effect else { return None };
        let code = usize::try_from(FIRST_FD - at.0).ok()?;
        let (verb, is_remote_write) = VERBS[code % VERBS.len()];
        Some(Call { verb, number: code / VERBS.len(), is_remote_write })
    }

    pub fn effect(verb: Verb, number: usize, subject: String) -> Effect {
        let place = VERBS.iter().position(|known| known.0 == verb).expect("the verb is a call's");
        let code = (number * VERBS.len() + place) as i32;
        Effect::Stat { at: Fd(FIRST_FD - code), path: subject.into() }
    }
}
