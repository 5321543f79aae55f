//! The one error type: a kind for programs; a cause, a place and a fix for people.

use std::fmt;

use serde::Serialize;

use crate::effect::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    NotFound,
    InvalidInput,
    Conflict,
    Unavailable,
    Internal,
}

/// Serializes as the `error` of the JSON envelope.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub detail: Box<Detail>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Detail {
    pub file: Option<String>,
    pub line: Option<u64>,
    pub key: Option<String>,
    /// What to do about it.
    pub hint: Option<String>,
    /// Set when a service has asked to be left alone for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), detail: Box::default() }
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::InvalidInput, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Unavailable, message)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Error {
        self.detail.hint = Some(hint.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Says what was being attempted when the system refused.
pub trait Context<T> {
    /// `action` completes "cannot ...".
    fn doing(self, action: impl fmt::Display) -> Result<T>;
}

impl<T> Context<T> for Result<T, Errno> {
    fn doing(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|errno| Error::unavailable(format!("cannot {action}: {errno}")))
    }
}
