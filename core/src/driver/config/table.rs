//! Reads a TOML document against a closed schema. No refusal here repeats a value.

use std::ops::RangeInclusive;

use toml::de::{DeTable, DeValue};

use crate::money::Money;
use crate::round::load::{Place, suggest};
use crate::{Error, Result};

pub(super) struct Document<'a> {
    file: Place,
    text: &'a str,
    root: DeTable<'a>,
}

/// A table whose keys are all known. One that the file leaves out is empty.
pub(super) struct Section<'a> {
    pub place: Place,
    text: &'a str,
    table: Option<&'a DeTable<'a>>,
}

pub(super) struct Field<'a> {
    pub place: Place,
    name: &'a str,
    value: &'a DeValue<'a>,
}

/// Says where a key belongs, if it is known somewhere else.
pub(super) type Elsewhere = fn(&str) -> Option<&'static str>;

fn line_of(text: &str, offset: usize) -> u64 {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count() as u64
}

impl<'a> Document<'a> {
    pub fn parse(file: Place, text: &'a str) -> Result<Document<'a>> {
        match DeTable::parse(text) {
            Ok(root) => Ok(Document { file, text, root: root.into_inner() }),
            Err(error) => Err(syntax_refusal(&file, text, &error)),
        }
    }

    pub fn root(&self, known: &[&str], elsewhere: Elsewhere) -> Result<Section<'_>> {
        let root = Section { place: self.file.clone(), text: self.text, table: Some(&self.root) };
        root.closed(known, elsewhere)
    }
}

fn syntax_refusal(file: &Place, text: &str, error: &toml::de::Error) -> Error {
    let Some(span) = error.span() else { return file.refuse(error.message(), "simplify it") };
    let number = line_of(text, span.start);
    let line = text.split('\n').nth(number as usize - 1).unwrap_or_default();
    let is_bare = |key: &&str| {
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    };
    let place = match line.split_once('=').map(|(key, _)| key.trim()).filter(is_bare) {
        Some(key) => file.member(key, Some(number)),
        None => file.after(&text[..text.floor_char_boundary(span.start)]),
    };
    let hint = if error.message().starts_with("duplicate key") {
        "keep one of the two"
    } else if line.contains('\r') {
        "save it with LF or CRLF line ends"
    } else if line.starts_with("```") {
        "remove the Markdown fence"
    } else if line.contains(['“', '”', '‘', '’']) {
        "use straight quotes, not curly ones"
    } else if line.contains(|c: char| c == '\u{feff}' || (c.is_whitespace() && !c.is_ascii())) {
        "the line holds an invisible character that is not a plain space; type it again"
    } else if line.contains('\\') {
        "text with backslashes goes in single quotes"
    } else {
        "write `[section]` or `key = value` on each line, with text in quotes"
    };
    place.refuse(error.message(), hint)
}

impl<'a> Section<'a> {
    fn closed(self, known: &[&str], elsewhere: Elsewhere) -> Result<Section<'a>> {
        let keys = self.table.into_iter().flat_map(|table| table.keys());
        let unknown = keys.filter(|key| !known.contains(&key.get_ref().as_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(self) };
        let name = key.get_ref();
        let hint = match elsewhere(name) {
            Some(section) => format!("move it under [{section}]"),
            None => suggest(name, known),
        };
        let line = line_of(self.text, key.span().start);
        Err(self.place.member(name, Some(line)).refuse("unknown key", hint))
    }

    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        let (key, value) = self.table?.get_key_value(name)?;
        let place = self.place.member(name, Some(line_of(self.text, key.span().start)));
        Some(Field { place, name: key.get_ref(), value: value.get_ref() })
    }

    pub fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Field<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name).as_ref().map(read).transpose()
    }

    pub fn section(&self, name: &str, known: &[&str], elsewhere: Elsewhere) -> Result<Section<'a>> {
        let (place, table) = match self.get(name) {
            None => (self.place.member(name, None), None),
            Some(Field { place, value: DeValue::Table(table), .. }) => (place, Some(table)),
            Some(field) => {
                let hint = format!("start it with the line `[{}]`", field.place.key());
                return Err(field.expected("a section", hint));
            }
        };
        Section { place, text: self.text, table }.closed(known, elsewhere)
    }

    /// Two keys of which at most one may be given.
    pub fn either(&self, names: [&str; 2]) -> Result<[Option<Field<'a>>; 2]> {
        match names.map(|name| self.get(name)) {
            [Some(_), Some(second)] => Err(second.place.refuse(
                format!("cannot be given together with `{}`", names[0]),
                format!("keep either `{}` or `{}`", names[0], names[1]),
            )),
            fields => Ok(fields),
        }
    }
}

impl<'a> Field<'a> {
    pub fn text(&self) -> Result<&'a str> {
        match self.value.as_str() {
            Some(text) if text.contains('\0') => {
                Err(self.place.refuse("holds a NUL character", "remove it"))
            }
            Some(text) => Ok(text),
            None => Err(self.expected("text", format!("write `{} = \"...\"`", self.name))),
        }
    }

    /// Text that passes `is_valid`, which is described by `what`.
    pub fn text_that(&self, is_valid: fn(&str) -> bool, what: &str, hint: &str) -> Result<String> {
        match self.text()? {
            text if is_valid(text) => Ok(text.to_owned()),
            _ => Err(self.place.refuse(format!("expected {what}"), hint)),
        }
    }

    pub fn one_of<T: Copy>(&self, named: &[(&str, T)]) -> Result<T> {
        let found = named.iter().find(|(name, _)| self.value.as_str() == Some(name));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<String> = named.iter().map(|(name, _)| format!("\"{name}\"")).collect();
            self.place.refuse("not one of its values", format!("write {}", names.join(" or ")))
        })
    }

    pub fn flag(&self) -> Result<bool> {
        let hint = || format!("write `{} = false`, with no quotes", self.name);
        self.value.as_bool().ok_or_else(|| self.expected("true or false", hint()))
    }

    pub fn whole(&self, range: RangeInclusive<u32>) -> Result<u32> {
        self.integer().filter(|number| range.contains(number)).ok_or_else(|| {
            self.place.refuse(
                format!("expected a whole number from {} to {}", range.start(), range.end()),
                "write digits with no quotes or unit",
            )
        })
    }

    pub fn dollars(&self) -> Result<Money> {
        let float = self.value.as_float().and_then(|float| float.as_str().parse().ok());
        let dollars = float.or(self.integer().map(f64::from));
        let money = dollars.and_then(|dollars| Money::try_from(dollars).ok());
        money.filter(|money| money.micros > 0).ok_or_else(|| {
            self.place.refuse(
                "expected an amount of dollars above 0, up to a billion",
                format!("write a number with no quotes or sign, such as `{} = 12.50`", self.name),
            )
        })
    }

    fn integer(&self) -> Option<u32> {
        let integer = self.value.as_integer()?;
        u32::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    fn expected(&self, wanted: &str, hint: String) -> Error {
        let found = match self.value {
            DeValue::String(_) => "text",
            DeValue::Integer(_) | DeValue::Float(_) => "a number",
            DeValue::Boolean(_) => "true or false",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a section",
        };
        self.place.refuse(format!("expected {wanted}, found {found}"), hint)
    }
}
