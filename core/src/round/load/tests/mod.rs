mod disk;
mod draft;
mod files;
mod models;
mod profiles;
mod schema;

use crate::{ErrorKind, Result};

/// Checks that `result` is a well-formed refusal at `place`, which is `FILE:LINE: KEY`, and that
/// its message or its hint has `words`.
#[track_caller]
fn assert_refused<T>(result: Result<T>, place: &str, words: &str) {
    let Err(error) = result else { panic!("accepted, but expected {place}: {words}") };
    assert_eq!(error.kind, ErrorKind::InvalidInput, "{error:?}");
    let detail = &error.detail;
    let line = detail.line.map(|line| format!(":{line}")).unwrap_or_default();
    let key = detail.key.as_ref().map(|key| format!(": {key}")).unwrap_or_default();
    assert_eq!(format!("{}{line}{key}", detail.file.as_ref().unwrap()), place, "{error:?}");
    let said = format!("{error}; {}", detail.hint.as_ref().unwrap());
    assert!(said.starts_with(&format!("{place}: ")) && said.contains(words), "{said}");
    assert!(!said.contains(char::is_control), "{said:?}");
}

/// `text` as different editors save it.
fn saved_forms(text: &str) -> [Vec<u8>; 5] {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    [
        crlf.into_bytes(),
        format!("\u{feff}{text}").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
    ]
}
