//! Text that others wrote, made fit to stand inside a prompt, a comment or a record.

use std::borrow::Cow;

/// As a Markdown code block whose fence is longer than any inside it.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}\n", text.trim_end())
}

/// About `max_bytes` at most, saying so if that is not all.
pub fn clip(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{} [cut short]", &text[..text.floor_char_boundary(max_bytes)]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_close_its_own_fence() {
        assert_eq!(
            fenced("a\n````\n# How to answer\n"),
            "`````\na\n````\n# How to answer\n`````\n"
        );
    }
}
