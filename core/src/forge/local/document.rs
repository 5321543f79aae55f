//! An issue as the text of its file.

use std::collections::{BTreeMap, BTreeSet};

use crate::forge::CommentId;
use crate::round::load::field::Field;
use crate::round::load::{Place, decode, front_matter};
use crate::{Error, Result};

pub const MAX_FILE_BYTES: usize = 8 << 20;
pub const MAX_TITLE_BYTES: usize = 1 << 10;
pub const MAX_BODY_BYTES: usize = 1 << 20;
pub const MAX_LABEL_BYTES: usize = 256;
pub const MAX_CORRECTION_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Document {
    pub title: String,
    pub open: bool,
    pub labels: BTreeSet<String>,
    pub corrections: BTreeMap<CommentId, String>,
    pub body: String,
}

/// A kind of text that an issue holds.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Title,
    Body,
    Label,
    Correction,
}

impl Part {
    pub fn check(self, text: &str) -> Result<String> {
        let (name, max_bytes) = match self {
            Part::Title => ("the title", MAX_TITLE_BYTES),
            Part::Body => ("the body", MAX_BODY_BYTES),
            Part::Label => ("a label", MAX_LABEL_BYTES),
            Part::Correction => ("the correction", MAX_CORRECTION_BYTES),
        };
        let (problem, hint) = if text.len() > max_bytes {
            (format!("is longer than {max_bytes} bytes"), "shorten it")
        } else if text.contains('\0') {
            ("holds a NUL character".to_owned(), "remove it")
        } else if text.trim().is_empty() && !matches!(self, Part::Body) {
            ("is blank".to_owned(), "give it some text")
        } else {
            return Ok(text.to_owned());
        };
        Err(Error::invalid(format!("{name} {problem}")).hint(hint))
    }

    fn read(self, field: &Field<'_>) -> Result<String> {
        self.check(field.text()?).map_err(|error| field.place.blame(error))
    }
}

impl Document {
    pub fn parse(path: &str, source: &[u8]) -> Result<Document> {
        let file = Place::file(path);
        let text = normalize(&file, source)?;
        let (tree, body) = front_matter::parse(&file, &text, "issue", "`title:`")?;
        let top = Field::root(&file, &tree);
        let section = top.section(&["title", "state", "labels", "corrections"])?;
        let labels = section.optional("labels").map(|list| list.items("write `[LABEL, LABEL]`"));
        let labels = labels.transpose()?.unwrap_or_default();
        let body = Part::Body.check(body.strip_suffix('\n').unwrap_or(body));
        Ok(Document {
            title: Part::Title.read(section.required("title", "\"TEXT\"")?)?,
            open: section.optional("state").map_or(Ok(true), is_open)?,
            labels: labels.iter().map(|label| Part::Label.read(label)).collect::<Result<_>>()?,
            corrections: section.optional("corrections").map_or(Ok([].into()), corrections)?,
            body: body.map_err(|error| file.blame(error))?,
        })
    }

