//! Issues, their labels and their comments.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::wire::{Comment, Label, Repository, User, WireIssue};
use super::{Dialect, Hosted, escaped};
use crate::effect::{Io, Method};
use crate::forge::{CommentId, Issue, IssueNumber, text};
use crate::{Error, Result};

const STATUS_MARKER: &str = "<!-- pinfold status -->";
const LABEL_COLOUR: &str = "5b7f67";

impl Hosted {
    /// Only reads. Gives the token's account, if it has one.
    pub async fn check_access(&self, io: &Io) -> Result<Option<String>> {
        let repository: Repository = self.client.get(io, &self.url("")).await?.json()?;
        let user = self.client.get(io, &format!("{}/user", self.remote.api_url())).await?;
        let is_app = user.status == 403 && self.remote.dialect == Dialect::GitHub;
        let login = if is_app { None } else { Some(user.json::<User>()?.login) };
        let repo = &self.remote.repo;
        if repository.archived {
            return Err(Error::unavailable(format!("{repo} is archived")));
        } else if !is_app && !repository.permissions.is_some_and(|permissions| permissions.push) {
            return Err(Error::unavailable(format!("the token may not write to {repo}"))
                .hint("give its account write access"));
        }
        self.login.replace(login.clone());
        Ok(login)
    }

    /// Only reads. Refuses labels that could be mistaken for one another.
    pub async fn missing_labels(&self, io: &Io, wanted: &[String]) -> Result<Vec<String>> {
        let present: Vec<Label> = self.client.pages(io, &self.url("/labels"), None).await?;
        let mut missing = Vec::new();
        for name in wanted {
            let alike: Vec<&Label> =
                present.iter().filter(|label| label.name.eq_ignore_ascii_case(name)).collect();
            match alike[..] {
                [] => missing.push(name.clone()),
                [only] if only.name == *name => {}
                _ => {
                    let problem = format!("the label `{name}` exists twice, or in another case");
                    return Err(
                        Error::invalid(problem).hint("keep one label, with exactly that name")
                    );
                }
            }
        }
        self.label_ids.replace(present.into_iter().map(|label| (label.name, label.id)).collect());
        Ok(missing)
    }

    pub(super) async fn create_label(&self, io: &Io, name: &str) -> Result<()> {
        let body = json!({"name": name, "color": LABEL_COLOUR});
        let label: Label =
            self.client.send(io, Method::Post, &self.url("/labels"), &body).await?.json()?;
        self.label_ids.borrow_mut().insert(label.name, label.id);
        Ok(())
    }

    /// The open ones. Several labels in one filter would mean all of them.
    pub(super) async fn labelled(&self, io: &Io, labels: &[String]) -> Result<Vec<Issue>> {
        let mut issues = BTreeMap::new();
        let only_issues = if self.remote.dialect == Dialect::Gitea { "&type=issues" } else { "" };
        for label in labels {
            let url =
                self.url(format_args!("/issues?state=open&labels={}{only_issues}", escaped(label)));
            let listed: Vec<WireIssue> = self.client.pages(io, &url, None).await?;
            let listed =
                listed.into_iter().filter(|issue| issue.pull_request.is_none()).map(Issue::from);
            // Gitea drops a filter that names no label, and lists every issue.
            issues.extend(
                listed
                    .filter(|issue| issue.labels.contains(label))
                    .map(|issue| (issue.number, issue)),
            );
        }
        Ok(issues.into_values().collect())
    }

    pub(super) async fn read_issue(
        &self,
        io: &Io,
        number: IssueNumber,
    ) -> Result<Option<WireIssue>> {
        let reply = self.client.get(io, &self.url(format_args!("/issues/{number}"))).await?;
        if matches!(reply.status, 301 | 404 | 410) {
            // A renamed repository or a lost permission looks the same, and must not end every issue.
            let any_issue = match self.remote.dialect {
                Dialect::GitHub => self.url("/issues?per_page=1"),
                Dialect::Gitea => self.url("/issues?limit=1"),
            };
            return self.client.get(io, &any_issue).await?.success().map(|()| None);
        }
        Ok(Some(reply.json::<WireIssue>()?).filter(|issue| issue.pull_request.is_none()))
    }

