use serde_json::json;

use super::*;
use crate::durable::encode_line;

fn init() -> Value {
    json!({
        "type": "system", "subtype": "init", "claude_code_version": "2.1.0",
        "permissionMode": "dontAsk", "model": "any", "tools": [], "mcp_servers": [], "plugins": [],
        "agents": [], "skills": ["debug", "verify"], "slash_commands": [], "capabilities": ["v1"],
    })
}

fn init_with(key: &str, value: Value) -> Value {
    let mut init = init();
    init[key] = value;
    init
}

fn init_without(key: &str) -> Value {
    let mut init = init();
    init.as_object_mut().unwrap().remove(key);
    init
}

fn probed(init: &Value) -> Surface {
    Surface { version: "2.1.0".into(), permission_mode: "dontAsk".into(), channels: channels(init) }
}

fn result(num_turns: u32) -> Value {
    json!({
        "type": "result", "subtype": "success", "is_error": false, "num_turns": num_turns,
        "result": "ok",
    })
}

fn message(kind: &str, block: &Value) -> Value {
    json!({"type": kind, "message": {"content": [block]}})
}

fn call(tool: &str) -> Value {
    message("assistant", &json!({"type": "tool_use", "id": "a", "name": tool}))
}

fn stream(frames: &[Value]) -> Vec<u8> {
    frames.iter().flat_map(encode_line).collect()
}

/// The pre-flight, then a turn with these frames in it.
fn session(init: &Value, turn: &[Value]) -> Vec<u8> {
    stream(&[&[init.clone(), result(0), init.clone()], turn, &[result(1)]].concat())
}

#[track_caller]
fn assert_drift(surface: &Surface, stdout: &[u8], cause: &str) {
    match surface.verify(stdout) {
        Err(Fault::SandboxUnverified(why)) => assert!(why.contains(cause), "{why}"),
        other => panic!("{other:?} for {}", String::from_utf8_lossy(stdout)),
    }
}

#[test]
fn the_probed_surface_verifies_in_any_order_and_however_often_it_is_shown() {
    let reordered = init_with("skills", json!(["verify", "debug"]));
    let emptied = init_with("skills", json!([]));
    assert!(probed(&init()).verify(&session(&init(), &[reordered, emptied])).is_ok());
}

#[test]
fn drift_in_any_init_frame_is_refused_at_the_first_gate_and_the_last() {
    let mut renamed = init_without("tools");
    renamed["toolset"] = json!([]);
    let drifts = [
        (init_with("tools", json!(["Bash"])), "`tools` holds \"Bash\""),
        (init_with("tools", json!([{"type": "shell"}])), "`tools` holds"),
        (init_with("tools", json!({})), "no list `tools`"),
        (init_with("tools", Value::Null), "no list `tools`"),
        (renamed, "no list `tools`"),
        (init_without("agents"), "no list `agents`"),
        (init_without("capabilities"), "no list `capabilities`"),
        (init_with("mcp_servers", json!([{"name": "db"}])), "`mcp_servers` holds \"db\""),
        (init_with("skills", json!(["debug", "deploy"])), "`skills` holds \"deploy\""),
        (init_with("skills", json!(["debug"])), "`skills` lacks \"verify\""),
        (init_with("connectors", json!([])), "unknown list \"connectors\""),
        (init_with("memory_paths", json!({"auto": "/m"})), "unknown list \"memory_paths\""),
        (init_with("claude_code_version", json!("2.1.1")), "version"),
        (init_without("claude_code_version"), "version"),
        (init_with("permissionMode", json!("bypassPermissions")), "permission mode"),
    ];
    let surface = probed(&init());
    for (drifted, cause) in drifts {
        assert_eq!(surface.clear(&encode_line(&drifted)), Clearance::Refused, "{drifted}");
        // A clean frame that follows must not make up for it.
        assert_drift(&surface, &session(&init(), &[drifted, init()]), cause);
    }
}

