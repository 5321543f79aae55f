//! What legs print.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::fixture::{PINFOLD, Sandbox, assert_has, await_child, await_readable, leg, read};

#[test]
fn both_streams_are_kept_even_if_the_leg_reopens_them() {
    let sandbox = Sandbox::new();
    let script = "echo one; echo two >/dev/stdout; echo three >&2; echo four >/dev/stderr";
    let round = sandbox.run(&[leg("a", script)], 0);

    assert_eq!(read(round.dir.join("logs/a.stdout")), "one\ntwo\n");
    assert_eq!(read(round.dir.join("logs/a.stderr")), "three\nfour\n");
    let shown = sandbox.pinfold(&["logs", "last", "a"]).exits(0);
    assert_eq!(shown.stdout + &shown.stderr, "one\ntwo\nthree\nfour\n");
    assert_has!(round.json("logs", &["b"]).exits(2).error(), {"kind": "not_found"});
}

#[test]
fn follow_shows_lines_as_they_come_and_ends_with_the_leg() {
    let sandbox = Sandbox::new();
    sandbox.submit(&[leg("a", "echo early; hold; echo late"), leg("other", "hang")]);
    let mut follow = sandbox.command(PINFOLD, &["logs", "last", "a", "--follow"]);
    let mut follow = follow.stdout(Stdio::piped()).spawn().unwrap();
    let shown = follow.stdout.take().unwrap();
    await_readable(&shown, "the first line");
    sandbox.release(1);

    assert_eq!(await_child(&mut follow), Some(0));
    let lines: Vec<String> = BufReader::new(shown).lines().map(Result::unwrap).collect();
    assert_eq!(lines, ["early", "late"]);
}

#[test]
fn a_large_log_passes_through_little_memory() {
    const LOG_BYTES: u64 = 128 << 20;
    let sandbox = Sandbox::new();
    let round = sandbox.submit(&[leg("a", &format!("yes | head -c {LOG_BYTES}; ready; hold"))]);
    sandbox.hear("a");
    for process in [sandbox.keeper("a"), round.runner()] {
        assert!(process.peak_memory_kib() << 10 < LOG_BYTES / 4);
    }
    sandbox.release(1);

    round.assert_ends("completed", "succeeded");
    let logs = format!("ulimit -d 32768; '{PINFOLD}' logs last a");
    assert_eq!(sandbox.sh(&format!("{logs} --raw | wc -c")), format!("{LOG_BYTES}\n"));
    let first = sandbox.sh(&format!("{logs} 2>complaints | head -n 1"));
    assert_eq!([first, sandbox.read("complaints")], ["y\n", ""], "a closed pipe is no error");
}