    pub(super) async fn attach(
        &self,
        io: &Io,
        issue: IssueNumber,
        label: &str,
    ) -> Result<BTreeSet<String>> {
        let url = self.url(format_args!("/issues/{issue}/labels"));
        let labels: Vec<Label> =
            self.client.send(io, Method::Post, &url, &json!({"labels": [label]})).await?.json()?;
        self.label_ids
            .borrow_mut()
            .extend(labels.iter().map(|label| (label.name.clone(), label.id)));
        let names: BTreeSet<String> = labels.into_iter().map(|label| label.name).collect();
        if names.contains(label) {
            return Ok(names);
        }
        // Gitea adds nothing, and reports success, if the label has been deleted.
        for missing in self.missing_labels(io, &[label.to_owned()]).await? {
            self.create_label(io, &missing).await?;
        }
        Err(Error::unavailable(format!("the forge did not add `{label}` to issue {issue}")))
    }

    pub(super) async fn detach(&self, io: &Io, issue: IssueNumber, label: &str) -> Result<()> {
        let name = match self.remote.dialect {
            Dialect::GitHub => escaped(label).to_string(),
            Dialect::Gitea => {
                self.label_ids.borrow().get(label).copied().unwrap_or_default().to_string()
            }
        };
        let url = self.url(format_args!("/issues/{issue}/labels/{name}"));
        let reply = self.client.send(io, Method::Delete, &url, &Value::Null).await?;
        if !matches!(reply.status, 301 | 404 | 410 | 422) {
            return reply.success();
        }
        // The label may be off already, or the issue gone, or the label made anew with another id.
        let labels =
            self.read_issue(io, issue).await?.map(|issue| issue.labels).unwrap_or_default();
        let Some(still_there) = labels.into_iter().find(|found| found.name == label) else {
            return Ok(());
        };
        self.label_ids.borrow_mut().insert(still_there.name, still_there.id);
        reply.success()
    }

    pub(super) async fn comments(&self, io: &Io, issue: IssueNumber) -> Result<Vec<Comment>> {
        let url = self.url(format_args!("/issues/{issue}/comments"));
        match self.remote.dialect {
            Dialect::GitHub => self.client.pages(io, &url, None).await,
            // It ignores paging here, and would give the same page for ever.
            Dialect::Gitea => {
                Ok(self.client.get(io, &url).await?.json::<Option<_>>()?.unwrap_or_default())
            }
        }
    }

    pub async fn comment(&self, io: &Io, issue: IssueNumber, body: &str) -> Result<CommentId> {
        let url = self.url(format_args!("/issues/{issue}/comments"));
        Ok(self
            .client
            .send(io, Method::Post, &url, &json!({"body": body}))
            .await?
            .json::<Comment>()?
            .id)
    }

    pub(super) async fn set_status_comment(
        &self,
        io: &Io,
        issue: IssueNumber,
        known: Option<CommentId>,
        status: &str,
    ) -> Result<CommentId> {
        let body = format!("{STATUS_MARKER}\n{}", text::defang(status));
        let edit = async |id: CommentId| {
            let url = self.url(format_args!("/issues/comments/{}", id.0));
            self.client.send(io, Method::Patch, &url, &json!({"body": body})).await
        };
        if let Some(id) = known {
            let reply = edit(id).await?;
            if reply.status != 404 {
                return reply.success().map(|()| id);
            }
        }
        // Anyone can write the marker, so the author counts too.
        let login = self.login.borrow().clone();
        let is_ours = |comment: &Comment| {
            let author = &comment.user.login;
            comment.body.starts_with(STATUS_MARKER)
                && login.as_ref().map_or(author.ends_with("[bot]"), |login| login == author)
        };
        match self.comments(io, issue).await?.into_iter().find(is_ours) {
            Some(found) => edit(found.id).await?.success().map(|()| found.id),
            None => self.comment(io, issue, &body).await,
        }
    }

    pub async fn set_open(&self, io: &Io, issue: IssueNumber, open: bool) -> Result<()> {
        let body = json!({"state": if open { "open" } else { "closed" }});
        self.client
            .send(io, Method::Patch, &self.url(format_args!("/issues/{issue}")), &body)
            .await?
            .success()
    }

    /// Labels are added afterwards, since Gitea takes only ids here.
    pub async fn create_issue(&self, io: &Io, title: &str, body: &str) -> Result<IssueNumber> {
        let issue = json!({"title": title, "body": body});
        Ok(self
            .client
            .send(io, Method::Post, &self.url("/issues"), &issue)
            .await?
            .json::<WireIssue>()?
            .number)
    }
}
