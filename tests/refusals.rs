//! Bad input is refused with its place and its fix, and leaves nothing behind.

use crate::fixture::{PINFOLD, Sandbox, assert_has, finish, leg, names_in};

const GOOD: &str = "\
manifest_version: 1
legs:
  - label: a
    model: sh
    brief: ROOT/brief.sh
    cwd: ROOT/tree
  - label: b
    model: sh
    brief: ROOT/brief.sh
    cwd: ROOT/tree
";

/// A line of `GOOD`, what replaces it, the key to blame, and something that the fix must say.
const MISTAKES: [(usize, &str, &str, &str); 8] = [
    (1, "manifest_version: 2", "manifest_version", "manifest_version: 1"),
    (7, "  - label: A", "legs[1].label", "label"),
    (7, "  - label: ../up", "legs[1].label", "up"),
    (8, "    modle: sh", "legs[1].modle", "model"),
    (8, "    agent: nobody", "legs[1].agent", "nobody.md"),
    (9, "    brief: brief.sh", "legs[1].brief", "ROOT/brief.sh"),
    (9, "    brief: ROOT/missing.sh", "legs[1].brief", " "),
    (10, "    cwd: ROOT/brief.sh", "legs[1].cwd", " "),
];

#[track_caller]
fn assert_nothing_happened(sandbox: &Sandbox, tree: &str) {
    assert!(!sandbox.home().exists());
    assert!(names_in(sandbox.path(tree)).is_empty());
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn a_refused_manifest_names_the_file_the_line_the_key_and_the_fix() {
    let sandbox = Sandbox::new();
    let rooted = |text: &str| text.replace("ROOT", sandbox.root.to_str().unwrap());
    sandbox.sh("mkdir tree; echo 'touch ran' >brief.sh");
    for (line, mistake, key, fix) in MISTAKES {
        let mut lines: Vec<&str> = GOOD.lines().collect();
        lines[line - 1] = mistake;
        let file = sandbox.write("round.yaml", rooted(&lines.join("\n")));
        for command in ["check", "submit", "run"] {
            let error = sandbox.json(&[command, "round.yaml"]).exits(2).error();
            assert_has!(error, {"kind": "invalid_input"});
            assert_has!(error["detail"], {"file": file, "line": line, "key": key});
            let hint = error["detail"]["hint"].as_str().unwrap();
            assert!(hint.contains(&rooted(fix)), "{error:#}");

            let shown = sandbox.pinfold(&[command, "round.yaml"]).exits(2);
            let place = format!("{}:{line}: {key}: ", file.display());
            assert!(shown.stderr.contains(&place) && shown.stderr.contains(hint), "{shown:?}");
            assert_eq!(shown.stdout, "");
        }
    }
    sandbox.write("round.yaml", rooted(GOOD));
    sandbox.pinfold(&["check", "round.yaml"]).exits(0);
    assert_nothing_happened(&sandbox, "tree");
}

#[test]
fn inputs_without_end_are_refused_unread() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.manifest(&[leg("a", "touch ran")]);
    for spoil in ["truncate -s 100G briefs/a.sh", "rm briefs/a.sh; mkfifo briefs/a.sh"] {
        sandbox.sh(spoil);
        let error = sandbox.json(&["submit", manifest]).exits(2).error();
        assert_has!(error["detail"], {"key": "legs[0].brief"});
    }
    sandbox.sh("truncate -s 100G huge.yaml; mkfifo fifo.yaml");
    for manifest in ["huge.yaml", "fifo.yaml", "/dev/zero"] {
        assert_has!(sandbox.json(&["submit", manifest]).exits(2).error(), {"kind": "invalid_input"});
    }
    assert_nothing_happened(&sandbox, "trees/a");
}

#[test]
fn bad_options_are_refused_in_an_envelope() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.manifest(&[leg("a", "touch ran")]);
    for [option, value] in [
        ["--max-concurrent", "0"],
        ["--max-concurrent", "many"],
        ["--stagger", "nan"],
        ["--notify", "no-such-program"],
        ["--notify", "echo 'unclosed"],
        ["--no-such-option", "1"],
    ] {
        let error = sandbox.json(&["submit", manifest, option, value]).exits(2).error();
        assert_has!(error, {"kind": "invalid_input"});
    }
    assert_nothing_happened(&sandbox, "trees/a");
}

#[test]
fn an_inherited_scratch_variable_is_not_overwritten() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.manifest(&[leg("a", "touch ran")]);
    let mut submit = sandbox.command(PINFOLD, &["submit", manifest]);

    let refused = finish(submit.env("LIONAGI_LEG_ARTIFACTS", "/outer")).exits(2);
    assert!(refused.stderr.contains("env -u LIONAGI_LEG_ARTIFACTS"), "{refused:?}");
    assert_nothing_happened(&sandbox, "trees/a");
}
