//! What a brokered reviewer's proposal amounts to. Code has the last word, not the model.

use serde::{Deserialize, Serialize};

use super::admit::first_broken;
use super::contracts::{AtMost, Text};
use crate::driver::answer::Recommendation;
use crate::repo::Sha;

/// One finding too many voids it: trimming could drop the one that blocks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub recommended: Recommendation,
    #[serde(default)]
    pub summary: Text<0, 4000>,
    #[serde(default)]
    pub findings: AtMost<Finding, 50>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    pub summary: Text<1, 500>,
    pub file: Option<Text<0, 4096>>,
    pub line: Option<u64>,
    /// It blocks unless this is false.
    pub blocking: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ground {
    NotIndependent,
    EvidenceStale,
    SnapshotUnknown,
    HitlRequired,
    CiNotGreen,
    FindingsPresent,
    RecommendationAccepted,
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub is_independent: bool,
    pub reviewed_head: Option<&'a Sha>,
    pub live_head: Option<&'a Sha>,
    pub hitl_required: bool,
    pub ci_is_green: bool,
}

pub fn adjudicate(proposal: &Proposal, case: Case<'_>) -> (Recommendation, Ground) {
    let heads = case.reviewed_head.zip(case.live_head);
    let vetoes = [
        (!case.is_independent, Ground::NotIndependent),
        (heads.is_some_and(|(reviewed, live)| reviewed != live), Ground::EvidenceStale),
        (heads.is_none(), Ground::SnapshotUnknown),
        (case.hitl_required, Ground::HitlRequired),
        (!case.ci_is_green, Ground::CiNotGreen),
        (
            proposal.findings.iter().any(|finding| finding.blocking != Some(false)),
            Ground::FindingsPresent,
        ),
    ];
    match (first_broken(vetoes), proposal.recommended) {
        (Err(veto), _) => (Recommendation::RequestChanges, veto),
        (Ok(()), Recommendation::Approve) if !proposal.findings.is_empty() => {
            (Recommendation::Comment, Ground::FindingsPresent)
        }
        (Ok(()), recommended) => (recommended, Ground::RecommendationAccepted),
    }
}
