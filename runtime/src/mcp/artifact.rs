//! Reading a harvested file, a piece at a time.

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_core::effect::Io;
use pinfold_core::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::{RunName, at_most};
use super::{Client, Tool, bound};
use crate::harvested::{Harvested, text};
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
        let opened = with_run(io, &self.run_id.0, async |run| Harvested::open(io, run, path).await);
        let file = opened.await?;
        let (bytes, size) = (file.read(offset, max_bytes.unwrap_or(USUAL_TEXT_BYTES))?, file.size);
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
