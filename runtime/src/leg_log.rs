//! Reading a leg's logs, in memory that does not grow with them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use pinfold_core::leg::agent::Cli;
use pinfold_core::leg::site::{self, Stream};
use pinfold_core::leg::{Label, LegSpec};
use pinfold_core::round::records::Plan;
use pinfold_core::{Error, ErrorKind, Result};

use crate::cli::agent::Narrator;
use crate::text;

pub const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
/// Enough to hold a whole frame, as a rule.
const LATEST_BYTES: u64 = 32 << 10;

pub fn failed(label: &Label, error: &io::Error) -> Error {
    Error::unavailable(format!("cannot show the log of {label}: {error}"))
}

/// Without a name, the first.
pub fn find_leg<'a>(plan: &'a Plan, name: Option<&str>) -> Result<&'a LegSpec> {
    let name = name.or(plan.legs.first().map(|leg| leg.label.as_str())).unwrap_or_default();
    plan.legs.iter().find(|leg| leg.label.as_str().eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known: Vec<&str> = plan.legs.iter().map(|leg| leg.label.as_str()).collect();
        Error::new(ErrorKind::NotFound, format!("this run has no leg `{name}`"))
            .hint(format!("its legs are {}", known.join(", ")))
    })
}

/// A log does not exist until its first byte.
pub fn open(run_dir: &str, label: &Label, stream: Stream) -> io::Result<Option<File>> {
    match File::open(format!("{run_dir}/{}", site::log(label, stream))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// The end of a log, and whether there is more before it.
pub fn tail(
    run_dir: &str,
    label: &Label,
    stream: Stream,
    max_bytes: u64,
) -> io::Result<(String, bool)> {
    let Some(mut file) = open(run_dir, label, stream)? else { return Ok((String::new(), false)) };
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes)))?;
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok((String::from_utf8_lossy(&bytes).into_owned(), start > 0))
}

/// What a leg last said, made inert.
pub fn last_line(run_dir: &str, label: &Label, cli: Option<Cli>) -> Option<String> {
    STREAMS.into_iter().find_map(|stream| {
        let (mut text, _) = tail(run_dir, label, stream, LATEST_BYTES).ok()?;
        if let Some(mut narrator) = narrator(cli, stream) {
            text = text.lines().filter_map(|line| narrator.tell(line.as_bytes())).collect();
        }
        let line = text.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty())?;
        Some(text::log_line(line).replace('\t', " "))
    })
}

/// The end of a log as inert lines, and whether there is more before it.
pub fn recent(
    run_dir: &str,
    leg: &LegSpec,
    stream: Stream,
    max_bytes: u64,
) -> Result<(String, bool)> {
    let label = &leg.label;
    let (text, is_cut) = tail(run_dir, label, stream, max_bytes).map_err(|e| failed(label, &e))?;
    let whole = text.split_once('\n').filter(|(_, rest)| is_cut && !rest.is_empty());
    let (mut narrator, mut told) = (narrator(leg.cli, stream), String::new());
    for line in whole.map_or(&*text, |(_, rest)| rest).lines() {
        told += &tell(narrator.as_mut(), line.as_bytes());
    }
    Ok((told, is_cut))
}

pub fn tell(narrator: Option<&mut Narrator>, line: &[u8]) -> String {
    let plain = |gap: &str| format!("{gap}{}\n", text::log_line(&String::from_utf8_lossy(line)));
    match narrator {
        Some(agent) => agent.tell(line).unwrap_or_else(|| plain(agent.end_line())),
        None => plain(""),
    }
}

pub fn narrator(cli: Option<Cli>, stream: Stream) -> Option<Narrator> {
    cli.filter(|_| stream == Stream::Stdout).map(Narrator::new)
}
