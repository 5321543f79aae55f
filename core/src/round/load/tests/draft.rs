use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::round::load::draft::{self, Leg};
use crate::round::load::{Choice, manifest};

#[test]
fn a_draft_is_tidy() {
    let legs = [("/b/Café.md", "/w"), ("/b/a b.md", "/w/x: #1")]
        .map(|(brief, cwd)| Leg { brief: brief.into(), cwd: cwd.into() });
    let expected = r#"manifest_version: 1
defaults:
  model: sh
  timeout: 60
legs:
  - label: caf
    brief: /b/Café.md
    cwd: /w
  - label: a-b
    brief: "/b/a b.md"
    cwd: "/w/x: #1"
"#;
    assert_eq!(draft::manifest(&legs, &Choice::Model("sh".into()), Some(60)), expected);
}

#[test]
fn labels_are_valid_and_distinct() {
    let long = format!("/{}.md", "x".repeat(80));
    let briefs = ["/a/R.md", "/b/r.txt", "/r-2", "/日本.md", "/語.md", "/.env", &long, &long];
    let labels: Vec<_> = draft::labels(briefs).iter().map(ToString::to_string).collect();
    assert_eq!(labels[..6], ["r", "r-2", "r-2-2", "leg", "leg-2", "env"]);
    assert_eq!(labels[6..], ["x".repeat(64), "x".repeat(62) + "-2"]);
}

fn any_text() -> impl Strategy<Value = String> {
    let odd = "[ -~\t\r\n\u{85}\u{a0}\u{2028}\u{feff}\u{ffff}é]{0,12}";
    prop_oneof![odd, "[^\\x00]{0,12}", "[a-c1./-]{0,4}"]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_path_survives_a_draft(
        paths in prop::collection::vec((any_text(), any_text()), 1..6),
        agent in any_text(),
        timeout in prop::option::of(1..=86_400_u32),
    ) {
        let leg = |(brief, cwd)| Leg { brief: format!("/{brief}"), cwd: format!("/{cwd}") };
        let legs: Vec<_> = paths.into_iter().map(leg).collect();
        let choice = Choice::Agent(agent);
        let yaml = draft::manifest(&legs, &choice, timeout);
        let parsed = manifest::parse("/m.yaml", yaml.as_bytes(), None).unwrap();
        prop_assert_eq!(parsed.len(), legs.len());
        for (read, written) in parsed.into_iter().zip(legs) {
            prop_assert_eq!((read.brief.value, read.cwd.value), (written.brief, written.cwd));
            prop_assert_eq!(&read.choice.unwrap().value, &choice);
            prop_assert_eq!(read.timeout_seconds, timeout);
        }
    }
}
