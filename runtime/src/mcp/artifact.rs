//! Reading a harvested file, a piece at a time.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_core::effect::Io;
use pinfold_core::leg::{Label, site};
use pinfold_core::round::{Run, read};
use pinfold_core::{Error, ErrorKind, Result};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::{RunName, at_most};
use super::{Client, Tool, bound};
use crate::session::with_run;

const USUAL_TEXT_BYTES: usize = 16 << 10;
/// Enough to tell what kind of file it is. Base64 is of little more use to a model.
const USUAL_BINARY_BYTES: usize = 768;
const MOST_BYTES: usize = 32 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadArtifact {
    run_id: RunName,
    /// An entry of job_output's `artifacts`, such as `api/verdict.md`.
    path: String,
    /// In bytes. To read on, pass the last result's `next_offset`.
    #[serde(default)]
    offset: u64,
    /// By default 16384 of text, or 768 of anything else.
    #[schemars(range(min = 1, max = MOST_BYTES))]
    max_bytes: Option<usize>,
}

impl Tool for ReadArtifact {
    const NAME: &str = "job_artifact";
    const DESCRIPTION: &str = "Read a piece of a file that a leg handed back. `encoding` says \
whether `content` is utf-8 text or base64. `next_offset` is null at the end of the file.";

    async fn call(self, io: &Io, _: &Client) -> Result<Value> {
        let max_bytes = at_most("max_bytes", self.max_bytes, MOST_BYTES)?;
        if max_bytes == Some(0) {
            return Err(Error::invalid("max_bytes must be at least 1"));
        }
        let (path, offset) = (&self.path, self.offset);
        let dir = with_run(io, &self.run_id.0, async |run| listed_in(io, run, path).await).await?;
        let (bytes, size) = read(&dir, path, offset, max_bytes.unwrap_or(USUAL_TEXT_BYTES))
            .map_err(|error| Error::unavailable(format!("cannot read {dir}/{path}: {error}")))?;
        if offset > size {
            return Err(Error::invalid(format!("offset {offset} is past the end, at {size}")));
        }
        Ok(bound::largest(bytes.len(), |length| {
            let piece = &bytes[..length];
            let (encoding, content, length) = match text(piece, offset + length as u64 >= size) {
                Some(text) => ("utf-8", text.to_owned(), text.len()),
                None => {
                    let length = length.min(max_bytes.unwrap_or(USUAL_BINARY_BYTES));
                    ("base64", BASE64_STANDARD.encode(&piece[..length]), length)
                }
            };
            let next_offset = Some(offset + length as u64).filter(|&next| next < size);
            json!({
                "path": path, "size": size, "offset": offset, "next_offset": next_offset,
                "encoding": encoding, "content": content,
            })
        }))
    }
}

/// The run's directory of harvested copies, provided that a leg's record lists `path`.
async fn listed_in(io: &Io, run: &Run, path: &str) -> Result<String> {
    let hint = match read::status(io, run).await?.terminal {
        true => "give a path exactly as job_output lists it in `artifacts`",
        false => "files are collected when the round ends, and job_wait waits for that",
    };
    let label = path.split_once('/').and_then(|(label, _)| Label::try_from(label.to_owned()).ok());
    let listed = match label {
        Some(label) => match read::leg_record(io, run, &label).await {
            Err(error) if error.kind == ErrorKind::NotFound => None,
            record => record?.artifacts,
        },
        None => None,
    };
    if listed.is_some_and(|listed| listed.iter().any(|listed| listed == path)) {
        return Ok(format!("{}/{}", run.path, site::ARTIFACTS));
    }
    let message = format!("run {} has no artifact `{path}`", run.job.run_id);
    Err(Error::new(ErrorKind::NotFound, message).hint(hint))
}

/// Also gives the file's size. The harvest writes no symlink, so one found here is not followed.
fn read(dir: &str, path: &str, offset: u64, max_bytes: usize) -> io::Result<(Vec<u8>, u64)> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let mut file = File::from(openat2(File::open(dir)?, path, flags, Mode::empty(), resolve)?);
    let (mut bytes, size) = (Vec::new(), file.metadata()?.len());
    file.seek(SeekFrom::Start(offset.min(size)))?;
    file.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok((bytes, size))
}

/// `piece` if it is text, less a character that the next piece will finish.
fn text(piece: &[u8], is_last: bool) -> Option<&str> {
    let length = match str::from_utf8(piece) {
        Err(cut) if cut.error_len().is_none() && cut.valid_up_to() > 0 && !is_last => {
            cut.valid_up_to()
        }
        _ => piece.len(),
    };
    str::from_utf8(&piece[..length]).ok().filter(|text| !text.contains('\0'))
}
