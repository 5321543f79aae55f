//! Rounds over MCP.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::fixture::{Mcp, PINFOLD, Sandbox, assert_has, finish, leg, repository};

#[test]
fn the_tools_have_closed_and_described_schemas() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let tools = mcp.ask("tools/list", &json!({}))["result"]["tools"].take();
    let manual = crate::fixture::read(repository().join("docs/mcp.md"));
    assert_eq!(tools.as_array().unwrap().len(), 8);
    for tool in tools.as_array().unwrap() {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        assert!(manual.contains(&format!("| `{name}` |")), "{name} is not in the manual");
        assert_has!(schema, {"type": "object", "additionalProperties": false});
        for property in schema["properties"].as_object().unwrap().values() {
            assert!(property["description"].is_string() && !property["type"].is_null(), "{tool}");
        }
        let error = mcp.error(name, &json!({"colour": 1}));
        assert_eq!(
            (&error["kind"], &error["detail"]["key"]),
            (&json!("invalid_input"), &json!("colour"))
        );
    }
    assert_eq!(mcp.ask("tools/call", &json!({"name": "job_hunt"}))["error"]["code"], -32602);
}

#[test]
fn a_bad_argument_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    for (tool, arguments, name) in [
        ("job_status", json!({}), "run_id"),
        ("job_status", json!({"run_id": 7}), "run_id"),
        ("job_wait", json!({"run_id": "last", "timeout_seconds": 601}), "timeout_seconds"),
        ("job_wait", json!({"run_id": "last", "timeout_seconds": -1}), "timeout_seconds"),
        ("job_list", json!({"limit": 65}), "limit"),
        ("job_artifact", json!({"run_id": "last", "path": "a/b", "max_bytes": 0}), "max_bytes"),
        ("manifest_submit", json!({"manifest": "m", "max_concurrent": 0}), "max_concurrent"),
        ("job_list", json!({"x".repeat(1 << 20): 0}), "xxx"),
    ] {
        let error = mcp.error(tool, &arguments);
        assert_eq!(error["kind"], "invalid_input");
        assert!(error["message"].as_str().unwrap().contains(name), "{error}");
    }
}

#[test]
fn tools_and_commands_give_the_same_data_and_errors() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let manifest = sandbox.manifest(&[leg("a", "verdict"), leg("b", "echo why >&2; exit 3")]);
    let pace = json!({"manifest": manifest, "max_concurrent": 1, "stagger_seconds": 0.01});
    let round = sandbox.round(&mcp.data("manifest_submit", &pace));
    assert_has!(round.file("plan.json"), {"max_concurrent": 1, "stagger_ms": 10});
    let run = json!({"run_id": round.id});
    assert_has!(mcp.data("job_wait", &run), {"status": "partial", "timed_out": false});
    assert_eq!(mcp.data("job_status", &run), round.json("status", &[]).data());
    assert_eq!(mcp.data("job_output", &run), round.json("output", &[]).data());
    assert_eq!(mcp.data("job_list", &json!({})), sandbox.json(&["list"]).data());
    let logs = mcp.data("job_logs", &json!({"run_id": "last", "label": "b"}));
    assert_eq!(logs, round.json("logs", &["b"]).data());
    let missing = mcp.error("job_status", &json!({"run_id": "nope"}));
    assert_eq!(missing, sandbox.json(&["status", "nope"]).error());
    let refused = mcp.error("manifest_submit", &json!({"manifest": "absent.yaml"}));
    assert_eq!(refused, sandbox.json(&["submit", "absent.yaml"]).error());
}

