//! Pull requests, their checks, and merging.

use pinfold_core::forge::{Checks, CommentId, Forge, Merging, Proposal, Pull, PullNumber, Remark};
use pinfold_core::repo::Sha;

use super::bench::{Bench, CHECKS_GRACE};
use super::fake::{OUTSIDER, WRITER};
use super::{call, stories};

stories!(
    a_lost_reply_makes_no_second_pull_request_and_a_forks_is_not_adopted,
    an_agents_words_close_no_issue_and_ping_nobody,
    a_failure_on_a_late_page_is_red,
    only_the_latest_of_each_check_counts_and_skipped_is_not_green,
    a_merge_waits_while_mergeability_is_unknown,
    a_merge_that_github_will_not_make_is_left_to_a_person,
    a_lost_reply_makes_no_second_merge,
    a_commit_with_no_checks_is_given_time_to_get_some,
    a_request_for_changes_is_heard_once_however_long_it_was_a_draft,
);

const BRANCH: &str = "pinfold/issue-1";

fn proposal(bench: &Bench, text: &str) -> (Proposal, Sha) {
    let (issue, branch) = (bench.labelled(WRITER), BRANCH.into());
    (Proposal { issue, branch, title: text.into(), body: text.into() }, bench.commit(BRANCH))
}

fn opened(bench: &Bench) -> (PullNumber, Sha) {
    let (proposal, commit) = proposal(bench, "A change");
    (call!(bench.open_pull(&proposal)).unwrap(), commit)
}

fn a_lost_reply_makes_no_second_pull_request_and_a_forks_is_not_adopted(bench: &Bench) {
    let (proposal, _) = proposal(bench, "A change");
    let forks = bench.hub().open_pull(OUTSIDER, BRANCH, "Mine", "");
    bench.hub().pull(forks).from_fork = true;
    bench.lose.set(Some("POST"));
    assert!(call!(bench.open_pull(&proposal)).is_err());
    assert_eq!(call!(bench.open_pull(&proposal)), Ok(PullNumber(forks + 1)));
    assert_eq!(bench.hub().issues.len(), 3);
}

fn an_agents_words_close_no_issue_and_ping_nobody(bench: &Bench) {
    let (proposal, _) = proposal(bench, "Fixes #7, thanks @someone");
    let pull = call!(bench.open_pull(&proposal)).unwrap();
    let pull = &bench.hub().issues[&pull.0];
    for text in [&pull.title, &pull.body] {
        assert!(
            text.contains("thanks") && !text.contains("Fixes #7") && !text.contains("@someone"),
            "{text}"
        );
    }
}

fn a_failure_on_a_late_page_is_red(bench: &Bench) {
    let (_, commit) = opened(bench);
    let sha = commit.as_str();
    bench.hub().post_status(sha, "oldest", "error");
    for n in 0..120 {
        bench.hub().post_status(sha, &format!("status {n}"), "success");
        bench.hub().run_check(sha, &format!("run {n}"), Some("success"));
    }
    bench.hub().run_check(sha, "last", Some("timed_out"));
    let Ok(Checks::Red(failures)) = call!(bench.checks(&commit)) else { panic!("not red") };
    for part in ["oldest: error", "last: timed_out", "The summary of last"] {
        assert!(failures.contains(part), "{failures}");
    }
}

fn only_the_latest_of_each_check_counts_and_skipped_is_not_green(bench: &Bench) {
    let (_, commit) = opened(bench);
    let (sha, checks) = (commit.as_str(), || call!(bench.checks(&commit)).unwrap());
    call!(bench.post_verdict(&commit, true)).unwrap();
    bench.hub().run_check(sha, "build", Some("skipped"));
    assert_eq!(checks(), Checks::None);
    bench.hub().post_status(sha, "Lint", "failure");
    bench.hub().post_status(sha, "lint", "success");
    assert_eq!(checks(), Checks::Green);
    bench.hub().run_check(sha, "build", None);
    assert_eq!(checks(), Checks::Pending);
}

