//! Serving a file that a leg handed back: only a harvested copy, and only one that a record lists.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use pinfold_core::effect::Io;
use pinfold_core::leg::{Label, site};
use pinfold_core::round::{Run, read};
use pinfold_core::{Error, ErrorKind, Result};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

pub struct Harvested {
    pub file: File,
    pub size: u64,
}

impl Harvested {
    pub async fn open(io: &Io, run: &Run, path: &str) -> Result<Harvested> {
        check_listed(io, run, path).await?;
        let dir = format!("{}/{}", run.path, site::ARTIFACTS);
        Harvested::open_beneath(&dir, path)
            .map_err(|error| Error::unavailable(format!("cannot read {dir}/{path}: {error}")))
    }

    /// The harvest writes no symlink, so one found here is not followed.
    fn open_beneath(dir: &str, path: &str) -> io::Result<Harvested> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        let file = File::from(openat2(File::open(dir)?, path, flags, Mode::empty(), resolve)?);
        Ok(Harvested { size: file.metadata()?.len(), file })
    }

    pub fn read(&self, offset: u64, max_bytes: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size.saturating_sub(offset).min(max_bytes as u64) as usize];
        let read = self.file.read_exact_at(&mut bytes, offset);
        read.map(|()| bytes).map_err(|error| Error::unavailable(format!("cannot read it: {error}")))
    }
}

async fn check_listed(io: &Io, run: &Run, path: &str) -> Result<()> {
    let hint = match read::status(io, run).await?.terminal {
        true => "give a path exactly as the run's output lists it in `artifacts`",
        false => "files are collected when the round ends, so wait for that",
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
        return Ok(());
    }
    let message = format!("run {} has no artifact `{path}`", run.job.run_id);
    Err(Error::new(ErrorKind::NotFound, message).hint(hint))
}

/// `piece` if it is text, less a character that the next piece will finish.
pub fn text(piece: &[u8], is_last: bool) -> Option<&str> {
    let length = match str::from_utf8(piece) {
        Err(cut) if cut.error_len().is_none() && cut.valid_up_to() > 0 && !is_last => {
            cut.valid_up_to()
        }
        _ => piece.len(),
    };
    str::from_utf8(&piece[..length]).ok().filter(|text| !text.contains('\0'))
}
