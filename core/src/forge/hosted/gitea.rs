//! Questions that Gitea's API does not answer directly.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::wire::{User, or_default};
use super::{Hosted, escaped};
use crate::Result;
use crate::effect::Io;
use crate::forge::{CommentId, IssueNumber, PullNumber};
use crate::repo::Sha;
use crate::time::Timestamp;

#[derive(Deserialize)]
struct Team {
    id: u64,
    #[serde(default, deserialize_with = "or_default")]
    units_map: BTreeMap<String, String>,
}

impl Team {
    fn writes(&self) -> bool {
        self.units_map.get("repo.code").is_some_and(|access| allows_writing(access))
    }
}

fn allows_writing(access: &str) -> bool {
    matches!(access, "write" | "admin" | "owner")
}

#[derive(Deserialize)]
struct Revisions {
    #[serde(deserialize_with = "or_default")]
    results: Vec<Revision>,
}

#[derive(Deserialize)]
struct Revision {
    /// HTML. The editor's name in it is escaped, and comes before the time.
    name: String,
}

impl Revision {
    fn time(&self) -> Option<Timestamp> {
        self.name.rsplit_once(" datetime=\"")?.1.split_once('"')?.0.parse().ok()
    }
}

impl Hosted {
    /// Only an administrator may ask for another's permission, and the answer leaves teams out.
    /// Anyone may ask who can be assigned: the writers, but also teams that only read.
    pub(super) async fn is_known_to_write(&self, io: &Io, login: &str) -> Result<bool> {
        let assignable: Vec<User> = self.client.get(io, &self.url("/assignees")).await?.json()?;
        if !assignable.iter().any(|user| user.login == login) {
            return Ok(false);
        }
        let reply = self.client.get(io, &self.url("/teams")).await?;
        // A person's repository has no teams.
        let teams: Vec<Team> = if reply.status == 405 { Vec::new() } else { reply.json()? };
        if teams.iter().all(Team::writes) {
            return Ok(true);
        }
        let (api, login) = (self.remote.api_url(), escaped(login));
        let ask = async |url: String| {
            let reply = self.client.get(io, &url).await?;
            if matches!(reply.status, 403 | 404) { Ok(Value::Null) } else { reply.json() }
        };
        for team in teams.iter().filter(|team| team.writes()) {
            if !ask(format!("{api}/teams/{}/members/{login}", team.id)).await?.is_null() {
                return Ok(true);
            }
        }
        let owner = self.remote.repo.split('/').next().unwrap_or_default();
        let in_organization = ask(format!("{api}/users/{login}/orgs/{owner}/permissions")).await?;
        let own = ask(self.url(format_args!("/collaborators/{login}/permission"))).await?;
        Ok(in_organization["is_owner"] == true
            || own["permission"].as_str().is_some_and(allows_writing))
    }

    /// Whether the body was edited in the second of `since` or later. Only the web pages keep that
    /// history, and they ignore tokens, so there is no answer unless the repository is public.
    pub(super) async fn was_revised(
        &self,
        io: &Io,
        issue: IssueNumber,
        since: Timestamp,
    ) -> Result<Option<bool>> {
        let (site, repo) = (&self.remote.url, &self.remote.repo);
        let url = format!("{site}/{repo}/issues/{issue}/content-history/list");
        let reply = self.client.get(io, &url).await?;
        if matches!(reply.status, 300..=404) {
            return Ok(None);
        }
        let is_earlier = |revision: &Revision| revision.time().is_some_and(|time| time < since);
        Ok(Some(!reply.json::<Revisions>()?.results.iter().all(is_earlier)))
    }

    /// A review has its id from when it was begun, so it can appear behind a later one. Its last
    /// entry in the timeline is made when it is submitted.
    pub(super) async fn submission(
        &self,
        io: &Io,
        pull: PullNumber,
        review: CommentId,
    ) -> Result<CommentId> {
        let history = self.history(io, IssueNumber(pull.0)).await?;
        let entry =
            history.iter().rfind(|entry| entry.event == "review" && entry.review_id == review);
        Ok(entry.map(|entry| entry.id).unwrap_or_default())
    }

    /// Unless the branch is protected, Gitea merges over a base that no check has seen.
    pub(super) async fn is_behind_base(&self, io: &Io, commit: &Sha) -> Result<bool> {
        let (base, brief) = (escaped(&self.remote.base), "limit=1&stat=false&files=false");
        let url = self.url(format_args!("/commits?sha={base}&not={commit}&{brief}"));
        Ok(!self.client.get(io, &url).await?.json::<Vec<Value>>()?.is_empty())
    }
}
