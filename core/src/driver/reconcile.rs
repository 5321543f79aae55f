//! Decides which stage an issue is in, from its labels and its ledger.
//!
//! A swap is an add and then a remove, so a crash leaves two labels, and so can a person. The most
//! advanced label is the wrong answer for every backward move. The ledger says which are ours.

use super::state::{Stage, Stages};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// The ledger's stage stands.
    Settled,
    /// A person has moved the issue here.
    Moved(Stage),
    /// A person has taken every pipeline label off.
    Unlabelled,
}

/// `owed` are labels that the driver has left behind. Any intent must be resolved first.
pub fn read(stage: Stage, owed: &Stages, labels: &Stages) -> Reading {
    let newcomer = labels.iter().rev().find(|label| **label != stage && !owed.contains(label));
    match (newcomer, labels.last()) {
        (Some(&newcomer), _) => Reading::Moved(newcomer),
        _ if labels.contains(&stage) => Reading::Settled,
        // Our label is gone and the old one is not: the move has been undone by hand.
        (None, Some(&left)) => Reading::Moved(left),
        (None, None) => Reading::Unlabelled,
    }
}

#[cfg(test)]
mod tests {
    use Stage::*;

    use super::*;

    #[test]
    fn the_label_that_is_new_wins_whatever_its_direction() {
        for (stage, owed, labels, expected) in [
            (Ready, &[][..], &[Ready][..], Reading::Settled),
            (Ready, &[Review], &[Ready, Review], Reading::Settled),
            (Ready, &[Hitl], &[Ready, Hitl], Reading::Settled),
            (Review, &[], &[Plan, Review], Reading::Moved(Plan)),
            (Ready, &[Review], &[Plan, Ready, Review], Reading::Moved(Plan)),
            (Ready, &[], &[Find, Plan, Ready], Reading::Moved(Plan)),
            (Ready, &[Review], &[Review], Reading::Moved(Review)),
            (Ready, &[Review], &[], Reading::Unlabelled),
        ] {
            let (owed, labels) = (owed.iter().copied().collect(), labels.iter().copied().collect());
            assert_eq!(read(stage, &owed, &labels), expected, "{stage} {owed:?} {labels:?}");
        }
    }
}
