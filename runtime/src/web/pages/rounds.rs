//! The list of rounds, and one round with its legs and files.

use maud::{Markup, html};
use pinfold_core::Result;
use pinfold_core::effect::Io;
use pinfold_core::leg::LegStatus;
use pinfold_core::round::read::{self, LegProgress, Output, Status};
use pinfold_core::round::records::Outcome;
use pinfold_core::round::survey::{self, Listing};
use pinfold_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cli::show::{self, span};
use crate::leg_log::last_line;
use crate::session::{self, with_run};
use crate::text::{clipped, count, inert};
use crate::web::html::{self, Links, Section, Tone, plain};
use crate::web::request::{Site, View};

const ON_A_PAGE: usize = 50;
/// The API lists every one.
const FILES_SHOWN: usize = 2000;

#[derive(Deserialize)]
pub struct Limit {
    limit: Option<usize>,
}

pub async fn list(io: &Io, _: &Site, Limit { limit }: Limit) -> Result<Listing> {
    survey::list(io, &session::home()?, limit.unwrap_or(ON_A_PAGE)).await
}

impl View for Listing {
    const SECTION: Section = Section::Rounds;

    fn title(&self) -> String {
        "Rounds".to_owned()
    }

    fn html(&self, links: &Links) -> Markup {
        let more =
            format!("/rounds?limit={}", (self.runs.len() + self.unreadable.len()).max(1) * 4);
        html! {
            h1 { "Rounds" }
            (html::errors(self.unreadable.iter().map(|trouble| &trouble.error)))
            (table(&self.runs, links))
            @if self.omitted > 0 { p { a href=(links.to(&more)) { "Show more of the " (self.omitted) " older" } } }
        }
    }
}

fn state(run: &Status) -> Markup {
    let tone = match run.outcome {
        None => Tone::Busy,
        Some(Outcome::Succeeded) => Tone::Good,
        Some(_) if run.kill_requested_at.is_some() => Tone::Waiting,
        Some(_) => Tone::Bad,
    };
    html::badge(tone, &show::state(run))
}

fn took(run: &Status) -> String {
    span(
        Some(run.submitted_at),
        if run.terminal { run.finished_at } else { Some(Timestamp::now()) },
    )
}

pub fn table(runs: &[Status], links: &Links) -> Markup {
    if runs.is_empty() {
        return html! { p.empty { (html::advice("There are none. `pinfold run` starts one.")) } };
    }
    let row = |run: &Status| {
        let id = html! { a href=(links.to(&format!("/rounds/{}", run.run_id))) { code { (run.run_id) } } };
        [id, state(run), plain(run.legs_total), plain(took(run)), plain(&run.manifest)]
    };
    html::table(["Round", "Status", "Legs", "Time", "Manifest"], runs.iter().map(row))
}

#[derive(Serialize)]
pub struct Round {
    #[serde(flatten)]
    output: Output,
    legs: Vec<Leg>,
}

#[derive(Serialize)]
struct Leg {
    #[serde(flatten)]
    progress: LegProgress,
    last_line: Option<String>,
}

pub async fn read(io: &Io, _: &Site, name: String) -> Result<Round> {
    with_run(io, &name, async |run| {
        let output = read::output(io, run).await?;
        let legs = read::progress(io, run, &run.plan(io).await?).await?.into_iter();
        let legs =
            legs.map(|it| Leg { last_line: last_line(&run.path, &it.label, it.cli), progress: it });
        Ok(Round { output, legs: legs.collect() })
    })
    .await
}

pub fn leg_state(leg: &LegProgress) -> Markup {
    let tone = match (leg.status, leg.started_at) {
        (None, None) => Tone::Plain,
        (None, Some(_)) => Tone::Busy,
        (Some(LegStatus::Succeeded), _) => Tone::Good,
        (Some(LegStatus::Cancelled), _) => Tone::Waiting,
        (Some(_), _) => Tone::Bad,
    };
    html::badge(tone, &show::leg_state(leg))
}

impl View for Round {
    const SECTION: Section = Section::Rounds;

    fn title(&self) -> String {
        format!("{}: {}", show::state(&self.output.status), self.output.status.run_id)
    }

    fn html(&self, links: &Links) -> Markup {
        let Output { status, artifacts, round, .. } = &self.output;
        let here = format!("/rounds/{}", status.run_id);
        let entries = round.value.iter().flat_map(|round| &round.leg_records);
        let records: Vec<_> = entries.filter_map(|entry| entry.record.value.as_ref()).collect();
        let row = |Leg { progress: leg, last_line }: &Leg| {
            let record = records.iter().find(|record| record.label == leg.label);
            let note = record.and_then(|record| record.reason.as_ref()).or(last_line.as_ref());
            let page = links.to(&format!("{here}/legs/{}", leg.label));
            let took =
                span(leg.started_at, leg.finished_at.or((!status.terminal).then(Timestamp::now)));
            let note = html! { span.latest { (clipped(note.map_or("", String::as_str), 160)) } };
            [html! { a href=(page) { (leg.label) } }, leg_state(leg), plain(took), note]
        };
        html! {
            div.heading {
                h1 { "Round " code { (status.run_id) } }
                @if !status.terminal && status.kill_requested_at.is_none() {
                    details #kill.confirm {
                        summary { "Kill…" }
                        form method="post" action=(links.to(&format!("{here}/kill"))) data-done="The round is stopping." {
                            span.hint { "What its legs have written is kept." }
                            button.bad { "Kill this round" }
                        }
                    }
                }
            }
            p #standing.facts {
                (state(status))
                span { (took(status)) }
                span { (show::tally(self.legs.iter().map(|leg| show::leg_state(&leg.progress)))) }
                span { (inert(&status.manifest)) }
            }
            div #remarks {
                @for remark in show::headline(status).iter().skip(1) { p.alert.waiting { (html::advice(remark)) } }
                @for record in &records {
                    @for loss in show::undelivered(record) { p.alert.waiting { (record.label) ": " (inert(&loss)) } }
                }
            }
            section #legs { (html::table(["Leg", "Status", "Time", "Latest"], self.legs.iter().map(row))) }
            section #files {
                h2 { "Harvested files " span.count { (artifacts.len()) } }
                @if !status.terminal { p.empty { "Files are collected when the round ends." } }
                ul.files {
                    @for path in artifacts.iter().take(FILES_SHOWN) {
                        li { a href=(links.to(&format!("{here}/files/{}", html::escape_path(path)))) { (inert(path)) } }
                    }
                }
                @if artifacts.len() > FILES_SHOWN {
                    p.hint { (html::advice(&format!("`pinfold output` lists all {}.", count(artifacts.len(), "file")))) }
                }
            }
        }
    }
}
