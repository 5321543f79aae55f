//! One issue: where it stands, its timeline, and all that its agents said.

use maud::{Markup, html};
use pinfold_core::Result;
use pinfold_core::driver::overview::Need;
use pinfold_core::driver::presence;
use pinfold_core::driver::read::{History, JobRow};
use pinfold_core::driver::state::{Job, Phase};
use pinfold_core::driver::timeline::{Event, JobResult};
use pinfold_core::effect::Io;
use pinfold_core::forge::IssueNumber;
use pinfold_core::money::Money;
use pinfold_core::repo::Sha;
use pinfold_core::time::Timestamp;
use serde::Serialize;

use super::{chart, director, overview};
use crate::cli::driver::timeline::tell;
use crate::cli::show::span;
use crate::text::{count, inert, word};
use crate::web::html::{self, Links, Section, Tone, plain};
use crate::web::request::{Site, View};

#[derive(Serialize)]
pub struct Issue {
    #[serde(flatten)]
    history: History,
    body: String,
    plan: Option<String>,
    head: Option<Sha>,
    need: Option<Need>,
    budget_usd: Money,
    /// Whether a driver is running.
    is_driven: bool,
    at: Timestamp,
}

pub async fn read(io: &Io, site: &Site, number: IssueNumber) -> Result<Issue> {
    let (workspace, _) = site.workspace(io).await?;
    let (project, config) = (&workspace.project, &workspace.config);
    let (known, body) = workspace.issue_at_home(io, number).await?;
    let at = io.now().await.wall;
    Ok(Issue {
        history: known.history(io, project, config).await?,
        body,
        plan: known.plan(io, project).await?,
        head: known.sound_ledger().and_then(|ledger| ledger.work.head.clone()),
        need: known.need(config, at),
        budget_usd: config.budget.issue_usd,
        is_driven: presence::read(io, project).await.is_some(),
        at,
    })
}

impl View for Issue {
    const SECTION: Section = Section::Issues;

    fn title(&self) -> String {
        format!("#{} {}", self.history.row.number, self.history.row.title)
    }

    fn html(&self, links: &Links) -> Markup {
        let History { row, entries, jobs, director } = &self.history;
        let number = row.number;
        html! {
            h1 { span.number { "#" (number) } " " bdi { (inert(&row.title)) } }
            p #standing.facts {
                (html::state(row.state))
                span { (count(row.laps as usize, "lap")) }
                span { (count(row.agent_runs as usize, "agent run")) }
                span { (row.usd) " of " (self.budget_usd) }
                @for label in &row.labels { code { (inert(label)) } }
                @if let Some(head) = &self.head {
                    a href=(links.to(&format!("/issues/{number}/change"))) { "See the change (" (head.short()) ")" }
                }
            }
            @if !row.state.is_some_and(|state| state.has_ended()) {
                section #steer.need[self.need.is_some()] {
                    div { @if let Some(need) = &self.need { (overview::plea(need)) } }
                    (overview::correction_box(number, links))
                }
            }
            section #timeline {
                h2 { "Timeline" }
                @if entries.is_empty() { p.empty { "No driver has taken it up." } }
                @else { (chart::draw(&self.history, self.at, self.is_driven, links)) }
            }
            (self.words())
            @if !jobs.is_empty() {
                section #jobs {
                    h2 { "Jobs" }
                    (html::table(["Job", "Lap", "Result", "Took", "Cost"], jobs.iter().map(|job| self.job(job, links))))
                }
            }
            (html::errors(&director.error))
            @if !director.observations.is_empty() {
                section #director {
                    h2 { "Director and workers" }
                    (director::turns(director.observations.iter().map(|it| (number, it)), links))
                }
            }
            details #steps {
                summary { "Every step (" (entries.len()) ")" }
                (html::table(["UTC", "Event"], entries.iter().map(|it| [html::moment(it.at), plain(tell(&it.event))])))
            }
        }
    }
}

impl Issue {
    /// The request, the plan, and what each review, diagnosis and person had to say.
    fn words(&self) -> Markup {
        let remarks = self.history.entries.iter().filter_map(|entry| match &entry.event {
            Event::Finished {
                job: job @ Job::Agent(Phase::Review | Phase::Diagnose),
                summary,
                ..
            } => Some((entry.at, job.to_string(), summary)),
            Event::Corrected { text } => Some((entry.at, "correction".to_owned(), text)),
            _ => None,
        });
        let remarks: Vec<_> = remarks.collect();
        html! {
            div #words.columns {
                @if !self.body.trim().is_empty() { section { h2 { "Request" } (html::prose(&self.body)) } }
                @if let Some(plan) = &self.plan { section { h2 { "Plan" } (html::prose(plan)) } }
                @if !remarks.is_empty() {
                    section {
                        h2 { "Findings and corrections" }
                        @for (at, who, text) in remarks.into_iter().rev() {
                            p.facts { strong { (who) } (html::moment(at)) }
                            (html::prose(text))
                        }
                    }
                }
            }
        }
    }

    fn job(&self, job: &JobRow, links: &Links) -> [Markup; 5] {
        let (tone, result) = outcome(job, self.is_driven);
        let page = links.to(&format!("/issues/{}/runs/{}", self.history.row.number, job.run_id));
        let until = job.finished_at.or(self.is_driven.then_some(self.at));
        let (name, took) =
            (html! { a href=(page) { (job.job) } }, span(Some(job.started_at), until));
        [name, plain(job.lap), html::badge(tone, &result), plain(took), plain(job.usd)]
    }
}

pub fn outcome(job: &JobRow, is_driven: bool) -> (Tone, String) {
    let tone = match job.result {
        None if is_driven => return (Tone::Busy, "running".to_owned()),
        None => return (Tone::Waiting, "awaits a driver".to_owned()),
        Some(_) if job.objected => return (Tone::Bad, "objected".to_owned()),
        Some(JobResult::Answered) if !matches!(job.job, Job::Agent(_)) => {
            return (Tone::Good, "finished".to_owned());
        }
        Some(JobResult::Answered) => Tone::Good,
        Some(JobResult::Failed) => Tone::Bad,
        Some(JobResult::CutShort | JobResult::Limited) => Tone::Waiting,
    };
    (tone, word(&job.result))
}
