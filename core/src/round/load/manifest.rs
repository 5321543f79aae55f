//! The manifest's schema: everything that can be checked without looking at another file.

use std::collections::BTreeMap;
use std::fmt;

use super::field::{Field, Section};
use super::path::{self, Base};
use super::program::check_exec_string;
use super::{Choice, Place, Placed, text, yaml};
use crate::Result;
use crate::leg::{ARTIFACTS_VARIABLE, Label, RESERVED_PREFIX};

pub const MAX_BYTES: usize = 1 << 20;
pub const MAX_LEGS: usize = 64;
const MAX_VARIABLE_NAME_BYTES: usize = 64;

/// One entry of `legs`, with `defaults` applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leg {
    pub place: Place,
    pub label: Label,
    pub brief: Placed<String>,
    pub cwd: Placed<String>,
    pub choice: Option<Placed<Choice>>,
    pub timeout_seconds: Option<u32>,
    pub env: Env,
}

/// Its `Debug` shows only the names.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Env(pub BTreeMap<String, String>);

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Default)]
struct Defaults {
    choice: Option<Placed<Choice>>,
    timeout_seconds: Option<u32>,
}

/// Reads the manifest that was saved at `path` as `source`. `home` only serves hints.
pub fn parse(path: &str, source: &[u8], home: Option<&str>) -> Result<Vec<Leg>> {
    let file = Place::file(path);
    let tree = yaml::parse(&file, &text::decode(&file, source)?)?;
    let root = Field::root(&file, &tree);
    let top = root.section(&["manifest_version", "defaults", "legs"])?;
    let version = top.required("manifest_version", "1")?;
    if version.integer() != Some(1) {
        let hint = "write `manifest_version: 1`, with no quotes";
        return Err(version.place.refuse("the only version is 1", hint));
    }
    let defaults = top.optional("defaults").map(defaults).transpose()?.unwrap_or_default();

    let list = top.required("legs", "[{brief: PATH, cwd: PATH, label: NAME}]")?;
    let items = list.items("start each leg with `- `")?;
    if !(1..=MAX_LEGS).contains(&items.len()) {
        let problem = format!("a round has 1 to {MAX_LEGS} legs, not {}", items.len());
        let hint = if items.is_empty() { "add a leg" } else { "split them over several manifests" };
        return Err(list.place.refuse(problem, hint));
    }
    let base = Base { folder: path::folder(path), home };
    let mut legs = Vec::with_capacity(items.len());
    for item in &items {
        legs.push(leg(item, &defaults, &legs, base)?);
    }
    Ok(legs)
}

fn defaults(field: &Field<'_>) -> Result<Defaults> {
    let section = field.section(&["model", "agent", "timeout"])?;
    Ok(Defaults { choice: choice(&section)?, timeout_seconds: section.timeout_seconds()? })
}

fn leg(field: &Field<'_>, defaults: &Defaults, earlier: &[Leg], base: Base<'_>) -> Result<Leg> {
    let section = field.section(&["brief", "cwd", "label", "model", "agent", "timeout", "env"])?;
    Ok(Leg {
        place: field.place.clone(),
        brief: absolute_path(section.required("brief", "/path/to/brief.md")?, base)?,
        cwd: absolute_path(section.required("cwd", "/path/to/directory")?, base)?,
        label: label(section.required("label", "NAME")?, earlier)?,
        choice: choice(&section)?.or_else(|| defaults.choice.clone()),
        timeout_seconds: section.timeout_seconds()?.or(defaults.timeout_seconds),
        env: section.optional("env").map(env).transpose()?.unwrap_or_default(),
    })
}

fn absolute_path(field: &Field<'_>, base: Base<'_>) -> Result<Placed<String>> {
    let typed = field.placed_text()?;
    base.check_absolute(&typed.value).map_err(|error| field.place.blame(error))?;
    Ok(typed)
}

fn label(field: &Field<'_>, earlier: &[Leg]) -> Result<Label> {
    let typed = field.text()?;
    let label = Label::try_from(typed.to_owned()).map_err(|rule| {
        field.place.refuse(rule, format!("write `label: {}`", super::draft::label_like(typed)))
    })?;
    match earlier.iter().find(|leg| leg.label == label) {
        None => Ok(label),
        Some(first) => Err(field.place.refuse(
            format!("`{label}` is already the label of {}", first.place.key()),
            "give each leg its own label; capitals do not tell two apart",
        )),
    }
}

fn choice(section: &Section<'_>) -> Result<Option<Placed<Choice>>> {
    Ok(match section.either(["model", "agent"])? {
        [Some(model), _] => Some(model.place.holding(Choice::Model(model.text()?.to_owned()))),
        [_, Some(agent)] => Some(agent.place.holding(Choice::Agent(agent.text()?.to_owned()))),
        [None, None] => None,
    })
}

fn env(field: &Field<'_>) -> Result<Env> {
    let mut env = Env::default();
    for (name, entry) in field.entries()? {
        if !entry.is_written() && !is_variable_name(name) {
            // In `{A: x,y}` the comma makes a key of the value's tail, so it goes unnamed.
            let place = entry.place.line().map_or(field.place.clone(), |n| field.place.on_line(n));
            let hint = "write `NAME: value`, with quotes around a value that holds a comma";
            return Err(place.refuse("an entry has no value", hint));
        }
        check_variable_name(name, &entry.place)?;
        let value = entry.text()?;
        check_exec_string(name.len() + "=".len() + value.len(), &entry.place)?;
        env.0.insert(name.to_owned(), value.to_owned());
    }
    Ok(env)
}

fn is_variable_name(name: &str) -> bool {
    name.len() <= MAX_VARIABLE_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

fn check_variable_name(name: &str, place: &Place) -> Result<()> {
    if !is_variable_name(name) {
        let hint = format!(
            "a name is 1 to {MAX_VARIABLE_NAME_BYTES} of A-Z, 0-9 and `_`, and starts with a letter"
        );
        return Err(place.refuse("not a valid variable name", hint));
    }
    if name == ARTIFACTS_VARIABLE || name.starts_with(RESERVED_PREFIX) {
        let hint = format!("pinfold sets {ARTIFACTS_VARIABLE} and {RESERVED_PREFIX}*; rename it");
        return Err(place.refuse("this variable is reserved", hint));
    }
    Ok(())
}
