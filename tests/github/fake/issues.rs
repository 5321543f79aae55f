//! Issues, their labels, comments and events.

use pinfold_core::time::Timestamp;
use serde_json::Value;

use super::{GitHub, Pull, Reply, Request, invalid, page, refusal, shapes};

const MAX_COMMENT_CHARS: usize = 65_536;

#[derive(Default)]
pub struct Issue {
    pub author: String,
    pub title: String,
    pub body: String,
    pub closed: bool,
    pub labels: Vec<String>,
    pub comments: Vec<Comment>,
    pub events: Vec<Event>,
    pub edited_at: Option<Timestamp>,
    pub updated_at: Timestamp,
    /// 301 once it is transferred, and 410 once it is deleted.
    pub gone: Option<u16>,
    pub pull: Option<Pull>,
}

pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
}

pub struct Event {
    pub id: u64,
    pub at: Timestamp,
    pub actor: String,
    pub kind: &'static str,
    /// A label, or the new title.
    pub subject: String,
}

impl Issue {
    fn had_label(&self, label: &str, second: i64) -> bool {
        let mut past = self.events.iter().filter(|event| event.at.as_second() <= second);
        past.rfind(|event| event.subject.eq_ignore_ascii_case(label))
            .is_some_and(|event| event.kind == "labeled")
    }

    pub(super) fn is_in(&self, request: &Request) -> bool {
        let state = request.query().remove("state").unwrap_or("open".into());
        self.gone.is_none() && (state == "all" || self.closed == (state == "closed"))
    }
}

/// What people do.
impl GitHub {
    pub fn file(&mut self, author: &str, title: &str, body: &str) -> u64 {
        let number = self.issues.len() as u64 + 1;
        let (author, title, body) = (author.into(), title.into(), body.into());
        self.issues.insert(number, Issue { author, title, body, ..Issue::default() });
        self.touch(number);
        number
    }

    /// For changing it.
    pub fn touch(&mut self, number: u64) -> &mut Issue {
        let issue = self.issues.get_mut(&number).unwrap();
        issue.updated_at = self.now;
        issue
    }

    /// A label that does not exist is created, and one in another case is taken for it.
    pub fn label(&mut self, actor: &str, number: u64, name: &str) {
        let name = self.find_label(name).unwrap_or_else(|| {
            self.labels.push(name.to_owned());
            name.to_owned()
        });
        if !self.issues[&number].labels.contains(&name) {
            self.record(actor, number, "labeled", &name).labels.push(name);
        }
    }

    pub fn unlabel(&mut self, actor: &str, number: u64, name: &str) {
        self.record(actor, number, "unlabeled", name).labels.retain(|label| label != name);
    }

    pub fn retitle(&mut self, actor: &str, number: u64, title: &str) {
        self.record(actor, number, "renamed", title).title = title.to_owned();
    }

    /// It leaves no event.
    pub fn edit(&mut self, number: u64, body: &str) {
        let issue = self.touch(number);
        (issue.body, issue.edited_at) = (body.to_owned(), Some(issue.updated_at));
    }

    pub fn comment(&mut self, author: &str, number: u64, body: &str) -> &Comment {
        let comment = Comment { id: self.next_id(), author: author.into(), body: body.into() };
        self.touch(number).comments.push_mut(comment)
    }

    fn record(
        &mut self,
        actor: &str,
        number: u64,
        kind: &'static str,
        subject: &str,
    ) -> &mut Issue {
        let (id, at) = (self.next_id(), self.now);
        let issue = self.touch(number);
        issue.events.push(Event { id, at, actor: actor.into(), kind, subject: subject.into() });
        issue
    }

    fn find_label(&self, name: &str) -> Option<String> {
        self.labels.iter().find(|label| label.eq_ignore_ascii_case(name)).cloned()
    }
}

impl GitHub {
    pub(super) fn route_issues(&mut self, request: &Request, path: &[&str]) -> Option<Reply> {
        let body = request.json();
        Some(match (request.method.as_str(), path) {
            ("GET", ["labels"]) => {
                (200, page(request, self.labels.iter().map(|name| shapes::label(name))))
            }
            ("POST", ["labels"]) => {
                let name = body["name"].as_str()?;
                if self.find_label(name).is_some() {
                    return Some(invalid("already_exists", "That name is taken"));
                }
                self.labels.push(name.to_owned());
                (201, shapes::label(name))
            }
            ("GET", ["issues"]) => (200, self.list_issues(request)),
            ("POST", ["issues"]) => {
                let number = self.file(
                    &self.account.clone(),
                    body["title"].as_str()?,
                    body["body"].as_str()?,
                );
                (201, shapes::issue(number, &self.issues[&number]))
            }
            ("PATCH", ["issues", "comments", id]) => {
                let id: u64 = id.parse().ok()?;
                let has_it =
                    |issue: &Issue| issue.comments.iter().position(|comment| comment.id == id);
                let (number, at) = self
                    .issues
                    .iter()
                    .find_map(|(&number, issue)| Some((number, has_it(issue)?)))?;
                let comment = &mut self.touch(number).comments[at];
                comment.body = body["body"].as_str()?.to_owned();
                (200, shapes::comment(comment))
            }
            (_, ["issues", number, below @ ..]) => {
                self.route_issue(request, number.parse().ok()?, below)?
            }
            _ => return None,
        })
    }

    fn list_issues(&self, request: &Request) -> Value {
        let then = self.now.as_second() - self.list_lag_seconds;
        let wanted = request.query().remove("labels").unwrap_or_default();
        let listed = self.issues.iter().rev().filter(|(_, issue)| {
            issue.is_in(request)
                && wanted.split_terminator(',').all(|label| issue.had_label(label, then))
        });
        page(request, listed.map(|(&number, issue)| shapes::issue(number, issue)))
    }

    fn route_issue(&mut self, request: &Request, number: u64, below: &[&str]) -> Option<Reply> {
        let (issue, body, account) =
            (self.issues.get(&number)?, request.json(), self.account.clone());
        let labels = |hub: &GitHub| {
            hub.issues[&number].labels.iter().map(|name| shapes::label(name)).collect()
        };
        Some(match (request.method.as_str(), below) {
            _ if issue.gone == Some(301) => self.moved(301, "2/issues/1"),
            _ if issue.gone.is_some() => refusal(410, "This issue was deleted"),
            ("GET", []) => (200, shapes::issue(number, issue)),
            ("PATCH", []) => {
                self.touch(number).closed = body["state"] == "closed";
                (200, shapes::issue(number, &self.issues[&number]))
            }
            ("GET", ["events"]) => (200, page(request, issue.events.iter().map(shapes::event))),
            ("GET", ["comments"]) => {
                (200, page(request, issue.comments.iter().map(shapes::comment)))
            }
            ("POST", ["comments"]) => match body["body"].as_str()? {
                text if text.chars().count() > MAX_COMMENT_CHARS => {
                    invalid("unprocessable", "The body is too long")
                }
                text => (201, shapes::comment(self.comment(&account, number, text))),
            },
            ("POST", ["labels"]) => {
                for name in body["labels"].as_array()? {
                    self.label(&account, number, name.as_str()?);
                }
                (200, labels(self))
            }
            ("DELETE", ["labels", name]) => {
                let name = self.find_label(name).filter(|name| issue.labels.contains(name))?;
                self.unlabel(&account, number, &name);
                (200, labels(self))
            }
            _ => return None,
        })
    }
}
