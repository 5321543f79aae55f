use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::effect::Exit;
use crate::leg::journal::{Ending, Stop};
use crate::leg::site::Stream;
use crate::money::Money;
use crate::time::{Instant, Timestamp};

const TIMED_OUT: Ending = Ending::Stopped { why: Stop::Timeout, exit: None };
const FAR_OFF: Instant = Instant(1 << 40);

fn heard(cli: Cli, frames: &[Value]) -> Transcript {
    let mut transcript = Transcript::new(cli);
    frames.iter().for_each(|frame| hear(&mut transcript, frame));
    transcript
}

fn hear(transcript: &mut Transcript, frame: &Value) {
    transcript.feed(Stream::Stdout, format!("{frame}\n").as_bytes());
}

fn exited(cli: Cli, frames: &[Value], code: i32) -> Report {
    heard(cli, frames).report(&Ending::Exited(Exit::Code(code))).unwrap()
}

fn result(answer: &str) -> Value {
    json!({"type": "result", "is_error": false, "num_turns": 1, "result": answer})
}

fn reply(id: &str, block: &Value) -> Value {
    let usage = json!({"input_tokens": 7, "output_tokens": 2});
    json!({"type": "assistant", "message": {"id": id, "model": "m", "usage": usage, "content": [block]}})
}

fn retry(attempt: u32, status: u32) -> Value {
    json!({"type": "system", "subtype": "api_retry", "attempt": attempt, "error_status": status})
}

#[test]
fn success_takes_both_an_exit_0_and_a_frame_that_says_so() {
    assert_eq!(exited(Cli::Claude, &[result("yes")], 0).failure, None);
    let init = json!({"type": "system", "subtype": "init"});
    let no_models = json!({"type": "result", "status": "success", "stats": {"models": {}}});
    for (cli, frames, code, words) in [
        (Cli::Claude, vec![result("yes")], 3, "exit 3 after"),
        (Cli::Claude, vec![json!({"type": "result", "is_error": true, "result": "no"})], 0, "no"),
        (Cli::Claude, vec![json!({"type": "result", "subtype": "success"})], 0, "no `is_error`"),
        (Cli::Claude, vec![json!({"type": "result", "is_error": "false"})], 0, "no `is_error`"),
        (
            Cli::Claude,
            vec![json!({"type": "result", "is_error": false, "num_turns": 0})],
            0,
            "slash",
        ),
        (Cli::Claude, vec![result("first"), init], 0, "no final frame"),
        (Cli::Codex, vec![json!({"type": "turn.started"})], 0, "no final frame"),
        (Cli::Gemini, vec![json!({"type": "result"})], 0, "does not say"),
        (Cli::Gemini, vec![no_models], 0, "slash"),
    ] {
        let failure = exited(cli, &frames, code).failure.unwrap();
        assert!(
            failure.class == FailureClass::Other && failure.message.contains(words),
            "{failure:?}"
        );
    }
}

#[test]
fn a_cli_that_prints_no_frame_is_quoted_from_stderr() {
    let mut transcript = Transcript::new(Cli::Claude);
    transcript.feed(Stream::Stderr, &[b'.'; 5000]);
    transcript.feed(Stream::Stderr, b"unknown option --x\n");
    let failure = transcript.report(&Ending::Exited(Exit::Code(1))).unwrap().failure.unwrap();
    assert!(failure.message.ends_with("unknown option --x"), "{failure:?}");
}

#[test]
fn what_a_model_says_is_never_taken_for_a_limit() {
    let quote = "API Error: 429 You've hit your usage limit. Credit balance is too low";
    let said = reply("a", &json!({"type": "text", "text": quote}));
    assert_eq!(exited(Cli::Claude, &[said.clone(), result(quote)], 0).failure, None);
    let failed = json!({"type": "result", "is_error": true, "result": quote});
    let failure = exited(Cli::Claude, &[retry(1, 429), said, failed], 1).failure.unwrap();
    assert_eq!(failure.class, FailureClass::Other);
}

#[test]
fn a_usage_limit_has_its_class_and_its_reset_time() {
    let info = json!({"status": "rejected", "resetsAt": 1_800_000_000});
    let frames = [
        json!({"type": "rate_limit_event", "rate_limit_info": info}),
        json!({"type": "assistant", "error": "rate_limit"}),
        json!({"type": "result", "is_error": true, "result": "You've hit your limit"}),
    ];
    let failure = exited(Cli::Claude, &frames, 1).failure.unwrap();
    assert_eq!(failure.class, FailureClass::RateLimit);
    assert_eq!(failure.resets_at, Timestamp::from_second(1_800_000_000).ok());
}