#[test]
fn a_wait_reports_progress_while_other_calls_go_on() {
    let sandbox = Sandbox::new();
    let round = sandbox.submit(&[leg("a", "hold"), leg("b", "verdict; ready; hang")]);
    let (mut mcp, run) = (sandbox.mcp(), json!({"run_id": round.id}));
    let wait = mcp.begin("job_wait", &run);
    let earlier = mcp.await_progress(wait, "2 running");
    sandbox.release(1);
    assert!(mcp.await_progress(wait, "1 running, 1 succeeded") > earlier);
    let glance = mcp.data("job_wait", &json!({"run_id": round.id, "timeout_seconds": 0}));
    assert_has!(glance, {"terminal": false, "timed_out": true});
    sandbox.hear("b");
    assert_has!(mcp.data("job_kill", &run), {"status": "cancelled", "timed_out": false});
    assert_has!(mcp.envelope(wait)["data"], {"status": "cancelled"});
    assert_eq!(mcp.hang_up(), Some(0));
    round.assert_ends("cancelled", "failed");
    assert_eq!(round.artifacts(), ["b/verdict.md"]);
}

/// A wait holds its run open for as long as it lasts.
fn open_runs(mcp: &Mcp) -> usize {
    let fds = fs::read_dir(format!("/proc/{}/fd", mcp.process().pid)).unwrap();
    let targets = fds.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().contains("/runs/")).count()
}

/// Asks the server trifles until `done`, for what no message announces.
fn ping_until(mcp: &mut Mcp, done: impl Fn(&Mcp) -> bool) {
    let reached = (0..500_000).any(|_| done(mcp) || mcp.ask("ping", &json!({})).is_null());
    assert!(reached, "it never came to pass");
}

#[test]
fn a_round_outlives_a_cancelled_wait_and_the_server() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let manifest = sandbox.manifest(&[leg("a", "hold; verdict")]);
    let round = sandbox.round(&mcp.data("manifest_submit", &json!({"manifest": manifest})));
    let long = json!({"run_id": round.id, "timeout_seconds": 600});
    let cancelled = mcp.begin("job_wait", &long);
    mcp.await_progress(cancelled, "1 running");
    assert!(open_runs(&mcp) > 0);
    mcp.notify("notifications/cancelled", &json!({"requestId": cancelled}));
    ping_until(&mut mcp, |mcp| open_runs(mcp) == 0);

    let abandoned = mcp.begin("job_wait", &long);
    mcp.await_progress(abandoned, "1 running");
    assert_eq!(mcp.hang_up(), Some(0));
    // An answer shows that the wait ended by itself, and was not cut off by a timer.
    assert_has!(mcp.envelope(abandoned)["data"], {"timed_out": true});
    sandbox.release(1);
    round.json("wait", &[]).exits(0);
    assert_eq!(round.artifact("a/verdict.md"), "verdict of a\n");
}

#[test]
fn the_server_reaps_what_its_submits_started() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let submit = json!({"manifest": sandbox.manifest(&[leg("a", "true")])});
    let calls = [(); 6].map(|()| mcp.begin("manifest_submit", &submit));
    for call in calls {
        let round = sandbox.round(&mcp.envelope(call)["data"]);
        assert_has!(mcp.data("job_wait", &json!({"run_id": round.id})), {"outcome": "succeeded"});
        for child in [round.runner(), round.reaper()] {
            ping_until(&mut mcp, |_| !Path::new(&format!("/proc/{}", child.pid)).exists());
        }
    }
}

#[test]
fn a_server_that_is_never_spoken_to_exits_quietly() {
    assert_eq!(Sandbox::new().json(&["mcp"]).exits(0).stdout, "");
}

fn read_whole(mcp: &mut Mcp, path: &str, encoding: &str) -> Vec<u8> {
    let (mut bytes, mut offset) = (Vec::new(), json!(0));
    while !offset.is_null() {
        let piece =
            mcp.data("job_artifact", &json!({"run_id": "last", "path": path, "offset": offset}));
        assert_eq!(piece["encoding"], encoding);
        let content = piece["content"].as_str().unwrap();
        let is_text = encoding == "utf-8";
        bytes.extend(if is_text {
            content.into()
        } else {
            BASE64_STANDARD.decode(content).unwrap()
        });
        offset = piece["next_offset"].clone();
    }
    bytes
}

