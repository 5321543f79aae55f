//! Reads a YAML tree against a closed schema. No refusal here repeats a value.

use std::collections::BTreeMap;

use super::yaml::{Node, Value};
use super::{Place, Placed};
use crate::leg::LegSpec;
use crate::{Error, Result};

/// A value, and the key under which it was reached.
pub(crate) struct Field<'a> {
    pub place: Place,
    value: &'a Value,
}

/// A mapping whose keys are all known, each written once.
pub(crate) struct Section<'a> {
    pub place: &'a Place,
    fields: Vec<(&'a str, Field<'a>)>,
}

impl<'a> Field<'a> {
    pub fn root(file: &Place, node: &'a Node) -> Field<'a> {
        Field { place: file.on_line(node.line), value: &node.value }
    }

    /// A plain scalar is taken exactly as typed: `no` and `1.10` are text here.
    pub fn text(&self) -> Result<&'a str> {
        match self.value {
            Value::Plain(text) | Value::Quoted(text) if text.contains('\0') => {
                Err(self.place.refuse("holds a NUL character", "remove it"))
            }
            Value::Plain(text) | Value::Quoted(text) => Ok(text),
            Value::Empty => Err(self.expected("text", "give it a value; empty text is \"\"")),
            _ => Err(self.expected("text", "give one value, in quotes if it has punctuation")),
        }
    }

    pub fn placed_text(&self) -> Result<Placed<String>> {
        Ok(self.place.holding(self.text()?.to_owned()))
    }

    /// Plain decimal only, since YAML parsers disagree about `010`, `1e3` and `1:30`.
    pub fn integer(&self) -> Option<u32> {
        let Value::Plain(text) = self.value else { return None };
        text.parse().ok().filter(|number: &u32| number.to_string() == *text)
    }

    pub fn items(&self, hint: &str) -> Result<Vec<Field<'a>>> {
        let item = |(index, node): (usize, &'a Node)| Field {
            place: self.place.item(index, node.line),
            value: &node.value,
        };
        match self.value {
            Value::List(nodes) => Ok(nodes.iter().enumerate().map(item).collect()),
            _ if self.is_null() => Ok(Vec::new()),
            _ => Err(self.expected("a list", hint)),
        }
    }

    pub fn entries(&self) -> Result<Vec<(&'a str, Field<'a>)>> {
        let pairs = match self.value {
            Value::Map(pairs) => pairs.as_slice(),
            _ if self.is_null() => &[],
            _ => return Err(self.expected("a mapping", "write one `key: value` on each line")),
        };
        let mut lines = BTreeMap::new();
        let mut entries = Vec::with_capacity(pairs.len());
        for (key, node) in pairs {
            let (Value::Plain(name) | Value::Quoted(name)) = &*key.value else {
                let place = self.place.on_line(key.line);
                return Err(place.refuse("a key is not a name", "write it as `name: value`"));
            };
            let place = self.place.member(name, Some(key.line));
            if name == "<<" {
                let hint = "write the keys out; a whole value can still be an alias";
                return Err(place.refuse("merge keys are not supported", hint));
            }
            if let Some(first) = lines.insert(name, key.line) {
                let problem = format!("duplicate key, first given on line {first}");
                return Err(place.refuse(problem, "keep one of the two"));
            }
            if matches!(*node.value, Value::Tagged) {
                return Err(tag_refusal(&place));
            }
            entries.push((name.as_str(), Field { place, value: &node.value }));
        }
        Ok(entries)
    }

    pub fn section(&self, known: &[&str]) -> Result<Section<'_>> {
        let fields = self.entries()?;
        match fields.iter().find(|(name, _)| !known.contains(name)) {
            Some((name, field)) => Err(field.place.refuse("unknown key", suggest(name, known))),
            None => Ok(Section { place: &self.place, fields }),
        }
    }

    /// Whether anything at all follows the key.
    pub fn is_written(&self) -> bool {
        !matches!(self.value, Value::Empty)
    }

    /// Only asked where text is not wanted.
    fn is_null(&self) -> bool {
        match self.value {
            Value::Plain(text) => ["~", "null", "Null", "NULL"].contains(&text.as_str()),
            _ => !self.is_written(),
        }
    }

    fn expected(&self, wanted: &str, hint: &str) -> Error {
        let found = match self.value {
            Value::Empty => "nothing",
            Value::Plain(_) | Value::Quoted(_) => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
            Value::Tagged => return tag_refusal(&self.place),
        };
        self.place.refuse(format!("expected {wanted}, found {found}"), hint)
    }
}

impl<'a> Section<'a> {
    /// A key with nothing after it is the same as no key.
    pub fn optional(&self, name: &str) -> Option<&Field<'a>> {
        let (_, field) = self.fields.iter().find(|(key, _)| *key == name)?;
        field.is_written().then_some(field)
    }

    pub fn required(&self, name: &str, example: &str) -> Result<&Field<'a>> {
        self.optional(name).ok_or_else(|| {
            let blank = self.fields.iter().find(|(key, _)| *key == name);
            let line = blank.map_or(self.place, |(_, field)| &field.place).line();
            let hint = format!("write `{name}: {example}`");
            self.place.member(name, line).refuse("a value is required", hint)
        })
    }

    /// Two keys of which at most one may be given.
    pub fn either(&self, names: [&str; 2]) -> Result<[Option<&Field<'a>>; 2]> {
        match names.map(|name| self.optional(name)) {
            [Some(_), Some(second)] => Err(second.place.refuse(
                format!("cannot be given together with `{}`", names[0]),
                format!("keep either `{}` or `{}`", names[0], names[1]),
            )),
            fields => Ok(fields),
        }
    }

    pub fn timeout_seconds(&self) -> Result<Option<u32>> {
        const MAX: u32 = LegSpec::MAX_TIMEOUT_SECONDS;
        match self.optional("timeout").filter(|field| !field.is_null()) {
            None => Ok(None),
            Some(field) => match field.integer() {
                Some(seconds @ 1..=MAX) => Ok(Some(seconds)),
                _ => Err(field.place.refuse(
                    format!("expected a whole number of seconds from 1 to {MAX}"),
                    "write digits with no quotes, unit or leading zero, such as `timeout: 900`",
                )),
            },
        }
    }
}

fn tag_refusal(place: &Place) -> Error {
    place
        .refuse("YAML tags are not supported", "remove the tag, or quote text that starts with `!`")
}

pub(crate) fn suggest(unknown: &str, known: &[&str]) -> String {
    let typed: String = unknown.chars().take(32).map(|c| c.to_ascii_lowercase()).collect();
    let near = known
        .iter()
        .map(|key| (strsim::osa_distance(&typed, key), key))
        .filter(|&(distance, key)| {
            distance <= key.len().div_ceil(3)
                || typed.starts_with(key)
                || key.split('_').any(|word| word == typed)
        })
        .min();
    match near {
        Some((_, key)) => format!("did you mean `{key}`?"),
        None => format!("the keys here are {}", known.join(", ")),
    }
}