#[test]
fn a_stopped_leg_keeps_its_usage_its_denials_and_a_standing_refusal() {
    let call = json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}});
    let frames = [
        reply("a", &json!({"type": "text", "text": "so far"})),
        reply("a", &call),
        json!({"type": "system", "subtype": "permission_denied", "tool_use_id": "t"}),
        reply("b", &json!({"type": "thinking"})),
    ];
    let mut transcript = heard(Cli::Claude, &frames);
    let expected = Report {
        answer: Some("so far".into()),
        tokens: Some(Tokens { input: 14, output: 4, ..Tokens::default() }),
        models: vec!["m".into()],
        denied: vec![Call::new("Bash", "ls")],
        denied_total: 1,
        ..Report::default()
    };
    assert_eq!(transcript.report(&TIMED_OUT), Some(expected));
    hear(&mut transcript, &retry(4, 429));
    assert_eq!(
        transcript.report(&TIMED_OUT).unwrap().failure.unwrap().class,
        FailureClass::RateLimit
    );
}

#[test]
fn a_cli_that_lingers_is_cut_off_and_its_dying_words_change_nothing() {
    let mut last = result("kept");
    last["total_cost_usd"] = 0.25.into();
    let mut transcript = heard(Cli::Claude, &[last]);
    let cutoff = Instant(10) + LINGER;
    assert_eq!(transcript.poll_cutoff(Instant(10), FAR_OFF), Some(cutoff));
    assert_eq!(transcript.poll_cutoff(cutoff, FAR_OFF), Some(cutoff));
    hear(&mut transcript, &json!({"type": "result", "is_error": true}));
    let report = transcript.report(&Ending::Stopped { why: Stop::Concluded, exit: None }).unwrap();
    assert_eq!((report.answer.unwrap(), report.failure), ("kept".into(), None));
    assert_eq!(report.cost, Some(Money { micros: 250_000 }));
}

#[test]
fn only_a_key_that_is_refused_again_and_again_ends_the_retries() {
    let cutoff = |frame| heard(Cli::Claude, &[frame]).poll_cutoff(Instant(1), FAR_OFF);
    assert_eq!([retry(1, 401), retry(9, 429), retry(9, 500)].map(cutoff), [None; 3]);
    assert_eq!(cutoff(retry(3, 401)), Some(Instant(1)));
}

#[test]
fn an_answer_is_the_last_message_and_is_cut_between_characters() {
    let piece = |text: &str| json!({"type": "message", "role": "assistant", "content": text});
    let mut frames = vec![piece("draft"), json!({"type": "tool_use"}), piece("a"), piece("b")];
    assert_eq!(exited(Cli::Gemini, &frames, 0).answer.unwrap(), "ab");
    frames.extend([piece(&"木".repeat(MAX_ANSWER_BYTES)), piece("c")]);
    let report = exited(Cli::Gemini, &frames, 0);
    assert!(report.answer_truncated);
    assert_eq!(report.answer.unwrap(), format!("ab{}", "木".repeat((MAX_ANSWER_BYTES - 2) / 3)));
}

#[test]
fn a_line_past_the_limit_spoils_no_other() {
    let mut transcript = Transcript::new(Cli::Claude);
    transcript.feed(Stream::Stdout, &vec![b' '; MAX_FRAME_BYTES + 1]);
    hear(&mut transcript, &result("the end of the long line"));
    assert_eq!(transcript.poll_cutoff(Instant(0), FAR_OFF), None);
    hear(&mut transcript, &result("whole"));
    assert_eq!(transcript.report(&TIMED_OUT).unwrap().answer.unwrap(), "whole");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn noise_and_the_cuts_between_reads_change_nothing(
        noise: Vec<u8>, answer: String, read_bytes in 1..200_usize,
    ) {
        let stream = [&noise[..], b"\n", result(&answer).to_string().as_bytes()].concat();
        let mut transcript = Transcript::new(Cli::Claude);
        stream.chunks(read_bytes).for_each(|bytes| transcript.feed(Stream::Stdout, bytes));
        let report = transcript.report(&Ending::Exited(Exit::Code(0)));
        prop_assert_eq!(report, Some(Report { answer: Some(answer), ..Report::default() }));
    }
}
