//! Each line is met by a clean week, and turns on its own breach alone.

use serde_json::{Value, json};

use super::*;
use crate::director::record::{Observation, TurnFailure};
use crate::driver::ledger::{Epoch, Ledger};
use crate::driver::presence::Stop;
use crate::driver::state::{Band, Job, Stage, State};
use crate::driver::timeline::{Event, JobResult};
use crate::forge::{IssueNumber, Request};
use crate::money::Money;
use crate::round::RunId;

fn at(hour: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + hour * 3600).unwrap()
}

fn turn(key: &str, now: Timestamp, failure: &Value) -> Observation {
    let spawn = json!({
        "id": RunId::new(now, 0), "is_open": false, "usd": 0.01, "is_metered": true,
        "served_models": ["m"], "started_at": now, "finished_at": now,
    });
    let tier = json!({"kind": "capability", "value": "balanced"});
    let request = json!({
        "request_id": key, "driver_id": "d", "idempotency_key": key, "epoch": 0, "phase_attempt": 0,
        "worker_role": "planner", "model_requirement": tier, "task_contract": "t", "reason": "r",
        "expected_route_policy_revision": "v",
    });
    let receipt = json!({
        "request_id": key, "idempotency_key": key, "status": "accepted", "worker_role": "planner",
        "lineage": {"driver_id": "d", "epoch": 0, "child_spawn_id": "c", "depth": 1},
        "served_model": "m", "usd_cost": 0.01, "requested_model": tier, "route_policy_revision": "v",
    });
    let decision = json!({
        "decision_id": "", "rule": "capability_mapped", "catalog_revision": "",
        "worker_role": "planner", "phase": "PLAN", "requirement": tier,
    });
    let checkpoint = json!({
        "driver_id": "d", "epoch": 0, "last_committed_phase": "PLAN", "committed_stage_label": "l",
        "capsule_digest": "c",
    });
    let observation = json!({
        "at": now, "boundary": {"state": "PLAN", "seq": 0, "phase_attempt": 0},
        "checkpoint": checkpoint, "turn": spawn, "agreement": "agreed", "command": "yield",
        "rationale": "", "failure": failure,
        "dispatches": [{"request": request, "tier": decision, "spawn": spawn, "receipt": receipt}],
    });
    serde_json::from_value(observation).unwrap()
}

fn started(now: Timestamp, waited_ms: u64) -> Event {
    let run_id = RunId::new(now, 0);
    Event::Started { job: Job::Check, run_id, lap: 0, attempt: 1, band: Band::P0, waited_ms }
}

fn merged_issue(now: Timestamp, scheduling_model: SchedulingModel) -> Dossier {
    let (stage, band) = (Stage::Review, Band::P0);
    let request = Request { title: String::new(), body: String::new() };
    let mut ledger = Ledger::new(IssueNumber(1), request, stage, band, now);
    ledger.note(now, Event::Enqueued { stage, band, scheduling_model });
    ledger.note(now, started(now, 4_200_000));
    let (job, run_id, result) = (Job::Check, RunId::new(now, 0), JobResult::Answered);
    ledger.note(
        now,
        Event::Finished {
            job,
            run_id,
            result,
            summary: String::new(),
            usd: Money::default(),
            orphaned: Some(false),
        },
    );
    ledger.enter(State::Merged, "", now);
    let turns =
        vec![turn("a", now, &json!([TurnFailure::ResumeLoss, ""])), turn("b", now, &Value::Null)];
    Dossier { entries: ledger.outbox.clone(), ledger, turns, labels: Some([].into()) }
}

fn append(issue: &mut Dossier, event: Event) {
    issue.ledger.note(issue.ledger.last_event_at(), event);
    issue.entries.clone_from(&issue.ledger.outbox);
}

fn reopen(issue: &mut Dossier) {
    append(issue, Event::Adopted { from: Stage::Review, to: Stage::Ready });
}

struct Week {
    /// Twenty of ours, then twenty of the baseline's.
    issues: Vec<Dossier>,
    stops: Vec<Stop>,
    is_driven: bool,
    unreadable: Vec<Error>,
}

