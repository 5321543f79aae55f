//! Pull requests, reviews, statuses and check runs.

use pinfold_core::time::Timestamp;
use serde_json::{Value, json};

use super::{GitHub, Reply, Request, invalid, page, refusal, shapes};

#[derive(Default)]
pub struct Pull {
    pub head: String,
    pub base: String,
    pub from_fork: bool,
    pub conflicts: bool,
    /// When GitHub will have worked out whether it can be merged.
    pub known_at_second: i64,
    /// The head that was merged.
    pub merged: Option<String>,
    pub reviews: Vec<Review>,
}

pub struct Review {
    pub id: u64,
    pub author: String,
    pub state: &'static str,
    pub body: String,
    pub submitted_at: Timestamp,
    /// Paths, and what is said of them.
    pub on_lines: Vec<(String, String)>,
}

pub struct Status {
    pub id: u64,
    pub commit: String,
    pub context: String,
    pub state: String,
}

pub struct CheckRun {
    pub commit: String,
    pub name: String,
    /// `None` while it runs.
    pub conclusion: Option<&'static str>,
}

/// What people and their CI do.
impl GitHub {
    pub fn open_pull(&mut self, author: &str, head: &str, title: &str, body: &str) -> u64 {
        let number = self.file(author, title, body);
        let known_at_second = self.now.as_second() + self.mergeability_seconds;
        let (head, base) = (head.into(), "main".into());
        self.touch(number).pull = Some(Pull { head, base, known_at_second, ..Pull::default() });
        number
    }

    pub fn pull(&mut self, number: u64) -> &mut Pull {
        self.touch(number).pull.as_mut().unwrap()
    }

    pub fn review(
        &mut self,
        author: &str,
        number: u64,
        state: &'static str,
        body: &str,
    ) -> &mut Review {
        let (id, author, body) = (self.next_id(), author.into(), body.into());
        let review =
            Review { id, author, state, body, submitted_at: self.now, on_lines: Vec::new() };
        self.pull(number).reviews.push_mut(review)
    }

    pub fn post_status(&mut self, commit: &str, context: &str, state: &str) -> &Status {
        let (commit, context, state) = (commit.into(), context.into(), state.into());
        let status = Status { id: self.next_id(), commit, context, state };
        self.statuses.push_mut(status)
    }

    pub fn run_check(&mut self, commit: &str, name: &str, conclusion: Option<&'static str>) {
        self.check_runs.retain(|run| (&*run.commit, &*run.name) != (commit, name));
        self.check_runs.push(CheckRun { commit: commit.into(), name: name.into(), conclusion });
    }

    /// It does not mind a base that has moved.
    pub fn merge(&mut self, number: u64) -> String {
        let (head, base) = (self.pull(number).head.clone(), self.pull(number).base.clone());
        let head = self.commits.tip(&head).unwrap();
        let commit = self.commits.commit(&base, Some(&head));
        self.pull(number).merged = Some(head);
        self.touch(number).closed = true;
        commit
    }
}

impl GitHub {
    pub(super) fn route_pulls(&mut self, request: &Request, path: &[&str]) -> Option<Reply> {
        let body = request.json();
        Some(match (request.method.as_str(), path) {
            ("GET", ["pulls"]) => (200, self.list_pulls(request)),
            ("POST", ["pulls"]) => self.create_pull(&body)?,
            (method, ["pulls", number, below @ ..]) => {
                let number = number.parse().ok()?;
                let reviews = &self.issues.get(&number)?.pull.as_ref()?.reviews;
                match (method, below) {
                    ("GET", []) => (200, self.show_pull(number)),
                    ("GET", ["reviews"]) => {
                        (200, page(request, reviews.iter().map(shapes::review)))
                    }
                    ("GET", ["reviews", id, "comments"]) => {
                        let review = reviews.iter().find(|review| review.id.to_string() == *id)?;
                        (200, page(request, shapes::line_comments(review)))
                    }
                    ("PUT", ["merge"]) => self.try_merge(number, body["sha"].as_str()),
                    _ => return None,
                }
            }
            ("POST", ["statuses", commit]) => (
                201,
                shapes::status(self.post_status(
                    commit,
                    body["context"].as_str()?,
                    body["state"].as_str()?,
                )),
            ),
            ("GET", ["commits", commit, "statuses"]) => {
                let statuses = self.statuses.iter().rev().filter(|status| status.commit == *commit);
                (200, page(request, statuses.map(shapes::status)))
            }
            ("GET", ["commits", commit, "check-runs"]) => {
                let runs = self.check_runs.iter().filter(|run| run.commit == *commit);
                let total = runs.clone().count();
                (
                    200,
                    json!({"total_count": total, "check_runs": page(request, runs.map(shapes::check_run))}),
                )
            }
            ("GET", ["compare", ends]) => {
                let (base, head) = ends.split_once("...")?;
                let base = self.commits.tip(base)?;
                (
                    200,
                    shapes::comparison(
                        &base,
                        self.commits.ahead(head, &base),
                        self.commits.ahead(&base, head),
                    ),
                )
            }
            _ => return None,
        })
    }

    fn show_pull(&self, number: u64) -> Value {
        let issue = &self.issues[&number];
        let pull = issue.pull.as_ref().unwrap();
        let tips =
            [&pull.head, &pull.base].map(|branch| self.commits.tip(branch).unwrap_or_default());
        let is_known = !issue.closed && self.now.as_second() >= pull.known_at_second;
        shapes::pull(number, issue, &tips, is_known.then_some(!pull.conflicts))
    }

    fn list_pulls(&self, request: &Request) -> Value {
        // A filter that names no owner is ignored.
        let head = request.query().remove("head").filter(|head| head.contains(':'));
        let pulls = self
            .issues
            .iter()
            .rev()
            .filter(|(_, issue)| issue.pull.is_some() && issue.is_in(request));
        let pulls = pulls.map(|(&number, _)| self.show_pull(number));
        let pulls =
            pulls.filter(|pull| head.as_ref().is_none_or(|head| pull["head"]["label"] == **head));
        page(request, pulls.map(shapes::listed_pull))
    }

    fn create_pull(&mut self, body: &Value) -> Option<Reply> {
        let [head, base, title, text] =
            ["head", "base", "title", "body"].map(|key| body[key].as_str());
        let (head, base) = (head?, base?);
        let mut open =
            self.issues.values().filter(|issue| !issue.closed).flat_map(|issue| &issue.pull);
        if open.any(|pull| !pull.from_fork && (&*pull.head, &*pull.base) == (head, base)) {
            return Some(invalid("custom", &format!("A pull request already exists for {head}.")));
        }
        let tips = self.commits.tip(head).zip(self.commits.tip(base));
        if tips.is_none_or(|(head, base)| self.commits.ahead(&head, &base) == 0) {
            return Some(invalid("custom", &format!("No commits between {base} and {head}")));
        }
        let number = self.open_pull(&self.account.clone(), head, title?, text?);
        self.pull(number).base = base.to_owned();
        Some((201, self.show_pull(number)))
    }

    fn try_merge(&mut self, number: u64, pin: Option<&str>) -> Reply {
        let shown = self.show_pull(number);
        if shown["mergeable"] != true {
            refusal(405, "Pull Request is not mergeable")
        } else if pin.is_some_and(|pin| shown["head"]["sha"] != pin) {
            refusal(409, "Head branch was modified")
        } else if let Some(rule) = self.protection {
            refusal(405, rule)
        } else {
            (200, json!({"merged": true, "message": "Merged", "sha": self.merge(number)}))
        }
    }
}
