//! What people read, word for word.

use insta::assert_snapshot;

use crate::fixture::{Sandbox, leg};

/// Runs `story` with the sandbox's path, run ids and durations masked in its snapshots.
fn masked(story: impl FnOnce(&Sandbox)) {
    let sandbox = Sandbox::new();
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"/\S*pinfold-test-\w+", "~");
    settings.add_filter(r"\d{8}T\d{6}-[0-9a-f]{6}", "[RUN]");
    settings.add_filter(r"\d+\.\ds", "0.0s");
    settings.bind(|| story(&sandbox));
}

#[test]
fn run_ends_with_a_table_and_where_the_files_are() {
    masked(|sandbox| {
        let manifest = sandbox.manifest(&[
            leg("review", r#"verdict; ln -s /nowhere "$out/link""#),
            leg("broken", "exit 3"),
            leg("stuck", "hang").timeout(1),
        ]);
        let run = sandbox.pinfold(&["run", manifest]).exits(1);
        assert_snapshot!(run.stdout, @"
        LEG     STATUS     TIME  FILES  NOTE
        review  succeeded  0.0s  1
        broken  failed     0.0s  0      exit 3
        stuck   timed_out  0.0s  0      still running after 1 s

        review: skipped link (a symlink)

        Run [RUN]: partial after 0.0s
        1 file in ~/state/runs/[RUN]/artifacts/
          review/verdict.md
        To see a leg's output: pinfold logs [RUN] broken
        ");
        assert!(run.stderr.contains("\nstuck: timed_out "), "{run:?}");
    });
}

#[test]
fn status_shows_each_leg_of_a_live_round() {
    masked(|sandbox| {
        let legs = [leg("done", "true"), leg("busy", "ready; hang"), leg("later", "true")];
        sandbox.submit_with(&legs, &["--max-concurrent", "1"]);
        sandbox.hear("busy");
        assert_snapshot!(sandbox.pinfold(&["status", "last"]).exits(0).stdout, @"
        Run [RUN]: running
          done   succeeded  0.0s
          busy   running    0.0s
          later  queued
        Records: ~/state/runs/[RUN]
        ");
        assert_snapshot!(sandbox.pinfold(&["kill", "last"]).exits(0).stdout, @"Run [RUN]: cancelled after 0.0s");
    });
}

#[test]
fn new_writes_a_manifest_and_a_typo_in_it_is_pointed_out() {
    masked(|sandbox| {
        sandbox.write("lint.sh", "true\n");
        let new = sandbox.pinfold(&["new", "lint.sh", "--model", "sh", "--timeout", "90"]).exits(0);
        assert_snapshot!(new.stdout, @"
        manifest_version: 1
        defaults:
          model: sh
          timeout: 90
        legs:
          - label: lint
            brief: ~/lint.sh
            cwd: ~
        ");

        sandbox.write("round.yaml", new.stdout.replace("timeout", "timout"));
        assert_snapshot!(sandbox.pinfold(&["check", "round.yaml"]).exits(2).stderr, @"
        error: ~/round.yaml:4: defaults.timout: unknown key
        hint: did you mean `timeout`?
        ");
    });
}