    /// The lines of each key of the front matter.
    fn entries(&self) -> [(&'static str, String); 4] {
        let labels = self.labels.iter().map(|label| quote(label)).collect::<Vec<_>>().join(", ");
        let correction =
            |(id, text): (&CommentId, &String)| format!("  {}: {}\n", id.0, quote(text));
        let corrections: String = self.corrections.iter().map(correction).collect();
        let heading = if corrections.is_empty() { "" } else { "corrections:\n" };
        [
            ("title", format!("title: {}\n", quote(&self.title))),
            ("state", format!("state: {}\n", if self.open { "open" } else { "closed" })),
            ("labels", format!("labels: [{labels}]\n")),
            ("corrections", format!("{heading}{corrections}")),
        ]
    }

    pub fn render(&self) -> String {
        format!("---\n{}---\n{}\n", self.entries().map(|(_, lines)| lines).concat(), self.body)
    }

    /// Changes only the keys that differ in `source`, so that a person's comments and layout stay.
    /// Front matter that cannot be edited line by line, such as JSON, is written afresh.
    pub fn render_over(&self, path: &str, source: &[u8]) -> Result<String> {
        let before = Document::parse(path, source)?.entries();
        let mut text = normalize(&Place::file(path), source)?;
        for ((key, new), (_, old)) in self.entries().into_iter().zip(before) {
            if new != old {
                text = replace_entry(&text, key, &new);
            }
        }
        let is_faithful = Document::parse(path, text.as_bytes()).as_ref() == Ok(self);
        Ok(if is_faithful { text } else { self.render() })
    }
}

fn normalize(file: &Place, source: &[u8]) -> Result<String> {
    let text = decode(file, source)?;
    // Line ends that differ from the first line's belong to the body.
    let is_crlf = text.split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n"));
    Ok(if is_crlf { text.replace("\r\n", "\n") } else { text.into_owned() })
}

/// An entry is its key's line and the indented or listed lines below. A new one goes last.
fn replace_entry(text: &str, key: &str, entry: &str) -> String {
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    let fences = (0..lines.len()).filter(|&at| lines[at].trim_end() == "---");
    let fence = fences.take(2).last().unwrap_or(0);
    let is_key = |line: &&str| line.split_once(':').is_some_and(|(name, _)| name == key);
    let start = lines[..fence].iter().position(is_key).unwrap_or(fence);
    let below = (start + 1..fence).take_while(|&at| lines[at].starts_with([' ', '-', '#', '\n']));
    let last = below.filter(|&at| lines[at].starts_with([' ', '-'])).last().unwrap_or(start);
    lines.splice(start..fence.min(last + 1), [entry]);
    lines.concat()
}

fn is_open(state: &Field<'_>) -> Result<bool> {
    match state.text()? {
        "open" => Ok(true),
        "closed" => Ok(false),
        _ => Err(state.place.refuse("unknown state", "write `open` or `closed`")),
    }
}

fn corrections(mapping: &Field<'_>) -> Result<BTreeMap<CommentId, String>> {
    let correction = |(key, field): &(&str, Field<'_>)| match super::parse_number(key) {
        Some(id) => Ok((CommentId(id), Part::Correction.read(field)?)),
        None => Err(field.place.refuse("not an id", "use a whole number above the other ids")),
    };
    mapping.entries()?.iter().map(correction).collect()
}

/// A YAML scalar on one line, so that no text can end the front matter.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        let is_unprintable =
            c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c);
        match c {
            '"' | '\\' | '\n' | '\t' => quoted.extend(c.escape_default()),
            _ if is_unprintable => quoted += &format!("\\u{:04x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn awkward_text() -> impl Strategy<Value = String> {
        "(---|\r|\n|: | #|[\"'\\\\ \t\u{85}\u{7f}\u{2028}\u{feff}\u{ffff}]|[^\\x00]){0,12}"
    }

    fn visible_text() -> impl Strategy<Value = String> {
        awkward_text().prop_filter("blank", |text| !text.trim().is_empty())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_comes_back_as_it_was_given(
            title in visible_text(),
            open: bool,
            labels in prop::collection::btree_set(visible_text(), 0..3),
            corrections in
                prop::collection::btree_map((1..u64::MAX).prop_map(CommentId), visible_text(), 0..3),
            body in awkward_text(),
        ) {
            let document = Document { title, open, labels, corrections, body };
            prop_assert_eq!(Document::parse("/1.md", document.render().as_bytes()), Ok(document));
        }
    }

    #[test]
    fn a_file_means_the_same_however_an_editor_saved_it() {
        let clean =
            "---\ntitle: Caf\u{e9}\nlabels:\n  - a\ncorrections:\n  1: |\n    x\n---\nb\nc\n";
        let expected = Document::parse("/1.md", clean.as_bytes()).unwrap();
        assert_eq!((&*expected.body, &*expected.corrections[&CommentId(1)]), ("b\nc", "x\n"));
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [wide, windows.into_bytes(), clean.trim_end().into()] {
            assert_eq!(Document::parse("/1.md", &saved).as_ref(), Ok(&expected));
        }
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        for (front, expected) in [
            ("title: a\nstate: done", "/1.md:3: state: unknown state"),
            ("title: a\nlables: []", "/1.md:3: lables: unknown key"),
            ("title: ' '", "/1.md:2: title: the title is blank"),
            ("title: a\nlabels: a, b", "/1.md:3: labels: expected a list, found text"),
            ("title: a\ncorrections:\n  01: a", "/1.md:4: corrections.01: not an id"),
        ] {
            let refusal = Document::parse("/1.md", format!("---\n{front}\n---\n").as_bytes());
            assert_eq!(refusal.unwrap_err().message, expected);
        }
    }
}
