//! As much HTTP/1.1 as the agent CLIs need: one request on each connection, with a length.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};

use serde_json::Value;

const MAX_REQUEST_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Without its query.
    pub path: String,
    /// By lowercase name.
    pub headers: BTreeMap<String, String>,
    /// Null unless it is JSON.
    pub body: Value,
}

impl Request {
    pub(super) fn read(client: impl Read) -> io::Result<Request> {
        let mut client = BufReader::new(client.take(MAX_REQUEST_BYTES));
        let mut lines = client.by_ref().lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let mut words = first.split([' ', '?']).map(str::to_owned);
        let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut headers = BTreeMap::new();
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
        }
        let length = headers.get("content-length").and_then(|length| length.parse().ok());
        let mut body = Vec::new();
        client.take(length.unwrap_or(0)).read_to_end(&mut body)?;
        Ok(Request {
            method,
            path,
            headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }
}

pub(super) struct Response {
    status: u16,
    content_type: &'static str,
    body: String,
}

impl Response {
    pub fn json(status: u16, body: &Value) -> Response {
        Response { status, content_type: "application/json", body: body.to_string() }
    }

    /// Server-sent events, each named after its `type` if it has one.
    pub fn events(events: &[Value]) -> Response {
        let encode = |event: &Value| {
            let name = event["type"].as_str().map(|name| format!("event: {name}\n"));
            format!("{}data: {event}\n\n", name.unwrap_or_default())
        };
        let body = events.iter().map(encode).collect();
        Response { status: 200, content_type: "text/event-stream", body }
    }

    pub fn write(&self, mut client: impl Write) -> io::Result<()> {
        let Response { status, content_type, body } = self;
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status} \r\ncontent-type: {content_type}\r\ncontent-length: {length}\r\n\
             connection: close\r\n\r\n"
        );
        client.write_all((head + body).as_bytes())
    }
}
