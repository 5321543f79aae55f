//! Reads the files that a user names: regular files only, within a limit, each once.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::text;
use crate::durable::read_to_end;
use crate::effect::{Errno, Fd, FileId, FileKind, Io, Meta, Open};
use crate::{Error, ErrorKind, Result};

pub const MAX_BRIEF_BYTES: usize = 16 << 20;

/// A file that is wanted, and how to speak of it.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub what: &'static str,
    pub path: &'a str,
    pub max_bytes: usize,
}

impl Wanted<'_> {
    pub async fn read(self, io: &Io) -> Result<Vec<u8>> {
        Ok(self.read_if_present(io).await?.ok_or_else(|| self.failure(Errno::NOT_FOUND))?.1)
    }

    pub async fn read_if_present(self, io: &Io) -> Result<Option<(Meta, Vec<u8>)>> {
        let fd = match io.open(Fd::ROOT, self.path, Open::Read).await {
            Err(Errno::NOT_FOUND | Errno::NOT_DIR) => return Ok(None),
            opened => opened.map_err(|errno| self.failure(errno))?,
        };
        io.with(fd, async { Ok(Some((self.admit(io, fd).await?, self.contents(io, fd).await?))) })
            .await
    }

    /// Asked of the open file, so that the answer is about what will be read.
    async fn admit(self, io: &Io, fd: Fd) -> Result<Meta> {
        match io.describe(fd).await {
            Ok(Meta { kind: FileKind::Dir, .. }) => Err(Errno::IS_DIR),
            Ok(meta) if meta.kind != FileKind::File => Err(Errno::NO_DEVICE),
            Ok(meta) if meta.size > self.max_bytes as u64 => Err(Errno::TOO_BIG),
            described => described,
        }
        .map_err(|errno| self.failure(errno))
    }

    async fn contents(self, io: &Io, fd: Fd) -> Result<Vec<u8>> {
        read_to_end(io, fd, self.max_bytes).await.map_err(|errno| self.failure(errno))
    }

    fn failure(self, errno: Errno) -> Error {
        let Wanted { what, path, max_bytes } = self;
        let refuse = |problem: &str, hint: &str| {
            Error::invalid(format!("the {what} {path} {problem}")).hint(hint)
        };
        match errno {
            Errno::IS_DIR => refuse("is a directory", "name a file"),
            Errno::NO_DEVICE => refuse("is not a regular file", "save it to a file, and name that"),
            Errno::TOO_BIG => refuse(
                &format!("is larger than {} MiB", max_bytes >> 20),
                "keep bulky material in files of its own, and refer to them by path",
            ),
            _ => cannot_open(what, path, errno),
        }
    }
}

fn cannot_open(what: &str, path: &str, errno: Errno) -> Error {
    let unreadable = || format!("cannot read the {what} {path}: {errno}");
    match errno {
        Errno::NOT_FOUND => Error::invalid(format!("the {what} {path} does not exist"))
            .hint("correct the path, or create it"),
        Errno::IO => Error::new(ErrorKind::Unavailable, unreadable()),
        _ => Error::invalid(unreadable()).hint("check the path and its permissions"),
    }
}

pub(super) async fn check_dir(io: &Io, path: &str) -> Result<()> {
    match io.open(Fd::ROOT, path, Open::Dir).await {
        Ok(fd) => {
            io.close(fd).await;
            Ok(())
        }
        Err(Errno::NOT_DIR) => Err(Error::invalid(format!("{path} is not a directory"))
            .hint("name the directory in which the leg is to run")),
        Err(errno) => Err(cannot_open("directory", path, errno)),
    }
}

#[derive(Clone)]
pub(super) struct Brief {
    pub bytes: Rc<[u8]>,
    pub hash: blake3::Hash,
}

/// Legs that name one file get the same bytes, even if it changes during the load.
#[derive(Default)]
pub(super) struct Briefs {
    by_path: BTreeMap<String, Brief>,
    by_inode: BTreeMap<FileId, Brief>,
}

impl Briefs {
    pub async fn get(&mut self, io: &Io, path: &str) -> Result<Brief> {
        if let Some(brief) = self.by_path.get(path) {
            return Ok(brief.clone());
        }
        let wanted = Wanted { what: "brief", path, max_bytes: MAX_BRIEF_BYTES };
        let fd = io.open(Fd::ROOT, path, Open::Read).await.map_err(|e| wanted.failure(e))?;
        let brief = io.with(fd, self.read(io, fd, wanted)).await?;
        self.by_path.insert(path.to_owned(), brief.clone());
        Ok(brief)
    }

    async fn read(&mut self, io: &Io, fd: Fd, wanted: Wanted<'_>) -> Result<Brief> {
        let inode = wanted.admit(io, fd).await?.id;
        if let Some(brief) = self.by_inode.get(&inode) {
            return Ok(brief.clone());
        }
        let bytes = wanted.contents(io, fd).await?;
        if text::is_blank(&bytes) {
            let problem = format!("the brief {} is empty", wanted.path);
            return Err(Error::invalid(problem).hint("write the leg's task in it"));
        }
        let brief = Brief { hash: blake3::hash(&bytes), bytes: bytes.into() };
        self.by_inode.insert(inode, brief.clone());
        Ok(brief)
    }
}
