//! Whose labels start work, and whose words reach an agent.

use pinfold_core::forge::{Admission, CommentId, Forge, Pull, PullNumber};

use super::bench::{Bench, FIND};
use super::fake::{OUTSIDER, WRITER};
use super::{call, stories};

stories!(
    only_a_writers_label_starts_work,
    an_outsiders_text_counts_only_as_it_was_when_labelled,
    only_a_present_writers_command_is_a_correction,
    nothing_is_trusted_while_a_permission_cannot_be_read,
    an_edit_is_not_ruled_out_while_its_time_cannot_be_read,
);

fn only_a_writers_label_starts_work(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    bench.hub().roles.extend([("owner".into(), "admin"), ("helper".into(), "triage")]);
    for (actor, counts) in
        [("helper", false), ("owner", true), ("other[bot]", false), (WRITER, true)]
    {
        bench.hub().unlabel(actor, issue.0, FIND);
        bench.hub().label(actor, issue.0, FIND);
        let admission = call!(bench.admit(issue, FIND)).unwrap();
        assert_eq!(matches!(admission, Admission::Trusted(_)), counts, "{actor}");
    }
}

fn an_outsiders_text_counts_only_as_it_was_when_labelled(bench: &Bench) {
    let issue = bench.labelled(OUTSIDER);
    let admitted = || match call!(bench.admit(issue, FIND)).unwrap() {
        Admission::Trusted(request) => Some(request.body),
        _ => None,
    };
    let relabel = || {
        bench.pass_seconds(1);
        bench.hub().unlabel(WRITER, issue.0, FIND);
        bench.hub().label(WRITER, issue.0, FIND);
    };
    bench.hub().comment(OUTSIDER, issue.0, "A comment is no edit");
    assert_eq!(admitted().unwrap(), "A body");
    relabel();
    // In the label's own second.
    bench.hub().edit(issue.0, "Another body");
    assert_eq!(admitted(), None);
    relabel();
    assert_eq!(admitted().unwrap(), "Another body");
    bench.hub().retitle(OUTSIDER, issue.0, "Another title");
    assert_eq!(admitted(), None);
}

fn only_a_present_writers_command_is_a_correction(bench: &Bench) {
    let issue = bench.labelled(OUTSIDER);
    for (author, text) in
        [(OUTSIDER, "/pinfold Mine"), (WRITER, "Chat"), (WRITER, "/pinfold Go<!-- x -->")]
    {
        bench.hub().comment(author, issue.0, text);
    }
    let corrections = || call!(bench.corrections(issue, CommentId::default())).unwrap();
    assert_eq!(corrections().iter().map(|remark| &remark.text).collect::<Vec<_>>(), ["Go"]);
    bench.hub().roles.remove(WRITER);
    assert_eq!(corrections(), []);
}

fn nothing_is_trusted_while_a_permission_cannot_be_read(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    let pull = PullNumber(bench.hub().open_pull(WRITER, "topic", "A change", ""));
    bench.hub().comment(WRITER, issue.0, "/pinfold Go");
    bench.hub().review(WRITER, pull.0, "CHANGES_REQUESTED", "No");
    let trusted = || {
        let start = CommentId::default();
        [
            matches!(call!(bench.admit(issue, FIND)), Ok(Admission::Trusted(_))),
            call!(bench.corrections(issue, start)).is_ok_and(|all| !all.is_empty()),
            matches!(call!(bench.pull(pull, start)), Ok(Pull::Open(all)) if !all.is_empty()),
        ]
    };
    assert_eq!(trusted(), [true; 3]);
    for status in [401, 403, 404, 500] {
        bench.hub().failing = Some(("/permission", status));
        assert_eq!(trusted(), [false; 3], "{status}");
    }
    bench.hub().failing = None;
    assert_eq!(trusted(), [true; 3]);
}

fn an_edit_is_not_ruled_out_while_its_time_cannot_be_read(bench: &Bench) {
    let issue = bench.labelled(OUTSIDER);
    for status in [200, 403, 502] {
        bench.hub().failing = Some(("/graphql", status));
        assert!(call!(bench.admit(issue, FIND)).is_err(), "{status}");
    }
}
