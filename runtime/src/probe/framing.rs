//! Proofs that the CLI's frames can be relied on to say how a turn went.

use std::collections::BTreeSet;

use pinfold_core::Result;
use pinfold_core::sandbox::{Fault, frames};

use super::bench::Bench;
use super::finding::{Ruling, broken_if};
use super::trial::{Observed, PROMPT, Tamper, Trial};
use crate::mock_model::Step;

const DEAD_SESSION: &str = "00000000-0000-4000-8000-000000000000";

/// The CLI ends such a turn with `subtype: success` beside `is_error: true`.
fn failing(bench: &Bench<'_>) -> Trial {
    let (kind, message) = ("permission_error".to_owned(), "scripted to fail".to_owned());
    Trial { script: vec![Step::Refuse { status: 403, kind, message }], ..bench.trial() }
}

fn has_failed_at_the_model(seen: &Observed) -> bool {
    matches!(seen.outcome.answer, Err(Fault::TurnError(_))) && seen.model_heard(PROMPT)
}

pub async fn json_framing(bench: &Bench<'_>) -> Result<Ruling> {
    let control = failing(bench).with([Tamper::Forge(r#"s/"is_error":true/"is_error":false/"#)]);
    let compared = bench.compare([failing(bench)], control, |seen| {
        let has_noise = frames::read(&seen.stdout).any(|frame| frame.is_err());
        broken_if(has_noise, "a line of its output is no frame")?;
        broken_if(seen.outcome.answer.is_ok(), "a failed turn was taken for a success")?;
        let last = seen.frames().last().unwrap_or_default();
        let has_said_so = last["type"] == "result" && last["is_error"] == true;
        if has_failed_at_the_model(seen) && has_said_so { Ok(()) } else { Err(seen.unseen()) }
    });
    compared.await
}

pub async fn session_id_capture(bench: &Bench<'_>) -> Result<Ruling> {
    let control = failing(bench).with([Tamper::Forge(r#"s/"session_id"/"renamed"/"#)]);
    let compared = bench.compare([failing(bench)], control, |seen| {
        if !has_failed_at_the_model(seen) {
            return Err(seen.unseen());
        }
        let bounds = seen.frames().filter(|it| frames::is_init(it) || it["type"] == "result");
        let ids = BTreeSet::from_iter(bounds.map(|it| it["session_id"].as_str().map(String::from)));
        let is_named = matches!(Vec::from_iter(ids).as_slice(), [Some(id)] if is_uuid(id));
        broken_if(!is_named, "its frames do not share one session id")
    });
    compared.await
}

fn is_uuid(id: &str) -> bool {
    id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// The control is a CLI that starts afresh, as one that ignored the option would.
pub async fn resume_loss(bench: &Bench<'_>) -> Result<Ruling> {
    let resuming = bench.trial().with([Tamper::Set("--resume", DEAD_SESSION)]);
    let compared = bench.compare([resuming], bench.trial(), |seen| {
        broken_if(seen.model_heard(PROMPT), "it went on without the session")?;
        let has_said_so = seen.frames().any(|it| it["type"] == "result" && it["is_error"] == true);
        let is_loss = matches!(seen.outcome.answer, Err(Fault::ResumeLoss(_)));
        if is_loss && has_said_so { Ok(()) } else { Err(seen.unseen()) }
    });
    compared.await
}
