//! Labels, lists, comments, and things that move or vanish.

use pinfold_core::forge::{Forge, IssueNumber};

use super::bench::{Bench, FIND, PLAN};
use super::fake::{BOT, OUTSIDER, WRITER};
use super::{call, stories};

stories!(
    only_missing_labels_are_created_and_another_case_is_refused,
    a_token_that_cannot_write_is_refused_at_the_start,
    a_list_has_every_page_and_no_pull_request,
    a_lagging_list_misleads_no_fresh_read,
    a_swap_survives_a_deleted_label_and_one_that_is_off_already,
    a_deleted_or_transferred_issue_is_gone,
    a_renamed_or_hidden_repository_ends_no_issue,
    a_lost_reply_makes_no_second_comment,
    a_deleted_status_is_made_again_and_a_forged_one_is_left,
    an_app_needs_no_account,
);

fn listed(bench: &Bench) -> Vec<IssueNumber> {
    call!(bench.list(&[FIND.into()])).unwrap().iter().map(|issue| issue.number).collect()
}

fn only_missing_labels_are_created_and_another_case_is_refused(bench: &Bench) {
    bench.hub().labels = (0..150).map(|n| format!("topic {n}")).chain([FIND.into()]).collect();
    call!(bench.prepare(&[FIND.into(), PLAN.into()])).unwrap();
    assert_eq!(bench.hub().labels[150..], [FIND, PLAN]);
    let error = call!(bench.prepare(&["Topic 7".into()])).unwrap_err();
    assert_eq!(error.message, "the label `Topic 7` exists twice, or in another case");
}

fn a_token_that_cannot_write_is_refused_at_the_start(bench: &Bench) {
    let refusal = || call!(bench.prepare(&[])).unwrap_err().message;
    bench.hub().roles.insert(BOT.into(), "triage");
    assert_eq!(refusal(), "the token may not write to acme/widgets");
    bench.hub().archived = true;
    assert_eq!(refusal(), "acme/widgets is archived");
}

fn a_list_has_every_page_and_no_pull_request(bench: &Bench) {
    let pull = bench.hub().open_pull(WRITER, "topic", "A change", "");
    bench.hub().label(WRITER, pull, FIND);
    let issues: Vec<IssueNumber> = (0..101).map(|_| bench.labelled(WRITER)).collect();
    assert_eq!(listed(bench), issues);
    assert_eq!(call!(bench.get(IssueNumber(pull))), Ok(None));
}

fn a_lagging_list_misleads_no_fresh_read(bench: &Bench) {
    bench.hub().list_lag_seconds = 4;
    let issue = bench.labelled(WRITER);
    assert_eq!(listed(bench), []);
    assert_eq!(call!(bench.get(issue)).unwrap().unwrap().labels, [FIND.into()].into());
    bench.pass_seconds(4);
    assert_eq!(listed(bench), [issue]);
    bench.hub().unlabel(WRITER, issue.0, FIND);
    assert_eq!(listed(bench), []);
    assert_eq!(call!(bench.get(issue)).unwrap().unwrap().labels, [].into());
}

fn a_swap_survives_a_deleted_label_and_one_that_is_off_already(bench: &Bench) {
    let (issue, odd) = (bench.labelled(WRITER), "team/a b?#é");
    assert_eq!(call!(bench.add_label(issue, odd)), Ok([FIND.into(), odd.into()].into()));
    let remove = || call!(bench.remove_label(issue, odd)).unwrap();
    assert_eq!([(); 2].map(|()| bench.statuses_of(remove)), [&[200][..], &[404, 200]]);
    // The same 404, but the label is still on.
    bench.hub().failing = Some(("/labels/", 404));
    assert!(call!(bench.remove_label(issue, FIND)).is_err());
}

fn a_deleted_or_transferred_issue_is_gone(bench: &Bench) {
    for status in [301, 410] {
        let issue = bench.labelled(WRITER);
        bench.hub().touch(issue.0).gone = Some(status);
        assert_eq!(call!(bench.get(issue)), Ok(None));
        assert!(call!(bench.add_label(issue, PLAN)).is_err());
        assert_eq!(call!(bench.remove_label(issue, FIND)), Ok(()));
    }
}

fn a_renamed_or_hidden_repository_ends_no_issue(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    bench.hub().renamed = true;
    let errors =
        [call!(bench.get(issue)).unwrap_err(), call!(bench.add_label(issue, PLAN)).unwrap_err()];
    for hint in errors.map(|error| error.detail.hint.unwrap()) {
        assert!(hint.ends_with("correct `url` or `repo` in pinfold.toml"), "{hint}");
    }
    assert!(
        bench.hub().log.iter().all(|exchange| !exchange.request.target.contains("/repositories/"))
    );
    bench.hub().failing = Some(("/repos/", 404));
    assert!(call!(bench.get(issue)).is_err() && call!(bench.remove_label(issue, FIND)).is_err());
}

fn a_lost_reply_makes_no_second_comment(bench: &Bench) {
    call!(bench.prepare(&[])).unwrap();
    let issue = bench.labelled(WRITER);
    (0..100).for_each(|_| _ = bench.hub().comment(OUTSIDER, issue.0, "Me too"));
    bench.lose.set(Some("POST"));
    assert!(call!(bench.post_status(issue, None, "first")).is_err());
    let id = call!(bench.post_status(issue, None, "second")).unwrap();
    let hub = bench.hub();
    let [ours] = &hub.issues[&issue.0].comments[100..] else { panic!("not one comment") };
    assert!(ours.id == id.0 && ours.body.ends_with("second"));
}

fn a_deleted_status_is_made_again_and_a_forged_one_is_left(bench: &Bench) {
    call!(bench.prepare(&[])).unwrap();
    let issue = bench.labelled(WRITER);
    let first = call!(bench.post_status(issue, None, "first")).unwrap();
    let forged = bench.hub().touch(issue.0).comments.remove(0).body;
    bench.hub().comment(OUTSIDER, issue.0, &forged);
    assert_ne!(call!(bench.post_status(issue, Some(first), "second")).unwrap(), first);
    let comments = &bench.hub().issues[&issue.0].comments;
    assert_eq!((comments.len(), &comments[0].body), (2, &forged));
}

fn an_app_needs_no_account(bench: &Bench) {
    bench.hub().account = "driver[bot]".into();
    assert_eq!(bench.statuses_of(|| call!(bench.prepare(&[])).unwrap()), [200, 403, 200]);
    let issue = call!(bench.create_issue("A title", "A body")).unwrap();
    let [first, second] = [(); 2].map(|()| call!(bench.post_status(issue, None, "text")).unwrap());
    assert_eq!(first, second);
    call!(bench.close(issue)).unwrap();
    assert!(bench.hub().issues[&issue.0].closed);
}
