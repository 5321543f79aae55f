//! `pinfold logs`: a leg's output, in memory that does not grow with it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use pinfold_core::effect::Io;
use pinfold_core::leg::agent::{Cli, MAX_FRAME_BYTES};
use pinfold_core::leg::site::{self, Stream};
use pinfold_core::leg::{Label, LegSpec};
use pinfold_core::round::records::Plan;
use pinfold_core::round::{self, Effort, Run, read};
use pinfold_core::{Error, ErrorKind, Result};
use serde::Serialize;

use super::agent::Narrator;
use super::args::Logs;
use super::report::{Format, Report};
use crate::session::with_run;
use crate::text;

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
const FOLLOW_PERIOD: Duration = Duration::from_millis(100);
/// A longer line is shown in pieces.
const LINE_BYTES: usize = MAX_FRAME_BYTES;
/// Enough to hold a whole frame, as a rule.
const LATEST_BYTES: u64 = 32 << 10;
/// How much of each stream's end `--json` gives.
const JSON_TAIL_BYTES: u64 = 1 << 20;

#[derive(Serialize)]
struct Tails {
    label: Label,
    stdout: String,
    stderr: String,
    truncated: bool,
}

#[derive(Clone, Copy)]
pub struct Manner {
    pub follow: bool,
    pub raw: bool,
    pub format: Format,
}

pub async fn logs(io: &Io, args: &Logs, format: Format) -> Result<Report> {
    let manner = Manner { follow: args.follow, raw: args.raw, format };
    with_run(io, &args.target.run, async |run| show(io, run, Some(&args.label), manner).await).await
}

/// Without a name, the run's first leg.
pub async fn show(io: &Io, run: &Run, name: Option<&str>, manner: Manner) -> Result<Report> {
    let Manner { follow, raw, format } = manner;
    let plan = run.plan(io).await?;
    let name = name.or(plan.legs.first().map(|leg| leg.label.as_str()));
    let leg = find_leg(&plan, name.unwrap_or_default())?;
    let label = leg.label.clone();
    let mut readers = STREAMS.map(|stream| Reader::new(&run.path, leg, stream));
    loop {
        let last = !follow || is_silent(io, run, &plan, &label).await?;
        if format == Format::Text {
            match readers.iter_mut().try_for_each(|reader| reader.print(raw, last)) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                printed => printed.map_err(|error| failed(&label, &error))?,
            }
        }
        if last {
            break;
        }
        io.sleep(FOLLOW_PERIOD).await;
    }
    let max_bytes = if format == Format::Json { JSON_TAIL_BYTES } else { 0 };
    let tail = |stream| tail(&run.path, &label, stream, max_bytes).map_err(|e| failed(&label, &e));
    let ((stdout, out_cut), (stderr, err_cut)) = (tail(Stream::Stdout)?, tail(Stream::Stderr)?);
    let tails = Tails { label, stdout, stderr, truncated: out_cut || err_cut };
    Ok(format.report(&tails, |_| Vec::new()))
}

fn failed(label: &Label, error: &io::Error) -> Error {
    Error::unavailable(format!("cannot show the log of {label}: {error}"))
}

pub fn find_leg<'a>(plan: &'a Plan, name: &str) -> Result<&'a LegSpec> {
    plan.legs.iter().find(|leg| leg.label.as_str().eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known: Vec<&str> = plan.legs.iter().map(|leg| leg.label.as_str()).collect();
        Error::new(ErrorKind::NotFound, format!("this run has no leg `{name}`"))
            .hint(format!("its legs are {}", known.join(", ")))
    })
}

async fn is_silent(io: &Io, run: &Run, plan: &Plan, label: &Label) -> Result<bool> {
    round::tend(io, run, Effort::Usual).await?;
    Ok(read::progress(io, run, plan).await?.iter().any(|leg| leg.label == *label && leg.silent))
}

/// A log does not exist until its first byte.
fn open(run_dir: &str, label: &Label, stream: Stream) -> io::Result<Option<File>> {
    match File::open(format!("{run_dir}/{}", site::log(label, stream))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// The end of a log, and whether there is more before it.
fn tail(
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

fn tell(narrator: Option<&mut Narrator>, line: &[u8]) -> String {
    let plain = |gap: &str| format!("{gap}{}\n", text::log_line(&String::from_utf8_lossy(line)));
    match narrator {
        Some(agent) => agent.tell(line).unwrap_or_else(|| plain(agent.end_line())),
        None => plain(""),
    }
}

fn narrator(cli: Option<Cli>, stream: Stream) -> Option<Narrator> {
    cli.filter(|_| stream == Stream::Stdout).map(Narrator::new)
}

struct Reader<'a> {
    run_dir: &'a str,
    label: &'a Label,
    stream: Stream,
    file: Option<BufReader<File>>,
    unfinished_line: Vec<u8>,
    narrator: Option<Narrator>,
}

impl<'a> Reader<'a> {
    fn new(run_dir: &'a str, leg: &'a LegSpec, stream: Stream) -> Reader<'a> {
        let (label, narrator) = (&leg.label, narrator(leg.cli, stream));
        Reader { run_dir, label, stream, file: None, unfinished_line: Vec::new(), narrator }
    }

    /// Prints what is new. Only the `last` call prints a line that has no end yet.
    fn print(&mut self, raw: bool, last: bool) -> io::Result<()> {
        if self.file.is_none() {
            self.file = open(self.run_dir, self.label, self.stream)?.map(BufReader::new);
        }
        let Some(file) = &mut self.file else { return Ok(()) };
        match (raw, self.stream) {
            (true, Stream::Stderr) => return io::copy(file, &mut io::stderr()).map(drop),
            (true, Stream::Stdout) => {
                return io::copy(file, &mut io::stdout()).and(io::stdout().flush());
            }
            (false, _) => {}
        }
        let mut out = BufWriter::new(io::stdout().lock());
        let line = &mut self.unfinished_line;
        loop {
            let at_end = file.take((LINE_BYTES - line.len()) as u64).read_until(b'\n', line)? == 0;
            if line.ends_with(b"\n")
                || line.len() == LINE_BYTES
                || at_end && last && !line.is_empty()
            {
                let is_plain =
                    |text: &[u8]| text.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t'));
                if self.narrator.is_none() && line.strip_suffix(b"\n").is_some_and(is_plain) {
                    out.write_all(line)?;
                } else {
                    out.write_all(tell(self.narrator.as_mut(), line).as_bytes())?;
                }
                line.clear();
            }
            if at_end {
                let narrator = self.narrator.as_mut().filter(|_| last);
                out.write_all(narrator.map_or("", Narrator::end_line).as_bytes())?;
                return out.flush();
            }
        }
    }
}
