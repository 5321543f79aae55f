//! What a harvest may cost, and what it reports.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::leg::tree::Bounds;

/// Limits for one leg. Each is inclusive; past one, the harvest stops and fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub files: usize,
    pub bytes: u64,
    /// Directory entries of every kind.
    pub entries: usize,
    /// Directories nested below the scratch.
    pub depth: usize,
    /// The length of one path below the scratch.
    pub path_bytes: usize,
    /// The lengths of all the paths in the receipt.
    pub listing_bytes: usize,
}

impl Default for Caps {
    fn default() -> Caps {
        Caps {
            files: 1024,
            bytes: 256 << 20,
            entries: 16_384,
            depth: 32,
            path_bytes: 2048,
            listing_bytes: 2 << 20,
        }
    }
}

impl Caps {
    /// Enough to remove whatever could be harvested, and our ignore file.
    pub fn removal_bounds(&self) -> Bounds {
        Bounds { entries: self.entries + 1, depth: self.depth }
    }
}

/// Durable before the first unlink in a scratch. Whoever finds one never harvests that leg again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub state: HarvestState,
    pub detail: HarvestDetail,
    /// `<label>/<path>`, below the site's artifacts directory.
    pub artifacts: Vec<String>,
}

impl Receipt {
    pub fn nothing(state: HarvestState) -> Receipt {
        Receipt { state, detail: HarvestDetail::default(), artifacts: Vec::new() }
    }

    /// Why the scratch must not be removed, if it must not.
    pub fn reason_to_keep(&self) -> Option<&'static str> {
        match self.state {
            HarvestState::Failed => Some("kept, because the harvest failed"),
            _ if self.detail.skipped_an_only_copy => {
                Some("kept, because it has the only copy of a hard-linked file")
            }
            _ => None,
        }
    }

    /// Keeps the first reason given.
    pub fn fail(&mut self, reason: impl Into<String>) {
        self.state = HarvestState::Failed;
        self.detail.error.get_or_insert_with(|| reason.into());
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HarvestDetail {
    pub files: usize,
    pub bytes: u64,
    pub skipped: Vec<Skipped>,
    /// A hard-linked file has all its names in the scratch, which is therefore kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skipped_an_only_copy: bool,
    /// Files and directories whose names were not UTF-8.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renamed: Vec<Renamed>,
    /// The sweep could not prove that the leg has no process left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_still_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub path: String,
    pub reason: SkipReason,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renamed {
    pub path: String,
    /// The last component as the leg named it.
    pub original_hex: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SkipReason {
    #[serde(rename = "skipped_symlink")]
    Symlink,
    #[serde(rename = "skipped_hardlink")]
    Hardlink,
    #[serde(rename = "skipped_swapped")]
    Swapped,
    #[serde(rename = "skipped_special")]
    Special,
    #[serde(rename = "skipped_unreadable")]
    Unreadable,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            SkipReason::Symlink => "a symlink",
            SkipReason::Hardlink => "a hard link",
            SkipReason::Swapped => "changed while it was being read",
            SkipReason::Special => "not a regular file",
            SkipReason::Unreadable => "unreadable",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum HarvestState {
    Harvested(usize),
    DirEmpty,
    DirAbsent,
    Failed,
}

impl From<HarvestState> for String {
    fn from(state: HarvestState) -> String {
        match state {
            HarvestState::Harvested(files) => format!("harvested-{files}"),
            HarvestState::DirEmpty => "dir-empty".to_owned(),
            HarvestState::DirAbsent => "dir-absent".to_owned(),
            HarvestState::Failed => "harvest_failed".to_owned(),
        }
    }
}

impl TryFrom<String> for HarvestState {
    type Error = &'static str;

    fn try_from(text: String) -> Result<HarvestState, Self::Error> {
        match text.as_str() {
            "dir-empty" => Ok(HarvestState::DirEmpty),
            "dir-absent" => Ok(HarvestState::DirAbsent),
            "harvest_failed" => Ok(HarvestState::Failed),
            other => (other.strip_prefix("harvested-").and_then(|files| files.parse().ok()))
                .map(HarvestState::Harvested)
                .ok_or("not a harvest state"),
        }
    }
}
