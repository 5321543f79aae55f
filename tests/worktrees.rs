//! `new --worktrees`.

use std::path::Path;

use crate::fixture::{Finished, PINFOLD, Sandbox, assert_has, finish, names_in, read};

fn with_briefs() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["a.sh", "b.sh", "c.lock.sh"] {
        sandbox.write(name, "git branch --show-current >>tracked.txt\n");
    }
    sandbox
}

/// The state directory is inside the checkout, which is the worst place for it.
fn new(sandbox: &Sandbox, more: &[&str]) -> Finished {
    let mut command = sandbox.command(PINFOLD, &["new", "--json", "--worktrees", "--model", "sh"]);
    command.env("GIT_CEILING_DIRECTORIES", &sandbox.root).env("PINFOLD_HOME", "my state");
    finish(command.args(["../a.sh", "../b.sh"]).args(more).current_dir(sandbox.path("repo")))
}

fn footprint(sandbox: &Sandbox) -> String {
    sandbox.sh("cd repo; git worktree list; git branch; find . -path '*state/worktrees/*' -type d")
}

#[test]
fn each_leg_works_on_its_own_branch_and_the_checkout_sees_nothing() {
    let sandbox = with_briefs();
    sandbox.git_init("repo");
    let made = new(&sandbox, &["-o", "../m.yaml"]).exits(0);
    assert_eq!(sandbox.sh("cd repo; git add -A; git status --porcelain"), "");
    sandbox.pinfold(&["run", "m.yaml"]).exits(0);
    let work = |index: usize| {
        read(
            Path::new(made.data()["worktrees"][index]["path"].as_str().unwrap())
                .join("tracked.txt"),
        )
    };
    assert_eq!([work(0), work(1)], ["tracked\npinfold/a\n", "tracked\npinfold/b\n"]);
    assert_eq!(sandbox.read("repo/tracked.txt"), "tracked\n");

    assert_has!(new(&sandbox, &[]).exits(2).error(), {"kind": "conflict"});
    let advice =
        made.stderr.lines().find_map(|line| line.strip_prefix("When you are done with one: "));
    let removal = format!("cd repo; {}", advice.unwrap());
    finish(&mut sandbox.command("sh", &["-c", &removal])).exits(128);
    assert_eq!(work(0), "tracked\npinfold/a\n", "neither command may lose work");
    sandbox.sh("for tree in repo/my*/worktrees/*/*; do git -C \"$tree\" checkout -q .; done");
    sandbox.sh(&removal);
    let hint = new(&sandbox, &[]).exits(2).error()["detail"]["hint"].take();
    sandbox.sh(&format!("cd repo; {}", hint.as_str().unwrap().split_once(": ").unwrap().1));
    assert_has!(new(&sandbox, &["--run"]).exits(0).data(), {"status": "completed"});
}

#[test]
fn there_must_be_a_commit_to_start_from() {
    let sandbox = with_briefs();
    for (setup, words) in
        [("mkdir repo", "not a git repository"), ("git init -q repo", "no commit")]
    {
        sandbox.sh(setup);
        let error = new(&sandbox, &[]).exits(2).error();
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
        assert!(names_in(sandbox.path("repo")).iter().all(|name| name == ".git"));
    }
}

#[test]
fn a_refusal_at_any_stage_leaves_nothing_behind() {
    let sandbox = with_briefs();
    sandbox.git_init("repo");
    let refuses = |more: &[&str], words: &str| {
        let before = footprint(&sandbox);
        let error = new(&sandbox, more).exits(2).error();
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
        assert_eq!(footprint(&sandbox), before);
    };
    refuses(&["../absent.sh"], "does not exist");
    refuses(&["../c.lock.sh"], "not a valid branch name");
    refuses(&["-o", "tracked.txt"], "tracked.txt exists");
    refuses(&["--run", "--notify", "no-such-program"], "no-such-program");
    sandbox.write("repo/.git/hooks/post-checkout", "#!/bin/sh\ntest \"${PWD##*/}\" = a\n");
    sandbox.sh("chmod +x repo/.git/hooks/post-checkout");
    refuses(&[], "git worktree add");
    sandbox.sh("git -C repo branch pinfold/b");
    refuses(&[], "the branch pinfold/b exists");
}