#[test]
fn artifacts_are_read_whole_in_bounded_pieces() {
    let sandbox = Sandbox::new();
    let files = [
        ("wide", "€".repeat(20_000).into_bytes(), "utf-8"),
        ("escaped", vec![0x1b; 40_000], "utf-8"),
        ("binary", (0..=255).cycle().take(2560).collect(), "base64"),
        ("empty", Vec::new(), "utf-8"),
    ];
    for (name, bytes, _) in &files {
        sandbox.write(&format!("files/{name}"), bytes);
    }
    sandbox.run(&[leg("a", r#"cp "$SANDBOX"/files/* "$out""#)], 0);
    let mut mcp = sandbox.mcp();
    for (name, bytes, encoding) in files {
        assert!(read_whole(&mut mcp, &format!("a/{name}"), encoding) == bytes, "{name}");
    }
    let past = json!({"run_id": "last", "path": "a/empty", "offset": u64::MAX});
    assert_eq!(mcp.error("job_artifact", &past)["kind"], "invalid_input");
}

#[test]
fn only_listed_harvested_copies_are_read() {
    let sandbox = Sandbox::new();
    let secret = sandbox.write("secret", "not to be served");
    let round =
        sandbox.submit(&[leg("a", r#"verdict; ln -s "$SANDBOX/secret" "$out/link"; ready; hold"#)]);
    let mut mcp = sandbox.mcp();
    let mut refusal = |path: &str| {
        mcp.error("job_artifact", &json!({"run_id": "last", "path": path}))["kind"].take()
    };
    sandbox.hear("a");
    assert_eq!(refusal("a/verdict.md"), "not_found", "it is still in the scratch");
    sandbox.release(1);
    round.json("wait", &[]).exits(0);
    assert_eq!(refusal("a/verdict.md"), Value::Null);
    fs::write(round.dir.join("artifacts/a/planted"), "unlisted").unwrap();
    let absolute = secret.to_str().unwrap();
    for path in ["a/link", "a/planted", "../job.json", "a/../../job.json", "a", "", "b/x", absolute]
    {
        assert_eq!(refusal(path), "not_found", "{path}");
    }
    let copy = round.dir.join("artifacts/a/verdict.md");
    fs::remove_file(&copy).unwrap();
    std::os::unix::fs::symlink(&secret, &copy).unwrap();
    assert_eq!(refusal("a/verdict.md"), "unavailable");
}

#[test]
fn a_large_result_is_cut_and_the_rest_can_be_asked_for() {
    let sandbox = Sandbox::new();
    let many = r#"seq 100000; cd "$out"; seq -f '%0200g' 300 | xargs touch"#;
    let round = sandbox.run(&[leg("a", many), leg("b", "verdict")], 0);
    let mut mcp = sandbox.mcp();
    assert_has!(mcp.data("job_output", &json!({"run_id": "last"})), {"truncated": ["artifacts"]});
    let one = mcp.data("job_output", &json!({"run_id": "last", "label": "b"}));
    assert_eq!((&one["artifacts"], one.get("truncated")), (&json!(["b/verdict.md"]), None));
    let mut listed: Vec<Value> = Vec::new();
    let mut from =
        |offset: usize| mcp.data("job_output", &json!({"run_id": "last", "offset": offset}));
    while let page @ [_, ..] = from(listed.len())["artifacts"].as_array().unwrap().as_slice() {
        listed.extend_from_slice(page);
    }
    assert_eq!(listed, round.artifacts());
    let tail = mcp.data("job_logs", &json!({"run_id": "last", "label": "a", "max_bytes": 13}));
    assert_has!(tail, {"stdout": "99999\n100000\n", "truncated": true});
}

#[test]
#[ignore = "needs the MCP SDK, which tests/real-tools.sh installs"]
fn the_official_client_submits_waits_reads_and_kills() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.manifest(&[leg("quick", "verdict"), leg("slow", "escape; hang")]);
    let client = std::env::var("PINFOLD_TEST_MCP_CLIENT").expect("tests/real-tools.sh sets it");
    let said = finish(&mut sandbox.command("node", &[&client, PINFOLD, manifest])).exits(0).stdout;
    assert_eq!(said, "cancelled: verdict of quick\n");
    sandbox.assert_quiet();
}