/// The lines of a clean week that have `verdict` after `change`.
fn lines_with(verdict: Verdict, change: impl FnOnce(&mut Week)) -> Vec<&'static str> {
    let cohort = |model| (0..20).map(move |index| merged_issue(at(index * 9), model));
    let issues =
        cohort(SchedulingModel::IssueController).chain(cohort(SchedulingModel::PhaseRequeue));
    let stops = vec![Stop { format: 1, epoch: Epoch(0), at: at(200) }];
    let mut week =
        Week { issues: issues.collect(), stops, is_driven: true, unreadable: Vec::new() };
    reopen(&mut week.issues[20]);
    change(&mut week);
    let config = Config::parse("", b"").unwrap();
    let bar = judge(&week.issues, &week.stops, &config, (at(300), week.is_driven), week.unreadable);
    assert_eq!(bar.verdict == Verdict::Met, bar.lines.iter().all(|it| it.verdict == Verdict::Met));
    bar.lines.iter().filter(|line| line.verdict == verdict).map(|line| line.name).collect()
}

#[test]
fn a_clean_week_meets_every_line() {
    assert_eq!(lines_with(Verdict::Met, |_| {}).len(), 13);
}

#[test]
fn each_breach_fails_its_own_line() {
    let fails =
        |name, change: fn(&mut Week)| assert_eq!(lines_with(Verdict::NotMet, change), [name]);
    fails("duplicate_dispatches", |it| {
        (0..2).for_each(|_| append(&mut it.issues[0], started(at(0), 0)))
    });
    fails("duplicate_dispatches", |it| it.issues[0].turns.push(turn("a", at(0), &Value::Null)));
    fails("ownership_theft", |it| it.issues[0].entries[0].epoch = Epoch(1));
    fails("post_stop_spawns", |it| it.stops[0].at = at(170));
    fails("incomplete_receipts", |it| it.issues[0].turns[0].dispatches[0].spawn = None);
    fails("label_desyncs", |it| it.issues[0].labels = Some([Stage::Plan].into()));
    fails("label_desyncs", |it| it.issues[0].ledger.intent = Some(Stage::Plan));
    fails("label_desyncs", |it| {
        append(&mut it.issues[0], Event::Adopted { from: Stage::Find, to: Stage::Plan })
    });
    fails("orphan_processes", |it| {
        if let Event::Finished { orphaned, .. } = &mut it.issues[0].entries[2].event {
            *orphaned = Some(true);
        }
    });
    fails("terminal_success_rate", |it| {
        it.issues[0].entries[3].event =
            Event::Entered { state: State::Closed, reason: String::new() };
    });
    fails("escaped_defect_rate", |it| it.issues[..2].iter_mut().for_each(reopen));
    fails("decision_latency_p95_seconds", |it| {
        it.issues[..3].iter_mut().for_each(|it| it.turns[0].turn.finished_at = Some(at(99)));
    });
    fails("parent_cost_p95_usd", |it| {
        it.issues[..3].iter_mut().for_each(|it| it.turns[0].turn.usd.micros = 1_000_001)
    });
    fails("worst_p0_wait_seconds", |it| append(&mut it.issues[0], started(at(0), 4_200_001)));
    fails("worst_p0_wait_seconds", |it| {
        it.issues[0].ledger.adopt(Stage::Review, at(298));
        it.issues[0].labels = None;
    });
    fails("failed_reconstructions", |it| it.issues[0].turns[1].command = None);
}

#[test]
fn what_was_not_measured_is_not_met() {
    let none_met = |change: fn(&mut Week)| assert_eq!(lines_with(Verdict::Met, change), [""; 0]);
    none_met(|it| drop(it.issues.remove(5)));
    none_met(|it| it.issues[19] = merged_issue(at(167), SchedulingModel::IssueController));
    none_met(|it| it.unreadable.push(Error::invalid("damaged")));
    let open = |change: fn(&mut Week)| lines_with(Verdict::NotEnoughData, change);
    assert_eq!(open(|it| it.stops.clear()), ["post_stop_spawns"]);
    assert_eq!(open(|it| drop(it.issues[20].entries.pop())), ["escaped_defect_rate"]);
    assert_eq!(
        open(|it| it.issues.truncate(39)),
        ["orphan_processes", "terminal_success_rate", "escaped_defect_rate"]
    );
    assert_eq!(open(|it| it.issues.iter_mut().for_each(|issue| issue.turns.clear())).len(), 4);
    let unanswered = |it: &mut Week| {
        let turns = it.issues.iter_mut().flat_map(|issue| &mut issue.turns);
        turns.for_each(|it| it.turn.served_models.clear());
    };
    assert_eq!(open(unanswered), ["decision_latency_p95_seconds", "parent_cost_p95_usd"]);
    let dragged =
        |it: &mut Week| (it.is_driven, it.issues[0].labels) = (false, Some([Stage::Plan].into()));
    assert_eq!(open(dragged), ["label_desyncs"]);
}
