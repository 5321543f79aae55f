//! Whose words reach an agent. A permission that cannot be read is an error, never a yes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::wire::{HistoryEvent, User, WireIssue};
use super::{Dialect, Hosted, escaped};
use crate::effect::{Io, Method};
use crate::forge::{Admission, CommentId, IssueNumber, Remark, Request, text};
use crate::time::Timestamp;
use crate::{Error, Result};

pub const COMMAND: &str = "/pinfold";
const LAST_EDIT: &str = "query($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) \
                         { issue(number: $number) { lastEditedAt } } }";

/// Answers that hold for one decision, so that a revoked permission is never remembered.
#[derive(Default)]
pub(super) struct Writers(BTreeMap<String, bool>);

impl Hosted {
    pub(super) async fn is_writer(
        &self,
        io: &Io,
        known: &mut Writers,
        user: &User,
    ) -> Result<bool> {
        let login = &user.login;
        if let Some(&answer) = known.0.get(login) {
            return Ok(answer);
        }
        let answer = match self.remote.dialect {
            _ if login.is_empty() => false,
            Dialect::GitHub => {
                let url = self.url(format_args!("/collaborators/{}/permission", escaped(login)));
                let reply = self.client.get(io, &url).await?;
                // The name is no user's, as with an app. A lost access would have failed before this.
                reply.status != 404
                    && matches!(
                        reply.json::<Value>()?["permission"].as_str(),
                        Some("admin" | "write")
                    )
            }
            Dialect::Gitea => self.is_known_to_write(io, login).await?,
        };
        known.0.insert(login.clone(), answer);
        Ok(answer)
    }

    pub(super) async fn admission(
        &self,
        io: &Io,
        number: IssueNumber,
        label: &str,
    ) -> Result<Admission> {
        // The text is read before the history, so no edit can fall after both.
        let issue = self.read_issue(io, number).await?;
        let issue = issue.ok_or_else(|| Error::unavailable(format!("issue {number} is gone")))?;
        let history = self.history(io, number).await?;
        let Some(at) = history.iter().rposition(|event| event.added_label() == Some(label)) else {
            return Err(Error::unavailable(format!(
                "the forge does not yet say who set `{label}` on issue {number}"
            )));
        };
        let (labelling, writers) = (&history[at], &mut Writers::default());
        if !self.is_writer(io, writers, &labelling.actor).await? {
            let who = &labelling.actor.login;
            return Ok(Admission::Refused(format!(
                "`{label}` was set by {who}, who is not known to have write access"
            )));
        }
        // Only its author and writers can edit an issue.
        let is_edited = if self.is_writer(io, writers, &issue.user).await? {
            Some(false)
        } else if history[at..].iter().any(HistoryEvent::changed_title) {
            Some(true)
        } else {
            self.may_have_been_edited(io, &issue, labelling.created_at).await?
        };
        let body = match self.remote.dialect {
            Dialect::GitHub => issue.body,
            Dialect::Gitea => text::without_what_gitea_drops(&issue.body),
        };
        Ok(match is_edited {
            Some(false) => Admission::Trusted(Request {
                title: text::visible_line(&issue.title),
                body: text::visible_markdown(&body),
            }),
            Some(true) => Admission::Edited(format!(
                "its author may have changed it since `{label}` was set; read it, then remove that label and set it again"
            )),
            None => Admission::Edited(format!(
                "its author has no write access, and the forge does not say whether they changed it since `{label}` was set; file it again under your own name"
            )),
        })
    }

    pub(super) async fn history(&self, io: &Io, number: IssueNumber) -> Result<Vec<HistoryEvent>> {
        match self.remote.dialect {
            Dialect::GitHub => {
                self.client
                    .pages(io, &self.url(format_args!("/issues/{number}/events")), None)
                    .await
            }
            // Without a page it gives the whole list. With one, a page that it has filtered looks like the end.
            Dialect::Gitea => {
                let reply = self
                    .client
                    .get(io, &self.url(format_args!("/issues/{number}/timeline")))
                    .await?;
                Ok(reply.json::<Option<_>>()?.unwrap_or_default())
            }
        }
    }

    /// An edit to the body leaves no event on either forge. `None` if the forge keeps that from us.
    async fn may_have_been_edited(
        &self,
        io: &Io,
        issue: &WireIssue,
        since: Timestamp,
    ) -> Result<Option<bool>> {
        if self.remote.dialect == Dialect::Gitea {
            return self.was_revised(io, issue.number, since).await;
        }
        let (owner, name) = self.remote.repo.split_once('/').unwrap_or_default();
        let query = json!({"query": LAST_EDIT, "variables": {"owner": owner, "name": name, "number": issue.number}});
        let url = format!("{}/graphql", self.remote.api_url().trim_end_matches("/v3"));
        let reply: Value = self.client.send(io, Method::Post, &url, &query).await?.json()?;
        match reply["data"]["repository"]["issue"].get("lastEditedAt") {
            Some(Value::Null) => Ok(Some(false)),
            Some(Value::String(time)) => {
                Ok(Some(!time.parse().is_ok_and(|edited: Timestamp| edited < since)))
            }
            _ => Err(Error::unavailable(format!(
                "the forge does not say when issue {} was edited",
                issue.number
            ))),
        }
    }

    /// Writers' comments that start with the command.
    pub(super) async fn commands(
        &self,
        io: &Io,
        issue: IssueNumber,
        after: CommentId,
    ) -> Result<Vec<Remark>> {
        let (mut remarks, mut writers) = (Vec::new(), Writers::default());
        for comment in
            self.comments(io, issue).await?.into_iter().filter(|comment| comment.id > after)
        {
            let rest = comment.body.trim_start().strip_prefix(COMMAND);
            let Some(rest) = rest.filter(|rest| rest.starts_with(char::is_whitespace)) else {
                continue;
            };
            let text = text::visible_markdown(rest.trim_start_matches(' '));
            if !text.is_empty() && self.is_writer(io, &mut writers, &comment.user).await? {
                remarks.push(Remark { id: comment.id, text });
            }
        }
        remarks.sort_by_key(|remark| remark.id);
        Ok(remarks)
    }
}
