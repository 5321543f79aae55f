//! The tools. The comments on their fields are the descriptions that a model reads.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use pinfold_core::effect::Io;
use pinfold_core::round::{self, DEFAULT_KILL_GRACE, read};
use pinfold_core::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::artifact::ReadArtifact;
use super::watch::watch;
use super::{Client, Entry, Tool, bound};
use crate::cli::args::{self, Pace, Start, Target};
use crate::cli::report::Format;
use crate::cli::{logs, rounds};
use crate::leg_log;
use crate::session::with_run;

/// Under the minute after which clients commonly give up on a call.
const USUAL_WAIT: Duration = Duration::from_secs(50);
const LONGEST_WAIT_SECONDS: f64 = 600.0;
const USUAL_RUNS: usize = 20;
const MOST_RUNS: usize = 64;
const USUAL_TAIL_BYTES: usize = 4 << 10;
const LONGEST_TAIL_BYTES: usize = 16 << 10;

pub fn all() -> Vec<Entry> {
    vec![
        Entry::of::<Submit>(),
        Entry::of::<Status>(),
        Entry::of::<Wait>(),
        Entry::of::<Output>(),
        Entry::of::<ReadArtifact>(),
        Entry::of::<Logs>(),
        Entry::of::<Kill>(),
        Entry::of::<List>(),
    ]
}

pub fn data(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("data has string keys")
}

/// Refuses a number that its schema does not allow.
pub fn at_most<T>(name: &str, given: Option<T>, most: T) -> Result<Option<T>>
where
    T: Copy + PartialOrd + std::fmt::Display,
{
    match given {
        Some(given) if given > most => Err(Error::invalid(format!("{name} may be at most {most}"))),
        _ => Ok(given),
    }
}

fn span(name: &str, seconds: Option<f64>) -> Result<Option<Duration>> {
    let span = seconds.map(args::span_of).transpose();
    span.map_err(|problem| Error::invalid(format!("{name}: {problem}")))
}

/// A run id, a unique prefix of one, or `last`.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct RunName(pub String);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Submit {
    /// The absolute path of the manifest file.
    manifest: PathBuf,
    /// How many legs may run at once. 16 by default.
    max_concurrent: Option<NonZeroUsize>,
    /// The least time between the starts of two legs.
    #[schemars(range(min = 0))]
    stagger_seconds: Option<f64>,
    /// A command to run, without a shell, when the round ends. It gets {run_id, status, outcome}
    /// on stdin.
    notify: Option<String>,
}

impl Tool for Submit {
    const NAME: &str = "manifest_submit";
    const READ_ONLY: bool = false;
    const DESCRIPTION: &str = "Start a round and return its run_id at once. Its legs run side by \
side with the user's rights. The manifest is a YAML or JSON file in which every path is absolute:

manifest_version: 1
defaults: {model: claude/sonnet, timeout: 900}
legs:
  - {label: api, brief: /abs/briefs/api.md, cwd: /abs/checkout}

`model` is claude, codex or gemini, with an optional /MODEL, or sh to run the brief as a shell \
script; `agent: NAME` uses a profile instead. `timeout` is in seconds. Up to 64 legs. Files that a \
leg writes into the directory $LIONAGI_LEG_ARTIFACTS are collected when the round ends.";

    async fn call(self, io: &Io, _: &Client) -> Result<Value> {
        let stagger = span("stagger_seconds", self.stagger_seconds)?;
        let pace = Pace { max_concurrent: self.max_concurrent, stagger, notify: self.notify };
        let start = Start { manifest: self.manifest, pace };
        Ok(rounds::submit(io, &start, Format::Json).await?.into_data())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    run_id: RunName,
}

impl Tool for Status {
    const NAME: &str = "job_status";
    const DESCRIPTION: &str = "Whether a run has ended (`terminal`) and how (`outcome`). It \
returns at once; to wait, use job_wait.";

    async fn call(self, io: &Io, _: &Client) -> Result<Value> {
        Ok(rounds::status(io, &self.run_id.0, Format::Json).await?.into_data())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    run_id: RunName,
    /// 50 by default. Ask for more only if this client allows calls that long.
    #[schemars(range(min = 0, max = LONGEST_WAIT_SECONDS))]
    timeout_seconds: Option<f64>,
}

impl Tool for Wait {
    const NAME: &str = "job_wait";
    const DESCRIPTION: &str = "Wait for a run to end, and return its status. If `timed_out` is \
true the round is still going: call again. Giving up on a wait never stops a round.";

