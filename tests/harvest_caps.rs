//! A leg leaves more than a harvest may take. Nothing is cut short silently, and nothing is lost.

use std::fs::File;

use pinfold_core::effect::Effect;

use crate::fixture::{Next, PINFOLD, Round, Sandbox, Victim, assert_has, files_below, finish, leg};

const MAX_BYTES: u64 = 256 << 20;

/// The excess goes into `bulk`, which sorts before the verdict, beside a link to the victim.
fn script(fill: &str) -> String {
    format!(
        r#"set -e; verdict; cd "$out"; ln -s "$SANDBOX/victim" link; mkdir bulk; cd bulk; {fill}"#
    )
}

#[track_caller]
fn assert_stopped_at(round: &Round, victim: &Victim, cap: &str) {
    victim.assert_intact_with_verdict_of(round, "a");
    let record = round.record("a");
    assert_has!(record, {"status": "succeeded", "harvest_state": "harvest_failed"});
    assert_has!(record["harvest_detail"], {"error": format!("the leg left more than {cap}")});
    assert_has!(record["scratch_left"], {"path": round.scratch("a")});
    assert_has!(round.file("round.json"), {"round_state": "complete", "result": "partial"});
}

#[test]
fn one_file_too_many() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let round = sandbox.run(&[leg("a", &script("touch $(seq 1024)"))], 1);

    assert_stopped_at(&round, &victim, "1024 files");
    assert_eq!(round.artifacts().len(), 1024);
    assert_eq!(files_below(&round.scratch("a").join("bulk")).len(), 1024);
}

#[test]
fn exactly_as_many_files_and_as_deep_as_allowed() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let fill = format!("touch $(seq 1022); mkdir -p {0}; touch {0}/bottom", "d/".repeat(31));
    let round = sandbox.run(&[leg("a", &script(&fill))], 0);

    victim.assert_intact_with_verdict_of(&round, "a");
    assert_has!(round.record("a"), {"harvest_state": "harvested-1024", "scratch_left": null});
}

#[test]
fn too_many_bytes() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let round = sandbox.run(&[leg("a", &script("truncate -s 256M big"))], 1);

    assert_stopped_at(&round, &victim, &format!("{MAX_BYTES} bytes"));
    assert_eq!(round.artifacts(), ["a/verdict.md"], "a truncated copy was kept");
    assert_eq!(round.scratch("a").join("bulk/big").metadata().unwrap().len(), MAX_BYTES);
}

#[test]
fn a_file_that_grows_as_fast_as_it_is_copied() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let round = sandbox.abandoned_round(&script("touch growing"));
    let growing =
        File::options().write(true).open(round.scratch("a").join("bulk/growing")).unwrap();
    let mut size = 0;
    round.finalize_stepwise(|effect| {
        if let Effect::Copy { max, .. } = effect {
            size += max;
            assert!(size < 2 * MAX_BYTES, "the copy does not stop");
            growing.set_len(size).unwrap();
        }
        Next::Perform
    });

    assert_stopped_at(&round, &victim, &format!("{MAX_BYTES} bytes"));
    assert_eq!(round.artifacts(), ["a/verdict.md"]);
}

#[test]
fn too_deep() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let deep = "d/".repeat(32);
    let round = sandbox.run(&[leg("a", &script(&format!("mkdir -p {deep}; touch {deep}x")))], 1);

    assert_stopped_at(&round, &victim, "32 nested directories");
    assert!(round.scratch("a").join(format!("bulk/{deep}x")).exists());
}

#[test]
fn too_many_entries() {
    let sandbox = Sandbox::new();
    let victim = Victim::new(&sandbox);
    let round = sandbox.run(&[leg("a", &script("seq 16384 | xargs touch"))], 1);

    assert_stopped_at(&round, &victim, "16384 directory entries");
}

#[test]
fn many_files_are_harvested_with_few_descriptors() {
    let sandbox = Sandbox::new();
    let briefs = ["a.sh", "b.sh", "c.sh", "d.sh"];
    for brief in briefs {
        sandbox.write(brief, r#"cd "$LIONAGI_LEG_ARTIFACTS"; touch $(seq 200)"#);
    }
    let script =
        format!(r#"ulimit -n 256; exec "$0" new {} --model sh --run --json"#, briefs.join(" "));
    let data = finish(&mut sandbox.command("sh", &["-c", &script, PINFOLD])).exits(0).data();
    assert_eq!(sandbox.round(&data).artifacts().len(), 800);
}
