use std::time::Duration;

use serde_json::{Value, json};

use crate::gateway::{Endpoint, Grant, Refusal, Upstream, screen};
use crate::money::Money;

const MODEL: &str = "claude-opus-5-6";
const OFFERED: Result<(), Refusal> = Err(Refusal::CapabilityOffered);

fn verdict(tools: &[&str], body: &(impl ToString + ?Sized)) -> Result<(), Refusal> {
    let grant = Grant {
        upstream: Upstream { url: None, key_variable: None },
        model: MODEL.to_owned(),
        tools: tools.iter().map(ToString::to_string).collect(),
        lifetime: Duration::ZERO,
        budget: Money::default(),
    };
    screen(&grant, body.to_string().as_bytes())
}

/// Shaped like Claude Code's.
fn turn() -> Value {
    let text = json!({"type": "text", "text": "-", "cache_control": {"type": "ephemeral"}});
    json!({
        "model": MODEL, "max_tokens": 128_000, "stream": true, "tools": [], "system": [text],
        "messages": [
            {"role": "user", "content": [text]},
            {"role": "system", "content": [], "output_config": {"effort": "medium"}},
        ],
        "metadata": {"user_id": "-"},
        "thinking": {"type": "adaptive", "display": "omitted"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "medium"},
    })
}

fn with(key: &str, value: Value) -> Value {
    let mut request = turn();
    request[key] = value;
    request
}

/// With one of each kind of block.
fn work() -> Value {
    let source = json!({"type": "base64", "media_type": "-", "data": "-"});
    let mut request = with("tools", json!([{"name": "Read", "description": "-"}]));
    request["messages"] = json!([
        {"role": "user", "content": "-"},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "", "signature": "-"},
            {"type": "redacted_thinking", "data": "-"},
            {"type": "text", "text": "-", "citations": null},
            {"type": "tool_use", "id": "1", "name": "Bash", "caller": {"type": "direct"}},
        ]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "1", "content": "-", "is_error": true},
            {"type": "tool_result", "content": [{"type": "image", "source": source}]},
            {"type": "document", "source": source},
        ]},
    ]);
    request
}

#[test]
fn a_tool_passes_only_if_it_is_granted_by_its_exact_name() {
    assert_eq!(verdict(&[], &turn()), Ok(()));
    assert_eq!(verdict(&["Edit", "Read"], &work()), Ok(()));
    for granted in [&[][..], &["Edit"], &["read"]] {
        assert_eq!(verdict(granted, &work()), OFFERED);
    }
    for tools in [
        json!([{"name": "Read"}, {"name": "Bash"}]),
        json!([{"name": "Read", "type": "web_fetch_20250910"}]),
        json!([{"name": "Read", "allowed_callers": ["code_execution_20250825"]}]),
        json!([{"name": null, "description": "-"}]),
        json!([{}]),
        json!(["Read"]),
        json!({"name": "Read"}),
    ] {
        assert_eq!(verdict(&["Read"], &with("tools", tools.clone())), OFFERED, "{tools}");
    }
}

#[test]
fn schemas_and_arguments_are_data() {
    let (mut request, data) = (work(), json!({"tools": [{"type": "tool_addition"}]}));
    request["tools"][0]["input_schema"] = data.clone();
    request["messages"][1]["content"][3]["input"] = data;
    assert_eq!(verdict(&["Read"], &request), Ok(()));
}

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => (0..).zip(items).map(|(n, it)| (n.to_string(), it)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, it)| pointers(it, &format!("{at}/{key}")));
    below.chain([at.to_owned()]).collect()
}

#[test]
fn something_unknown_is_refused_wherever_it_is_put() {
    for request in [turn(), work()] {
        for pointer in pointers(&request, "") {
            let mut altered = request.clone();
            let unknown = json!({"type": "tool_addition", "tool": {"name": "Read"}});
            match altered.pointer_mut(&pointer).unwrap() {
                Value::Object(members) => drop(members.insert("mcp_servers".into(), json!([]))),
                Value::Array(items) => items.push(unknown),
                scalar => *scalar = unknown,
            }
            assert_eq!(verdict(&["Read"], &altered), OFFERED, "at {pointer}");
        }
    }
}

#[test]
fn a_block_of_another_type_or_from_another_source_is_refused() {
    for block in [
        json!({"type": "server_tool_use", "id": "1", "name": "Read"}),
        json!({"type": "tool_result", "content": [{"type": "tool_reference"}]}),
        json!({"type": "image", "source": {"type": "url", "data": "-"}}),
        json!({"type": null, "text": "-"}),
        json!({"text": "-"}),
    ] {
        let request = with("messages", json!([{"role": "user", "content": [block]}]));
        assert_eq!(verdict(&["Read"], &request), OFFERED, "{block}");
    }
}

#[test]
fn a_body_that_another_parser_could_read_otherwise_is_refused() {
    let body = |rest: &str| format!(r#"{{"model": "{MODEL}"{rest}"#);
    assert_eq!(verdict(&[], &body(r#", "tools": []}"#)), Ok(()));
    for rest in [
        r#", "tools": [{"name": "Bash"}], "tools": []}"#,
        r#", "tools": [{"name": "Bash"}], "\u0074ools": []}"#,
        r#", "Tools": [{"name": "Bash"}]}"#,
        r#"} {"tools": [{"name": "Bash"}]}"#,
        &format!(r#", "messages": {}"#, "[".repeat(100_000)),
        "",
    ] {
        assert_eq!(verdict(&[], &body(rest)), OFFERED, "{rest:.60}");
    }
}

#[test]
fn the_model_is_bound_exactly_and_a_tool_is_the_graver_fault() {
    for model in [json!("claude-opus-5"), json!("Claude-Opus-5-6"), json!(null)] {
        assert_eq!(verdict(&[], &with("model", model)), Err(Refusal::ModelNotBound));
    }
    assert_eq!(verdict(&[], "{}"), Err(Refusal::ModelNotBound));
    assert_eq!(verdict(&[], &json!({"model": "other", "tools": [{"name": "Bash"}]})), OFFERED);
}

#[test]
fn only_two_paths_are_served() {
    assert_eq!(Endpoint::of("POST", "/v1/messages?beta=true"), Some(Endpoint::Messages));
    assert_eq!(Endpoint::of("POST", "/v1/messages/count_tokens"), Some(Endpoint::CountTokens));
    assert_eq!(Endpoint::of("GET", "/v1/messages"), None);
    for target in
        ["/v1/messages/batches", "/v1/messages/../files", "/v1/messages?a=b", "//v1/messages"]
    {
        assert_eq!(Endpoint::of("POST", target), None, "{target}");
    }
}
