//! The few fields of each reply that matter. Both forges send `null` for much that is empty.

use serde::{Deserialize, Deserializer};

use crate::forge::{CommentId, Issue, IssueNumber, PullNumber};
use crate::time::Timestamp;

pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// A deleted account has no login, and so is nobody.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct User {
    #[serde(default)]
    pub login: String,
}

#[derive(Debug, Deserialize)]
pub struct Label {
    #[serde(default)]
    pub id: u64,
    pub name: String,
}

#[derive(Debug, Deserialize)]
pub struct Repository {
    pub permissions: Option<Permissions>,
    #[serde(default)]
    pub archived: bool,
}

#[derive(Debug, Deserialize)]
pub struct Permissions {
    pub push: bool,
}

#[derive(Debug, Deserialize)]
pub struct WireIssue {
    pub number: IssueNumber,
    pub state: String,
    pub title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Vec<Label>,
    pub comments: u64,
    pub updated_at: Timestamp,
    /// Both forges list pull requests among issues.
    pub pull_request: Option<serde::de::IgnoredAny>,
}

impl From<WireIssue> for Issue {
    fn from(wire: WireIssue) -> Issue {
        Issue {
            number: wire.number,
            open: wire.state == "open",
            title: wire.title,
            labels: wire.labels.into_iter().map(|label| label.name).collect(),
            comments: wire.comments,
            revision: wire.updated_at.to_string(),
        }
    }
}

/// On an issue, or on a line of a review.
#[derive(Debug, Deserialize)]
pub struct Comment {
    pub id: CommentId,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    pub path: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Review {
    #[serde(flatten)]
    pub comment: Comment,
    pub state: String,
    #[serde(default)]
    pub dismissed: bool,
    pub submitted_at: Option<Timestamp>,
}

impl Review {
    /// Rises with the second of submission. Its id only breaks ties: that dates from its draft.
    pub fn place_in_time(&self) -> CommentId {
        const TIE_BITS: u32 = 24;
        let second = self.submitted_at.unwrap_or_default().as_second().unsigned_abs();
        CommentId(second << TIE_BITS | (self.comment.id.0 % (1 << TIE_BITS)))
    }
}

#[derive(Debug, Deserialize)]
pub struct Comparison {
    pub behind_by: u64,
}

#[derive(Debug, Deserialize)]
pub struct WirePull {
    pub number: PullNumber,
    pub state: String,
    pub merged_at: Option<String>,
    pub head: PullEnd,
    pub base: PullEnd,
    /// On GitHub, `null` while that is being worked out.
    pub mergeable: Option<bool>,
}

#[derive(Debug, Deserialize)]
pub struct PullEnd {
    #[serde(rename = "ref")]
    pub branch: String,
    pub repo: Option<RepositoryId>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
pub struct RepositoryId {
    pub id: u64,
}

#[derive(Debug, Deserialize)]
pub struct Status {
    pub id: u64,
    pub context: String,
    #[serde(alias = "status")]
    pub state: String,
    pub description: Option<String>,
    pub target_url: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct CheckRun {
    pub name: String,
    pub status: String,
    pub conclusion: Option<String>,
    pub html_url: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub output: CheckOutput,
}

#[derive(Debug, Default, Deserialize)]
pub struct CheckOutput {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub text: Option<String>,
}

/// From GitHub's `events`, or Gitea's `timeline`.
#[derive(Debug, Deserialize)]
pub struct HistoryEvent {
    #[serde(default)]
    pub id: CommentId,
    /// On Gitea, the review that it belongs to.
    #[serde(default)]
    pub review_id: CommentId,
    #[serde(alias = "type")]
    pub event: String,
    #[serde(default, alias = "user", deserialize_with = "or_default")]
    pub actor: User,
    pub label: Option<Label>,
    /// On Gitea, "1" for a label that was added.
    pub body: Option<String>,
    pub created_at: Timestamp,
}

impl HistoryEvent {
    pub fn added_label(&self) -> Option<&str> {
        let added =
            self.event == "labeled" || self.event == "label" && self.body.as_deref() == Some("1");
        self.label.as_ref().filter(|_| added).map(|label| label.name.as_str())
    }

    pub fn changed_title(&self) -> bool {
        matches!(self.event.as_str(), "renamed" | "change_title")
    }
}
