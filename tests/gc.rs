//! Removing old runs, and nothing that is still needed.

use std::fs::{self, File};
use std::time::Duration;

use pinfold_core::effect::{Effect, Io};
use pinfold_core::round::Home;
use pinfold_core::round::gc::{Policy, collect};
use serde_json::{Value, json};

use crate::fixture::{Next, Sandbox, assert_has, files_below, leg, names_in, step};

fn gc_now(sandbox: &Sandbox) -> Value {
    sandbox.json(&["gc", "--older-than", "0"]).exits(0).data()
}

#[test]
fn a_run_goes_once_it_is_old_enough() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pinfold(&["gc"]).exits(0).stdout, "Removed 0 runs.\n");
    let [old, recent] = [(); 2].map(|()| sandbox.run(&[leg("a", "verdict")], 0));
    let mut end = old.file("end.json");
    end["finished_at"] = json!("2001-01-01T00:00:00Z");
    fs::write(old.dir.join("end.json"), end.to_string()).unwrap();
    let before = files_below(&sandbox.home());
    let said = sandbox.pinfold(&["gc", "--dry-run"]).exits(0).stdout;
    assert_eq!(said, format!("Would remove {}\nWould remove 1 run.\n", old.id));
    assert_eq!(files_below(&sandbox.home()), before);
    assert_has!(sandbox.json(&["gc", "--older-than", "9999w"]).data(), {"removed": []});
    assert_eq!(sandbox.json(&["gc", "--older-than", "7"]).error()["kind"], "invalid_input");
    assert_has!(sandbox.json(&["gc"]).exits(0).data(), {"removed": [old.id]});
    assert_eq!(names_in(sandbox.home().join("runs")), [recent.id.as_str()]);
    assert_eq!(names_in(sandbox.home().join("trash")), [""; 0]);
}

#[test]
fn what_is_still_needed_stays() {
    let sandbox = Sandbox::new();
    let abandoned = sandbox.abandoned_round("verdict");
    let kept = sandbox.run(&[leg("kept", r#"mkdir -p "$out/$(seq -s / 40)"; verdict"#)], 1);
    let newer = sandbox.run(&[leg("newer", "true")], 0);
    fs::write(newer.dir.join("job.json"), r#"{"format": 2}"#).unwrap();
    let manifest = sandbox.manifest(&[leg("owing", "true")]);
    let owing = sandbox.round(&sandbox.json(&["run", manifest, "--notify", "false"]).data());
    let live = sandbox.submit(&[leg("live", "hang")]);
    let collected = gc_now(&sandbox);
    assert_has!(collected, {"removed": [], "kept": [
        {"run_id": live.id, "reason": "not_finalized"},
        {"run_id": owing.id, "reason": "notice_owed"},
        {"run_id": kept.id, "reason": "scratch_kept"},
        {"run_id": abandoned.id, "reason": "not_finalized"},
    ]});
    assert_eq!(collected["unreadable"][0]["run_id"], newer.id);
    assert_eq!(names_in(sandbox.home().join("runs")).len(), 5);

    // An end that another program wrote says nothing of the legs.
    fs::write(live.dir.join("end.json"), r#"{"status": "x", "outcome": "failed"}"#).unwrap();
    fs::remove_dir_all(kept.scratch("kept")).unwrap();
    assert_has!(gc_now(&sandbox), {"removed": [kept.id]});
}

#[test]
fn staging_is_cleared_of_dead_submits_only() {
    let sandbox = Sandbox::new();
    let [bare, dead, slow, new] =
        ["2001", "2002", "2003", "2999"].map(|year| format!("{year}0101T000000-000000"));
    sandbox.write(&format!("state/staging/{bare}/job.json"), "");
    sandbox.write(&format!("state/staging/{new}/job.json"), "");
    sandbox.write(&format!("state/staging/{dead}/pinfold.log"), "");
    let log = File::open(sandbox.write(&format!("state/staging/{slow}/pinfold.log"), "")).unwrap();
    log.lock_shared().unwrap();
    assert_has!(gc_now(&sandbox), {"debris": [dead, bare]});
    assert_eq!(names_in(sandbox.home().join("staging")), [slow, new]);
}

#[test]
fn killed_at_any_step_it_leaves_a_run_whole_or_gone_and_the_next_finishes() {
    let sandbox = Sandbox::new();
    let round = sandbox.run(&[leg("a", "verdict")], 0);
    let whole = files_below(&round.dir);
    sandbox.sh("cp -a state/runs saved");
    let home = Home { path: sandbox.home().display().to_string() };
    let policy = Policy { older_than: Duration::ZERO, dry_run: false };
    for last_change in 0.. {
        let (mut changes, mut unsynced) = (0, false);
        let finished = step(
            async |io: &Io| collect(io, &home, policy).await.unwrap(),
            |effect| {
                match effect {
                    Effect::Rename { .. } => unsynced = true,
                    Effect::Sync(_) => unsynced = false,
                    Effect::Remove { .. } => {
                        assert!(!unsynced, "a power loss could undo the rename")
                    }
                    _ => return Next::Perform,
                }
                changes += 1;
                if changes > last_change { Next::Die } else { Next::Perform }
            },
        );
        assert!(!round.dir.exists() || files_below(&round.dir) == whole);
        gc_now(&sandbox);
        assert_eq!(files_below(&sandbox.home()), [sandbox.home().join("gc.lock")]);
        if finished.is_some() {
            assert!(last_change > whole.len());
            break;
        }
        sandbox.sh("cp -a saved/* state/runs");
    }
}
