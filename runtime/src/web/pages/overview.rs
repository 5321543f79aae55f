//! The first page: what needs a person, what is running, and what it has cost.

use maud::{Markup, html};
use pinfold_core::driver::overview::{Card, Lane, Need, Overview};
use pinfold_core::driver::state::{Band, Job};
use pinfold_core::effect::Io;
use pinfold_core::forge::IssueNumber;
use pinfold_core::round::read::Status;
use pinfold_core::round::survey;
use pinfold_core::time::Timestamp;
use pinfold_core::{ErrorKind, Result};
use serde::Serialize;

use super::director::Director;
use super::{issues, rounds};
use crate::session;
use crate::text::{clipped, count, inert};
use crate::web::html::{self, Links, Section, Tone};
use crate::web::request::{Site, View};

const NEEDS_SHOWN: usize = 20;
const QUEUED_SHOWN: usize = 6;

#[derive(Serialize)]
pub struct Front {
    /// `None` outside a project.
    pub project: Option<String>,
    pub pipeline: Option<Overview>,
    pub director: Option<Director>,
    pub running_rounds: Vec<Status>,
    pub rounds: usize,
}

pub async fn read(io: &Io, site: &Site) -> Result<Front> {
    let (running_rounds, rounds) = survey::running(io, &session::home()?).await?;
    let (workspace, bad_edit) = match site.workspace(io).await {
        Err(error) if error.kind == ErrorKind::NotFound => {
            return Ok(Front {
                project: None,
                pipeline: None,
                director: None,
                running_rounds,
                rounds,
            });
        }
        found => found?,
    };
    let (known, unreadable) = workspace.survey_at_home(io).await?;
    let mut director = Director::read(io, &workspace).await?;
    let driver = director.driver.clone();
    let mut overview = Overview::of(&known, &workspace.config, driver, io.now().await.wall);
    overview.unreadable.extend(bad_edit.into_iter().chain(unreadable));
    director.latest.clear();
    overview.unreadable.append(&mut director.unreadable);
    let folder = workspace.project.root.rsplit('/').next().map(str::to_owned);
    let project = workspace.config.forge.repo.or(folder);
    Ok(Front {
        project,
        pipeline: Some(overview),
        director: Some(director),
        running_rounds,
        rounds,
    })
}

impl View for Front {
    const SECTION: Section = Section::Overview;

    fn title(&self) -> String {
        let name = self.project.as_deref().unwrap_or("Overview");
        match self.pipeline.as_ref().map_or(0, |it| it.needs_person.len()) {
            0 => name.to_owned(),
            needs => format!("({needs}) {name}"),
        }
    }

    fn html(&self, links: &Links) -> Markup {
        html! {
            div.heading {
                h1 { (inert(self.project.as_deref().unwrap_or("Overview"))) }
                @if let Some(overview) = &self.pipeline { (driver(overview)) }
            }
            @match &self.pipeline {
                Some(overview) => { (needs(overview, links)) (pipeline(overview, self.director.as_ref(), links)) }
                None => p.empty { (html::advice("No `pinfold.toml` is here, so there are only rounds.")) }
            }
            @if !self.running_rounds.is_empty() || self.pipeline.is_none() {
                section #rounds { h2 { "Running rounds" } (rounds::table(&self.running_rounds, links)) }
            }
            @if let Some(overview) = &self.pipeline { (at_rest(overview, links)) }
        }
    }
}

fn driver(overview: &Overview) -> Markup {
    match &overview.driver {
        None => html::badge(Tone::Waiting, "no driver is running"),
        Some(driver) if driver.is_stopping => html::badge(Tone::Waiting, "the driver is stopping"),
        Some(it) => {
            html::badge(Tone::Good, &format!("driver up {}", html::age(it.since, overview.at)))
        }
    }
}

fn needs(overview: &Overview, links: &Links) -> Markup {
    let needs = &overview.needs_person;
    html! {
        section #needs {
            h2 { "Waiting for you" @if !needs.is_empty() { " " span.count { (needs.len()) } } }
            @if let Some(why) = &overview.held_up { p.alert.waiting { "No job can start: " (inert(why)) } }
            (html::errors(overview.unreadable.iter().take(NEEDS_SHOWN)))
            @if needs.is_empty() { p.empty { "No issue is waiting for a person." } }
            div.needs {
                @for need in needs.iter().take(NEEDS_SHOWN) {
                    article.need id={"need-" (need.card.row.number)} {
                        h3 { (issues::link(&need.card, links)) }
                        p.facts { (html::state(need.card.row.state)) (facts(&need.card, overview.at)) }
                        (plea(need))
                        (correction_box(need.card.row.number, links))
                    }
                }
            }
            @if needs.len() > NEEDS_SHOWN {
                p { a href=(links.to("/issues?waiting=true")) { "All " (needs.len()) " that wait" } }
            }
        }
    }
}

