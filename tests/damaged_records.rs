//! Someone else writes in a run's directory. Readers say what they could not read, and no more.

use std::fs;

use crate::fixture::{Sandbox, assert_has, leg};

#[test]
fn a_foreign_end_stands_and_the_facts_still_arrive() {
    let foreign = r#"{"status": "lost", "outcome": "indeterminate"}"#;
    for (end, status) in [(foreign, "lost"), ("not json", "unknown")] {
        let sandbox = Sandbox::new();
        let round = sandbox.submit(&[leg("a", "ready; hold; verdict")]);
        sandbox.hear("a");
        fs::write(round.dir.join("end.json"), end).unwrap();

        let early = round.json("output", &[]).data();
        assert_has!(early, {"terminal": true, "status": status});
        assert_has!(early["round"]["value"]["summary"], {"round_state": "pending_harvest"});
        sandbox.release(1);
        round.json("wait", &[]).exits(1);

        let late = round.json("output", &[]).data();
        assert_has!(late, {"outcome": "indeterminate", "artifacts": ["a/verdict.md"]});
        assert_has!(late["round"]["value"]["summary"], {"result": "completed"});
        assert_eq!(fs::read_to_string(round.dir.join("end.json")).unwrap(), end);
        sandbox.assert_quiet();
        assert_eq!(sandbox.read("notices").lines().count(), 1);
    }
}

/// Commands that spoil `$file`, and the reason that a reader must give.
const DAMAGE: [(&str, &str); 4] = [
    (r#"truncate -s 20 "$file""#, "malformed"),
    (r#"echo '[]' >"$file""#, "malformed"),
    (r#"rm "$file""#, "not_found"),
    (r#"mkdir "$file""#, "unreadable"),
];

#[test]
fn a_damaged_leg_record_spoils_no_other() {
    let sandbox = Sandbox::new();
    let round = sandbox.run(&[leg("a", "verdict"), leg("b", "verdict")], 0);
    for (damage, reason) in DAMAGE {
        sandbox.sh(&format!("file='{}/legs/a.json'; {damage}", round.dir.display()));

        let output = round.json("output", &[]).data();
        assert_has!(output, {"artifacts": ["b/verdict.md"], "artifacts_state": "unreadable"});
        let records = &output["round"]["value"]["leg_records"];
        assert_has!(records[0], {
            "label": "a", "available": false, "value": null, "reason_code": reason,
        });
        assert_has!(records[1], {"label": "b", "available": true, "value": round.record("b")});
        let shown = sandbox.pinfold(&["output", "last"]).stdout;
        let state = if reason == "not_found" { "no record" } else { "unreadable" };
        assert!(shown.contains(&format!("\na    {state}")), "{shown}");
    }
}

#[test]
fn a_damaged_summary_hides_neither_the_outcome_nor_the_files() {
    let sandbox = Sandbox::new();
    let round = sandbox.run(&[leg("a", "verdict")], 0);
    for (damage, reason) in DAMAGE {
        sandbox.sh(&format!("file='{}/round.json'; {damage}", round.dir.display()));

        let output = round.json("output", &[]).data();
        assert_has!(output, {"outcome": "succeeded", "artifacts": ["a/verdict.md"]});
        assert_has!(output["round"], {"available": false, "value": null, "reason_code": reason});
    }
}

#[test]
fn reap_rebuilds_a_damaged_summary() {
    let sandbox = Sandbox::new();
    let round = sandbox.run(&[leg("a", "verdict")], 0);
    let summary = round.file("round.json");
    fs::write(round.dir.join("round.json"), "{").unwrap();

    sandbox.json(&["reap"]).exits(0);
    assert_eq!(round.file("round.json"), summary);
    assert_eq!(round.artifacts(), ["a/verdict.md"]);
}

#[test]
fn one_damaged_run_does_not_hide_the_others() {
    let sandbox = Sandbox::new();
    let [damaged, sound] = [(); 2].map(|()| sandbox.run(&[leg("a", "true")], 0));
    fs::write(damaged.dir.join("job.json"), "{").unwrap();

    assert_has!(damaged.json("status", &[]).exits(2).error(), {"kind": "unavailable"});
    let list = sandbox.json(&["list"]).data().to_string();
    assert!(list.contains(&sound.id) && list.contains(&damaged.id), "{list}");
}
