//! The folder of issue files. Readers take no lock, since a file is only ever replaced whole.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use super::document::{Document, MAX_FILE_BYTES};
use crate::durable::{self, IfTaken};
use crate::effect::{Errno, Fd, FileKind, Io, Meta, Turnstile};
use crate::error::Context;
use crate::forge::{Issue, IssueNumber};
use crate::round::load::Wanted;
use crate::{Error, ErrorKind, Result};

const LOCK_TRIES: usize = 3000;
const LOCK_RETRY: Duration = Duration::from_millis(10);

pub(super) struct Folder {
    path: String,
    writing: Turnstile,
    /// What each file said when it last looked like this.
    known: RefCell<BTreeMap<IssueNumber, (Meta, Result<Issue>)>>,
}

impl Folder {
    pub fn new(path: String) -> Folder {
        Folder { path, writing: Turnstile::default(), known: RefCell::default() }
    }

    pub fn path_of(&self, number: IssueNumber) -> String {
        path!("{}/{number}.md", self.path)
    }

    async fn numbers(&self, io: &Io) -> Result<Vec<IssueNumber>> {
        let names = durable::list_if_present(io, &self.path).await;
        let names = names.doing(format_args!("list {}", self.path))?;
        let stems = names.iter().filter_map(|name| name.to_str()?.strip_suffix(".md"));
        Ok(stems.filter_map(super::parse_number).map(IssueNumber).collect())
    }

    async fn source(&self, io: &Io, number: IssueNumber) -> Result<Option<Vec<u8>>> {
        let path = self.path_of(number);
        let wanted = Wanted { what: "issue", path: &path, max_bytes: MAX_FILE_BYTES };
        Ok(wanted.read_if_present(io).await?.map(|(_, source)| source))
    }

    pub async fn load(&self, io: &Io, number: IssueNumber) -> Result<Option<(Issue, Document)>> {
        let Some(source) = self.source(io, number).await? else { return Ok(None) };
        let document = Document::parse(&self.path_of(number), &source)?;
        let issue = Issue {
            number,
            open: document.open,
            title: document.title.clone(),
            labels: document.labels.clone(),
            comments: document.corrections.len() as u64,
            revision: blake3::hash(&source).to_hex()[..16].to_owned(),
        };
        Ok(Some((issue, document)))
    }

    pub async fn require(&self, io: &Io, number: IssueNumber) -> Result<(Issue, Document)> {
        self.load(io, number).await?.ok_or_else(|| missing(number))
    }

    /// Every issue, or what is wrong with its file. Only files that have changed are read.
    pub async fn survey(&self, io: &Io) -> Result<BTreeMap<IssueNumber, Result<Issue>>> {
        let (numbers, now) = (self.numbers(io).await?, io.now().await.wall);
        let (mut before, mut found) = (self.known.take(), BTreeMap::new());
        for number in numbers {
            let meta = io
                .stat(Fd::ROOT, self.path_of(number))
                .await
                .ok()
                .filter(|meta| meta.kind == FileKind::File && meta.would_show_a_change(now));
            let issue = match before.remove(&number) {
                Some((seen, issue)) if Some(seen) == meta => issue,
                _ => match self.load(io, number).await.transpose() {
                    Some(loaded) => loaded.map(|(issue, _)| issue),
                    None => continue,
                },
            };
            // A mistake in the text lasts until the file changes. A failure to read it may not.
            let lasts = issue.as_ref().err().is_none_or(|error| error.detail.file.is_some());
            if let Some(meta) = meta.filter(|_| lasts) {
                self.known.borrow_mut().insert(number, (meta, issue.clone()));
            }
            found.insert(number, issue);
        }
        Ok(found)
    }

    pub async fn create(
        &self,
        io: &Io,
        document: &Document,
        at_least: IssueNumber,
    ) -> Result<IssueNumber> {
        self.locked(io, async |dir| {
            let last = self.numbers(io).await?.into_iter().max().map_or(0, |last| last.0);
            let number = IssueNumber(last.saturating_add(1)).max(at_least);
            self.store(io, dir, number, &document.render(), IfTaken::Keep).await.map(|()| number)
        })
        .await
    }

    /// A file that cannot be understood is not written to, nor is one that would not change.
    pub async fn edit<T>(
        &self,
        io: &Io,
        number: IssueNumber,
        change: impl FnOnce(&mut Document) -> T,
    ) -> Result<T> {
        self.locked(io, async |dir| {
            let source = self.source(io, number).await?.ok_or_else(|| missing(number))?;
            let path = self.path_of(number);
            let before = Document::parse(&path, &source)?;
            let mut after = before.clone();
            let output = change(&mut after);
            if after != before {
                let text = after.render_over(&path, &source)?;
                self.store(io, dir, number, &text, IfTaken::Replace).await?;
            }
            Ok(output)
        })
        .await
    }

    pub async fn set_status(&self, io: &Io, number: IssueNumber, text: &str) -> Result<()> {
        let name = path!("{number}.status.md");
        self.locked(io, async |dir| self.put(io, dir, &name, text, IfTaken::Replace).await).await
    }

    async fn store(
        &self,
        io: &Io,
        dir: Fd,
        number: IssueNumber,
        text: &str,
        if_taken: IfTaken,
    ) -> Result<()> {
        if text.len() > MAX_FILE_BYTES {
            let problem = format!("issue {number} would outgrow {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Error::invalid(problem).hint("remove old corrections from its file"));
        }
        // Nothing is written that could not be read back.
        Document::parse(&self.path_of(number), text.as_bytes())?;
        self.put(io, dir, &path!("{number}.md"), text, if_taken).await
    }

    async fn put(&self, io: &Io, dir: Fd, name: &str, text: &str, taken: IfTaken) -> Result<()> {
        let published = durable::publish_all(io, dir, vec![(name.into(), text.into())], taken);
        published.await.doing(format_args!("write {}/{name}", self.path))
    }

    /// Runs `body` as the only writer of the folder, which is created if need be.
    pub async fn locked<T>(&self, io: &Io, body: impl AsyncFnOnce(Fd) -> Result<T>) -> Result<T> {
        let writing = async {
            let dir = durable::ensure_dir(io, &self.path).await;
            let dir = dir.doing(format_args!("create {}", self.path))?;
            io.with(dir, async {
                self.lock(io, dir).await?;
                if io.stat(dir, ".gitignore").await == Err(Errno::NOT_FOUND) {
                    self.put(io, dir, ".gitignore", "*\n", IfTaken::Replace).await?;
                }
                body(dir).await
            })
            .await
        };
        self.writing.pass(io, writing).await
    }

    async fn lock(&self, io: &Io, dir: Fd) -> Result<()> {
        let locked = durable::lock_within(io, dir, LOCK_TRIES, LOCK_RETRY).await;
        if locked.doing(format_args!("lock {}", self.path))? {
            return Ok(());
        }
        Err(Error::unavailable(format!("another process keeps {} locked", self.path)))
    }
}

fn missing(number: IssueNumber) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no issue {number}"))
        .hint("`pinfold issue list` shows those that there are")
}
