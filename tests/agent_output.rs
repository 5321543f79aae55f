//! What people see of an agent leg. A script that prints frames stands in for the CLI.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::fixture::{Finished, PINFOLD, Sandbox, assert_has, finish};

/// Runs one leg, `a`, whose `claude` prints `frames` and goes on to `then`.
fn run(sandbox: &Sandbox, frames: &[Value], then: &str) -> Finished {
    sandbox.write("frames", frames.iter().map(|frame| format!("{frame}\n")).collect::<String>());
    let prelude = include_str!("fixture/prelude.sh");
    let program =
        sandbox.write("bin/claude", format!("#!/bin/sh\n{prelude}\ncat frames\n{then}\n"));
    fs::set_permissions(program, Permissions::from_mode(0o755)).unwrap();
    sandbox.write("a.md", "Work.");
    let mut command =
        sandbox.command(PINFOLD, &["new", "a.md", "--model=claude", "--run", "--json"]);
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    finish(command.env("PATH", path))
}

fn reply(block: &Value) -> Value {
    json!({"type": "assistant", "message": {"model": "big", "content": [block]}})
}

#[test]
fn the_summary_and_the_log_tell_what_happened_in_inert_text() {
    let sandbox = Sandbox::new();
    let input = json!({"command": "make\u{7}"});
    let frames = [
        reply(&json!({"type": "tool_use", "id": "t", "name": "Bash", "input": input})),
        json!({"type": "system", "subtype": "permission_denied", "tool_use_id": "t", "message": "no"}),
        reply(&json!({"type": "text", "text": "I could\nnot\u{7}."})),
        json!({"type": "result", "is_error": true, "result": "Slow down", "api_error_status": 429,
               "total_cost_usd": 1.5, "modelUsage": {"big": {"inputTokens": 40, "outputTokens": 2}}}),
    ];
    run(&sandbox, &frames, "echo stray").exits(1);
    let summary = sandbox.pinfold(&["output", "last"]).stdout;
    insta::assert_snapshot!(summary.split("\n\n").nth(1).unwrap(), @r"
    a: big, 42 tokens, $1.50
      error: Slow down
      fix: retry once the limit resets, or lower --max-concurrent
      denied: Bash: make\u{7}
      1 tool call denied; a profile's `args` can allow more
      | I could
      | not\u{7}.
    ");
    insta::assert_snapshot!(sandbox.pinfold(&["logs", "last", "a", "--follow"]).stdout, @r"
    > Bash: make\u{7}
    ! denied: no
    I could
    not\u{7}.
    = failed: Slow down
    stray
    ");
    let raw = sandbox.pinfold(&["logs", "last", "a", "--raw"]).stdout;
    assert_eq!(raw, sandbox.read("frames") + "stray\n");
}

#[test]
fn a_cli_that_hangs_after_a_long_answer_succeeds_and_the_log_has_all_of_it() {
    let (sandbox, answer) = (Sandbox::new(), "word ".repeat(20_000));
    let frames = [
        reply(&json!({"type": "text", "text": answer})),
        json!({"type": "result", "is_error": false, "result": answer}),
    ];
    let record = sandbox.round(&run(&sandbox, &frames, "escape; hang").exits(0).data()).record("a");
    assert_has!(record, {"status": "succeeded", "reason": null, "signal": 15});
    assert_has!(record["report"], {"answer": answer[..16 << 10], "answer_truncated": true});
    assert!(sandbox.pinfold(&["logs", "last", "a"]).stdout.starts_with(&answer));
    sandbox.assert_quiet();
}

#[test]
fn the_keepers_memory_does_not_grow_with_an_endless_frame() {
    let sandbox = Sandbox::new();
    let flood = "head -c 100000000 /dev/zero; grep VmHWM /proc/$PPID/status >peak";
    run(&sandbox, &[], flood).exits(1);
    let peak_kib: u64 = sandbox.read("peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(peak_kib < 50_000, "{peak_kib} KiB");
}
