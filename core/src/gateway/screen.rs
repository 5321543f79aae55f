//! What a request's body may hold.
//!
//! The API has many ways to hand a model a tool, and gains more. So this lists what is harmless, at
//! every depth, and anything else is taken for a capability.

use serde_json::Value;

use super::{Grant, Refusal, strict_json};

/// Passes a body only if it names the grant's model and can offer no tool but the grant's.
pub fn screen(grant: &Grant, body: &[u8]) -> Result<(), Refusal> {
    let request = strict_json(body).map_err(|_| Refusal::CapabilityOffered)?;
    if !REQUEST.fits(&request, &grant.tools) {
        return Err(Refusal::CapabilityOffered);
    }
    if request["model"] == grant.model { Ok(()) } else { Err(Refusal::ModelNotBound) }
}

enum Shape {
    /// Neither an object nor an array.
    Scalar,
    /// Any JSON, which the provider takes for data: a schema, or a call's arguments.
    Data,
    Word(&'static str),
    GrantedTool,
    /// An object with no other keys than these. A null value is as good as none.
    Object(&'static [(&'static str, Shape)]),
    /// An `Object` in which its first key is present.
    Led(&'static [(&'static str, Shape)]),
    List(&'static Shape),
    AnyOf(&'static [Shape]),
}

use Shape::{AnyOf, Data, GrantedTool, Led, List, Object, Scalar, Word};

const REQUEST: Shape = Object(&[
    ("model", Scalar),
    ("messages", List(&MESSAGE)),
    ("system", AnyOf(&[Scalar, List(&TEXT)])),
    ("tools", List(&TOOL)),
    ("max_tokens", Scalar),
    ("stream", Scalar),
    ("temperature", Scalar),
    ("stop_sequences", List(&Scalar)),
    ("metadata", Object(&[("user_id", Scalar)])),
    ("thinking", Object(&[("type", Scalar), ("budget_tokens", Scalar), ("display", Scalar)])),
    ("context_management", Object(&[("edits", List(&CLEAR_THINKING))])),
    OUTPUT_CONFIG,
]);

/// A tool of any other type is run by the provider, whatever its name.
const TOOL: Shape = Led(&[
    ("name", GrantedTool),
    ("type", Word("custom")),
    ("description", Scalar),
    ("input_schema", Data),
    ("strict", Scalar),
    ("eager_input_streaming", Scalar),
    CACHE_CONTROL,
]);

const MESSAGE: Shape =
    Object(&[("role", Scalar), ("content", AnyOf(&[Scalar, List(&BLOCK)])), OUTPUT_CONFIG]);

const BLOCK: Shape = AnyOf(&[
    TEXT,
    ATTACHMENT,
    TOOL_USE,
    TOOL_RESULT,
    Led(&[("type", Word("thinking")), ("thinking", Scalar), ("signature", Scalar)]),
    Led(&[("type", Word("redacted_thinking")), ("data", Scalar)]),
]);

const TEXT: Shape =
    Led(&[("type", Word("text")), ("text", Scalar), ("citations", List(&Scalar)), CACHE_CONTROL]);

/// Inline only: the provider would fetch a URL, or read a file of the account.
const ATTACHMENT: Shape = Led(&[
    ("type", AnyOf(&[Word("image"), Word("document")])),
    ("source", Led(&[("type", Word("base64")), ("media_type", Scalar), ("data", Scalar)])),
    CACHE_CONTROL,
]);

/// It may name any tool. A model can call one that it was never offered, and the CLI then sends
/// that call back with its own refusal.
const TOOL_USE: Shape = Led(&[
    ("type", Word("tool_use")),
    ("id", Scalar),
    ("name", Scalar),
    ("input", Data),
    ("caller", Led(&[("type", Word("direct"))])),
    CACHE_CONTROL,
]);

const TOOL_RESULT: Shape = Led(&[
    ("type", Word("tool_result")),
    ("tool_use_id", Scalar),
    ("content", AnyOf(&[Scalar, List(&AnyOf(&[TEXT, ATTACHMENT]))])),
    ("is_error", Scalar),
    CACHE_CONTROL,
]);

const CLEAR_THINKING: Shape = Led(&[("type", Word("clear_thinking_20251015")), ("keep", Scalar)]);
const OUTPUT_CONFIG: (&str, Shape) = ("output_config", Object(&[("effort", Scalar)]));
const CACHE_CONTROL: (&str, Shape) =
    ("cache_control", Object(&[("type", Scalar), ("ttl", Scalar), ("scope", Scalar)]));

impl Shape {
    fn fits(&self, value: &Value, tools: &[String]) -> bool {
        match (self, value) {
            (Data, _) => true,
            (Scalar, _) => !value.is_object() && !value.is_array(),
            (Word(word), Value::String(text)) => text == word,
            (GrantedTool, Value::String(name)) => tools.contains(name),
            (Object(keys), Value::Object(members)) => members.iter().all(|(key, member)| {
                let shape = keys.iter().find(|(known, _)| known == key);
                shape.is_some_and(|(_, shape)| member.is_null() || shape.fits(member, tools))
            }),
            (Led(keys), _) => !value[keys[0].0].is_null() && Object(keys).fits(value, tools),
            (List(shape), Value::Array(items)) => items.iter().all(|item| shape.fits(item, tools)),
            (AnyOf(shapes), _) => shapes.iter().any(|shape| shape.fits(value, tools)),
            _ => false,
        }
    }
}
