//! One repository on a GitHub Enterprise host: a function from a request and a time to a reply.
//!
//! Tests act as people through its fields and methods. This file holds what every call passes
//! through: the token, both rate limits, redirects, ETags and paging.

mod commits;
mod issues;
mod pulls;
mod server;
mod shapes;

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use pinfold_core::effect::{HttpRequest, HttpResponse};
use pinfold_core::time::Timestamp;
use serde_json::{Value, json};

pub use commits::{Commits, InMemory};
pub use issues::Issue;
pub use pulls::{CheckRun, Pull, Review, Status};
pub use server::Server;

pub const REPO: &str = "acme/widgets";
pub const TOKEN: &str = "made-up-token";
pub const BOT: &str = "driver";
pub const WRITER: &str = "writer";
pub const OUTSIDER: &str = "outsider";
pub const API: &str = "/api/v3";
const WRITES_PER_MINUTE: usize = 80;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// By lowercase name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    /// As the world would send it.
    pub fn with_token(request: &HttpRequest, origin: &str) -> Request {
        let headers = request.headers.iter().map(|(name, value)| ((*name).into(), value.clone()));
        Request {
            method: request.method.to_string(),
            target: request.url.strip_prefix(origin).expect("the configured origin").to_owned(),
            headers: headers.chain([("authorization".into(), format!("Bearer {TOKEN}"))]).collect(),
            body: request.body.clone(),
        }
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn query(&self) -> BTreeMap<&str, String> {
        let pairs = self.target.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name, decoded(value))).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub at: Timestamp,
    pub request: Request,
    pub response: HttpResponse,
}

/// A secondary limit.
#[derive(Clone, Copy)]
pub struct Throttle {
    pub until_second: i64,
    pub says_how_long: bool,
}

pub struct GitHub {
    /// Of its web pages.
    pub url: String,
    /// The time of the last request, and so of whatever a person does next.
    pub now: Timestamp,
    /// The token's account. An app's ends in `[bot]`.
    pub account: String,
    /// Roles, by login. Anyone else may only read.
    pub roles: BTreeMap<String, &'static str>,
    pub renamed: bool,
    pub archived: bool,
    /// Calls whose target holds the text get the status, and do nothing.
    pub failing: Option<(&'static str, u16)>,
    /// What is left of this hour's primary limit.
    pub quota: u64,
    pub resets_at_second: i64,
    pub throttle: Option<Throttle>,
    pub list_lag_seconds: i64,
    /// How long `mergeable` is null after a pull request is opened.
    pub mergeability_seconds: i64,
    /// Branch protection's reason for refusing every merge.
    pub protection: Option<&'static str>,
    pub labels: Vec<String>,
    /// Pull requests are among them.
    pub issues: BTreeMap<u64, Issue>,
    pub statuses: Vec<Status>,
    pub check_runs: Vec<CheckRun>,
    pub commits: Box<dyn Commits>,
    pub log: Vec<Exchange>,
    last_id: u64,
}

/// A status and a body.
type Reply = (u16, Value);

fn refusal(status: u16, message: &str) -> Reply {
    (status, json!({"message": message, "documentation_url": "https://docs.example.invalid"}))
}

fn invalid(code: &str, message: &str) -> Reply {
    let (status, mut body) = refusal(422, "Validation Failed");
    body["errors"] = json!([{"code": code, "message": message}]);
    (status, body)
}

fn page(request: &Request, items: impl IntoIterator<Item = Value>) -> Value {
    let number = |name, default| request.query().get(name).map_or(default, |n| n.parse().unwrap());
    let size: usize = number("per_page", 30).min(100);
    items.into_iter().skip((number("page", 1) - 1) * size).take(size).collect()
}

impl GitHub {
    pub fn new(url: &str, now: Timestamp) -> GitHub {
        GitHub {
            url: url.to_owned(),
            now,
            account: BOT.into(),
            roles: [(BOT.into(), "write"), (WRITER.into(), "maintain")].into(),
            renamed: false,
            archived: false,
            failing: None,
            quota: 5000,
            resets_at_second: now.as_second() + 3600,
            throttle: None,
            list_lag_seconds: 0,
            mergeability_seconds: 0,
            protection: None,
            labels: Vec::new(),
            issues: BTreeMap::new(),
            statuses: Vec::new(),
            check_runs: Vec::new(),
            commits: Box::new(InMemory::default()),
            log: Vec::new(),
            // Real ids have outgrown 32 bits.
            last_id: 1 << 33,
        }
    }

    pub fn handle(&mut self, request: &Request, now: Timestamp) -> HttpResponse {
        self.now = now;
        if now.as_second() >= self.resets_at_second {
            (self.quota, self.resets_at_second) = (5000, now.as_second() + 3600);
        }
        let mut headers = vec![("content-type", "application/json; charset=utf-8".to_owned())];
        let (mut status, body) = self.turn_away(request, &mut headers).unwrap_or_else(|| {
            self.quota -= 1;
            self.route(request)
        });
        let mut bytes = body.to_string().into_bytes();
        if matches!(status, 301 | 307) {
            headers.push(("location", body["url"].as_str().unwrap().to_owned()));
        } else if status == 200 && request.method == "GET" {
            let etag = format!("W/\"{}\"", blake3::hash(&bytes));
            if request.headers.get("if-none-match") == Some(&etag) {
                (status, bytes, self.quota) = (304, Vec::new(), self.quota + 1);
            }
            headers.extend([("etag", etag), ("cache-control", "private, max-age=60".into())]);
        }
        headers.push(("x-ratelimit-remaining", self.quota.to_string()));
        headers.push(("x-ratelimit-reset", self.resets_at_second.to_string()));
        let headers = headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let response = HttpResponse { status, headers, body: bytes };
        self.log.push(Exchange { at: now, request: request.clone(), response: response.clone() });
        response
    }