/// At every tenth of a second, so that it also becomes known between a refusal and the next read.
fn a_merge_waits_while_mergeability_is_unknown(bench: &Bench) {
    bench.hub().mergeability_seconds = 3;
    for tenths in 0..10 {
        let branch = format!("topic-{tenths}");
        let commit = bench.commit(&branch);
        bench.pass(std::time::Duration::from_millis(
            5000 - bench.now().instant.0 % 1000 + tenths * 100,
        ));
        let pull = PullNumber(bench.hub().open_pull(WRITER, &branch, "A change", ""));
        let statuses = bench
            .statuses_of(|| assert_eq!(call!(bench.merge(pull, &commit)), Ok(Merging::Merged)));
        assert!(statuses.contains(&405));
    }
    bench.hub().mergeability_seconds = 600;
    let (pull, commit) = opened(bench);
    assert_eq!(call!(bench.merge(pull, &commit)), Ok(Merging::NotYet));
}

fn a_merge_that_github_will_not_make_is_left_to_a_person(bench: &Bench) {
    let (pull, commit) = opened(bench);
    bench.hub().protection = Some("A review is required");
    assert_eq!(
        call!(bench.merge(pull, &commit)),
        Ok(Merging::Refused("A review is required".into()))
    );
    bench.hub().pull(pull.0).conflicts = true;
    assert!(matches!(call!(bench.merge(pull, &commit)), Ok(Merging::Refused(_))));
    bench.hub().touch(pull.0).closed = true;
    assert_eq!(call!(bench.pull(pull, CommentId::default())), Ok(Pull::Closed));
}

fn a_lost_reply_makes_no_second_merge(bench: &Bench) {
    let (pull, commit) = opened(bench);
    bench.lose.set(Some("PUT"));
    assert!(call!(bench.merge(pull, &commit)).is_err());
    assert_eq!(call!(bench.pull(pull, CommentId::default())), Ok(Pull::Merged));
    assert_eq!(call!(bench.merge(pull, &commit)), Ok(Merging::Merged));
    assert_eq!(
        bench.hub().log.iter().filter(|exchange| exchange.request.method == "PUT").count(),
        1
    );
}

fn a_commit_with_no_checks_is_given_time_to_get_some(bench: &Bench) {
    let ((pull, commit), began) = (opened(bench), bench.now().instant);
    assert_eq!(call!(bench.checks(&commit)), Ok(Checks::None));
    assert_eq!(call!(bench.merge(pull, &commit)), Ok(Merging::NotYet));
    assert!(bench.now().instant.since(began) >= CHECKS_GRACE);
    assert_eq!(call!(bench.checks(&commit)), Ok(Checks::None));
    assert_eq!(call!(bench.merge(pull, &commit)), Ok(Merging::Merged));
}

fn a_request_for_changes_is_heard_once_however_long_it_was_a_draft(bench: &Bench) {
    let (pull, _) = opened(bench);
    let heard = |after| -> Vec<Remark> {
        let Ok(Pull::Open(remarks)) = call!(bench.pull(pull, after)) else { panic!("not open") };
        remarks
    };
    bench
        .hub()
        .review(WRITER, pull.0, "PENDING", "Slow")
        .on_lines
        .push(("a.rs".into(), "Here".into()));
    bench.hub().review(OUTSIDER, pull.0, "CHANGES_REQUESTED", "Mine");
    bench.hub().review(WRITER, pull.0, "CHANGES_REQUESTED", "Quick");
    let [quick] = &heard(CommentId::default())[..] else { panic!("not one request") };
    bench.pass_seconds(60);
    let now = bench.now().wall;
    let mut hub = bench.hub();
    let draft = &mut hub.pull(pull.0).reviews[0];
    (draft.state, draft.submitted_at) = ("CHANGES_REQUESTED", now);
    drop(hub);
    let [slow] = &heard(quick.id)[..] else { panic!("the draft was missed") };
    assert!(slow.text.ends_with("Slow\n- a.rs: Here"), "{}", slow.text);
    assert_eq!(heard(slow.id), []);
}
