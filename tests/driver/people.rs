//! When the driver stops for a person, and when a person overrules it.

use super::{AUTO, Pipeline, READY, assert_says};
use crate::fixture::read;

impl Pipeline {
    fn close_by_hand(&self) {
        self.in_repo("sed -i 's/^state: open/state: closed/' .pinfold/issues/1.md");
    }
}

#[test]
fn the_third_rejection_goes_to_a_person_whose_correction_resumes_the_work() {
    let story = r#"review() { if grep -q hitl work-1; then approve; else reject "Flaw $PINFOLD_LAP"; fi; }"#;
    let pipeline = Pipeline::new(AUTO, story);
    pipeline.file(&[READY]);
    pipeline.drive_to(&["HITL_WAIT"]);
    let laps = ["implement check review"; 3].join(" ");
    assert_eq!(pipeline.phases_of(1), laps);
    for said in ["rejected 3 times", "Flaw 2", "pinfold/issue-1", "pinfold issue correct 1"] {
        pipeline.assert_status_says(said);
    }
    pipeline.ask(&["issue", "correct", "1", "Use a bigger hammer."]);
    pipeline.drive_to(&["MERGED"]);
    assert_eq!(pipeline.phases_of(1), format!("{laps} hitl check review"));
    pipeline.assert_told("hitl", "Use a bigger hammer.");
    pipeline.assert_told("hitl", "Flaw 2");
}

#[test]
fn the_same_findings_twice_go_to_a_person() {
    let pipeline = Pipeline::new(AUTO, "review() { reject 'Still wrong.'; }");
    pipeline.file(&[READY]);
    pipeline.drive_to(&["HITL_WAIT"]);
    assert_eq!(pipeline.phases_of(1), ["implement check review"; 2].join(" "));
    pipeline.assert_status_says("the same ones twice running");
}

#[test]
fn a_correction_during_a_review_is_applied_before_anything_merges() {
    let pipeline = Pipeline::new(AUTO, "review() { if once; then ready; hold; fi; approve; }");
    pipeline.file(&[READY]);
    let driver = pipeline.start();
    pipeline.hear("review");
    pipeline.ask(&["issue", "correct", "1", "Paint it blue."]);
    pipeline.release(1);
    pipeline.finish_at(driver, &["MERGED"]);
    pipeline.assert_told("implement", "Paint it blue.");
    assert_eq!(pipeline.read("repo/work-1"), "implement 0\nimplement 1\n");
}

#[test]
fn closing_an_issue_stops_it_and_keeps_its_unmerged_work() {
    let pipeline = Pipeline::new(AUTO, "implement() { ready; hold; change; }");
    pipeline.file(&[READY]);
    let driver = pipeline.start();
    pipeline.hear("implement");
    pipeline.close_by_hand();
    pipeline.release(1);
    pipeline.finish_at(driver, &["CLOSED"]);
    assert_eq!(pipeline.phases_of(1), "implement");
    assert_eq!(read(pipeline.worktree(1).join("work-1")), "implement 0\n");
    assert!(!pipeline.path("repo/work-1").exists());
}

#[test]
fn a_closed_issues_worktree_goes_once_its_work_is_on_its_branch() {
    let pipeline = Pipeline::new("", "");
    pipeline.file(&[READY]);
    pipeline.drive_to(&["PARKED"]);
    pipeline.close_by_hand();
    pipeline.drive_to(&["CLOSED"]);
    assert!(!pipeline.worktree(1).exists());
    assert_eq!(pipeline.in_repo("git show pinfold/issue-1:work-1"), "implement 0\n");
}

#[test]
fn a_label_dragged_backward_overrules_an_approval() {
    let pipeline = Pipeline::new(AUTO, "review() { if once; then ready; hold; fi; approve; }");
    pipeline.file(&[READY]);
    let driver = pipeline.start();
    pipeline.hear("review");
    pipeline.ask(&["issue", "label", "1", "--add", "pinfold-plan"]);
    pipeline.release(1);
    pipeline.finish_at(driver, &["MERGED"]);
    assert_eq!(pipeline.phases_of(1), "implement check review plan implement check review");
}

#[test]
fn a_broken_issue_file_is_reported_holds_up_no_other_and_can_be_mended() {
    let pipeline = Pipeline::new(AUTO, "review() { if once; then ready; hold; fi; approve; }");
    pipeline.file(&[READY]);
    let typed = "---\ntitle: By hand\nlables: [pinfold-ready]\n---\n";
    pipeline.write("repo/.pinfold/issues/2.md", typed);
    let driver = pipeline.start();
    pipeline.hear("review");
    pipeline.write("repo/.pinfold/issues/2.md", typed.replace("lables", "labels"));
    pipeline.release(1);
    let finished = pipeline.finish_at(driver, &["MERGED"; 2]);
    assert_says(&(finished.stdout + &finished.stderr), "2.md:3: lables: unknown key");
}