    fn turn_away(&self, request: &Request, headers: &mut Vec<(&str, String)>) -> Option<Reply> {
        let second = self.now.as_second();
        let last_minute =
            self.log.iter().rev().take_while(|past| past.at.as_second() > second - 60);
        let writes = last_minute.filter(|past| past.request.method != "GET").count();
        let flood = (request.method != "GET" && writes >= WRITES_PER_MINUTE)
            .then_some(Throttle { until_second: second + 60, says_how_long: true });
        let throttle = self.throttle.filter(|throttle| second < throttle.until_second).or(flood);
        if !request.headers.contains_key("user-agent") {
            Some(refusal(403, "A User-Agent header is required"))
        } else if request.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
            Some(refusal(401, "Bad credentials"))
        } else if self.quota == 0 && request.path() == "/api/graphql" {
            Some((200, json!({"errors": [{"type": "RATE_LIMITED", "message": "No points left"}]})))
        } else if self.quota == 0 {
            Some(refusal(403, "API rate limit exceeded"))
        } else if let Some(Throttle { until_second, says_how_long }) = throttle {
            headers.extend(
                says_how_long.then(|| ("retry-after", (until_second - second).to_string())),
            );
            Some(refusal(
                if says_how_long { 429 } else { 403 },
                "You have exceeded a secondary rate limit",
            ))
        } else {
            let (_, status) = self.failing.filter(|(part, _)| request.target.contains(part))?;
            Some(refusal(status, "This call is not available"))
        }
    }

    fn route(&mut self, request: &Request) -> Reply {
        let (method, path) = (request.method.as_str(), request.path());
        let Some(below) = path.strip_prefix(&format!("{API}/repos/{REPO}")) else {
            return match (method, path) {
                ("POST", "/api/graphql") => (200, self.graphql(&request.json())),
                ("GET", "/api/v3/user") if self.is_app() => {
                    refusal(403, "Resource not accessible by integration")
                }
                ("GET", "/api/v3/user") => (200, shapes::profile(&self.account)),
                _ => refusal(404, "Not Found"),
            };
        };
        if self.renamed {
            return self.moved(if method == "GET" { 301 } else { 307 }, &format!("1{below}"));
        } else if method != "GET"
            && (self.archived || !self.is_app() && !self.writes(&self.account))
        {
            return refusal(403, "This repository is read-only to you");
        }
        let segments: Vec<String> = below.split('/').skip(1).map(decoded).collect();
        let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
        let reply = match (method, &segments[..]) {
            ("GET", []) => {
                Some((200, shapes::repository(1, self.writes(&self.account), self.archived)))
            }
            ("GET", ["collaborators", login, "permission"]) => self.permission(login),
            (_, ["labels" | "issues", ..]) => self.route_issues(request, &segments),
            _ => self.route_pulls(request, &segments),
        };
        reply.unwrap_or_else(|| refusal(404, "Not Found"))
    }

    fn moved(&self, status: u16, place: &str) -> Reply {
        let (status, mut body) = refusal(status, "Moved Permanently");
        body["url"] = format!("{}{API}/repositories/{place}", self.url).into();
        (status, body)
    }

    fn is_app(&self) -> bool {
        self.account.ends_with("[bot]")
    }

    fn writes(&self, login: &str) -> bool {
        matches!(self.roles.get(login), Some(&("admin" | "maintain" | "write")))
    }

    /// An app is no collaborator, whatever it may do.
    fn permission(&self, login: &str) -> Option<Reply> {
        let role = self.roles.get(login).copied().unwrap_or("read");
        let permission = match role {
            "maintain" => "write",
            "triage" => "read",
            plain => plain,
        };
        let user = shapes::merged(shapes::user(login), json!({"role_name": role}));
        let body = json!({"permission": permission, "role_name": role, "user": user});
        (!login.ends_with("[bot]")).then_some((200, body))
    }

    /// Failures too come with a 200.
    fn graphql(&self, body: &Value) -> Value {
        let variables = &body["variables"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let is_ours = format!("{}/{}", text(&variables["owner"]), text(&variables["name"])) == REPO;
        let issue = variables["number"].as_u64().and_then(|number| self.issues.get(&number));
        match issue.filter(|_| is_ours && text(&body["query"]).contains("{ lastEditedAt }")) {
            Some(issue) => {
                json!({"data": {"repository": {"issue": {"lastEditedAt": issue.edited_at.map(shapes::time)}}}})
            }
            None => {
                json!({"data": {"repository": null}, "errors": [{"type": "NOT_FOUND", "message": "No such issue"}]})
            }
        }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}
