//! Files that agents wrote, shown as text whatever they are: a harvested file, or an issue's change.

use std::fs::File;

use maud::{Markup, html};
use pinfold_core::effect::Io;
use pinfold_core::forge::IssueNumber;
use pinfold_core::repo::Sha;
use pinfold_core::round::RunId;
use pinfold_core::{Error, ErrorKind, Result};
use serde::Serialize;

use crate::harvested::{self, Harvested};
use crate::session::with_run;
use crate::web::html::{self, Links, Section};
use crate::web::request::{Site, View};

const SHOWN_BYTES: usize = 512 << 10;
/// Formats that hold no script. An SVG is shown as its source.
const PICTURES: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];

#[derive(Serialize)]
pub struct Excerpt {
    size: u64,
    /// Its start. `None` if it is not text.
    text: Option<String>,
    truncated: bool,
}

impl Excerpt {
    fn new(start: &[u8], size: u64) -> Excerpt {
        let truncated = (start.len() as u64) < size;
        Excerpt { size, text: harvested::text(start, !truncated).map(str::to_owned), truncated }
    }

    fn of(file: &Harvested) -> Result<Excerpt> {
        Ok(Excerpt::new(&file.read(0, SHOWN_BYTES)?, file.size))
    }

    /// `path` comes from our own records.
    pub fn of_own(path: &str) -> Option<Excerpt> {
        let file = File::open(path).ok()?;
        Excerpt::of(&Harvested { size: file.metadata().ok()?.len(), file }).ok()
    }

    pub fn html(&self) -> Markup {
        html! {
            @match &self.text {
                Some(text) if text.starts_with("diff --git ") || text.contains("\ndiff --git ") => (html::patch(text)),
                Some(text) => pre.text tabindex="0" { (html::lines(text)) },
                None => p.empty { "It is not UTF-8 text." },
            }
            @if self.truncated && self.text.is_some() { p.hint { "This is the start of " (self.size) " bytes." } }
        }
    }
}

#[derive(Serialize)]
pub struct Artifact {
    run_id: RunId,
    path: String,
    #[serde(flatten)]
    excerpt: Excerpt,
}

pub async fn artifact(io: &Io, _: &Site, (name, path): (String, String)) -> Result<Artifact> {
    with_run(io, &name, async |run| {
        let excerpt = Excerpt::of(&Harvested::open(io, run, &path).await?)?;
        Ok(Artifact { run_id: run.job.run_id.clone(), path, excerpt })
    })
    .await
}

impl View for Artifact {
    const SECTION: Section = Section::Rounds;
    const REFRESH_MS: u32 = 0;

    fn title(&self) -> String {
        self.path.clone()
    }

    fn html(&self, links: &Links) -> Markup {
        let round = format!("/rounds/{}", self.run_id);
        let raw = links.to(&format!("{round}/raw/{}", html::escape_path(&self.path)));
        let is_picture = PICTURES.iter().any(|end| self.path.to_ascii_lowercase().ends_with(end));
        html! {
            (html::trail(&links.to(&round), &html! { code { (self.run_id) } }, &self.path))
            p.facts { span { (self.excerpt.size) " bytes" } a href=(raw) download { "Download" } }
            @if is_picture && self.excerpt.text.is_none() { img src=(raw) alt="The harvested picture"; }
            @else { (self.excerpt.html()) }
        }
    }
}

#[derive(Serialize)]
pub struct Change {
    number: IssueNumber,
    head: Sha,
    #[serde(flatten)]
    excerpt: Excerpt,
}

pub async fn change(io: &Io, site: &Site, number: IssueNumber) -> Result<Change> {
    let (workspace, _) = site.workspace(io).await?;
    let (known, _) = workspace.issue_at_home(io, number).await?;
    let work = known.sound_ledger().map(|ledger| ledger.work.clone()).unwrap_or_default();
    let absent = || Error::new(ErrorKind::NotFound, format!("issue {number} has no change yet"));
    let head = work.head.ok_or_else(absent)?;
    let patch = workspace.git.diff(io, work.base.as_ref(), &head).await?;
    let start = &patch.as_bytes()[..patch.len().min(SHOWN_BYTES)];
    Ok(Change { number, head, excerpt: Excerpt::new(start, patch.len() as u64) })
}

impl View for Change {
    const SECTION: Section = Section::Issues;
    const REFRESH_MS: u32 = 10_000;

    fn title(&self) -> String {
        format!("#{} change", self.number)
    }

    fn html(&self, links: &Links) -> Markup {
        let (issue, name) =
            (html! { "#" (self.number) }, format!("change at {}", self.head.short()));
        html! {
            (html::trail(&links.to(&format!("/issues/{}", self.number)), &issue, &name))
            (self.excerpt.html())
        }
    }
}
