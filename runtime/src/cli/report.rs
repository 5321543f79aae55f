//! How a command's result reaches its caller: as text or as the JSON envelope, and an exit code.

use std::io::{self, Write};
use std::process::ExitCode;

use console::style;
use pinfold_core::{Error, Result};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::text;

const CONTRACT_VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Success = 0,
    /// The work ran and did not succeed.
    Failure = 1,
    Refused = 2,
    OutOfTime = 124,
}

/// What a command has to say, in the one form that was asked for.
pub struct Report {
    body: Body,
    pub verdict: Verdict,
}

enum Body {
    Lines(Vec<String>),
    Data(Box<RawValue>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// `lines` must be inert.
    pub fn report<T: Serialize>(self, data: &T, lines: impl FnOnce(&T) -> Vec<String>) -> Report {
        let body = match self {
            Format::Text => Body::Lines(lines(data)),
            Format::Json => {
                Body::Data(serde_json::value::to_raw_value(data).expect("data has string keys"))
            }
        };
        Report { body, verdict: Verdict::Success }
    }

    pub fn deliver(self, result: Result<Report>) -> ExitCode {
        let (stdout, verdict) = match result {
            Ok(Report { body: Body::Lines(lines), verdict }) => (lines, verdict),
            Ok(Report { body: Body::Data(data), verdict }) => (envelope(Ok(&data)), verdict),
            Err(error) if self == Format::Json => (envelope(Err(&error)), Verdict::Refused),
            Err(error) => {
                complain(&error);
                (Vec::new(), Verdict::Refused)
            }
        };
        let text: String = stdout.into_iter().map(|line| line + "\n").collect();
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                complain(&Error::unavailable(format!("cannot print the result: {error}")));
                ExitCode::from(Verdict::Refused as u8)
            }
            _ => ExitCode::from(verdict as u8),
        }
    }
}

impl Report {
    /// Of a report that was asked for as [`Format::Json`].
    pub fn into_data(self) -> serde_json::Value {
        let Body::Data(data) = self.body else { unreachable!("this report is text") };
        serde_json::from_str(data.get()).expect("it was written as JSON")
    }

    pub fn with(self, verdict: Verdict) -> Report {
        Report { verdict, ..self }
    }
}

#[derive(Serialize)]
pub struct Envelope<'a, T: ?Sized> {
    ok: bool,
    contract_version: u32,
    data: Option<&'a T>,
    error: Option<&'a Error>,
}

impl<'a, T: ?Sized> Envelope<'a, T> {
    pub fn of(result: Result<&'a T, &'a Error>) -> Self {
        let (ok, data, error) = (result.is_ok(), result.ok(), result.err());
        Envelope { ok, contract_version: CONTRACT_VERSION, data, error }
    }
}

fn envelope(result: Result<&RawValue, &Error>) -> Vec<String> {
    let envelope = Envelope::of(result);
    vec![text::inert_json(&serde_json::to_string(&envelope).expect("it has string keys"))]
}

fn complain(error: &Error) {
    say(&format!("{} {}", style("error:").for_stderr().red().bold(), text::inert(&error.message)));
    if let Some(hint) = &error.detail.hint {
        say(&format!("{} {}", style("hint:").for_stderr().cyan().bold(), text::inert(hint)));
    }
}

/// A line on standard error, which may be a terminal that has closed.
pub fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
