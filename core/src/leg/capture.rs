//! Streams a leg's output from its pipes to its logs.
//!
//! A leg gets pipes rather than the log files themselves, since `echo > /dev/stderr` reopens a
//! file and truncates it.

use super::agent::Transcript;
use super::site::{self, Stream};
use super::vetting::Vetting;
use super::{Label, LegSpec};
use crate::durable::Batch;
use crate::effect::{Errno, Fd, Io, Open};
use crate::mark::Mark;
use crate::time::Instant;

const READ_BYTES: usize = 64 << 10;
/// Enough reads to empty the largest pipe, and a bound on a survivor that keeps it full.
const DRAIN_READS: usize = 32;

pub struct Capture<'a> {
    /// Hears all of an agent's output, even what cannot be stored.
    pub transcript: Option<Transcript>,
    /// Hears a confined agent's frames instead, until it has had its brief.
    pub vetting: Option<Vetting<'a>>,
    site: Fd,
    label: &'a Label,
    taps: Vec<Tap>,
    bytes_left: u64,
    over_limit: bool,
    failure: Option<Errno>,
}

struct Tap {
    stream: Stream,
    /// Until its end is reached.
    pipe: Option<Fd>,
    /// From the first byte on.
    log: Option<Fd>,
}

impl<'a> Capture<'a> {
    pub fn new(site: Fd, spec: &'a LegSpec, limit_bytes: u64) -> Capture<'a> {
        Capture {
            transcript: spec.cli.map(Transcript::new),
            vetting: None,
            site,
            label: &spec.label,
            taps: Vec::new(),
            bytes_left: limit_bytes,
            over_limit: false,
            failure: None,
        }
    }

    /// Gives the end that the leg is to write to.
    pub async fn tap(&mut self, io: &Io, stream: Stream) -> Result<Fd, Errno> {
        let (read, write) = io.pipe().await?;
        self.taps.push(Tap { stream, pipe: Some(read), log: None });
        Ok(write)
    }

    pub fn pipes(&self) -> impl Iterator<Item = Fd> {
        self.taps.iter().filter_map(|tap| tap.pipe)
    }

    pub fn is_over_limit(&self) -> bool {
        self.over_limit
    }

    /// Reads once from each of our pipes that is `ready`.
    pub async fn pump(&mut self, io: &Io, ready: &[Fd]) {
        for index in 0..self.taps.len() {
            let Some(pipe) = self.taps[index].pipe.filter(|pipe| ready.contains(pipe)) else {
                continue;
            };
            match io.read(pipe, READ_BYTES).await {
                Ok(bytes) if !bytes.is_empty() => self.store(io, index, bytes).await,
                _ => {
                    self.taps[index].pipe = None;
                    io.close(pipe).await;
                }
            }
        }
    }

    /// Takes in what has been written so far, without waiting for more.
    pub async fn drain(&mut self, io: &Io) {
        for _ in 0..DRAIN_READS {
            let pipes: Vec<Fd> = self.pipes().collect();
            if pipes.is_empty() {
                return;
            }
            let (ready, _) = io.wait(pipes, Some(Instant(0))).await;
            if ready.is_empty() {
                return;
            }
            self.pump(io, &ready).await;
        }
    }

    /// Output that cannot be stored is dropped, so that a full disk does not also stall the leg.
    async fn store(&mut self, io: &Io, index: usize, mut bytes: Vec<u8>) {
        match (self.taps[index].stream, &mut self.vetting, &mut self.transcript) {
            (Stream::Stdout, Some(vetting), _) => vetting.hear(&bytes),
            (stream, _, Some(transcript)) => transcript.feed(stream, &bytes),
            _ => {}
        }
        if bytes.len() as u64 > self.bytes_left {
            io.mark(Mark::LogLimitReached);
            self.over_limit = true;
            bytes.truncate(self.bytes_left as usize);
        }
        self.bytes_left -= bytes.len() as u64;
        if bytes.is_empty() {
            return;
        }
        let tap = &mut self.taps[index];
        let stored = async {
            let log = match tap.log {
                Some(log) => log,
                None => io.open(self.site, site::log(self.label, tap.stream), Open::Append).await?,
            };
            tap.log = Some(log);
            io.write(log, bytes).await
        };
        if let Err(errno) = stored.await {
            io.mark(Mark::LogWriteFailed);
            self.failure.get_or_insert(errno);
        }
    }

    /// Syncs the logs and closes everything. Gives the reason if they are incomplete.
    pub async fn finish(mut self, io: &Io) -> Option<String> {
        self.drain(io).await;
        if let Some(vetting) = self.vetting.take() {
            vetting.withhold_prompt(io).await;
        }
        io.close_all(self.pipes()).await;
        let logs: Vec<Fd> = self.taps.iter().filter_map(|tap| tap.log).collect();
        if !logs.is_empty() {
            let mut batch = Batch::default();
            for log in logs {
                batch.add(io, log).await;
            }
            let listed = batch.add_path(io, self.site, site::LOGS).await;
            self.failure = self.failure.or(listed.and(batch.finish(io).await).err());
        }
        let cut = self.over_limit.then(|| "the log limit was reached".to_owned());
        self.failure.map(|errno| format!("cannot write the log: {errno}")).or(cut)
    }
}
