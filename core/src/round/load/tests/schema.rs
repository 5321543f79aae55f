use super::{assert_refused, saved_forms};
use crate::Result;
use crate::round::load::Choice;
use crate::round::load::manifest::{self, Leg};

fn parse(text: impl AsRef<[u8]>) -> Result<Vec<Leg>> {
    manifest::parse("/p/m", text.as_ref(), Some("/home/u"))
}

/// One leg, with `more` on line 6.
fn leg_with(more: &str) -> String {
    format!("manifest_version: 1\nlegs:\n- brief: /b\n  cwd: /w\n  label: a\n  {more}\n")
}

/// One leg, with `more` on line 6 at the top level.
fn top_with(more: &str) -> String {
    leg_with("").trim_end().to_owned() + "\n" + more
}

fn labelled(labels: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let leg = |label| format!("- {{brief: /b, cwd: /w, label: {label}}}\n");
    "manifest_version: 1\nlegs:\n".to_owned() + &labels.into_iter().map(leg).collect::<String>()
}

#[test]
fn a_leg_takes_from_defaults_only_what_it_lacks() {
    let text = "manifest_version: 1
defaults: {agent: r, timeout: 1200}
legs:
- {brief: /b, cwd: /w, label: LEG-A}
- {brief: /b, cwd: /w, label: 12, model: m, timeout: 86400}";
    let summary = |text: &str| -> Vec<_> {
        let row = |l: Leg| (l.label.to_string(), l.choice.unwrap().value, l.timeout_seconds);
        parse(text).unwrap().into_iter().map(row).collect()
    };
    let first = ("leg-a".into(), Choice::Agent("r".into()), Some(1200));
    assert_eq!(summary(text), [first, ("12".into(), Choice::Model("m".into()), Some(86_400))]);
    let swapped = summary(&text.replace("agent: r", "model: r").replace("model: m", "agent: m"));
    assert_eq!(swapped[1].1, Choice::Agent("m".into()));
}

#[test]
fn an_empty_optional_section_is_none() {
    let bare = parse(leg_with("")).unwrap();
    assert_eq!((&bare[0].choice, bare[0].timeout_seconds, bare[0].env.0.len()), (&None, None, 0));
    for more in ["env:", "env: {}", "env: null", "timeout:", "timeout: null", "model:"] {
        assert_eq!(parse(leg_with(more)).unwrap(), bare, "{more}");
    }
    for more in ["defaults:", "defaults: {}", "defaults: ~", "..."] {
        assert_eq!(parse(top_with(more)).unwrap(), bare, "{more}");
    }
}

#[test]
fn json_and_every_saved_form_read_alike() {
    let yaml = "manifest_version: 1\nlegs:\n- {brief: /é 😀, cwd: /w, label: a, timeout: 5}\n";
    let json = "{\"manifest_version\":1,\n\t\"legs\":[\n\t\t{\"brief\":\"\\/\\u00e9 \\ud83d\\ude00\",\
        \"cwd\":\"/w\",\"label\":\"a\",\"timeout\":5}\n\t]\n}";
    let clean = parse(yaml).unwrap();
    assert_eq!(parse(json).unwrap(), clean);
    for form in saved_forms(yaml) {
        assert_eq!(parse(form).unwrap(), clean);
    }
}

#[test]
fn plain_scalars_are_taken_as_typed() {
    for typed in ["8080", "no", "true", "null", "~", "1.10", "010", "1:30", "1e3", "$HOME/a b"] {
        let legs = parse(leg_with(&format!("env:\n    NO: {typed}"))).unwrap();
        assert_eq!(legs[0].env.0["NO"], typed);
    }
}

