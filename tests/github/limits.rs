//! Conditional requests, and both kinds of rate limit.

use pinfold_core::Result;
use pinfold_core::effect::concurrently;
use pinfold_core::forge::Forge;

use super::bench::{Bench, FIND, PLAN};
use super::fake::{OUTSIDER, Throttle, WRITER};
use super::{call, stories};

stories!(
    an_unchanged_read_is_free_and_a_change_is_seen_at_once,
    a_new_page_is_seen_behind_an_unchanged_one,
    a_spent_quota_silences_every_call_until_it_resets,
    the_limit_of_graphql_is_a_limit_too,
    retry_after_is_obeyed,
    a_limit_with_no_end_is_given_longer_each_time,
    a_refusal_is_no_limit,
    a_burst_of_writes_stays_under_the_secondary_limit,
);

fn pause<T>(result: Result<T>) -> Option<u64> {
    result.err().unwrap().detail.retry_after_seconds
}

fn an_unchanged_read_is_free_and_a_change_is_seen_at_once(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    let read = || (call!(bench.get(issue)).unwrap(), call!(bench.list(&[FIND.into()])).unwrap());
    let (first, quota) = (read(), bench.hub().quota);
    assert_eq!(bench.statuses_of(|| assert_eq!(read(), first)), [304, 304]);
    assert_eq!(bench.hub().quota, quota);
    bench.hub().label(WRITER, issue.0, PLAN);
    assert!(read().0.unwrap().labels.contains(PLAN));
}

fn a_new_page_is_seen_behind_an_unchanged_one(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    (0..100).for_each(|_| _ = bench.hub().comment(OUTSIDER, issue.0, "Me too"));
    let corrections = || call!(bench.corrections(issue, Default::default())).unwrap().len();
    assert_eq!(corrections(), 0);
    bench.hub().comment(WRITER, issue.0, "/pinfold Turn left");
    assert_eq!(bench.statuses_of(|| assert_eq!(corrections(), 1)), [304, 200, 200]);
}

fn a_spent_quota_silences_every_call_until_it_resets(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    bench.pass_seconds(600);
    bench.hub().quota = 1;
    let statuses = bench.statuses_of(|| {
        call!(bench.get(issue)).unwrap();
        assert_eq!(pause(call!(bench.get(issue))), Some(3001));
        bench.pass_seconds(2990);
        assert!(pause(call!(bench.add_label(issue, PLAN))).is_some());
        bench.pass_seconds(11);
        call!(bench.get(issue)).unwrap();
    });
    assert_eq!(statuses, [200, 403, 304]);
}

fn the_limit_of_graphql_is_a_limit_too(bench: &Bench) {
    let issue = bench.labelled(OUTSIDER);
    // Enough for the issue, its events and two permissions.
    bench.hub().quota = 4;
    assert_eq!(pause(call!(bench.admit(issue, FIND))), Some(3600));
    assert_eq!(bench.hub().log.last().unwrap().request.target, "/api/graphql");
}

fn throttle(bench: &Bench, seconds: i64, says_how_long: bool) {
    let until_second = bench.now().wall.as_second() + seconds;
    bench.hub().throttle = Some(Throttle { until_second, says_how_long });
}

fn retry_after_is_obeyed(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    throttle(bench, 90, true);
    let statuses = bench.statuses_of(|| {
        let all =
            bench.run(async |io| concurrently(8, (0..8).map(|_| bench.forge.get(io, issue))).await);
        assert!(all.into_iter().all(|result| pause(result) >= Some(90)));
        bench.pass_seconds(90);
        call!(bench.get(issue)).unwrap();
    });
    assert_eq!(statuses, [429, 200]);
}

fn a_limit_with_no_end_is_given_longer_each_time(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    let sit_out = || pause(call!(bench.get(issue))).inspect(|&seconds| bench.pass_seconds(seconds));
    throttle(bench, 400, false);
    assert_eq!([(); 3].map(|()| sit_out().unwrap()), [60, 120, 240]);
    call!(bench.get(issue)).unwrap();
    throttle(bench, 1, false);
    assert_eq!(sit_out(), Some(60));
}

fn a_refusal_is_no_limit(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    bench.hub().archived = true;
    assert_eq!(pause(call!(bench.add_label(issue, PLAN))), None);
    call!(bench.get(issue)).unwrap();
}

fn a_burst_of_writes_stays_under_the_secondary_limit(bench: &Bench) {
    let issue = bench.labelled(WRITER);
    let writes = bench.run(async |io| {
        concurrently(8, (0..100).map(|_| bench.forge.add_label(io, issue, PLAN))).await
    });
    assert!(writes.iter().all(Result::is_ok));
}
