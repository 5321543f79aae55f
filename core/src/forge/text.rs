//! Text on its way from a hosted forge to an agent, and from an agent back.

use std::collections::BTreeSet;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

/// Longer than the name of any language.
const LANGUAGE_BYTES: usize = 20;
/// Gitea shows nothing of what is inside these.
const DROPPED_ELEMENTS: [&str; 11] = [
    "audio", "frameset", "iframe", "noembed", "noframes", "noscript", "nostyle", "object", "rp",
    "title", "video",
];

/// Characters that take no room on a page, so a person cannot have read what they spell.
fn is_invisible(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{feff}')
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
        || matches!(c, '\u{fe00}'..='\u{fe0e}' | '\u{e0000}'..='\u{e0fff}')
}

pub fn visible_line(text: &str) -> String {
    // A browser ends lines with CR LF. Any other CR could write over its line in a terminal.
    let lines = text.split("\r\n").map(|line| line.replace(is_invisible, ""));
    lines.collect::<Vec<_>>().join("\r\n")
}

/// Markdown without what its rendering hides: comments, tags, images' alternative text, links'
/// titles, link definitions, unused footnotes, notes on a code fence, and cells past a table's last column.
/// Code is shown as it is, and so is kept as it is.
pub fn visible_markdown(source: &str) -> String {
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let mut cells_end = 0;
    for (event, mut range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
        let shown = match event {
            Event::End(TagEnd::TableCell) => {
                cells_end = range.end;
                continue;
            }
            Event::End(TagEnd::TableRow) => {
                // The cells that fill out a short row lie past its line.
                range = cells_end..line_end(source, range.start).max(cells_end);
                if !source[range.clone()].contains(char::is_alphanumeric) {
                    continue;
                }
                "|".to_owned()
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                range.end = line_end(source, range.start);
                let notes = source[range.clone()].trim_start().trim_start_matches(['`', '~']);
                range.start = range.end - notes.len();
                let language = notes.split_whitespace().next();
                language.filter(|name| name.len() <= LANGUAGE_BYTES).unwrap_or_default().to_owned()
            }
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
    let hidden = [unrendered(source), unused_footnotes(source)].concat();
    edits.extend(hidden.into_iter().map(|range| (range, String::new())));
    visible_line(&edited(source, edits)).trim().to_owned()
}

/// Markdown without what Gitea alone hides: front matter, a heading's attributes, and the contents
/// of some elements.
pub fn without_what_gitea_drops(source: &str) -> String {
    let source = after_front_matter(source);
    let (lower, mut edits, mut dropped_to) = (source.to_ascii_lowercase(), Vec::new(), 0);
    for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
        let text = &lower[range.clone()];
        match event {
            Event::Start(Tag::Heading { .. }) => {
                let end = text.trim_end_matches([' ', '\t', '\r', '\n', '#', '=', '-']).len();
                let start = text.find('{').filter(|&start| {
                    text[..end].ends_with('}') && text[start..end].contains(['=', '#', '.'])
                });
                edits.extend(start.map(|start| range.start + start..range.start + end));
            }
            Event::Html(_) | Event::InlineHtml(_) => {
                for start in text.match_indices('<').map(|(at, _)| range.start + at) {
                    let name = lower[start + 1..].split(|c: char| !c.is_alphanumeric()).next();
                    let name = name.filter(|name| DROPPED_ELEMENTS.contains(name));
                    if let Some(name) = name.filter(|_| start >= dropped_to) {
                        // To its last end, since they nest and an end may be written in code.
                        let close = format!("</{name}>");
                        let end = lower[start..].rfind(&close).map(|at| start + at + close.len());
                        dropped_to = end.unwrap_or(source.len());
                        edits.push(start..dropped_to);
                    }
                }
            }
            _ => {}
        }
    }
    edited(source, edits.into_iter().map(|range| (range, String::new())).collect())
}

fn after_front_matter(source: &str) -> &str {
    let is_rule = |line: &str| line.trim().len() >= 3 && line.trim().bytes().all(|b| b == b'-');
    let mut lines = source.split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| is_rule(line)) else { return source };
    let mut end = first.len();
    let closing = lines.inspect(|line| end += line.len()).find(|line| is_rule(line));
    if closing.is_some() && source[..end].contains([':', '#']) { &source[end..] } else { source }
}

fn line_end(source: &str, from: usize) -> usize {
    source[from..].find(['\r', '\n']).map_or(source.len(), |length| from + length)
}

/// Of edits that overlap, the first is made, and what the others cover is left out.
fn edited(source: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
    let (mut shown, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        if range.start >= done {
            shown.extend([&source[done..range.start], &replacement]);
        }
        done = done.max(range.end);
    }
    shown + &source[done..]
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

/// A footnote is shown only if the text refers to it, and only as it is first defined.
fn unused_footnotes(source: &str) -> Vec<Range<usize>> {
    let (mut used, mut defined, mut unseen_to) = (BTreeSet::new(), Vec::new(), 0);
    let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES;
    for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
        match event {
            Event::FootnoteReference(name) if range.start >= unseen_to => {
                used.insert(name.into_string());
            }
            Event::Start(Tag::Image { .. }) => unseen_to = unseen_to.max(range.end),
            Event::Start(Tag::FootnoteDefinition(name)) => {
                unseen_to = unseen_to.max(range.end);
                defined.push((name, range));
            }
            _ => {}
        }
    }
    defined.into_iter().filter(|(name, _)| !used.remove(&**name)).map(|(_, range)| range).collect()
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
            "end[^1]\n\n[^1]: seen as a note\n\n[^1]: HIDDEN as a note\n\n[^2]: HIDDEN too[^2]",
            "|a|\n|-|\n|seen|HIDDEN|\n|end|",
            "> ```rust HIDDEN\n> seen\n> ```\n\nend",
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
    fn what_gitea_alone_hides_is_removed() {
        for source in [
            "---\ngitea: none\nx: HIDDEN\n---\nseen end",
            "# seen {title=\"HIDDEN\"}\nend",
            "seen <TITLE>HIDDEN</title> end",
            "seen end <object>\n\nHIDDEN",
        ] {
            let shown = without_what_gitea_drops(source);
            let words: Vec<&str> = shown.split_whitespace().filter(|&word| word != "#").collect();
            assert_eq!(words, ["seen", "end"]);
        }
    }

    #[test]
    fn what_a_page_shows_is_kept() {
        let source = "# Title\n\n- [ ] use `<!-- this -->`, 1 < 2\n\n```html\n<b>x</b>\n\n[a]: b\n```\n\n[docs](https://example.com)\r\n\n|a|b|\n|-|-|\n|1|\n|2|3|\n\n## fn main() {}";
        assert_eq!(without_what_gitea_drops(source), source);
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