#[test]
fn no_evidence_excuses_a_plugin_or_a_missing_list() {
    let with_plugin = init_with("plugins", json!([{"name": "p"}]));
    assert_drift(&probed(&with_plugin), &session(&with_plugin, &[]), "`plugins` holds");
    let without_skills = init_without("skills");
    assert_drift(&probed(&without_skills), &session(&without_skills, &[]), "no list `skills`");
}

#[test]
fn clearance_waits_for_the_last_byte_of_the_preflight() {
    let (surface, stdout) = (probed(&init()), stream(&[init(), result(0)]));
    assert!((0..stdout.len()).all(|cut| surface.clear(&stdout[..cut]) == Clearance::Pending));
    assert_eq!(surface.clear(&stdout), Clearance::Granted);
}

#[test]
fn a_preflight_that_fails_takes_a_turn_or_shows_nothing_gets_no_prompt() {
    let mut failed = result(0);
    failed["is_error"] = true.into();
    let said = message("assistant", &json!({"type": "text", "text": "hello"}));
    for frames in [&[init(), failed][..], &[init(), result(1)], &[init(), said], &[result(0)]] {
        assert_eq!(probed(&init()).clear(&stream(frames)), Clearance::Refused, "{frames:?}");
    }
}

#[test]
fn signs_of_a_capability_outside_the_init_frames_are_drift() {
    let signs = [
        (call("Bash"), "tool_use"),
        (message("assistant", &json!({"type": "server_tool_use"})), "server_tool_use"),
        (message("user", &json!({"type": "tool_result"})), "tool_result"),
        (json!({"type": "system", "subtype": "hook_started"}), "hook"),
        (json!({"type": "system", "subtype": "reinit", "tools": ["Bash"]}), "outside an init"),
        (json!(["no", "frame"]), "no frame"),
    ];
    for (sign, cause) in signs {
        assert_drift(&probed(&init()), &session(&init(), &[sign]), cause);
    }
}

#[test]
fn a_line_with_two_readings_or_none_is_drift() {
    let repeating = init().to_string().replacen('{', r#"{"tools":["Bash"],"#, 1);
    for line in [repeating, "Loading tools".to_owned()] {
        let stdout = [format!("{line}\n").into_bytes(), session(&init(), &[])].concat();
        assert_drift(&probed(&init()), &stdout, "no frame");
    }
}

#[test]
fn a_stream_cut_anywhere_gives_no_verified_answer_and_is_no_drift() {
    let (surface, stdout) = (probed(&init()), session(&init(), &[]));
    assert_eq!(frames::answer(&stdout).as_deref(), Some("ok"));
    for cut in (0..stdout.len()).map(|length| &stdout[..length]) {
        assert_eq!(frames::answer(cut), None);
        match surface.verify(cut) {
            Ok(_) => assert!(cut.ends_with(b"\n")),
            Err(fault) => assert!(matches!(fault, Fault::MalformedOutput(_))),
        }
    }
}

#[test]
fn only_a_result_that_denies_any_error_is_an_answer() {
    let answer = |subtype: &str, is_error: Value| {
        let mut last = result(1);
        (last["subtype"], last["is_error"]) = (subtype.into(), is_error);
        frames::answer(&stream(&[init(), result(1), last]))
    };
    assert_eq!(answer("success", true.into()), None);
    assert_eq!(answer("success", Value::Null), None);
    assert_eq!(answer("error_during_execution", false.into()), None);
    assert_eq!(answer("success", false.into()).as_deref(), Some("ok"));
}

#[test]
fn a_worker_has_exactly_its_tools_and_any_other_call_must_be_turned_down() {
    let worker = init_with("tools", json!(["Grep", "Read"]));
    let surface = probed(&worker);
    let failed = |text: &str| {
        let block =
            json!({"type": "tool_result", "tool_use_id": "a", "is_error": true, "content": text});
        message("user", &block)
    };
    for turn in [[call("Read"), failed("No file")], [call("Bash"), failed(NO_SUCH_TOOL)]] {
        assert!(surface.verify(&session(&worker, &turn)).is_ok());
    }
    assert_drift(&surface, &session(&worker, &[call("Bash"), failed("Exit code 1")]), "Bash");
    assert_drift(&surface, &session(&init(), &[]), "`tools` lacks");
}