/// Why it waits, and how it goes on.
pub fn plea(need: &Need) -> Markup {
    // There the box under it says all.
    let resume = need.how_to_resume.as_ref().filter(|_| !need.wants_correction);
    html! {
        @if let Some(reason) = &need.card.row.reason { p.why { (clipped(reason, 600)) } }
        @if let Some(feedback) = &need.feedback {
            details { summary { "Still unanswered" } (html::prose(feedback)) }
        }
        @if need.is_answered {
            p.alert.good { "A correction is on file, for the driver's next look." }
        } @else if let Some(resume) = resume {
            p.hint { "To go on, " (html::advice(resume)) "." }
        }
    }
}

pub fn correction_box(number: IssueNumber, links: &Links) -> Markup {
    let action = links.to(&format!("/issues/{number}/correct"));
    html! {
        form.correct id={"correct-" (number)} method="post" action=(action) data-done="The correction is sent." {
            textarea name="text" rows="2" required placeholder="What should the agents do differently?"
                aria-label={"Correction for issue " (number)} {}
            button { "Send correction" }
        }
    }
}

fn facts(Card { row, band, since }: &Card, now: Timestamp) -> Markup {
    html! {
        @if *band != Band::Unprioritised { span.band { (band) } }
        @if let Some(since) = since { span { (html::age(*since, now)) } }
        @if row.laps > 0 { span { (count(row.laps as usize, "lap")) } }
        @if row.usd.micros > 0 { span { (row.usd) } }
    }
}

fn pipeline(overview: &Overview, director: Option<&Director>, links: &Links) -> Markup {
    let Overview { spend, in_flight, max_in_flight, phases, .. } = overview;
    let queued: usize = phases.iter().map(|lane| lane.queued.len()).sum();
    html! {
        section #pipeline {
            h2 { "Pipeline" }
            div.tiles {
                (html::share("In flight", in_flight.len() as u32, *max_in_flight as u32, Tone::Waiting))
                (html::tile("Queued", queued))
                (html::share("Spent today (UTC)", spend.today_usd, spend.day_budget_usd, Tone::Bad))
                (html::tile("Spent on all issues", spend.total_usd))
                @if let Some(it) = director.filter(|it| it.summary.turns > 0) { (html::share("Spent on the director", it.summary.usd, it.desired.usd_ceiling, Tone::Bad)) }
            }
            div.lanes { @for it in phases { (lane(it, overview.at, links)) } }
        }
    }
}

fn lane(Lane { phase, cap, running, queued }: &Lane, now: Timestamp, links: &Links) -> Markup {
    let doing = |card: &Card| match card.row.job {
        Some(job @ (Job::Check | Job::Setup)) => job.to_string(),
        _ => "running".to_owned(),
    };
    html! {
        div.lane.idle[running.is_empty() && queued.is_empty()] {
            h3 { (phase) small { (running.len()) " of " (count(*cap, "slot")) } }
            ol {
                @for card in running {
                    li.running id={"card-" (card.row.number)} {
                        (issues::link(card, links))
                        p.facts { (html::badge(Tone::Busy, &doing(card))) (facts(card, now)) }
                    }
                }
                @for (place, card) in queued.iter().enumerate().take(QUEUED_SHOWN) {
                    li id={"card-" (card.row.number)} {
                        (issues::link(card, links))
                        p.facts { (html::badge(Tone::Plain, &format!("queue {}", place + 1))) (facts(card, now)) }
                    }
                }
            }
            @if let Some(next) = queued.get(QUEUED_SHOWN).and_then(|card| card.row.state) {
                a.more href=(links.to(&format!("/issues?state={next}"))) { (queued.len() - QUEUED_SHOWN) " more" }
            }
        }
    }
}

fn at_rest(overview: &Overview, links: &Links) -> Markup {
    let lists = [
        ("checks", "Waiting for checks", &overview.awaiting_checks),
        ("ended", "Lately ended", &overview.lately_ended),
    ];
    html! {
        @for (id, title, cards) in lists.into_iter().filter(|(.., cards)| !cards.is_empty()) {
            section id=(id) { h2 { (title) } (issues::table(&cards[..cards.len().min(NEEDS_SHOWN)], links)) }
        }
    }
}