    async fn call(self, io: &Io, client: &Client) -> Result<Value> {
        let seconds = at_most("timeout_seconds", self.timeout_seconds, LONGEST_WAIT_SECONDS)?;
        let timeout = span("timeout_seconds", seconds)?.unwrap_or(USUAL_WAIT);
        with_run(io, &self.run_id.0, async |run| watch(io, run, timeout, client).await).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Output {
    run_id: RunName,
    /// Show this leg alone.
    label: Option<String>,
    /// Skip this many entries of `artifacts`.
    #[serde(default)]
    offset: usize,
}

impl Tool for Output {
    const NAME: &str = "job_output";
    const DESCRIPTION: &str = "Each leg's record (how it ended, and why), and in `artifacts` the \
paths of the collected files, which job_artifact reads. Files appear once the round has ended. If \
`truncated` names fields that were cut to fit, ask again with `label` or `offset`.";

    async fn call(self, io: &Io, _: &Client) -> Result<Value> {
        with_run(io, &self.run_id.0, async |run| {
            let mut output = read::output(io, run).await?;
            if let Some(name) = &self.label {
                let label = leg_log::find_leg(&run.plan(io).await?, Some(name))?.label.clone();
                output.artifacts.retain(|path| path.split('/').next() == Some(label.as_str()));
                if let Some(round) = &mut output.round.value {
                    round.leg_records.retain(|entry| entry.label == label);
                }
            }
            output.artifacts.drain(..self.offset.min(output.artifacts.len()));
            Ok(data(&output))
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Logs {
    run_id: RunName,
    /// Which leg.
    label: String,
    /// For each stream. 4096 by default.
    #[schemars(range(max = LONGEST_TAIL_BYTES))]
    max_bytes: Option<usize>,
}

impl Tool for Logs {
    const NAME: &str = "job_logs";
    const DESCRIPTION: &str = "The end of a leg's stdout and stderr, while it runs or afterwards. \
Use it to learn why a leg failed.";

    async fn call(self, io: &Io, _: &Client) -> Result<Value> {
        let max_bytes = at_most("max_bytes", self.max_bytes, LONGEST_TAIL_BYTES)?;
        let target = Target { run: self.run_id.0 };
        let args = args::Logs { target, label: self.label, follow: false, raw: false };
        let whole = logs::logs(io, &args, Format::Json).await?.into_data();
        Ok(bound::largest(max_bytes.unwrap_or(USUAL_TAIL_BYTES), |max_bytes| {
            let mut tails = whole.clone();
            for stream in ["stdout", "stderr"] {
                if let Some(text) = whole[stream].as_str().filter(|text| text.len() > max_bytes) {
                    tails[stream] = text[text.ceil_char_boundary(text.len() - max_bytes)..].into();
                    tails["truncated"] = true.into();
                }
            }
            tails
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Kill {
    run_id: RunName,
    /// How long the runner gets to wind up before it is killed and replaced. 30 by default.
    #[schemars(range(min = 0))]
    grace_seconds: Option<f64>,
}

impl Tool for Kill {
    const NAME: &str = "job_kill";
    const READ_ONLY: bool = false;
    const DESCRIPTION: &str = "Stop a run and every process that it started. What its legs have \
written is still collected. Returns the final status; if `timed_out` is true the kill is still \
under way, and job_wait sees it out. A run that has ended is left as it is.";

    async fn call(self, io: &Io, client: &Client) -> Result<Value> {
        let grace = span("grace_seconds", self.grace_seconds)?.unwrap_or(DEFAULT_KILL_GRACE);
        with_run(io, &self.run_id.0, async |run| {
            round::request_kill(io, run, grace).await?;
            watch(io, run, USUAL_WAIT, client).await
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// 20 by default.
    #[schemars(range(max = MOST_RUNS))]
    limit: Option<usize>,
}

impl Tool for List {
    const NAME: &str = "job_list";
    const DESCRIPTION: &str = "The statuses of recent runs, newest first, whoever started them. \
`omitted` counts the older ones.";

    async fn call(self, io: &Io, _: &Client) -> Result<Value> {
        let limit = at_most("limit", self.limit, MOST_RUNS)?.unwrap_or(USUAL_RUNS);
        Ok(rounds::list(io, Some(limit), Format::Json).await?.into_data())
    }
}
