//! Reads which model served one request, and what it used, as the reply goes by.
//!
//! It has a reading at every moment, since a reply can be cut anywhere and is billed all the same.
//! What the provider has not counted yet is estimated from sizes.

use serde_json::Value;

use super::events::{Event, Events};
use super::price;
use crate::money::Money;

/// Stands for the model of an answer that named none, or none that is fit to record.
pub const UNNAMED_MODEL: &str = "unnamed";
const MAX_NAME_BYTES: usize = 128;
const MAX_DOCUMENT_BYTES: usize = 8 << 20;
const BYTES_PER_TOKEN: usize = 3;
/// The largest context window. An attachment has far more bytes than tokens.
const MAX_ESTIMATED_INPUT: u64 = 1_000_000;

pub struct Meter {
    asked_model: String,
    request_bytes: usize,
    reply: Reply,
}

enum Reply {
    Awaited,
    Free,
    Stream(Events, Seen),
    /// Its start, and its whole size.
    Document(Vec<u8>, usize),
}

/// The provider's counts are running totals, so the largest of each holds.
#[derive(Clone, Default)]
struct Seen {
    model: Option<String>,
    input: Option<u64>,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    /// A part of `cache_write`.
    cache_write_for_an_hour: u64,
    /// Of the answer, since the provider last counted it.
    uncounted_bytes: usize,
}

impl Meter {
    /// For a request that is about to be sent.
    pub fn new(asked_model: &str, request_bytes: usize) -> Meter {
        Meter { asked_model: asked_model.to_owned(), request_bytes, reply: Reply::Awaited }
    }

    /// For one that costs nothing, or never left.
    pub fn free() -> Meter {
        Meter { reply: Reply::Free, ..Meter::new("", 0) }
    }

    pub fn handle_head(&mut self, status: u16, content_type: &str) {
        self.reply = match status {
            _ if matches!(self.reply, Reply::Free) => Reply::Free,
            200..300 if content_type.to_ascii_lowercase().starts_with("text/event-stream") => {
                Reply::Stream(Events::default(), Seen::default())
            }
            200..300 => Reply::Document(Vec::new(), 0),
            _ => Reply::Free,
        };
    }

    pub fn handle_body(&mut self, bytes: &[u8]) {
        match &mut self.reply {
            Reply::Awaited | Reply::Free => {}
            Reply::Stream(events, seen) => events.feed(bytes, |event| match event {
                Event::Data(data) => seen.event(&serde_json::from_slice(data).unwrap_or_default()),
                Event::Skipped(size) => seen.answer(size),
            }),
            Reply::Document(start, size) => {
                start.extend(bytes.iter().take(MAX_DOCUMENT_BYTES - start.len()));
                *size += bytes.len();
            }
        }
    }

    /// `None` as long as no model has been named and none has answered.
    pub fn served_model(&self) -> Option<String> {
        self.seen()?.model
    }

    pub fn cost(&self) -> Money {
        let Some(seen) = self.seen() else { return Money::default() };
        let estimate = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let tokens = [
            seen.input.unwrap_or(estimate(self.request_bytes).min(MAX_ESTIMATED_INPUT)),
            seen.output.saturating_add(estimate(seen.uncounted_bytes)),
            seen.cache_read,
            seen.cache_write.saturating_sub(seen.cache_write_for_an_hour),
            seen.cache_write_for_an_hour,
        ];
        price::cost(seen.model.as_ref().unwrap_or(&self.asked_model), tokens)
    }

    /// `None` if there is nothing to pay for.
    fn seen(&self) -> Option<Seen> {
        match &self.reply {
            Reply::Free => None,
            Reply::Awaited => Some(Seen::default()),
            Reply::Stream(_, seen) => Some(seen.clone()),
            Reply::Document(start, size) => Some(Seen::document(start, *size)),
        }
    }
}

impl Seen {
    fn document(start: &[u8], size: usize) -> Seen {
        let mut seen = Seen { uncounted_bytes: size, ..Seen::default() };
        match serde_json::from_slice::<Value>(start) {
            Ok(message) => {
                seen.name(&message["model"]);
                seen.count(&message["usage"]);
            }
            // It was cut, so the CLI could not read an answer from it either.
            Err(error) if error.is_eof() && start.len() == size => {}
            Err(_) => seen.name(&Value::Null),
        }
        seen
    }

    fn event(&mut self, event: &Value) {
        match event["type"].as_str() {
            Some("message_start") => {
                self.name(&event["message"]["model"]);
                self.count(&event["message"]["usage"]);
            }
            Some("content_block_start") => self.answer(0),
            Some("content_block_delta") => {
                let pieces = ["text", "thinking", "partial_json"].map(|key| &event["delta"][key]);
                self.answer(pieces.into_iter().filter_map(Value::as_str).map(str::len).sum());
            }
            Some("message_delta") => self.count(&event["usage"]),
            _ => {}
        }
    }

    fn answer(&mut self, bytes: usize) {
        self.model.get_or_insert_with(|| UNNAMED_MODEL.to_owned());
        self.uncounted_bytes += bytes;
    }

    /// The name ends up in records and on terminals. A reply with two names has none.
    fn name(&mut self, model: &Value) {
        let is_fit = |name: &&str| {
            (1..=MAX_NAME_BYTES).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_graphic())
                && self.model.as_deref().is_none_or(|earlier| earlier == *name)
        };
        self.model = Some(model.as_str().filter(is_fit).unwrap_or(UNNAMED_MODEL).to_owned());
    }

    fn count(&mut self, usage: &Value) {
        let raise = |count: &mut u64, to: &Value| *count = to.as_u64().unwrap_or(0).max(*count);
        self.input = self.input.max(usage["input_tokens"].as_u64());
        raise(&mut self.output, &usage["output_tokens"]);
        raise(&mut self.cache_read, &usage["cache_read_input_tokens"]);
        raise(&mut self.cache_write, &usage["cache_creation_input_tokens"]);
        let for_an_hour = &usage["cache_creation"]["ephemeral_1h_input_tokens"];
        raise(&mut self.cache_write_for_an_hour, for_an_hour);
        if usage["output_tokens"].is_u64() {
            self.uncounted_bytes = 0;
        }
    }
}
