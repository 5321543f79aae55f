//! A leg fills its scratch with traps. The victim stays intact, and the honest file arrives.

use serde_json::{Value, json};

use crate::fixture::{Round, Sandbox, Victim, assert_has, leg, names_in};

/// Runs `attack` in a scratch that holds a verdict, and checks what the harvest says it skipped.
#[track_caller]
fn assert_skips(attack: &str, skipped: &[(&str, &str)]) {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let round = sandbox.run(&[leg("a", &format!("set -e; verdict; cd \"$out\"; {attack}"))], 0);

    victim.assert_intact_with_verdict_of(&round, "a");
    assert_eq!(round.artifacts(), ["a/verdict.md"]);
    let skipped = skipped.iter().map(|(path, reason)| json!({"path": path, "reason": reason}));
    assert_has!(round.record("a")["harvest_detail"], {"skipped": Value::from_iter(skipped)});
    assert!(names_in(sandbox.path("trees/a")).is_empty());
}

#[test]
fn symlinks_to_files_are_not_followed() {
    assert_skips(
        r#"ln -s "$SANDBOX/victim/secret" absolute; ln -s ../../../../victim/secret relative
           test -f relative; ln -s nowhere dangling; ln -s loop loop"#,
        &["absolute", "dangling", "loop", "relative"].map(|path| (path, "skipped_symlink")),
    );
}

#[test]
fn symlinks_to_directories_are_neither_copied_nor_emptied() {
    assert_skips(
        r#"ln -s "$SANDBOX/victim" dir; mkdir deep; ln -s "$SANDBOX/victim" deep/dir"#,
        &[("deep/dir", "skipped_symlink"), ("dir", "skipped_symlink")],
    );
}

#[test]
fn a_symlink_in_place_of_our_ignore_file_is_not_followed() {
    assert_skips(
        r#"ln -sf "$SANDBOX/victim/secret" .gitignore"#,
        &[(".gitignore", "skipped_symlink")],
    );
}

