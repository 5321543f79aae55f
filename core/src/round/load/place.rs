//! Where in a file something was written, and refusals that point there.

use std::rc::Rc;

use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    file: Rc<str>,
    /// From 1. `None` is the file as a whole.
    line: Option<u64>,
    /// Such as `legs[2].timeout`. Empty at the top of the file.
    key: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed<T> {
    pub value: T,
    pub place: Place,
}

impl Place {
    pub fn file(path: &str) -> Place {
        Place { file: path.into(), line: None, key: String::new() }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub(super) fn line(&self) -> Option<u64> {
        self.line
    }

    pub(super) fn on_line(&self, line: u64) -> Place {
        Place { line: Some(line), ..self.clone() }
    }

    /// The line on which a file that starts with `text` goes on.
    pub(crate) fn after(&self, text: &str) -> Place {
        self.on_line(1 + text.matches('\n').count() as u64)
    }

    pub(crate) fn member(&self, name: &str, line: Option<u64>) -> Place {
        // `TOKEN=secret` and `TOKEN:secret` are keys to YAML, and the value must not be repeated.
        let name = clip(name.split_inclusive(['=', ':']).next().unwrap_or("\"\""));
        let key = if self.key.is_empty() { name } else { [&self.key, ".", &name].concat() };
        Place { file: Rc::clone(&self.file), line, key }
    }

    pub(super) fn item(&self, index: usize, line: u64) -> Place {
        let key = format!("{}[{index}]", self.key);
        Place { file: Rc::clone(&self.file), line: Some(line), key }
    }

    pub(super) fn holding<T>(&self, value: T) -> Placed<T> {
        Placed { value, place: self.clone() }
    }

    pub fn refuse(&self, problem: impl Into<String>, hint: impl Into<String>) -> Error {
        self.blame(Error::invalid(problem).hint(hint))
    }

    /// Points `error` here, unless it already points somewhere.
    pub fn blame(&self, mut error: Error) -> Error {
        if error.detail.file.is_some() {
            return error;
        }
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let key = (!self.key.is_empty()).then(|| printable(&self.key));
        let subject = key.as_ref().map(|key| format!("{key}: ")).unwrap_or_default();
        error.message = printable(&format!("{}{line}: {subject}{}", self.file, error.message));
        error.detail.hint = error.detail.hint.as_deref().map(printable);
        error.detail.file = Some(self.file.to_string());
        error.detail.line = self.line;
        error.detail.key = key;
        error
    }
}

/// Enough of a name to recognize it by.
pub(super) fn clip(name: &str) -> String {
    match name.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.to_owned(),
    }
}

fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if c.is_control() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
