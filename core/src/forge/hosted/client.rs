//! One polite conversation with a forge's API: a request at a time, conditional where it can be,
//! and silent for as long as the forge asks.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Dialect;
use super::cache::Cache;
use crate::effect::{HttpRequest, HttpResponse, Io, Method, Turnstile};
use crate::time::{Instant, Now};
use crate::{Error, Result};

pub const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_PAGES: usize = 1000;
/// GitHub's documented way to stay under its secondary limits.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
const FIRST_SILENCE_SECONDS: u64 = 60;
const LONGEST_SILENCE_SECONDS: u64 = 3600;

pub struct Client {
    dialect: Dialect,
    one_at_a_time: Turnstile,
    next_write: Cell<Instant>,
    silent_until: Cell<Instant>,
    /// Limits in a row that named no end.
    limits_running: Cell<u32>,
    cache: RefCell<Cache>,
}

/// A reply other than a rate limit.
pub struct Reply {
    pub status: u16,
    request: String,
    location: Option<String>,
    body: Vec<u8>,
}

impl Reply {
    /// The body of a success.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        self.success()?;
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::unavailable(format!(
                "the forge's reply to {} makes no sense: {error}",
                self.request
            ))
        })
    }

    pub fn success(&self) -> Result<()> {
        let hint = match self.status {
            200..=299 => return Ok(()),
            300..=399 => format!(
                "it has moved to {}; correct `url` or `repo` in pinfold.toml",
                self.location.as_deref().unwrap_or("another address")
            ),
            401 => "the token is wrong or has expired".to_owned(),
            403 | 404 => "check `repo`, and that the token may write to its issues, contents and pull requests".to_owned(),
            _ => "see whether the forge is well".to_owned(),
        };
        Err(Error::unavailable(format!(
            "{} gave {}: {}",
            self.request,
            self.status,
            self.message()
        ))
        .hint(hint))
    }

    pub fn message(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let parts = [&body["message"], &body["errors"][0]["message"]];
        let text = parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(": ");
        text[..text.floor_char_boundary(500)].to_owned()
    }
}

impl Client {
    pub fn new(dialect: Dialect) -> Client {
        Client {
            dialect,
            one_at_a_time: Turnstile::default(),
            next_write: Cell::default(),
            silent_until: Cell::default(),
            limits_running: Cell::default(),
            cache: RefCell::default(),
        }
    }

    pub async fn get(&self, io: &Io, url: &str) -> Result<Reply> {
        self.send(io, Method::Get, url, &Value::Null).await
    }

