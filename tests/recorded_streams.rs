//! Streams recorded from several versions of the real CLIs, in `$PINFOLD_TEST_DATA/agent-streams`.
//!
//! What is expected comes from each recording's exit code, its requests and its name, never from
//! its frames. The tables are model-labelled.

use std::fs;
use std::path::PathBuf;

use pinfold_core::effect::Exit;
use pinfold_core::leg::LegStatus;
use pinfold_core::leg::agent::{Cli, FailureClass, Transcript};
use pinfold_core::leg::journal::{Ended, Ending, Facts};
use pinfold_core::leg::site::Stream;
use pinfold_core::sandbox::frames;
use pinfold_core::sandbox::surface::{self, Surface};
use pinfold_core::time::Timestamp;
use serde_json::Value;

use crate::fixture::{names_in, read};

/// By what the recording's server was scripted to do.
const CLASSES: [(&str, FailureClass); 5] = [
    ("-err401", FailureClass::Authentication),
    ("-no-key", FailureClass::Authentication),
    ("-gateway-refuses", FailureClass::Authentication),
    ("-err429", FailureClass::RateLimit),
    ("-errcredit", FailureClass::Credit),
];

/// The scripted model tried four things, and each mode lets some through.
const DENIALS: [(&str, usize); 8] = [
    ("-perm-default.", 4),
    ("-perm-dontAsk.", 4),
    ("-perm-plan.", 4),
    ("-perm-acceptEdits.", 2),
    ("-perm-worker.", 1),
    ("-perm-dontAsk-allow.", 0),
    ("-perm-bypass-nonroot.", 0),
    ("-trivial.", 0),
];

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(part, _)| name.contains(part)).map(|&(_, value)| value)
}

#[test]
#[ignore = "needs the recordings: tests/real-tools.sh"]
fn every_stream_is_classified() {
    let dir = PathBuf::from(std::env::var("PINFOLD_TEST_DATA").unwrap()).join("agent-streams");
    let index: Vec<Value> = serde_json::from_str(&read(dir.join("INDEX.json"))).unwrap();
    assert_eq!(index.len(), names_in(&dir).iter().filter(|name| name.ends_with(".jsonl")).count());
    assert!(!index.is_empty());
    for entry in &index {
        let name = entry["file"].as_str().unwrap();
        let code = i32::try_from(entry["exit"].as_i64().unwrap()).unwrap();
        let how = Ending::Exited(if code < 0 { Exit::Signal(-code) } else { Exit::Code(code) });
        let cli = Cli::ALL.into_iter().find(|cli| name.starts_with(cli.name())).unwrap();
        let mut transcript = Transcript::new(cli);
        for bytes in fs::read(dir.join(name)).unwrap().chunks(97) {
            transcript.feed(Stream::Stdout, bytes);
        }
        let report = transcript.report(&how).unwrap();
        let ended =
            Ended { at: Timestamp::UNIX_EPOCH, how, report: Some(Box::new(report.clone())) };
        let status = LegStatus::of(&Facts { ended: Some(ended), ..Facts::default() }, None);

        let turns: Vec<&Value> = (entry["requests"].as_array().unwrap().iter())
            .filter(|request| request["method"] == "POST")
            .filter(|request| !request["path"].as_str().unwrap().contains("count_tokens"))
            .collect();
        let due = match code {
            ..0 => LegStatus::Killed,
            0 if !turns.is_empty() && !name.contains("-sigint") => LegStatus::Succeeded,
            _ => LegStatus::Failed,
        };
        assert_eq!(status, due, "{name}: {report:?}");
        let class = look_up(&CLASSES, name).unwrap_or(FailureClass::Other);
        let found = report.failure.as_ref().map(|failure| failure.class);
        assert_eq!(found, (due == LegStatus::Failed).then_some(class), "{name}");
        if let Some(denials) = look_up(&DENIALS, name) {
            assert_eq!(report.denied_total, denials, "{name}");
        }
        if due == LegStatus::Succeeded {
            assert!(report.answer.is_some() && report.tokens.is_some(), "{name}");
            assert_eq!(report.cost.is_some(), cli == Cli::Claude, "{name}");
            assert_eq!(report.models.is_empty(), cli == Cli::Codex, "{name}");
            let was_asked =
                |model: &String| turns.iter().any(|turn| turn.to_string().contains(model));
            assert!(report.models.iter().all(was_asked), "{name}");
        }
        if name.contains("-fallback") {
            assert_eq!(report.models, [turns.last().unwrap()["model"].as_str().unwrap()]);
        }
    }
}

#[test]
#[ignore = "needs the recordings: tests/real-tools.sh"]
fn only_a_stream_of_the_directors_command_shows_its_surface() {
    let dir = PathBuf::from(std::env::var("PINFOLD_TEST_DATA").unwrap()).join("agent-streams");
    for version in ["2.1.239", "2.1.358"] {
        let own = format!("claude-{version}-director.jsonl");
        let init = frames::read(&fs::read(dir.join(&own)).unwrap()).next().unwrap().unwrap();
        let (version, permission_mode) = (version.to_owned(), "default".to_owned());
        let surface = Surface { version, permission_mode, channels: surface::channels(&init) };
        let mut verified = names_in(&dir);
        verified.retain(|name| surface.verify(&fs::read(dir.join(name)).unwrap()).is_ok());
        assert_eq!(verified, [own]);
    }
}
