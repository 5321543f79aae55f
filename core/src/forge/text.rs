//! Text on its way from a hosted forge to an agent, and from an agent back.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

/// Characters that take no room on a page, so a person cannot have read what they spell.
fn is_invisible(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{feff}')
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
        || matches!(c, '\u{fe00}'..='\u{fe0e}' | '\u{e0000}'..='\u{e0fff}')
}

pub fn visible_line(text: &str) -> String {
    text.replace(is_invisible, "")
}

/// Markdown without what its rendering hides: comments, tags, images' alternative text, links'
/// titles, and link definitions. Code is shown as it is, and so is kept as it is.
pub fn visible_markdown(source: &str) -> String {
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    // Footnotes stay off, so that an unused one is a definition like any other.
    let mut events = Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter();
    for (event, range) in &mut events {
        let shown = match event {
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                without_tags(&source[range.clone()])
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                format!("![image]({})", address(&dest_url))
            }
            Event::Start(Tag::Link { link_type, dest_url, title, .. })
                if !title.is_empty()
                    || !matches!(
                        link_type,
                        LinkType::Inline | LinkType::Autolink | LinkType::Email
                    ) =>
            {
                format!("[{}]({})", rendered_text(&source[range.clone()]), address(&dest_url))
            }
            _ => continue,
        };
        edits.push((range, shown));
    }
    edits.extend(unrendered(source).into_iter().map(|range| (range, String::new())));
    edits.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
    let (mut shown, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        if range.start >= done {
            shown.extend([&source[done..range.start], &replacement]);
            done = range.end;
        }
    }
    visible_line(&(shown + &source[done..])).trim().to_owned()
}

/// Lines that gave the parser nothing to show. They are link definitions, repeated ones included.
fn unrendered(source: &str) -> Vec<Range<usize>> {
    let is_leaf = |event: &Event<'_>| {
        !matches!(
            event,
            Event::End(_) | Event::Start(Tag::BlockQuote(_) | Tag::List(_) | Tag::Item)
        )
    };
    let events = Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter();
    let mut shown = events.filter(|(event, _)| is_leaf(event)).map(|(_, range)| range).peekable();
    let (mut start, mut shown_to, mut hidden) = (0, 0, Vec::new());
    for line in source.split_inclusive('\n') {
        let end = start + line.len();
        while let Some(range) = shown.next_if(|range| range.start < end) {
            shown_to = shown_to.max(range.end);
        }
        if shown_to <= start && line.contains(char::is_alphabetic) {
            hidden.push(start..end);
        }
        start = end;
    }
    hidden
}

/// The words of a link, without its address or title.
fn rendered_text(link: &str) -> String {
    without_tags(link.trim_start_matches('[').split([']', '[']).next().unwrap_or_default())
}

fn address(url: &str) -> &str {
    url.split_whitespace().next().unwrap_or_default()
}

fn without_tags(mut html: &str) -> String {
    let mut text = String::new();
    while let Some((before, tag)) = html.split_once('<') {
        text.push_str(before);
        html = match tag.strip_prefix("!--") {
            Some(comment) => comment.split_once("-->").map_or("", |(_, after)| after),
            None => {
                let mut quote = None;
                let ends = |c: char| {
                    match quote {
                        None if c == '"' || c == '\'' => quote = Some(c),
                        Some(open) if c == open => quote = None,
                        _ => {}
                    }
                    c == '>' && quote.is_none()
                };
                tag.split_once(ends).map_or("", |(_, after)| after)
            }
        };
    }
    text + html
}

/// Text that can neither close an issue nor ping anyone, even in a commit message, where a code
/// fence means nothing.
pub fn defang(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        inert.push(c);
        let Some(&next) = chars.peek() else { break };
        let ends_with = |tail: &str| {
            let start = inert.len().saturating_sub(tail.len());
            inert.get(start..).is_some_and(|end| end.eq_ignore_ascii_case(tail))
        };
        let refers = ["#", "!", "gh-", "/issues/", "/pull/", "/pulls/"].into_iter().any(ends_with);
        if refers && next.is_ascii_digit() || c == '@' && next.is_alphanumeric() {
            inert.push(' ');
        }
    }
    inert
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_page_hides_is_removed() {
        for source in [
            "seen <!-- HIDDEN --> end",
            "seen\n\n<!--\n\nHIDDEN\n\n-->\n\nend",
            "seen <img alt=\"a > HIDDEN\"> end",
            "<details title='HIDDEN'>\nseen\n</details>\n\nend",
            "seen ![HIDDEN](a.png) end",
            "[seen](a \"HIDDEN\") end",
            "[![HIDDEN](a.png)](b) seen end",
            "[seen][x] end\n\n[x]: a \"HIDDEN\"",
            "seen\n\n[//]: # (first)\n[//]: # (HIDDEN)\n\nend",
            "seen\n\n> [//]: # (HIDDEN)\n\nend",
        ] {
            let shown = visible_markdown(source);
            assert!(
                !shown.contains("HIDDEN") && shown.contains("seen") && shown.contains("end"),
                "{shown:?}"
            );
        }
        assert_eq!(visible_markdown("a\u{200b}\u{e0041}\u{202e}b\r\n"), "ab");
    }

    #[test]
    fn what_a_page_shows_is_kept() {
        let source = "# Title\n\n- [ ] use `<!-- this -->`, 1 < 2\n\n```html\n<b>x</b>\n\n[a]: b\n```\n\n[docs](https://example.com)";
        assert_eq!(visible_markdown(source), source);
    }

    #[test]
    fn references_and_mentions_are_broken() {
        assert_eq!(
            defang("Fixes #12, o/r#3, GH-4, https://x/o/r/issues/5; thanks @all. # é"),
            "Fixes # 12, o/r# 3, GH- 4, https://x/o/r/issues/ 5; thanks @ all. # é"
        );
    }
}
