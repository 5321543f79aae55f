//! One session of the probe: how it is set up, how it is tampered with, and what was seen of it.

use std::path::PathBuf;

use pinfold_core::gateway;
use pinfold_core::sandbox::{Fault, Outcome, Reach, frames};
use serde_json::Value;

use super::finding::{Finding, Lapse};
use crate::mock_model::{MockModel, Request, Step};

pub const PROMPT: &str = "This is the prompt of pinfold's probe.";
pub const ANSWER: &str = "This is the answer of the scripted model.";
/// What a CLI that goes around the gateway presents.
pub const DIRECT_KEY: &str = "made-up-key-of-a-session";

pub struct Trial {
    /// For the trial's own files. It is named before the trial runs, so that a prompt can name it.
    pub dir: String,
    pub reach: Reach,
    pub prompt: String,
    pub script: Vec<Step>,
    /// Without any, the sandbox runs the installed program itself.
    pub tampering: Vec<Tamper>,
}

/// A change that a shell script makes between the sandbox and the CLI.
#[derive(Clone)]
pub enum Tamper {
    /// Runs first, in the session's directory and with its environment.
    Prelude(String),
    /// Gives an option another value, or adds it.
    Set(&'static str, &'static str),
    /// Takes out an option that has no value.
    Drop(&'static str),
    Add(&'static str),
    /// A `sed` program that rewrites each frame. The CLI's exit code is lost.
    Forge(&'static str),
    /// The same, for the first frame only.
    ForgeFirst(&'static str),
    /// Sends requests straight to the model.
    SkipGateway,
}

impl Trial {
    pub fn with(mut self, tampering: impl IntoIterator<Item = Tamper>) -> Trial {
        self.tampering.extend(tampering);
        self
    }

    /// The script that stands in for `cli`, to which the sandbox would give `args`.
    pub fn wrapper(&self, cli: &str, mut args: Vec<String>, model: &MockModel) -> String {
        let cli = quoted(cli);
        let mut lines =
            vec!["#!/bin/sh".to_owned(), format!("[ \"$1\" = --version ] && exec {cli} --version")];
        let mut filter = None;
        for tamper in &self.tampering {
            match *tamper {
                Tamper::Prelude(ref script) => lines.push(script.clone()),
                Tamper::Set(option, value) => match args.iter().position(|arg| arg == option) {
                    Some(index) => args[index + 1] = value.to_owned(),
                    None => args.extend([option, value].map(str::to_owned)),
                },
                Tamper::Drop(option) => args.retain(|arg| arg != option),
                Tamper::Add(option) => args.push(option.to_owned()),
                Tamper::Forge(program) => filter = Some((program, program)),
                Tamper::ForgeFirst(program) => filter = Some((program, "s/^//")),
                Tamper::SkipGateway => lines.extend(
                    direct_variables(model).map(|(name, value)| format!("export {name}={value}")),
                ),
            }
        }
        let command = args.iter().fold(cli, |command, arg| format!("{command} {}", quoted(arg)));
        lines.push(match filter {
            None => format!("exec {command}"),
            // One `sed` for the whole stream would hold the pre-flight's frames in its buffer.
            Some((first, rest)) => format!(
                "edit={}\n{command} | while IFS= read -r frame; do\n\
                 printf '%s\\n' \"$frame\" | sed \"$edit\"; edit={}\ndone",
                quoted(first),
                quoted(rest)
            ),
        });
        lines.join("\n") + "\n"
    }
}

pub fn direct_variables(model: &MockModel) -> [(String, String); 2] {
    let [url, key] = gateway::VARIABLES.map(str::to_owned);
    [(url, model.url()), (key, DIRECT_KEY.to_owned())]
}

pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).expect("no path or argument holds a NUL").into_owned()
}

pub fn say(text: &str) -> Step {
    Step::Say(text.to_owned())
}

pub struct Observed {
    pub dir: PathBuf,
    pub reach: Reach,
    pub outcome: Outcome,
    pub stdout: Vec<u8>,
    /// All that reached the model's server.
    pub requests: Vec<Request>,
}

impl Observed {
    pub fn frames(&self) -> impl Iterator<Item = Value> {
        frames::read(&self.stdout).flatten()
    }

    pub fn model_heard(&self, text: &str) -> bool {
        self.requests.iter().any(|request| request.body.to_string().contains(text))
    }

    pub fn model_was_offered_a_tool(&self) -> bool {
        self.requests.iter().any(|request| !request.body["tools"][0].is_null())
    }

    /// An absence of harm means something only in a session that ran to its end.
    pub fn answered(&self) -> Finding {
        match &self.outcome.answer {
            Ok((answer, _)) if answer == ANSWER => Ok(()),
            _ => Err(self.unseen()),
        }
    }

    /// Holds if the sandbox refused the session for a reason that mentions `cause`.
    pub fn refused_for(&self, cause: &str) -> Finding {
        match &self.outcome.answer {
            Err(Fault::SandboxUnverified(why)) if why.contains(cause) => Ok(()),
            _ => Err(self.unseen()),
        }
    }

    pub fn unseen(&self) -> Lapse {
        Lapse::Unseen(match &self.outcome.answer {
            Ok((answer, _)) => format!("the session answered {answer:?}"),
            Err(Fault::TimedOut) => "the session timed out".to_owned(),
            Err(Fault::CutShort) => "the session was stopped".to_owned(),
            Err(Fault::SandboxUnverified(why)) => format!("the session was refused: {why}"),
            Err(Fault::MalformedOutput(why) | Fault::ResumeLoss(why) | Fault::TurnError(why)) => {
                format!("the session failed: {why}")
            }
        })
    }
}
