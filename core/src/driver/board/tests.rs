use super::*;

/// How many looks follow from a list in which a failing issue has `revision`.
fn looks_after(hold: Duration, revision: &str) -> usize {
    let (number, mut board) = (IssueNumber(1), Board::default());
    let error = Error::unavailable("broken");
    let standing = Standing::Troubled { error, failures: 5, hold, on_record: true };
    board.take_outcome(number, Outcome { standing, seen: None, spend: None }, Epoch(1), Instant(0));
    for revision in ["broken", revision] {
        let (title, labels, revision) = (String::new(), [].into(), revision.to_owned());
        board.take_list(
            vec![Issue { number, open: true, title, labels, comments: 0, revision }],
            Instant(1),
        );
    }
    board.call_looks(Instant(1), true).len()
}

#[test]
fn a_failing_issue_is_tried_again_as_soon_as_it_changes_unless_a_write_is_in_doubt() {
    assert_eq!(looks_after(Duration::ZERO, "mended"), 1);
    assert_eq!(looks_after(Duration::ZERO, "broken"), 0);
    assert_eq!(looks_after(Duration::from_secs(30), "mended"), 0);
}

#[test]
fn an_error_is_told_only_if_it_is_news() {
    let error = Error::unavailable("it is down");
    let troubled = |failures, on_record| Standing::Troubled {
        error: error.clone(),
        failures,
        hold: Duration::ZERO,
        on_record,
    };
    let (parked, damaged) = (FAILURES_BEFORE_PARKING, Standing::Damaged(error.clone()));
    for turns in [
        // The timeline tells of these.
        [(troubled(parked - 1, true), false), (troubled(parked, true), false)],
        [(troubled(1, false), true), (troubled(1, false), true)],
        // An earlier driver parked the issue, and the timeline has nothing to add.
        [(troubled(parked, true), true), (troubled(parked, true), false)],
        [(damaged.clone(), true), (damaged, false)],
    ] {
        let mut board = Board::default();
        for (standing, is_news) in turns {
            let outcome = Outcome { standing: standing.clone(), seen: None, spend: None };
            let told = board.take_outcome(IssueNumber(1), outcome, Epoch(1), Instant(0));
            assert_eq!(told.is_some(), is_news, "{standing:?}");
        }
    }
}

const LOOK_IN: Duration = Duration::from_secs(5);
const MUCH_LATER: Instant = Instant(1 << 40);

fn park(board: &mut Board, number: IssueNumber, now: Instant) {
    let standing = Standing::Waiting { for_person: true, look_in: Some(LOOK_IN) };
    board.take_outcome(number, Outcome { standing, seen: None, spend: None }, Epoch(1), now);
}

fn with_parked(count: u64) -> Board {
    let mut board = Board::default();
    (1..=count).for_each(|number| park(&mut board, IssueNumber(number), Instant(0)));
    board
}

#[test]
fn a_new_issue_is_read_before_any_number_of_parked_ones() {
    let mut board = with_parked(100);
    board.watch(IssueNumber(101), MUCH_LATER);
    let calls = board.call_looks(MUCH_LATER, true);
    assert!(calls.iter().any(|call| call.number == IssueNumber(101)));
}

/// The issues that are looked at in the second of two spans, if every look takes a second.
fn looks_in(span_seconds: u64, parked: u64) -> Vec<IssueNumber> {
    let (mut board, mut looks) = (with_parked(parked), Vec::new());
    for second in 0..2 * span_seconds {
        for Call { number, .. } in board.call_looks(Instant(second * 1000), true) {
            park(&mut board, number, Instant((second + 1) * 1000));
            looks.extend((second >= span_seconds).then_some(number));
        }
    }
    looks
}

#[test]
fn every_parked_issue_is_looked_at_and_more_of_them_make_no_more_looks() {
    for parked in [20, 100, 400] {
        let looks = looks_in(120, parked);
        assert!(looks.len() <= 120 * 4 + LOOKS_AT_ONCE, "{} of {parked}", looks.len());
        assert_eq!(std::collections::BTreeSet::from_iter(looks).len() as u64, parked);
    }
}

#[test]
fn parked_issues_do_not_keep_a_driver_from_becoming_idle() {
    let mut board = with_parked(100);
    assert!(board.call_looks(MUCH_LATER, false).is_empty());
    assert!(board.is_at_rest(false, MUCH_LATER));
    board.look_at_waiting(MUCH_LATER);
    assert!(!board.is_at_rest(false, MUCH_LATER));
    assert_eq!(board.call_looks(MUCH_LATER, false).len(), LOOKS_AT_ONCE);
}
