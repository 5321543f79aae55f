//! `pinfold logs`: a leg's output, in memory that does not grow with it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::time::Duration;

use pinfold_core::Result;
use pinfold_core::effect::Io;
use pinfold_core::leg::agent::MAX_FRAME_BYTES;
use pinfold_core::leg::site::Stream;
use pinfold_core::leg::{Label, LegSpec};
use pinfold_core::round::records::Plan;
use pinfold_core::round::{self, Effort, Run, read};
use serde::Serialize;

use super::agent::Narrator;
use super::args::Logs;
use super::report::{Format, Report};
use crate::leg_log::{STREAMS, failed, find_leg, narrator, open, tail, tell};
use crate::session::with_run;

const FOLLOW_PERIOD: Duration = Duration::from_millis(100);
/// A longer line is shown in pieces.
const LINE_BYTES: usize = MAX_FRAME_BYTES;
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
    let leg = find_leg(&plan, name)?;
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

async fn is_silent(io: &Io, run: &Run, plan: &Plan, label: &Label) -> Result<bool> {
    round::tend(io, run, Effort::Usual).await?;
    Ok(read::progress(io, run, plan).await?.iter().any(|leg| leg.label == *label && leg.silent))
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
