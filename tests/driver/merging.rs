//! From an approved change to the base.

use super::{AUTO, Pipeline, READY};
use crate::fixture::{PINFOLD, start};

fn parked(story: &str) -> Pipeline {
    let pipeline = Pipeline::new("", story);
    pipeline.file(&[READY]);
    pipeline.drive_to(&["PARKED"]);
    pipeline.assert_status_says("merge `pinfold/issue-1`");
    assert!(!pipeline.path("repo/work-1").exists());
    pipeline
}

#[test]
fn a_persons_merge_or_squash_is_noticed_even_if_they_delete_the_branch() {
    let squash = "git merge -q --squash pinfold/issue-1; git commit -qm squashed";
    for merging in ["git merge -q pinfold/issue-1", squash] {
        for tidying in ["", "git branch -qD pinfold/issue-1"] {
            let pipeline = parked("");
            pipeline.in_repo(&format!("{merging}\n{tidying}"));
            pipeline.drive_to(&["MERGED"]);
            assert_eq!(pipeline.phases_of(1), "implement check review");
            assert!(!pipeline.worktree(1).exists());
        }
    }
}

#[test]
fn a_merge_or_squash_is_noticed_even_if_its_lines_have_changed_since() {
    let squash = "git merge -q --squash pinfold/issue-1; git commit -qm squashed";
    let amended = "git switch -q pinfold/issue-1; echo mine >work-1; git commit -qa --amend -m mine
        git switch -q main; git merge -q pinfold/issue-1";
    for merging in ["git merge -q pinfold/issue-1", squash, amended] {
        let pipeline = parked("");
        pipeline.in_repo(&format!("{merging}\necho later >work-1; git commit -qam later"));
        pipeline.drive_to(&["MERGED"]);
        assert_eq!(pipeline.phases_of(1), "implement check review");
    }
}

#[test]
fn a_branch_that_is_deleted_or_reset_is_not_taken_for_merged() {
    for emptying in ["git branch -qD pinfold/issue-1", "git branch -f pinfold/issue-1 main"] {
        let pipeline = parked("");
        pipeline.in_repo(emptying);
        pipeline.drive_to(&["PARKED"]);
        assert_eq!(pipeline.in_repo("git show pinfold/issue-1:work-1"), "implement 0\n");
    }
}

#[test]
fn a_driver_works_though_its_caller_ignored_sigchld() {
    let pipeline = Pipeline::new(AUTO, "");
    pipeline.file(&[READY]);
    let mut command =
        pipeline.command("env", &["--ignore-signal=CHLD", PINFOLD, "drive", "--until-idle"]);
    pipeline.finish_at(start(command.current_dir(pipeline.path("repo"))), &["MERGED"]);
}

#[test]
fn a_moved_base_is_merged_in_and_checked_again_but_not_reviewed_again() {
    let pipeline = parked("check() { ls >\"$SANDBOX/checked\"; }");
    pipeline.in_repo("echo x >newer; git add newer; git commit -qm newer");
    pipeline.configure(AUTO);
    pipeline.drive_to(&["MERGED"]);
    assert_eq!(pipeline.phases_of(1), "implement check review check");
    assert_eq!(pipeline.read("checked"), "newer\ntracked.txt\nwork-1\n");
}

#[test]
fn a_conflict_goes_back_to_the_implementer() {
    let pipeline =
        parked("implement() { if once; then change; else sed -i '/^[<=>]/d' work-1; fi; }");
    pipeline.in_repo("echo theirs >work-1; git add work-1; git commit -qm theirs");
    pipeline.configure(AUTO);
    pipeline.drive_to(&["MERGED"]);
    assert_eq!(pipeline.phases_of(1), ["implement check review"; 2].join(" "));
    pipeline.assert_told("implement", "resolve every marker\n\n```\nwork-1\n");
    assert_eq!(pipeline.read("repo/work-1"), "implement 0\ntheirs\n");
}

#[test]
fn a_commit_that_a_person_adds_to_the_branch_is_reviewed() {
    let pipeline = parked("");
    pipeline.in_repo("git switch -q pinfold/issue-1; echo mine >>work-1; git commit -qam mine; git switch -q main");
    pipeline.configure(AUTO);
    pipeline.drive_to(&["MERGED"]);
    assert_eq!(pipeline.phases_of(1), "implement check review check review");
    pipeline.assert_told("review", "+mine");
}

#[test]
fn a_merge_waits_rather_than_overwrite_the_operators_file() {
    let pipeline = Pipeline::new(AUTO, "");
    pipeline.write("repo/work-1", "mine\n");
    pipeline.file(&[READY]);
    pipeline.drive_to(&["PARKED"]);
    pipeline.assert_status_says("would be overwritten");
    assert_eq!(pipeline.in_repo("cat work-1; rm work-1"), "mine\n");
    pipeline.drive_to(&["MERGED"]);
    assert_eq!(pipeline.phases_of(1), "implement check review");
}
