//! The driver's vocabulary: stages, phases, states, and the edges between states.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Serialize};

macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_serialized!(Stage, Phase, State, Band);

/// What a pipeline label says, from least to most advanced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Find,
    Plan,
    Ready,
    Review,
    Hitl,
}

pub type Stages = BTreeSet<Stage>;

impl Stage {
    pub const ALL: [Stage; 5] =
        [Stage::Find, Stage::Plan, Stage::Ready, Stage::Review, Stage::Hitl];

    pub fn label(self, prefix: &str) -> String {
        format!("{prefix}{self}")
    }

    /// The pipeline's labels among an issue's.
    pub fn among(labels: &BTreeSet<String>, prefix: &str) -> Stages {
        let stage = |label: &String| {
            let name = StrDeserializer::<value::Error>::new(label.strip_prefix(prefix)?);
            Stage::deserialize(name).ok()
        };
        labels.iter().filter_map(stage).collect()
    }

    /// The state that the bare label means.
    pub fn state(self) -> State {
        match self {
            Stage::Find => State::Triage,
            Stage::Plan => State::Plan,
            Stage::Ready => State::Ready,
            Stage::Review => State::Review,
            Stage::Hitl => State::HitlWait,
        }
    }
}

/// An agent's part in an issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Triage,
    Plan,
    Implement,
    Review,
    Diagnose,
    Hitl,
}

impl Phase {
    pub const ALL: [Phase; 6] =
        [Phase::Triage, Phase::Plan, Phase::Implement, Phase::Review, Phase::Diagnose, Phase::Hitl];

    /// Whether its answer is a change to the worktree.
    pub fn writes(self) -> bool {
        matches!(self, Phase::Implement | Phase::Hitl)
    }
}

/// Anything that runs in an issue's worktree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Setup,
    Check,
    #[serde(untagged)]
    Agent(Phase),
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Job::Setup => f.pad("setup"),
            Job::Check => f.pad("check"),
            Job::Agent(phase) => phase.fmt(f),
        }
    }
}

/// From most to least urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Band {
    P0,
    P1,
    P2,
    #[serde(rename = "none")]
    Unprioritised,
}

impl Band {
    pub fn of(labels: &BTreeSet<String>) -> Band {
        let has = |name: &str| labels.iter().any(|label| label.eq_ignore_ascii_case(name));
        let named = [("P0", Band::P0), ("P1", Band::P1), ("P2", Band::P2)];
        named.into_iter().find(|(name, _)| has(name)).map_or(Band::Unprioritised, |(_, band)| band)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Triage,
    Plan,
    Ready,
    Review,
    /// A check is red. It keeps the review label.
    Diagnose,
    HitlWait,
    /// A person's correction is being applied. It keeps the hitl label.
    HitlApply,
    /// It waits for checks, for a merge, or for a forge that keeps failing.
    Parked,
    Merged,
    Closed,
    /// Its budget is spent, so no correction can help until that is raised.
    Escalated,
}

/// Who moves an issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Driver,
    /// By setting a label.
    Person,
}

impl State {
    pub const ALL: [State; 11] = {
        use State::*;
        [
            Triage, Plan, Ready, Review, Diagnose, HitlWait, HitlApply, Parked, Merged, Closed,
            Escalated,
        ]
    };

    /// The phase whose permit this state's work needs.
    pub fn phase(self) -> Option<Phase> {
        match self {
            State::Triage => Some(Phase::Triage),
            State::Plan => Some(Phase::Plan),
            State::Ready => Some(Phase::Implement),
            State::Review => Some(Phase::Review),
            State::Diagnose => Some(Phase::Diagnose),
            State::HitlApply => Some(Phase::Hitl),
            State::HitlWait | State::Parked | State::Merged | State::Closed | State::Escalated => {
                None
            }
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, State::Merged | State::Closed)
    }

    /// The whole graph. The ledger takes no other step.
    pub fn may_become(self, to: State, by: By) -> bool {
        use State::*;
        match (by, self, to) {
            (By::Person, _, to) => Stage::ALL.iter().any(|stage| stage.state() == to),
            (By::Driver, Merged | Closed, _) => false,
            // At any time an issue can need a person, or be ended by one.
            (By::Driver, _, HitlWait | Escalated | Merged | Closed)
            | (By::Driver, Triage, Plan | Ready)
            | (By::Driver, Plan | Diagnose, Ready)
            | (By::Driver, Ready, Review)
            | (By::Driver, Review, Ready | Diagnose | Parked)
            | (By::Driver, Parked, Ready | Diagnose | Review)
            | (By::Driver, HitlWait | Escalated, HitlApply)
            | (By::Driver, HitlApply, Ready | Review) => true,
            (By::Driver, ..) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_alone_can_reach_every_state_from_triage() {
        let mut reached = BTreeSet::from([State::Triage]);
        for _ in State::ALL {
            let follows = |to: &State| reached.iter().any(|from| from.may_become(*to, By::Driver));
            reached.extend(State::ALL.into_iter().filter(follows).collect::<Vec<_>>());
        }
        assert_eq!(reached, BTreeSet::from(State::ALL));
    }

    #[test]
    fn only_a_person_skips_a_stage_or_revives_an_issue() {
        for (from, to) in [(State::Plan, State::Review), (State::Merged, State::Ready)] {
            assert!(!from.may_become(to, By::Driver) && from.may_become(to, By::Person));
        }
    }

    #[test]
    fn labels_are_matched_whole() {
        let labels =
            ["x-ready", "x-ready-ish", "ready", "x-hitl", "p1", "P2"].map(String::from).into();
        assert_eq!(Stage::among(&labels, "x-"), [Stage::Ready, Stage::Hitl].into());
        assert_eq!(Band::of(&labels), Band::P1);
    }
}
