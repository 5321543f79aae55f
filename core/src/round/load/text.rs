//! Bytes as editors save them, read as text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::Place;
use crate::Result;

/// UTF-8, or whatever a byte order mark says. NUL is refused: no path or argument can hold one.
pub(crate) fn decode<'a>(file: &Place, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
    let (text, encoding, malformed) = UTF_8.decode(bytes);
    let refuse = |at: usize, problem| file.after(&text[..at]).refuse(problem, "save it as UTF-8");
    if malformed {
        let at = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        return Err(refuse(at, format!("the file is not valid {}", encoding.name())));
    }
    match text.find('\0') {
        Some(at) => Err(refuse(at, "the file holds a NUL character".to_owned())),
        None => Ok(text),
    }
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    UTF_8.decode(bytes).0.chars().all(|c| c.is_whitespace() || c == '\u{feff}')
}

/// The script as a shell needs it, if that is not how it was saved.
pub(super) fn clean_script(path: &str, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    if Encoding::for_bom(bytes).is_none() && !bytes.windows(2).any(|pair| pair == b"\r\n") {
        return Ok(None);
    }
    Ok(Some(decode(&Place::file(path), bytes)?.replace("\r\n", "\n").into_bytes()))
}