#[test]
fn the_top_level_is_checked() {
    for (text, place, words) in [
        (String::new(), "1: manifest_version", "required"),
        ("- a".into(), "1", "expected a mapping"),
        ("legs: []".into(), "1: manifest_version", "manifest_version: 1"),
        ("version: 1".into(), "1: version", "did you mean `manifest_version`"),
        ("manifest_version: 1\nlegs:".into(), "2: legs", "required"),
        ("manifest_version: 1\nlegs: a".into(), "2: legs", "expected a list"),
        ("manifest_version: 1\nlegs: []".into(), "2: legs", "not 0"),
        ("manifest_version: 1\nlegs: [a]".into(), "2: legs[0]", "expected a mapping"),
        (labelled(0..65), "2: legs", "not 65"),
        (top_with("round: 1"), "6: round", "manifest_version, defaults, legs"),
        (top_with("7: 1"), "6: 7", "unknown key"),
        (top_with("defaults: {env: {}}"), "6: defaults.env", "unknown key"),
        (top_with("defaults: {on: 1}"), "6: defaults.on", "unknown key"),
        (top_with("defaults: {model: m, agent: a}"), "6: defaults.agent", "`model`"),
        (top_with("defaults: {timeout: 0}"), "6: defaults.timeout", "1 to 86400"),
    ] {
        assert_refused(parse(text), &format!("/p/m:{place}"), words);
    }
    for version in ["2", "true", "1.0", "\"1\"", "01"] {
        let text = leg_with("").replace(": 1", &format!(": {version}"));
        assert_refused(parse(text), "/p/m:1: manifest_version", "only version");
    }
    assert_eq!(parse(labelled(0..64)).unwrap().len(), 64);
}

#[test]
fn a_leg_is_checked() {
    for (more, place, words) in [
        ("timout: 5", "6: legs[0].timout", "did you mean `timeout`"),
        ("timeout_seconds: 5", "6: legs[0].timeout_seconds", "did you mean `timeout`"),
        ("\"\\e[2J\": 5", "6: legs[0].\\u{1b}[2J", "unknown key"),
        ("model: m\n  agent: a", "7: legs[0].agent", "keep either"),
        ("model: [m]", "6: legs[0].model", "expected text"),
    ] {
        assert_refused(parse(leg_with(more)), &format!("/p/m:{place}"), words);
    }
    for (key, written) in [("brief", "brief: /b"), ("cwd", "cwd: /w"), ("label", "label: a")] {
        let text = leg_with("").replace(written, "model: m");
        assert_refused(parse(text), &format!("/p/m:3: legs[0].{key}"), "required");
    }
    for timeout in ["0", "-1", "+1", "86401", "900.5", "\"900\"", "true", "010", "1:30", "5m"] {
        let text = leg_with(&format!("timeout: {timeout}"));
        assert_refused(parse(text), "/p/m:6: legs[0].timeout", "1 to 86400");
    }
}

#[test]
fn a_path_that_is_not_absolute_gets_the_one_that_was_meant() {
    for (typed, words) in [
        ("b.md", "write /p/b.md"),
        ("./x/b.md", "write /p/x/b.md"),
        ("~/b.md", "write /home/u/b.md"),
        ("$HOME/b.md", "write /home/u/b.md"),
        ("~v/b.md", "write it out"),
        (&"/a".repeat(2048), "longer than"),
    ] {
        assert_refused(parse(leg_with("").replace("/b", typed)), "/p/m:3: legs[0].brief", words);
    }
    assert_refused(parse(leg_with("").replace("/w", ".")), "/p/m:4: legs[0].cwd", "write /p");
}

#[test]
fn labels_are_safe_and_distinct() {
    let long = "a".repeat(65);
    for label in ["../escape", "a/b", "/abs", "..", ".", "''", "-a", "\u{212a}", "\"a\\n\"", &long]
    {
        assert_refused(parse(labelled([label])), "/p/m:3: legs[0].label", "write `label: ");
    }
    assert!(parse(labelled([&long[1..]])).is_ok());
    assert_refused(parse(labelled(["b", "A-x", "a-x"])), "/p/m:5: legs[2].label", "of legs[1]");
}

