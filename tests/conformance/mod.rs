//! The simulator's model against Linux: the same generated effects must get the same replies.
//!
//! Each suite runs in a child of the test, since it gives up privileges or reaps every child.

mod files;
mod pair;
mod processes;

use std::fmt::Debug;

use nix::sys::signal::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SigSet};
use pinfold_core::effect::{Effect, Open, Signal};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::fixture::{Sandbox, finish};
use pair::{Bend, Pair, Verdict};

const IN_CHILD: &str = "CONFORMANCE_CHILD";

/// Runs the calling test again in a process of its own, and `body` only there.
fn in_a_child(body: impl FnOnce()) {
    if std::env::var_os(IN_CHILD).is_some() {
        return body();
    }
    let (sandbox, me) = (Sandbox::new(), std::env::current_exe().unwrap());
    let test = std::thread::current();
    let name = test.name().unwrap();
    // Every thread of the child inherits the mask, so none takes a signal that is meant for `body`.
    SigSet::from_iter([SIGTERM, SIGINT, SIGHUP, SIGCHLD]).thread_block().unwrap();
    let mut child = sandbox.command(me.to_str().unwrap(), &[name, "--exact"]);
    child.env(IN_CHILD, "1").env("TMPDIR", &sandbox.root);
    child.envs(std::env::vars().filter(|(key, _)| key.starts_with("PROPTEST_")));
    assert!(finish(&mut child).exits(0).stdout.contains(" 1 passed"), "{name} did not run");
}

/// The model must agree as it is, and must be caught with each of `bends` in it.
fn conform<Op: Debug>(
    cases: u32,
    ops: &impl Strategy<Value = Vec<Op>>,
    play: impl Fn(&mut Pair, &[Op]) -> Verdict,
    bends: &[(&str, Bend)],
) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_RNG_SEED").is_none() {
        (config.cases, config.rng_seed) = (cases, RngSeed::Fixed(1));
    }
    let run = |config: Config, bend: Bend| {
        let case = |ops: Vec<Op>| play(&mut Pair::new(bend), &ops).map_err(TestCaseError::fail);
        TestRunner::new(config).run(ops, case)
    };
    run(config.clone(), |_| {}).unwrap_or_else(|failure| panic!("{failure:?}"));
    for (name, bend) in bends {
        let unshrunk = Config { max_shrink_iters: 0, ..config.clone() };
        assert!(run(unshrunk, *bend).is_err(), "a model that {name} went unnoticed");
    }
}

#[test]
fn files_links_locks_and_pipes_behave_as_on_linux() {
    in_a_child(|| {
        files::give_up_privileges();
        let bends: [(&str, Bend); 4] = [
            ("follows symlinks", |effect| {
                if let Effect::Open { how: how @ Open::Untrusted, .. } = effect {
                    *how = Open::Read;
                }
            }),
            ("always replaces", |effect| {
                if let Effect::Rename { replace, .. } = effect {
                    *replace = true;
                }
            }),
            ("takes unlink for rmdir", |effect| {
                if let Effect::Remove { dir, .. } = effect {
                    *dir = true;
                }
            }),
            ("reorders what is written", |effect| {
                if let Effect::Write { data, .. } = effect {
                    data.reverse();
                }
            }),
        ];
        conform(600, &files::ops(), files::play, &bends);
    });
}

#[test]
fn processes_and_signals_behave_as_on_linux() {
    in_a_child(|| {
        let bends: [(&str, Bend); 3] = [
            ("has no gates", |effect| {
                if let Effect::Spawn(launch) = effect {
                    launch.gate = None;
                }
            }),
            ("passes on no variable", |effect| {
                if let Effect::Spawn(launch) = effect {
                    launch.set.clear();
                }
            }),
            ("takes SIGTERM for SIGKILL", |effect| {
                if let Effect::SignalGroup { signal: signal @ Signal::Term, .. } = effect {
                    *signal = Signal::Kill;
                }
            }),
        ];
        conform(100, &processes::ops(), processes::play, &bends);
    });
}
