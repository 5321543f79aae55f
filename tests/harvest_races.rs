//! The scratch changes, or the harvester dies, between two exact steps of a harvest.

use std::fs;

use pinfold_core::effect::{Effect, Open};
use rustix::fs::inotify;
use serde_json::json;

use crate::fixture::{Next, Sandbox, Victim, assert_has, await_readable, leg, names_in};

/// Leaves `bait` in a scratch, and runs `swap` there just before the first effect that `moment`
/// accepts. Gives the harvested paths with their contents, apart from the verdict, and the skips.
#[track_caller]
fn race(bait: &str, mut moment: impl FnMut(&Effect) -> bool, swap: &str) -> serde_json::Value {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let round = sandbox.abandoned_round(&format!("verdict; cd \"$out\"; {bait}"));
    let mut swap = Some(format!("cd '{}'; {swap}", round.scratch("a").display()));
    round.finalize_stepwise(|effect| {
        if let Some(swap) = swap.take_if(|_| moment(effect)) {
            sandbox.sh(&swap);
        }
        Next::Perform
    });

    assert_eq!(swap, None, "the moment never came");
    victim.assert_intact_with_verdict_of(&round, "a");
    assert!(names_in(sandbox.path("trees/a")).is_empty());
    let mut files = round.artifacts();
    files.retain(|path| path != "a/verdict.md");
    let files: Vec<_> = files.iter().map(|path| json!([path, round.artifact(path)])).collect();
    json!({"files": files, "skipped": round.record("a")["harvest_detail"]["skipped"]})
}

fn opens_bait(effect: &Effect) -> bool {
    matches!(effect, Effect::Open { path, how: Open::Untrusted, .. } if path == "bait")
}

/// Accepts the effect that follows the first one that `earlier` accepts.
fn just_after(earlier: impl Fn(&Effect) -> bool) -> impl FnMut(&Effect) -> bool {
    let mut seen = false;
    move |effect| std::mem::replace(&mut seen, earlier(effect))
}

#[test]
fn a_file_is_swapped_between_check_and_open() {
    for replacement in [
        r#"ln -s "$SANDBOX/victim/secret" new"#,
        r#"ln "$SANDBOX/victim/secret" new"#,
        r#"cp "$SANDBOX/victim/secret" new"#,
        "mkfifo new",
    ] {
        let outcome = race("touch bait", opens_bait, &format!("{replacement}; mv -f new bait"));
        let skipped = json!([{"path": "bait", "reason": "skipped_swapped"}]);
        assert_eq!(outcome, json!({"files": [], "skipped": skipped}), "{replacement}");
    }
}

#[test]
fn a_file_gains_a_second_name_between_check_and_open() {
    let outcome = race("touch bait", opens_bait, r#"ln bait "$SANDBOX/elsewhere""#);
    assert_has!(outcome, {"files": [], "skipped": [{"path": "bait", "reason": "skipped_hardlink"}]});
}

#[test]
fn a_directory_is_swapped_between_check_and_open() {
    let outcome = race("mkdir bait", opens_bait, r#"rmdir bait; ln -s "$SANDBOX/victim" bait"#);
    assert_has!(outcome, {"files": [], "skipped": [{"path": "bait", "reason": "skipped_swapped"}]});
}

#[test]
fn a_directory_that_is_swapped_once_open_is_still_the_one_that_is_read() {
    let swap = r#"mv bait "$SANDBOX/moved"; ln -s "$SANDBOX/victim" bait"#;
    let outcome = race("mkdir bait; echo mine >bait/secret", just_after(opens_bait), swap);
    assert_has!(outcome, {"files": [["a/bait/secret", "mine\n"]], "skipped": []});
}

#[test]
fn a_directory_is_swapped_while_it_is_being_removed() {
    let unlinks_its_file =
        |effect: &Effect| matches!(effect, Effect::Remove { path, .. } if path == "secret");
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let round = sandbox.abandoned_round(r#"verdict; cd "$out"; mkdir bait; touch bait/secret"#);
    let bait = round.scratch("a").join("bait");
    round.finalize_stepwise(|effect| {
        if unlinks_its_file(effect) {
            fs::rename(&bait, sandbox.path("moved")).unwrap();
            std::os::unix::fs::symlink(&victim.dir, &bait).unwrap();
        }
        Next::Perform
    });

    assert!(names_in(sandbox.path("moved")).is_empty());
    victim.assert_intact_with_verdict_of(&round, "a");
    assert_has!(round.record("a")["scratch_left"], {"path": round.scratch("a")});
}

fn changes_the_disk(effect: &Effect) -> bool {
    matches!(
        effect,
        Effect::Open { how: Open::Create { .. }, .. }
            | Effect::Write { .. }
            | Effect::Copy { .. }
            | Effect::MakeDir { .. }
            | Effect::Rename { .. }
            | Effect::Remove { .. }
    )
}

#[test]
fn the_harvester_dies_before_each_of_its_writes_in_turn() {
    let script = r#"verdict; cd "$out"; mkdir d; echo deep >d/f; ln -s "$SANDBOX/victim" link"#;
    for writes_allowed in 0.. {
        let sandbox = Sandbox::new();
        let victim = Victim::new(&sandbox);
        let round = sandbox.abandoned_round(script);
        let mut writes = 0;
        let finished = round.finalize_stepwise(|effect| {
            writes += usize::from(changes_the_disk(effect));
            if writes > writes_allowed { Next::Die } else { Next::Perform }
        });

        round.json("wait", &[]).exits(1);
        victim.assert_intact_with_verdict_of(&round, "a");
        assert_has!(round.record("a"), {"status": "succeeded", "harvest_state": "harvested-2"});
        assert_eq!(round.artifact("a/d/f"), "deep\n");
        assert!(names_in(sandbox.path("trees/a")).is_empty(), "after {writes_allowed} writes");
        if finished {
            assert!(writes_allowed > 20, "a harvest has more steps than that");
            break;
        }
    }
}

#[test]
fn a_real_runner_is_sigkilled_as_its_first_copy_appears() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let script = r#"verdict; cd "$out"; ln -s "$SANDBOX/victim" link
                    for n in $(seq 300); do echo "$n" >"$n"; done; hold"#;
    let round = sandbox.submit(&[leg("a", script)]);
    let (runner, watch) = (round.runner(), inotify::init(inotify::CreateFlags::CLOEXEC).unwrap());
    inotify::add_watch(&watch, round.dir.join("artifacts"), inotify::WatchFlags::CREATE).unwrap();
    sandbox.release(1);
    await_readable(&watch, "the harvest to begin");
    runner.kill();

    round.json("wait", &[]).exits(0);
    sandbox.assert_quiet();
    victim.assert_intact_with_verdict_of(&round, "a");
    for n in 1..=300 {
        assert_eq!(round.artifact(&format!("a/{n}")), format!("{n}\n"));
    }
    assert!(names_in(sandbox.path("trees/a")).is_empty());
}
