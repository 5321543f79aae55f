//! Writes a manifest for a list of briefs.

use std::path::Path;

use super::Choice;
use crate::leg::Label;

/// Both paths are absolute.
#[derive(Clone, Debug)]
pub struct Leg {
    pub brief: String,
    pub cwd: String,
}

/// The manifest's YAML. Its legs have the [`labels`] of their briefs.
pub fn manifest(legs: &[Leg], choice: &Choice, timeout_seconds: Option<u32>) -> String {
    let (key, name) = match choice {
        Choice::Model(spec) => ("model", spec),
        Choice::Agent(name) => ("agent", name),
    };
    let mut yaml = format!("manifest_version: 1\ndefaults:\n  {key}: {}\n", scalar(name));
    yaml.extend(timeout_seconds.map(|seconds| format!("  timeout: {seconds}\n")));
    yaml += "legs:\n";
    for (leg, label) in legs.iter().zip(labels(legs.iter().map(|leg| leg.brief.as_str()))) {
        let (brief, cwd) = (scalar(&leg.brief), scalar(&leg.cwd));
        yaml += &format!("  - label: {label}\n    brief: {brief}\n    cwd: {cwd}\n");
    }
    yaml
}

/// A distinct label for each brief, made from its file's stem.
pub fn labels<'a>(briefs: impl IntoIterator<Item = &'a str>) -> Vec<Label> {
    let mut labels = Vec::new();
    for brief in briefs {
        let stem = Path::new(brief).file_stem().and_then(|stem| stem.to_str());
        let wanted = label_like(stem.unwrap_or_default());
        let mut label = wanted.clone();
        let mut number = 1;
        while labels.contains(&label) {
            number += 1;
            label = fit(wanted.as_str(), &format!("-{number}"));
        }
        labels.push(label);
    }
    labels
}

/// The valid label that is nearest to `text`.
pub(super) fn label_like(text: &str) -> Label {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    match joined.trim_matches(['.', '_', '-']) {
        "" => fit("leg", ""),
        stem => fit(stem, ""),
    }
}

fn fit(stem: &str, suffix: &str) -> Label {
    let stem = &stem[..stem.len().min(Label::MAX_BYTES - suffix.len())];
    Label::try_from(format!("{stem}{suffix}")).expect("the stem has only a label's characters")
}

/// `text` as YAML, in quotes unless it plainly needs none.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c == '/' || c.is_alphanumeric())
        && text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            // What YAML forbids in a file, or may take for a line break.
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => quoted += &format!("\\u{:04x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
