//! A driver that is killed, stopped, doubled, left idle or given a damaged ledger.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::{AUTO, FIND, Pipeline, READY, assert_says};
use crate::fixture::{Signal, await_readable, files_below, finish, read, start};

/// Every job holds its worktree's lock, and so does a child that it leaves behind. The last review
/// outlasts every kill, so each of them finds the driver with work to do.
const CONTENDING: &str = r#"
    exec 9>"$SANDBOX/lock-$PINFOLD_ISSUE"
    flock --nonblock --conflict-exit-code 77 9
    [ $? != 77 ] || echo "$PINFOLD_ISSUE $PINFOLD_PHASE" >>"$SANDBOX/second-writers"
    escape
    echo "life ${LIFE:-}" >"$SANDBOX/events"
    review() {
        if [ "$PINFOLD_LAP" = 0 ]; then reject "Not yet."; return; fi
        if [ "$PINFOLD_ISSUE" = 6 ] && [ -n "${LIFE:-}" ]; then hang; fi
        approve
    }"#;

#[test]
fn six_issues_merge_with_one_lap_each_though_the_driver_is_killed_thirty_times() {
    let seed = std::env::var("PINFOLD_TEST_SEED").unwrap_or_default();
    let pipeline = Pipeline::new(
        "merge = 'auto'\n[phase.implement]\ncap = 2\n[phase.review]\ncap = 2",
        CONTENDING,
    );
    pipeline.write("second-writers", "");
    (0..6).for_each(|_| pipeline.file(&[FIND]));
    for life in 0..30 {
        let [early, delay_ms, ..] = *blake3::hash(format!("{seed} {life}").as_bytes()).as_bytes();
        let driver = start(pipeline.cli(&["drive"]).env("LIFE", life.to_string()));
        // One kill in four is aimed at recovery, and the others at the work that follows it.
        if early % 4 > 0 {
            pipeline.hear(&format!("life {life}"));
        }
        std::thread::sleep(Duration::from_millis(delay_ms.into()));
        assert!(driver.process().is_alive(), "{:?}", driver.finish());
        driver.process().signal(Signal::KILL);
        driver.finish();
    }
    pipeline.drive_to(&["MERGED"; 6]);
    assert_eq!(pipeline.column("laps"), [1; 6]);
    assert_eq!(pipeline.read("second-writers"), "");
    let results: Vec<String> = (1..=6).flat_map(|issue| pipeline.results(issue)).collect();
    let count = |wanted: &str| results.iter().filter(|&result| result == wanted).count();
    println!("{} of {} jobs were cut short", count("cut_short"), results.len());
    assert!(count("cut_short") > 0, "no kill met a running job");
    assert_eq!(count("failed"), 0, "a kill cost an attempt");
    for issue in 1..=6 {
        assert_eq!(pipeline.read(&format!("repo/work-{issue}")), "implement 0\nimplement 1\n");
        assert!(!pipeline.worktree(issue).exists());
    }
    assert_eq!(pipeline.in_repo("git fsck --no-dangling; git branch; git diff HEAD"), "* main\n");
}

#[test]
fn a_phase_cut_short_is_run_again_from_a_clean_worktree_at_no_attempt() {
    let story = "implement() { change; if once; then escape; ready; hang; fi; }";
    let pipeline = Pipeline::new("merge = 'auto'\nmax_attempts = 1", story);
    pipeline.file(&[READY]);
    let driver = pipeline.start();
    pipeline.hear("implement");
    driver.process().kill();
    // With no next driver to do it.
    pipeline.witnessed().iter().for_each(|process| process.await_exit());
    pipeline.drive_to(&["MERGED"]);
    assert_eq!(pipeline.results(1)[..2], ["cut_short", "answered"]);
    assert_eq!(pipeline.read("repo/work-1"), "implement 0\n");
}

#[test]
fn a_phase_that_finished_unseen_is_not_run_again() {
    let pipeline = Pipeline::new(AUTO, "implement() { ready; hold; change; }");
    pipeline.file(&[READY]);
    let driver = pipeline.start();
    pipeline.hear("implement");
    driver.process().signal(Signal::STOP);
    pipeline.release(1);
    pipeline.keeper("implement").await_exit();
    driver.process().kill();
    pipeline.drive_to(&["MERGED"]);
    assert_eq!(pipeline.phases_of(1), "implement check review");
}

#[test]
fn a_second_driver_is_refused_and_sigterm_lets_the_running_job_finish() {
    let pipeline = Pipeline::new(AUTO, "implement() { ready; hold; change; }");
    pipeline.file(&[READY]);
    let driver = start(&mut pipeline.cli(&["drive"]));
    pipeline.hear("implement");
    driver.process().signal(Signal::TERM);
    let second = finish(&mut pipeline.cli(&["drive", "--json"])).exits(2);
    assert_eq!(second.error()["kind"], "conflict");
    pipeline.release(1);
    pipeline.finish_at(driver, &["REVIEW"]);
    assert_eq!(pipeline.phases_of(1), "implement");
    pipeline.drive_to(&["MERGED"]);
    assert_eq!(pipeline.phases_of(1), "implement check review");
}

#[test]
fn a_damaged_ledger_stops_one_issue_and_is_left_as_it_is() {
    let pipeline = Pipeline::new("", "");
    (0..2).for_each(|_| pipeline.file(&[READY]));
    pipeline.drive_to(&["PARKED"; 2]);
    let (path, whole) = (pipeline.ledger_path(1), read(pipeline.ledger_path(1)));
    fs::write(&path, &whole[..100]).unwrap();
    pipeline.configure(AUTO);
    let finished = pipeline.start().finish().exits(1);
    assert_says(&(finished.stdout + &finished.stderr), &format!("{}, is damaged", path.display()));
    assert_eq!(read(&path), whole[..100]);
    assert_eq!(pipeline.ledger(2)["state"], "MERGED");
    fs::write(&path, whole).unwrap();
    pipeline.drive_to(&["MERGED"; 2]);
}

#[test]
fn an_idle_driver_writes_nothing() {
    let pipeline = Pipeline::new("", "");
    ["pinfold-hitl", READY].iter().for_each(|label| pipeline.file(&[label]));
    pipeline.drive_to(&["HITL_WAIT", "PARKED"]);
    // Each poll reads the settings.
    let reads = inotify::init(CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&reads, pipeline.path("repo/pinfold.toml"), WatchFlags::CLOSE_NOWRITE)
        .unwrap();
    let files_after = |polls: usize| {
        for _ in 0..polls {
            await_readable(&reads, "a poll");
            rustix::io::read(&reads, &mut [0; 4096]).unwrap();
        }
        let files = [pipeline.home(), pipeline.path("repo")].map(|dir| files_below(&dir)).concat();
        let stamp = |meta: fs::Metadata| (meta.ino(), meta.ctime(), meta.ctime_nsec());
        files.into_iter().map(|file| (file.metadata().map(stamp).ok(), file)).collect::<Vec<_>>()
    };
    let driver = start(&mut pipeline.cli(&["drive"]));
    let before = files_after(4);
    // Long enough for the parked change to be looked at again.
    let after = files_after(6);
    let written: Vec<_> = after.iter().filter(|file| !before.contains(file)).collect();
    assert!(written.is_empty(), "{written:?}");
    assert_eq!(after.len(), before.len());
    driver.process().signal(Signal::TERM);
    pipeline.finish_at(driver, &["HITL_WAIT", "PARKED"]);
}
