//! Keeps a confined agent's brief from it until it has shown what it holds.

use super::{Label, site};
use crate::durable;
use crate::effect::{Errno, Fd, Io};
use crate::round::load::MAX_BRIEF_BYTES;
use crate::sandbox::frames;
use crate::sandbox::surface::{Clearance, Surface};

/// Far above an init frame and a result.
const MAX_HEARD_BYTES: usize = 1 << 20;

pub struct Vetting<'a> {
    surface: &'a Surface,
    /// The writing end of the agent's standard input.
    input: Fd,
    /// Read beforehand, so that nothing can fail between the clearance and the write.
    prompt: Vec<u8>,
    heard: Vec<u8>,
    pub clearance: Clearance,
}

impl<'a> Vetting<'a> {
    /// Also gives the agent's standard input, on which the pre-flight is waiting.
    pub async fn begin(
        io: &Io,
        site: Fd,
        label: &Label,
        surface: &'a Surface,
    ) -> Result<(Vetting<'a>, Fd), Errno> {
        let brief = durable::read_file(io, site, site::brief(label), MAX_BRIEF_BYTES).await?;
        let (preflight, prompt) =
            (frames::preflight(), frames::prompt(&String::from_utf8_lossy(&brief)));
        let (stdin, input) = io.pipe().await?;
        // A keeper that is blocked in a write enforces no timeout, until its runner ends it.
        io.reserve(input, 2 * (preflight.len() + prompt.len()) as u64).await;
        if let Err(errno) = io.write(input, preflight).await {
            io.close_all([stdin, input]).await;
            return Err(errno);
        }
        let clearance = Clearance::Pending;
        Ok((Vetting { surface, input, prompt, heard: Vec::new(), clearance }, stdin))
    }

    /// Takes the next bytes of the agent's standard output.
    pub fn hear(&mut self, bytes: &[u8]) {
        if self.clearance == Clearance::Refused || self.heard.len() > MAX_HEARD_BYTES {
            self.clearance = Clearance::Refused;
        } else {
            self.heard.extend_from_slice(bytes);
            self.clearance = self.surface.clear(&self.heard);
        }
    }

    pub async fn send_prompt(self, io: &Io) {
        // If the write fails the agent has gone, and is reaped like any other.
        let _ = io.with(self.input, io.write(self.input, self.prompt)).await;
    }

    pub async fn withhold_prompt(self, io: &Io) {
        io.close(self.input).await;
    }
}
