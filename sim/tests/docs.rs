//! The manual points only at what exists.
#![allow(clippy::unwrap_used, reason = "a helper of a test fails the test")]

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use pinfold_sim::scenario::WorkloadName;

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("docs")
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The text and the target of each inline link.
fn links(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.match_indices("](").filter_map(|(at, _)| {
        Some((page[..at].rsplit_once('[')?.1, page[at + 2..].split_once(')')?.0))
    })
}

/// The fragments that lead to a page's headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter(|line| line.starts_with('#')).map(|line| {
        let words = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
    })
}

fn resolves(page: &Path, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let file = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    file.exists() && (anchor.is_empty() || anchors(&read(file)).any(|found| found == anchor))
}

#[test]
fn every_relative_link_resolves() {
    let files = docs().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    for page in pages.chain([docs().with_file_name("README.md")]) {
        for (_, target) in links(&read(&page)).filter(|(_, target)| !target.contains("://")) {
            assert!(resolves(&page, target), "{}: {target} leads nowhere", page.display());
        }
    }
}

#[test]
fn the_clauses_cite_real_tests_scenarios_and_invariants() {
    let page = read(docs().join("clauses.md"));
    let cited: Vec<_> = links(&page)
        .filter_map(|(text, target)| Some((text.strip_prefix('`')?.strip_suffix('`')?, target)))
        .collect();
    assert!(!cited.is_empty());
    for (name, target) in cited {
        let is_there = target == format!("../scenarios/{name}.toml")
            || read(docs().join(target)).contains(&format!("fn {name}("));
        assert!(is_there, "{name} is not in {target}");
    }
    let invariants = WorkloadName::value_variants().iter().flat_map(|it| it.invariants());
    let is_number = |word: &&str| word.strip_prefix('I').is_some_and(|n| n.parse::<u8>().is_ok());
    for id in page.split(|letter: char| !letter.is_alphanumeric()).filter(is_number) {
        assert!(invariants.clone().any(|invariant| invariant.id == id), "{id} is no invariant");
    }
}