#[test]
fn hard_links_are_refused() {
    assert_skips(r#"ln "$SANDBOX/victim/secret" link"#, &[("link", "skipped_hardlink")]);
}

#[test]
fn the_only_copy_of_a_hard_linked_file_is_not_destroyed() {
    let sandbox = Sandbox::new();
    let round = sandbox.run(&[leg("a", r#"verdict; cd "$out"; echo mine >one; ln one two"#)], 0);

    assert_eq!(round.artifacts(), ["a/verdict.md"]);
    assert_has!(round.record("a")["scratch_left"], {"path": round.scratch("a")});
    assert_eq!(std::fs::read(round.scratch("a").join("two")).unwrap(), b"mine\n");
}

#[test]
fn a_fifo_does_not_stall_the_harvest() {
    assert_skips("mkfifo pipe", &[("pipe", "skipped_special")]);
}

/// The attacker's harvest fails, and its sibling's does not.
#[track_caller]
fn assert_replacement_is_noticed(attack: &str) {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let legs = [leg("attacker", &format!("set -e; {attack}")), leg("honest", "verdict")];
    let round = sandbox.run(&legs, 1);

    victim.assert_intact_with_verdict_of(&round, "honest");
    assert_eq!(round.artifacts(), ["honest/verdict.md"]);
    assert_has!(round.record("attacker"), {
        "status": "succeeded", "harvest_state": "harvest_failed",
    });
    assert!(round.scratch("attacker").join("secret").is_file(), "removed through the link");
}

#[test]
fn the_scratch_itself_becomes_a_symlink() {
    assert_replacement_is_noticed(r#"rm -r "$out"; ln -s "$SANDBOX/victim" "$out""#);
}

#[test]
fn the_parent_of_the_scratch_becomes_a_symlink() {
    assert_replacement_is_noticed(
        r#"cp -r "$SANDBOX/victim" "$SANDBOX/victim-copy"
           mv "$SANDBOX/victim-copy" "$SANDBOX/victim/${out##*/}"
           rm -r .lionagi; ln -s "$SANDBOX/victim" .lionagi"#,
    );
}

#[test]
fn another_directory_is_moved_into_the_place_of_the_scratch() {
    assert_replacement_is_noticed(
        r#"cp -r "$SANDBOX/victim" other; mv "$out" aside; mv other "$out""#,
    );
}

#[test]
fn a_checkout_that_ships_a_symlink_for_the_parent_gets_nothing_written_through_it() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    sandbox.sh("mkdir -p trees/a; ln -s ../../victim trees/a/.lionagi");
    let round = sandbox.run(&[leg("a", "verdict"), leg("honest", "verdict")], 1);

    victim.assert_intact_with_verdict_of(&round, "honest");
    assert_eq!(names_in(&victim.dir), ["secret"]);
    assert_has!(round.record("a"), {"status": "failed", "started_at": null});
}

/// Each name as `printf` makes it, and as it must arrive.
fn odd_names() -> Vec<(String, String)> {
    let names = [
        (r"two\nlines", "two\nlines"),
        (r"\033[2J\033]0;title\007\r", "\x1b[2J\x1b]0;title\x07\r"),
        (r"\302\2332J\342\200\256txt", "\u{9b}2J\u{202e}txt"),
        (r"caf\351", "caf%E9"),
        (r"\055rf", "-rf"),
        (r#"", \\ $(id) *"#, r#"", \ $(id) *"#),
        (r"..\\..\\victim", r"..\..\victim"),
        (" ", " "),
    ];
    let names = names.map(|(made, arrives)| (made.to_owned(), arrives.to_owned()));
    names.into_iter().chain([("n".repeat(255), "n".repeat(255))]).collect()
}

fn run_with_odd_names(sandbox: &Sandbox) -> Round<'_> {
    let mut script = r#"set -e; verdict; cd "$out"; mkdir links"#.to_owned();
    for (index, (made, _)) in odd_names().iter().enumerate() {
        script += &format!("\nname=$(printf '{made}'); echo {index} >\"./$name\"");
        script += "; ln -s \"$SANDBOX/victim/secret\" \"links/$name\"";
    }
    sandbox.run(&[leg("a", &script)], 0)
}

#[test]
fn no_name_is_lost_or_corrupts_a_record() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let round = run_with_odd_names(&sandbox);

    victim.assert_intact_with_verdict_of(&round, "a");
    for (index, (_, name)) in odd_names().iter().enumerate() {
        assert_eq!(round.artifact(&format!("a/{name}")), format!("{index}\n"));
    }
    assert_eq!(round.artifacts().len(), odd_names().len() + 1);
    assert_has!(round.json("output", &[]).data(), {"artifacts": round.artifacts()});
    assert_has!(round.record("a")["harvest_detail"]["renamed"][0], {
        "path": "caf%E9", "original_hex": "636166e9",
    });
    assert!(names_in(sandbox.path("trees/a")).is_empty());
}

#[test]
fn no_name_reaches_the_terminal_raw() {
    let sandbox = Sandbox::new();
    let round = run_with_odd_names(&sandbox);

    let shown = sandbox.pinfold(&["output", &round.id]).exits(0);
    let shown = shown.stdout + &shown.stderr;
    assert!(shown.contains("title") && !shown.contains("two\nlines"), "{shown:?}");
    let is_raw = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
    assert!(!shown.contains(is_raw), "{shown:?}");
}

#[test]
fn names_that_would_collide_once_made_text_both_arrive() {
    let sandbox = Sandbox::new();
    let script = r#"cd "$out"; echo 1 >%FF; echo 2 >"$(printf '\377')"
                    echo 3 >"$(printf '%0255d' 0 | tr 0 '\377')""#;
    let round = sandbox.run(&[leg("a", script)], 0);

    let mut contents: Vec<_> = round.artifacts().iter().map(|path| round.artifact(path)).collect();
    contents.sort();
    assert_eq!(contents, ["1\n", "2\n", "3\n"]);
}
