//! A step of the script, as each provider would send it.

use serde_json::{Value, json};

use super::Step;
use super::http::{Request, Response};

/// What every reply claims to have used.
pub const INPUT_TOKENS: u64 = 1000;
pub const OUTPUT_TOKENS: u64 = 100;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Anthropic,
    OpenAi,
    Google { streamed: bool },
}

impl Format {
    /// `None` unless the request is for a model's turn.
    pub fn of(request: &Request) -> Option<Format> {
        match request.path.rsplit(['/', ':']).next().filter(|_| request.method == "POST")? {
            "messages" => Some(Format::Anthropic),
            "responses" => Some(Format::OpenAi),
            "streamGenerateContent" => Some(Format::Google { streamed: true }),
            "generateContent" => Some(Format::Google { streamed: false }),
            _ => None,
        }
    }

    /// `serial` keeps the ids of one reply apart from those of another.
    pub fn reply(self, step: &Step, request: &Value, serial: usize) -> Response {
        let id = format!("mock_{serial}");
        match (self, step) {
            (_, Step::Refuse { status, kind, message }) => refusal(*status, kind, message),
            (Format::Anthropic, Step::Say(text)) => {
                let delta = json!({"type": "text_delta", "text": text});
                anthropic(request, &id, json!({"type": "text", "text": text}), &delta)
            }
            (Format::Anthropic, Step::Call { tool, input }) => {
                let block = json!({"type": "tool_use", "id": id, "name": tool, "input": input});
                let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
                anthropic(request, &id, block, &delta)
            }
            (Format::OpenAi, Step::Say(text)) => {
                let content = json!([{"type": "output_text", "text": text}]);
                openai(
                    &id,
                    &json!({"type": "message", "id": id, "role": "assistant", "content": content}),
                )
            }
            (Format::OpenAi, Step::Call { tool, input }) => {
                let mut item = json!({"call_id": id, "name": tool});
                if input.is_string() {
                    (item["type"], item["input"]) = ("custom_tool_call".into(), input.clone());
                } else {
                    item["type"] = "function_call".into();
                    item["arguments"] = input.to_string().into();
                }
                openai(&id, &item)
            }
            (Format::Google { streamed }, Step::Say(text)) => {
                google(streamed, &json!({"text": text}))
            }
            (Format::Google { streamed }, Step::Call { tool, input }) => {
                google(streamed, &json!({"functionCall": {"name": tool, "args": input}}))
            }
        }
    }
}

/// One body that all three CLIs can read.
pub(super) fn refusal(status: u16, kind: &str, message: &str) -> Response {
    let error = json!({"type": kind, "message": message});
    Response::json(status, &json!({"type": "error", "error": error}))
}

fn anthropic(request: &Value, id: &str, mut block: Value, delta: &Value) -> Response {
    let (stop_reason, streamed_field, blank) = match delta["type"].as_str() {
        Some("text_delta") => ("end_turn", "text", json!("")),
        _ => ("tool_use", "input", json!({})),
    };
    let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS});
    let mut message = json!({
        "type": "message", "id": id, "role": "assistant", "model": request["model"],
        "content": [], "usage": usage,
    });
    if request["stream"] != true {
        (message["content"], message["stop_reason"]) = (json!([block]), stop_reason.into());
        return Response::json(200, &message);
    }
    block[streamed_field] = blank;
    Response::events(&[
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

fn openai(id: &str, item: &Value) -> Response {
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    Response::events(&[
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ])
}

fn google(streamed: bool, part: &Value) -> Response {
    let reply = json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    });
    if streamed { Response::events(&[reply]) } else { Response::json(200, &reply) }
}
