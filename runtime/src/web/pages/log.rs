//! One leg of a round, or one run of an issue: what it was asked, what it prints, what it answered.

use maud::{Markup, html};
use pinfold_core::effect::Io;
use pinfold_core::forge::IssueNumber;
use pinfold_core::leg::site::{self, Stream};
use pinfold_core::round::read::{self, LegProgress};
use pinfold_core::round::{Run, RunId};
use pinfold_core::time::Timestamp;
use pinfold_core::{Result, driver};
use serde::Serialize;

use super::file::Excerpt;
use super::rounds::leg_state;
use crate::cli::show::span;
use crate::leg_log;
use crate::session::with_run;
use crate::text::inert;
use crate::web::html::{self, Links, Section};
use crate::web::request::{Site, View};

const LOG_BYTES: u64 = 256 << 10;

#[derive(Serialize)]
pub struct Log {
    run_id: RunId,
    #[serde(flatten)]
    progress: LegProgress,
    model: String,
    brief: Option<Excerpt>,
    /// The ends of its two streams, with an agent's frames put into words.
    stdout: String,
    stderr: String,
    truncated: bool,
}

#[derive(Serialize)]
pub struct JobLog {
    number: IssueNumber,
    #[serde(flatten)]
    log: Log,
    answer: Option<Excerpt>,
}

pub async fn of_leg(io: &Io, _: &Site, (name, label): (String, String)) -> Result<Log> {
    with_run(io, &name, async |run| Log::read(io, run, Some(&label)).await).await
}

pub async fn of_job(io: &Io, site: &Site, (number, name): (IssueNumber, String)) -> Result<JobLog> {
    let (workspace, _) = site.workspace(io).await?;
    let (project, (known, _)) = (&workspace.project, workspace.issue_at_home(io, number).await?);
    let run = driver::read::find_run(io, project, number, &name).await?;
    let log = run.using(io, async |run| Log::read(io, run, None).await).await?;
    let answer = known.history(io, project, &workspace.config).await?.answer_of(&log.run_id);
    Ok(JobLog { number, log, answer: answer.and_then(|path| Excerpt::of_own(&path)) })
}

impl Log {
    /// Without a label, the run's first leg.
    async fn read(io: &Io, run: &Run, label: Option<&str>) -> Result<Log> {
        let plan = run.plan(io).await?;
        let leg = leg_log::find_leg(&plan, label)?;
        let progress =
            read::progress(io, run, &plan).await?.into_iter().find(|it| it.label == leg.label);
        let recent = |stream| leg_log::recent(&run.path, leg, stream, LOG_BYTES);
        let ((stdout, out_cut), (stderr, err_cut)) =
            (recent(Stream::Stdout)?, recent(Stream::Stderr)?);
        Ok(Log {
            run_id: run.job.run_id.clone(),
            progress: progress.expect("every leg of the plan has its progress"),
            model: leg.model.clone(),
            brief: Excerpt::of_own(&format!("{}/{}", run.path, site::brief(&leg.label))),
            stdout,
            stderr,
            truncated: out_cut || err_cut,
        })
    }

    fn body(&self, answer: Option<&Excerpt>) -> Markup {
        let leg = &self.progress;
        let streams = [("stdout", "Output", &self.stdout), ("stderr", "Errors", &self.stderr)];
        html! {
            p #standing.facts {
                (leg_state(leg))
                span { (span(leg.started_at, leg.finished_at.or(leg.status.is_none().then(Timestamp::now)))) }
                span { (inert(&self.model)) }
            }
            @if let Some(answer) = answer { section #answer { h2 { "Answer" } (answer.html()) } }
            @if self.truncated { p #cut.hint { "This is the end of a longer log." } }
            @for (id, title, text) in streams.into_iter().filter(|(.., text)| !text.is_empty()) {
                section id=(id) { h2 { (title) } div.log tabindex="0" { pre { (text) } } }
            }
            @if self.stdout.is_empty() && self.stderr.is_empty() { p #silent.empty { "It has printed nothing." } }
            @if let Some(brief) = &self.brief { details #brief { summary { "What it was asked" } (brief.html()) } }
        }
    }
}

impl View for Log {
    const SECTION: Section = Section::Rounds;

    fn title(&self) -> String {
        self.progress.label.to_string()
    }

    fn html(&self, links: &Links) -> Markup {
        let round = html! { code { (self.run_id) } };
        html! {
            (html::trail(&links.to(&format!("/rounds/{}", self.run_id)), &round, &self.title()))
            (self.body(None))
        }
    }
}

impl View for JobLog {
    const SECTION: Section = Section::Issues;

    fn title(&self) -> String {
        format!("#{} {}", self.number, self.log.title())
    }

    fn html(&self, links: &Links) -> Markup {
        let issue = html! { "#" (self.number) };
        html! {
            (html::trail(&links.to(&format!("/issues/{}", self.number)), &issue, &self.log.title()))
            (self.log.body(self.answer.as_ref()))
        }
    }
}
