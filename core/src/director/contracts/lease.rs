//! What a director's requests are fenced against.

use std::fmt;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::{Id, Text, Version, WorkerReceipt};
use crate::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum DriverPhase {
    Triage,
    Plan,
    Implement,
    Review,
    Hitl,
}

/// `owner/name`, trimmed and in lower case. No two repositories have the same one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RepoSlug(String);

impl TryFrom<String> for RepoSlug {
    type Error = &'static str;

    fn try_from(text: String) -> Result<RepoSlug, Self::Error> {
        let slug = text.trim().to_ascii_lowercase();
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let has_parts =
            slug.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name));
        (has_parts && slug.len() <= 140 && !slug.contains(".."))
            .then_some(RepoSlug(slug))
            .ok_or("a repository is `owner/name`")
    }
}

impl fmt::Display for RepoSlug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DriverLease {
    #[serde(default)]
    pub schema_version: Version,
    pub driver_id: Id,
    pub epoch: u64,
    pub repo_slug: RepoSlug,
    pub issue_number: NonZeroU64,
    pub phase: DriverPhase,
    pub expected_stage_label: Text<1, 64>,
    pub phase_attempt: u64,
    /// It has expired from this moment on.
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriterLease {
    #[serde(default)]
    pub schema_version: Version,
    pub driver_id: Id,
    pub epoch: u64,
    pub holder_request_id: Option<Id>,
    pub worktree_base_digest: Id,
    pub worktree_head_digest: Id,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DriverCheckpoint {
    #[serde(default)]
    pub schema_version: Version,
    pub driver_id: Id,
    pub epoch: u64,
    pub last_committed_phase: DriverPhase,
    pub committed_stage_label: Text<1, 64>,
    pub capsule_digest: Id,
    #[serde(default)]
    pub outstanding_request_ids: Vec<Id>,
    #[serde(default)]
    pub receipts: Vec<WorkerReceipt>,
    pub vendor_session_id: Option<Text<0, 128>>,
    pub rotation_reason: Option<Text<0, 200>>,
}