    /// Every page of a list, or of the list in `field`. Pages are asked for by number: a link could
    /// lead anywhere, and that of an unchanged page does not tell of a new page after it.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        io: &Io,
        url: &str,
        field: Option<&str>,
    ) -> Result<Vec<T>> {
        // Gitea's largest page is the server's to set, so only an empty one marks the end.
        let (size, full) = match self.dialect {
            Dialect::GitHub => ("per_page=100", 100),
            Dialect::Gitea => ("limit=50", 1),
        };
        let (joint, mut items) = (if url.contains('?') { '&' } else { '?' }, Vec::new());
        for page in 1..=MAX_PAGES {
            let mut body: Value =
                self.get(io, &format!("{url}{joint}{size}&page={page}")).await?.json()?;
            let list = match field {
                Some(field) => body.get_mut(field).map_or(Value::Bool(false), Value::take),
                None => body,
            };
            let more: Option<Vec<T>> = serde_json::from_value(list).map_err(|error| {
                Error::unavailable(format!("the list at {url} makes no sense: {error}"))
            })?;
            let is_last = more.as_ref().is_none_or(|more| more.len() < full);
            items.extend(more.into_iter().flatten());
            if is_last {
                return Ok(items);
            }
        }
        Err(Error::unavailable(format!("the list at {url} has more than {MAX_PAGES} pages")))
    }

    pub async fn send(&self, io: &Io, method: Method, url: &str, body: &Value) -> Result<Reply> {
        let request = format!("{method} {url}");
        let exchange = async {
            let now = io.now().await.instant;
            if now < self.silent_until.get() {
                return Err(limited(self.silent_until.get().since(now).as_secs() + 1));
            }
            let is_paced = method != Method::Get && self.dialect == Dialect::GitHub;
            if is_paced && now < self.next_write.get() {
                io.wait(Vec::new(), Some(self.next_write.get())).await;
            }
            let response = io.http(self.build(method, url, body)).await;
            let now = io.now().await;
            if is_paced {
                self.next_write.set(now.instant + BETWEEN_WRITES);
            }
            let response = response
                .map_err(|why| Error::unavailable(format!("{request} got no reply: {why}")))?;
            let mut reply = Reply {
                status: response.status,
                request,
                location: response.header("location").map(str::to_owned),
                body: Vec::new(),
            };
            let etag = response.header("etag").filter(|_| method == Method::Get).map(str::to_owned);
            let silence = self.silence_asked(&response, now);
            reply.body = response.body;
            if let Some(seconds) = silence {
                self.silent_until.set(now.instant + Duration::from_secs(seconds));
                return Err(limited(seconds));
            }
            let mut cache = self.cache.borrow_mut();
            match (reply.status, etag) {
                (304, _) if let Some((_, body)) = cache.get(url) => {
                    (reply.status, reply.body) = (200, body.clone())
                }
                (200, Some(etag)) => cache.put(url, etag, &reply.body),
                _ => {}
            }
            Ok(reply)
        };
        self.one_at_a_time.pass(io, exchange).await
    }

    fn build(&self, method: Method, url: &str, body: &Value) -> HttpRequest {
        let mut headers =
            vec![("user-agent", concat!("pinfold/", env!("CARGO_PKG_VERSION")).to_owned())];
        match self.dialect {
            Dialect::GitHub => headers.extend([
                ("accept", "application/vnd.github+json".to_owned()),
                ("x-github-api-version", "2022-11-28".to_owned()),
            ]),
            Dialect::Gitea => headers.push(("accept", "application/json".to_owned())),
        }
        if let Some((etag, _)) = self.cache.borrow().get(url).filter(|_| method == Method::Get) {
            headers.push(("if-none-match", etag.clone()));
        }
        headers.extend((!body.is_null()).then(|| ("content-type", "application/json".to_owned())));
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        HttpRequest {
            method,
            url: url.to_owned(),
            headers,
            body,
            timeout: TIMEOUT,
            max_reply_bytes: MAX_REPLY_BYTES,
        }
    }

    /// In seconds, if the reply is a rate limit of either kind.
    fn silence_asked(&self, response: &HttpResponse, now: Now) -> Option<u64> {
        let number = |name| response.header(name)?.trim().parse::<u64>().ok();
        let is_spent = number("x-ratelimit-remaining") == Some(0);
        let says_so =
            || String::from_utf8_lossy(&response.body).to_lowercase().contains("rate limit");
        let is_limit = match response.status {
            429 => true,
            403 => is_spent || number("retry-after").is_some() || says_so(),
            // GraphQL reports its limit inside a success.
            200 if is_spent => serde_json::from_slice::<Value>(&response.body).is_ok_and(|body| {
                body["errors"][0]["type"]
                    .as_str()
                    .is_some_and(|kind| kind.starts_with("RATE_LIMIT"))
            }),
            503 => number("retry-after").is_some(),
            _ => false,
        };
        let running = self.limits_running.replace(0);
        if !is_limit {
            return None;
        }
        self.limits_running.set(running + 1);
        let reset = number("x-ratelimit-reset").filter(|_| is_spent);
        // A reset that has passed means that our clock is ahead, and tells us nothing.
        let until_reset =
            reset.and_then(|reset| reset.checked_sub(now.wall.as_second().unsigned_abs()));
        let seconds = number("retry-after").or(until_reset.map(|seconds| seconds + 1));
        Some(
            seconds
                .unwrap_or(FIRST_SILENCE_SECONDS << running.min(6))
                .clamp(1, LONGEST_SILENCE_SECONDS),
        )
    }
}

fn limited(seconds: u64) -> Error {
    let mut error =
        Error::unavailable(format!("the forge's rate limit is reached; waiting {seconds} s"));
    error.detail.retry_after_seconds = Some(seconds);
    error
}
