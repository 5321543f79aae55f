//! What people write: a manifest, a profile or `pinfold.toml`. Each input is tried as all three.
#![no_main]

use std::collections::BTreeSet;
use std::fmt::Debug;

use libfuzzer_sys::fuzz_target;
use pinfold_core::driver::config::Config;
use pinfold_core::round::load::{Choice, manifest, profile};
use pinfold_core::{ErrorKind, Result};

const PATH: &str = "/project/file";

/// A refusal names its place, and no editor's way of saving a file changes what it means.
fn check<T: PartialEq + Debug>(source: &[u8], parse: impl Fn(&[u8]) -> Result<T>) -> Option<T> {
    let parsed = parse(source).inspect_err(|error| {
        assert_eq!(error.kind, ErrorKind::InvalidInput, "{error:?}");
        assert_eq!(error.detail.file.as_deref(), Some(PATH), "{error:?}");
        let breaks = source.iter().filter(|byte| b"\r\n".contains(byte)).count() as u64;
        assert!(error.detail.line.is_none_or(|line| line <= breaks + 2), "{error:?}");
    });
    let parsed = parsed.ok();
    if let Ok(text) = str::from_utf8(source)
        && !text.contains(['\r', '\u{feff}'])
    {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(parse(windows.as_bytes()).ok(), parsed, "with a BOM and CRLF");
        let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse(&wide).ok(), parsed, "as UTF-16");
    }
    parsed
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.chars().map(|c| format!("\\U{:08x}", c as u32)).collect::<String>())
}

/// A manifest with no defaults that says all that `legs` do.
fn spell_out(legs: &[manifest::Leg]) -> String {
    let entry = |leg: &manifest::Leg| {
        let (label, brief, cwd) = (leg.label.as_str(), &leg.brief.value, &leg.cwd.value);
        let choice = leg.choice.as_ref().map(|choice| match &choice.value {
            Choice::Model(model) => ("model", model.as_str()),
            Choice::Agent(agent) => ("agent", agent.as_str()),
        });
        let pair = |(key, value): (&str, &str)| format!("{}: {}, ", quoted(key), quoted(value));
        let texts = [("label", label), ("brief", brief), ("cwd", cwd)].into_iter().chain(choice);
        let texts: String = texts.map(pair).collect();
        let timeout = leg.timeout_seconds.map_or(String::new(), |n| format!("timeout: {n}, "));
        let env: String = leg.env.0.iter().map(|(key, value)| pair((key, value))).collect();
        format!("- {{{texts}{timeout}env: {{{env}}}}}\n")
    };
    format!("manifest_version: 1\nlegs:\n{}", legs.iter().map(entry).collect::<String>())
}

fn check_legs(legs: &[manifest::Leg]) {
    let labels: BTreeSet<_> = legs.iter().map(|leg| &leg.label).collect();
    assert!(labels.len() == legs.len() && (1..=manifest::MAX_LEGS).contains(&legs.len()));
    for leg in legs {
        let paths = [&leg.brief.value, &leg.cwd.value];
        assert!(paths.iter().all(|path| path.starts_with('/') && !path.contains('\0')));
        for (key, value) in &leg.env.0 {
            assert!(!key.starts_with("PINFOLD_") && !key.contains('=') && !value.contains('\0'));
        }
    }
    let spelled = spell_out(legs);
    let again = manifest::parse(PATH, spelled.as_bytes(), None).expect("it says the same");
    assert_eq!(spell_out(&again), spelled);
}

fuzz_target!(|source: &[u8]| {
    check(source, |source| manifest::parse(PATH, source, None)).as_deref().map(check_legs);
    if let Some(profile) = check(source, |source| profile::parse(PATH, source, "/project")) {
        assert!(profile.args.iter().chain(&profile.system_prompt).all(|arg| !arg.contains('\0')));
    }
    if let Some(config) = check(source, |source| Config::parse(PATH, source)) {
        assert!(config.max_attempts > 0 && !config.forge.poll.is_zero(), "{config:?}");
    }
});
