//! Text for terminals. Whatever came from a leg, a file name or a manifest passes through here.

use std::fmt::Write;
use std::time::Duration;

use pinfold_core::Error;
use serde::Serialize;

/// Characters that a terminal acts on, or that reorder the text around them.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// On one line, with anything that a terminal would act on spelled out.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Prose as one inert line of at most `width` columns.
pub fn clipped(text: &str, width: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().take(width).collect();
    console::truncate_str(&inert(&words.join(" ")), width, "...").into_owned()
}

/// An error and its fix, as one inert line.
pub fn error(error: &Error) -> String {
    let hint = error.detail.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    inert(&format!("{error}{hint}"))
}

/// A line of a program's output: colours are dropped and tabs are kept.
pub fn log_line(line: &str) -> String {
    let plain = console::strip_ansi_codes(line.trim_end_matches(['\r', '\n']));
    plain.split('\t').map(inert).collect::<Vec<_>>().join("\t")
}

/// The same JSON, but safe to print. JSON itself escapes only the first 32 characters.
pub fn inert_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if is_active(c) && c != '\n' {
            let _ = write!(shown, "\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn duration(span: Duration) -> String {
    match span.as_secs() {
        0..60 => format!("{:.1}s", span.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// A member of a closed vocabulary, as it is stored but with spaces.
pub fn word(member: &impl Serialize) -> String {
    let stored = serde_json::to_value(member).expect("it is an enum without fields");
    stored.as_str().unwrap_or_default().replace('_', " ")
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lines up cells, which must be inert already and may be styled.
pub fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max();
    let widths: Vec<usize> = (0..COLUMNS).filter_map(width).collect();
    let line = |row: &[String; COLUMNS]| {
        let pad = |(cell, &width)| console::pad_str(cell, width, console::Alignment::Left, None);
        let cells: Vec<_> = row.iter().map(String::as_str).zip(&widths).map(pad).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b]0;title\x07\u{9b}2J\r\n\u{202e}\x7fé";

    #[test]
    fn nothing_active_is_left() {
        for shown in [inert(HOSTILE), log_line(HOSTILE)] {
            assert!(!shown.contains(is_active) && shown.ends_with('é'), "{shown:?}");
        }
    }

    #[test]
    fn inert_json_means_the_same() {
        let json = inert_json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!json.contains(is_active));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
