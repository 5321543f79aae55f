//! A leg's directory is the user's, and pinfold leaves no trace in it.

use crate::fixture::{Sandbox, leg, names_in};

#[test]
fn git_sees_nothing_of_ours_during_a_leg_and_nothing_is_left_after_it() {
    let sandbox = Sandbox::new();
    sandbox.git_init("repo");
    let git_settings = || sandbox.sh("cd repo/.git; ls -AR info; cat config info/* || true");
    let settings_before = git_settings();
    let script = r#"verdict; mkdir "$out/notes"; touch "$out/notes/n.md" work.txt; ready; hold"#;
    let round = sandbox.submit(&[leg("a", script).cwd("repo")]);
    sandbox.hear("a");

    assert!(sandbox.path("repo/.lionagi").is_dir());
    assert_eq!(sandbox.sh("cd repo; git add -A; git status --porcelain"), "A  work.txt\n");
    sandbox.release(1);
    round.assert_ends("completed", "succeeded");
    assert_eq!(round.artifacts(), ["a/notes/n.md", "a/verdict.md"]);
    assert_eq!(names_in(sandbox.path("repo")), [".git", "tracked.txt", "work.txt"]);
    assert_eq!(git_settings(), settings_before);
}

#[test]
fn legs_share_a_directory_and_the_users_own_files_beside_the_scratches_stay() {
    let sandbox = Sandbox::new();
    sandbox.write("shared/.lionagi/settings.yaml", "mine\n");
    let round = sandbox.run(&["a", "b"].map(|label| leg(label, "verdict").cwd("shared")), 0);

    assert_eq!(round.artifact("a/verdict.md"), "verdict of a\n");
    assert_eq!(round.artifact("b/verdict.md"), "verdict of b\n");
    assert_eq!(names_in(sandbox.path("shared/.lionagi")), ["settings.yaml"]);
}

#[test]
fn files_that_another_leg_cleans_away_are_reported_lost() {
    let sandbox = Sandbox::new();
    sandbox.git_init("repo");
    let legs = [leg("writes", "verdict"), leg("cleans", "git clean -qfdx")];
    let round = sandbox.submit_with(&legs.map(|leg| leg.cwd("repo")), &["--max-concurrent", "1"]);

    round.assert_ends("partial", "failed");
    assert_eq!(round.record("writes")["harvest_state"], "harvest_failed");
    assert_eq!(round.record("cleans")["harvest_state"], "dir-absent");
}

#[test]
fn a_read_only_tree_is_harvested_and_removed() {
    let sandbox = Sandbox::new();
    let script = r#"cd "$out"; mkdir cache; echo kept >cache/file; chmod -R a-w ."#;
    let round = sandbox.run(&[leg("a", script)], 0);

    assert_eq!(round.artifact("a/cache/file"), "kept\n");
    assert!(names_in(sandbox.path("trees/a")).is_empty());
}

#[test]
fn spaces_accents_a_byte_order_mark_and_crlf_change_nothing() {
    let sandbox = Sandbox::new();
    let script = "\u{feff}pwd >\"$LIONAGI_LEG_ARTIFACTS/où.txt\"\r\nexit 0\r\n";
    let brief = sandbox.write("mes tâches/été 1.sh", script);
    let cwd = brief.parent().unwrap().display();
    let manifest = format!(
        "\u{feff}manifest_version: 1\r\nlegs:\r\n- label: a\r\n  model: sh\r\n  brief: {}\r\n  cwd: {cwd}\r\n",
        brief.display()
    );
    sandbox.write("mes tâches/ma tournée.yaml", manifest);

    let data = sandbox.json(&["run", "mes tâches/ma tournée.yaml"]).exits(0).data();
    assert_eq!(sandbox.round(&data).artifact("a/où.txt"), format!("{cwd}\n"));
}
