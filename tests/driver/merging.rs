//! From an approved change to the base.

use super::{AUTO, Pipeline, READY};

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
