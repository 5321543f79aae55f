use proptest::prelude::*;
use serde_json::{Value, json};

use crate::gateway::{Meter, Metered, UNNAMED_MODEL};

const OPUS: &str = "claude-opus-5-6";
const SONNET: &str = "claude-sonnet-5-6";
const EVENTS: &str = "text/event-stream; charset=utf-8";
const JSON: &str = "application/json";
/// What the request in [`meter`] is estimated to cost: 100 tokens of Opus.
const ESTIMATE: u64 = 400;

fn meter(status: u16, content_type: &str, body: &str) -> Meter {
    let mut meter = Meter::new(OPUS, 300);
    meter.handle_head(status, content_type);
    meter.handle_body(body.as_bytes());
    meter
}

fn reading(meter: &Meter) -> (Option<String>, u64) {
    (meter.served_model(), meter.cost().micros)
}

fn stream(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: -\ndata: {event}\n\n")).collect()
}

fn start(model: &str) -> Value {
    let usage = json!({"input_tokens": 1000, "output_tokens": 1});
    json!({"type": "message_start", "message": {"model": model, "usage": usage}})
}

fn text(text: &str) -> Value {
    json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}})
}

fn end() -> Value {
    json!({"type": "message_delta", "usage": {"input_tokens": null, "output_tokens": 100}})
}

fn document(model: &str, usage: &Value) -> Meter {
    meter(200, JSON, &json!({"model": model, "usage": usage}).to_string())
}

proptest! {
    #[test]
    fn a_stream_is_priced_as_the_model_that_served_it_however_it_is_cut_up(
        size in 1..400_usize,
        line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
    ) {
        let decoy = text(&stream(&[start(OPUS)]));
        let body = format!(": comment\n\n{}", stream(&[start(SONNET), decoy, end()]));
        let body = body.replace(r#""usage":"#, "\"usage\":\ndata:").replace('\n', line_end);
        let mut meter = meter(200, EVENTS, "");
        body.as_bytes().chunks(size).for_each(|chunk| meter.handle_body(chunk));
        prop_assert_eq!(reading(&meter), (Some(SONNET.into()), 2000 + 1000));
    }
}

#[test]
fn each_kind_of_token_has_its_price_and_an_unknown_model_pays_the_dearest() {
    for (mut usage, opus, unknown) in [
        (json!({"input_tokens": 1000}), 4000, 10_000),
        (json!({"output_tokens": 1000}), 20_000, 50_000),
        (json!({"cache_read_input_tokens": 1000}), 200, 1000),
        (json!({"cache_read_input_tokens": 1}), 1, 1),
        (json!({"cache_creation_input_tokens": 1000}), 5000, 12_500),
        (
            json!({
                "cache_creation_input_tokens": 3000,
                "cache_creation": {"ephemeral_1h_input_tokens": 1000},
            }),
            10_000 + 8000,
            25_000 + 20_000,
        ),
    ] {
        for required in ["input_tokens", "output_tokens"] {
            usage.as_object_mut().unwrap().entry(required).or_insert(0.into());
        }
        assert_eq!(reading(&document(OPUS, &usage)), (Some(OPUS.into()), opus), "{usage}");
        assert_eq!(document("claude-opus-5-60", &usage).cost().micros, unknown, "{usage}");
    }
    let absurd = json!({"input_tokens": u64::MAX, "output_tokens": u64::MAX});
    assert!(document(OPUS, &absurd).cost().micros > 1_000_000_000);
}

#[test]
fn what_the_provider_never_counted_is_estimated() {
    assert_eq!(reading(&Meter::new(OPUS, 300)), (None, ESTIMATE));
    assert_eq!(Meter::new(OPUS, 30 << 20).cost().micros, 4_000_000);
    assert_eq!(reading(&meter(200, EVENTS, "data: {\"type\": \"message_st")), (None, ESTIMATE));
    assert_eq!(reading(&meter(200, JSON, r#"{"model":"#)), (None, ESTIMATE + 3 * 20));
    let cut = stream(&[start(OPUS), text(&"x".repeat(30))]);
    assert_eq!(reading(&meter(200, EVENTS, &cut)), (Some(OPUS.into()), 4000 + 11 * 20));
}

#[test]
fn an_error_and_a_count_of_tokens_are_free() {
    assert_eq!(reading(&meter(529, EVENTS, &stream(&[start(OPUS)]))), (None, 0));
    let mut counting = Meter::free();
    counting.handle_head(200, JSON);
    counting.handle_body(br#"{"input_tokens": 1000}"#);
    assert_eq!(reading(&counting), (None, 0));
}

#[test]
fn an_answer_without_one_fit_name_is_put_down_to_an_unnamed_model() {
    let streams = [
        vec![text("-"), end()],
        vec![start("\u{1b}[2J")],
        vec![start(&"x".repeat(129))],
        vec![start(SONNET), start(OPUS)],
    ];
    let streams = streams.map(|events| meter(200, EVENTS, &stream(&events)));
    let documents = ["{}", "<html>", &stream(&[start(OPUS)])].map(|body| meter(200, JSON, body));
    for meter in streams.iter().chain(&documents) {
        assert_eq!(meter.served_model().as_deref(), Some(UNNAMED_MODEL));
    }
}

#[test]
fn what_is_too_large_to_keep_is_still_paid_for() {
    let huge = "x".repeat(9 << 20);
    let mut streamed = meter(200, EVENTS, &stream(&[start(OPUS), text(&huge)]));
    assert!(streamed.cost().micros > (3 << 20) * 20);
    streamed.handle_body(stream(&[end()]).as_bytes());
    assert_eq!(reading(&streamed), (Some(OPUS.into()), 4000 + 2000));

    let (model, cost) = reading(&meter(200, JSON, &json!({"content": huge}).to_string()));
    assert!(model.unwrap() == UNNAMED_MODEL && cost > (3 << 20) * 50);
}

#[test]
fn served_models_are_listed_once_and_an_overflow_shows() {
    let (mut metered, usage) = (Metered::default(), json!({"input_tokens": 1, "output_tokens": 0}));
    let mut serve = |models: &str| {
        models.split(' ').for_each(|model| metered.add_reply(&document(model, &usage)));
        (metered.served_models.join(" "), metered.cost.micros)
    };
    assert_eq!(serve("a b a c d e f g h a"), ("a b c d e f g h".into(), 100));
    assert_eq!(serve("i j"), ("a b c d e f g h unnamed".into(), 120));
}
