//! `replay`, for a flight recording.

use std::fs::File;
use std::io::Read;

use pinfold_core::flight::{MAGIC, Recording};
use pinfold_core::{Error, Result};
use pinfold_sim::flight::{self, Difference, FIRST_LINE};
use serde_json::json;

use super::Output;

const LAST_LINES: usize = 30;
/// Above what the recorder writes.
const MAX_BYTES: u64 = 16 << 20;

/// `None` if `path` is no recording.
pub fn replay(path: &str, all: bool) -> Option<Result<Output>> {
    let (mut file, mut bytes) = (File::open(path).ok()?, vec![0; MAGIC.len()]);
    // What is read from a pipe would be lost to the reader of scenarios.
    file.metadata().ok().filter(|meta| meta.is_file())?;
    file.read_exact(&mut bytes).ok().filter(|()| bytes == MAGIC.as_bytes())?;
    Some(match file.take(MAX_BYTES).read_to_end(&mut bytes) {
        Ok(read) if (read as u64) < MAX_BYTES => {
            Recording::parse(&bytes).map(|recording| show(path, &recording, all))
        }
        Ok(_) => Err(Error::invalid(format!("{path} is over 16 MiB, the limit for a recording"))),
        Err(error) => Err(Error::invalid(format!("cannot read {path}: {error}"))),
    })
}

fn show(path: &str, recording: &Recording, all: bool) -> Output {
    let replay = flight::replay(recording);
    let agreed = (FIRST_LINE..).zip(&recording.lines[..replay.agreed]);
    let shown = agreed.skip(if all { 0 } else { replay.agreed.saturating_sub(LAST_LINES) });
    let mut lines: Vec<String> =
        shown.map(|(number, line)| format!("{number:>6}  {line}")).collect();
    let (subject, effects) = (&recording.subject, replay.effects);
    let (verdict, summary) = match &replay.difference {
        None if replay.finished => {
            ("same", format!("Same steps: all {effects} effects of {subject}."))
        }
        None => {
            ("same", format!("Same steps: {effects} effects of {subject}, which had not ended."))
        }
        Some(Difference { line, recorded, replayed, stand_in }) => {
            lines.push(format!("\nrecorded  {recorded}\nreplayed  {replayed}"));
            match stand_in {
                None => ("differs", format!("DIFFERS at line {line}.")),
                Some(since) => (
                    "withheld",
                    format!(
                        "Same steps before line {line}. No more can be told: core had stand-ins \
                         for withheld bytes, last at line {since}."
                    ),
                ),
            }
        }
    };
    lines.push(format!("\n{summary}"));
    let steps: Vec<String> =
        recording.lines[..replay.agreed].iter().map(ToString::to_string).collect();
    let data = json!({
        "subject": subject.to_string(), "verdict": verdict, "effects": effects,
        "finished": replay.finished, "difference": replay.difference,
        "digest": blake3::hash(steps.join("\n").as_bytes()).to_string(), "violation": null,
    });
    let again = format!("pinfold-sim replay {} --all", shlex::try_quote(path).unwrap_or_default());
    Output { data, lines, replay: (verdict == "differs").then_some(again) }
}