#[test]
fn env_is_checked() {
    let env = |entry: &str| parse(leg_with(&format!("env:\n    {entry}")));
    let long = "A".repeat(65);
    for name in ["lower", "1A", "_A", "A-B", "7", "\"\"", &long] {
        let place = format!("/p/m:7: legs[0].env.{name}");
        assert_refused(env(&format!("{name}: v")), &place, "not a valid variable name");
    }
    assert!(env(&format!("{}: ''", &long[1..])).is_ok());
    for name in ["LIONAGI_LEG_ARTIFACTS", "PINFOLD_ANY"] {
        assert_refused(
            env(&format!("{name}: v")),
            &format!("/p/m:7: legs[0].env.{name}"),
            "reserved",
        );
    }
    let fits = "v".repeat((128 << 10) - "A=\0".len());
    assert!(env(&format!("A: {fits}")).is_ok());
    for (value, words) in [
        ("[v]", "found a list"),
        ("{k: v}", "found a mapping"),
        ("", "found nothing"),
        ("\"a\\0\"", "NUL"),
        (&format!("{fits}v"), "128 KiB"),
    ] {
        assert_refused(env(&format!("A: {value}")), "/p/m:7: legs[0].env.A", words);
    }
    assert_refused(env("- A"), "/p/m:6: legs[0].env", "expected a mapping");
}

#[test]
fn env_values_are_never_shown() {
    for env in [
        "{A: hush}",
        "{a: hush}",
        "{A: [hush]}",
        "{A: hush, A: hush}",
        "{A: *hush}",
        "{A: !hush x}",
        "{A: !hush!x y}",
        "{A: \"hush}",
        "{A: \"\\hush\"}",
        "{A: @hush}",
        "{A: x,hush}",
        "{A=hush}",
        "{A:hush}",
        "{A=hush: x}",
        "A=hush",
        "[A=hush]",
        "\n    A: hush: hush",
    ] {
        let shown = format!("{:?}", parse(leg_with(&format!("env: {env}"))));
        assert!(!shown.contains("hush") && !shown.contains('@'), "{shown}");
    }
}

#[test]
fn yaml_that_could_change_a_value_is_refused() {
    for (text, place, words) in [
        (top_with("legs: []"), "6: legs", "first given on line 2"),
        (leg_with("env: {A: x, \"A\": y}"), "6: legs[0].env.A", "duplicate"),
        ("{\"legs\": [],\n\"legs\": []}".into(), "2: legs", "duplicate"),
        (leg_with("<<: {model: m}"), "6: legs[0].<<", "merge"),
        (leg_with("[a]: 1"), "6: legs[0]", "not a name"),
        (leg_with("model: !!str m"), "6: legs[0].model", "tags"),
        (leg_with("timeout: !!int 5"), "6: legs[0].timeout", "tags"),
        (top_with("---\nlegs: []"), "7", "second YAML document"),
        (top_with("# \0"), "6", "NUL"),
        (leg_with("model: a: b"), "6", "not valid YAML"),
        ("{\"legs\": [}".into(), "1", "not valid YAML"),
        (leg_with("env: &e {A: *e}"), "6", "inside what it names"),
        (leg_with(&format!("env: {}{}", "[".repeat(20), "]".repeat(20))), "6", "nested"),
    ] {
        assert_refused(parse(text), &format!("/p/m:{place}"), words);
    }
    assert_refused(parse(b"a: 1\nb: caf\xe9"), "/p/m:2", "not valid UTF-8");
}

#[test]
fn aliases_work_within_a_budget() {
    let text = leg_with("env: &e {A: x}") + "- {brief: /b, cwd: /w, label: b, env: *e}";
    assert_eq!(parse(text).unwrap()[1].env.0["A"], "x");

    let level = |n| format!("- &a{} [{}]\n", n + 1, format!("*a{n}, ").repeat(10));
    let bomb = "- &a0 x\n".to_owned() + &(0..30).map(level).collect::<String>();
    assert_refused(parse(bomb), "/p/m:6", "aliases");
    let wide = format!("[&a {}, {}]", "x".repeat(1 << 19), "*a, ".repeat(20));
    assert_refused(parse(wide), "/p/m:1", "aliases");
}

#[test]
fn any_number_of_lines_may_be_commented_out() {
    let text = leg_with("").replace("legs:\n", &format!("legs:\n{}", "# - x\n".repeat(5000)));
    assert_eq!(parse(text).unwrap()[0].place.refuse("", "").detail.line, Some(5003));
}
