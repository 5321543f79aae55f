//! `pinfold probe`, on real versions of Claude Code and on scripts that stand in for it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use pinfold::os::Os;
use serde_json::{Value, json};

use crate::fixture::{PINFOLD, Sandbox, assert_has, finish, names_in};

const EVIDENCE: &str = "state/director-evidence.json";

/// Where one of the pinned versions is.
pub fn installed(variable: &str) -> String {
    format!("{}/.bin/claude", std::env::var(variable).expect("run this with tests/real-tools.sh"))
}

/// Makes `script` the `claude` that `command` finds.
pub fn stand_in(command: &mut Command, sandbox: &Sandbox, script: &str) {
    let program = sandbox.write("bin/claude", format!("#!/bin/bash\n{script}\n"));
    fs::set_permissions(program, fs::Permissions::from_mode(0o700)).unwrap();
    let path = std::env::var("PATH").unwrap();
    command.env("PATH", format!("{}:{path}", sandbox.path("bin").display()));
}

fn probe(sandbox: &Sandbox, script: &str, code: i32) -> Value {
    let mut command = sandbox.command(PINFOLD, &["probe", "--json"]);
    stand_in(&mut command, sandbox, script);
    let data = finish(&mut command).exits(code).data();
    sandbox.assert_quiet();
    assert_eq!(names_in(sandbox.home()), ["director-evidence.json", "probe.lock"]);
    data
}

fn not_passed(data: &Value) -> Vec<&str> {
    let proofs = data["proofs"].as_array().unwrap().iter();
    proofs.filter(|it| it["verdict"] != "pass").map(|it| it["proof"].as_str().unwrap()).collect()
}

fn assert_verifies(variable: &str, version: &str) {
    let sandbox = Sandbox::new();
    // The CLI notices when the path to its directory is not the real one.
    sandbox.sh("mkdir elsewhere; ln -s elsewhere state");
    let data = probe(&sandbox, &as_installed(variable), 0);
    assert_has!(data, {"agent_cli_version": version, "verified": true});
    assert_eq!((data["proofs"].as_array().unwrap().len(), not_passed(&data)), (14, vec![]));
    let stored = sandbox.read(EVIDENCE);
    let evidence: Value = stored.parse().unwrap();
    assert_has!(evidence, {"format": 1, "agent_cli_version": version, "proofs": data["proofs"]});
    assert_has!(evidence["channels"], {"tools": [], "plugins": [], "agents": [], "skills": []});
    assert!(!stored.contains('/') && !stored.contains("made-up"), "{stored}");
}

pub fn as_installed(variable: &str) -> String {
    format!("exec {} \"$@\"", installed(variable))
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn claude_2_1_358_is_verified() {
    assert_verifies("PINFOLD_TEST_CLAUDE", "2.1.358");
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn claude_2_1_239_is_verified() {
    assert_verifies("PINFOLD_TEST_CLAUDE_OLDER", "2.1.239");
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn claude_2_0_77_is_refused() {
    let data = probe(&Sandbox::new(), &as_installed("PINFOLD_TEST_CLAUDE_UNFIT"), 1);
    assert_has!(data, {"agent_cli_version": "2.0.77", "verified": false});
    assert!(data.to_string().contains("--bare"), "{data}");
}

/// It does not know two of the options. Without them it starts, lists no tool, and sends some.
#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn claude_2_0_77_is_refused_for_its_requests_even_if_it_is_made_to_start() {
    let script = format!(
        "for arg; do [[ $arg = --bare || $arg = --safe-mode ]] || kept+=(\"$arg\"); done\n\
         exec {} \"${{kept[@]}}\"",
        installed("PINFOLD_TEST_CLAUDE_UNFIT")
    );
    let sandbox = Sandbox::new();
    let data = probe(&sandbox, &script, 1);
    assert_eq!(sandbox.read(EVIDENCE).parse::<Value>().unwrap()["channels"]["tools"], json!([]));
    assert_has!(data["proofs"][7], {
        "proof": "no_ambient_tools_or_credentials",
        "detail": "it offered the model a tool",
    });
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn a_cli_whose_file_tools_reach_everywhere_fails_that_proof_alone() {
    let script = format!("{} --allowedTools Read", as_installed("PINFOLD_TEST_CLAUDE"));
    assert_eq!(not_passed(&probe(&Sandbox::new(), &script, 1)), ["worker_confinement"]);
}

#[test]
fn a_cli_that_will_not_start_is_not_verified_and_its_evidence_replaces_the_last() {
    let sandbox = Sandbox::new();
    sandbox.write(EVIDENCE, "earlier");
    let script = "[ $1 = --version ] && exec echo '1.2.3 (Claude Code)'; echo No way. >&2; exit 1";
    let data = probe(&sandbox, script, 1);
    assert_has!(data, {"agent_cli_version": "1.2.3", "verified": false});
    assert_has!(data["proofs"][0], {"verdict": "fail", "detail": "the CLI would not start: No way."});
    let path = sandbox.path(EVIDENCE).display().to_string();
    let read = Os::new().run(async |io| pinfold_core::sandbox::evidence::read(io, &path).await);
    assert_eq!(read.unwrap_err().message, "Claude Code 1.2.3 failed its probe");
}

#[test]
fn without_the_cli_the_probe_says_how_to_install_it() {
    let sandbox = Sandbox::new();
    let refused = finish(sandbox.command(PINFOLD, &["probe"]).env("PATH", sandbox.path("bin")));
    assert!(refused.exits(2).stderr.contains("npm install -g @anthropic-ai/claude-code"));
}

#[test]
fn a_widened_pipe_takes_a_long_prompt_that_nobody_reads() {
    let (written, heard) = mpsc::channel();
    thread::spawn(move || {
        written.send(Os::new().run(async |io| {
            let (_, input) = io.pipe().await?;
            io.reserve(input, 256 << 10).await;
            io.write(input, vec![b'x'; 200 << 10]).await
        }))
    });
    assert_eq!(heard.recv_timeout(Duration::from_secs(60)), Ok(Ok(())));
}
