//! The director: what it is set to do against what it does, how often it agrees, and what it costs.

use std::cmp::Reverse;

use maud::{Markup, html};
use pinfold_core::director::contracts::ReceiptStatus;
use pinfold_core::director::record::{Agreement, Dispatch, Observation, Spawn};
use pinfold_core::director::summary::Summary;
use pinfold_core::driver::config::{Config, ExecutionRuntime};
use pinfold_core::driver::presence::{self, Attachment, Presence};
use pinfold_core::driver::read::Direction;
use pinfold_core::driver::schedule::SchedulingModel;
use pinfold_core::driver::state::Phase;
use pinfold_core::effect::Io;
use pinfold_core::forge::IssueNumber;
use pinfold_core::money::Money;
use pinfold_core::sandbox::evidence::{self, Evidence};
use pinfold_core::{Error, Result};
use serde::Serialize;

use crate::cli::driver::direction;
use crate::cli::show::span;
use crate::text::{self, clipped, inert, word};
use crate::web::html::{self, Links, Section, Tone, plain};
use crate::web::request::{Site, View};
use crate::workspace::Workspace;

/// The most that the scheduling status gives.
pub const LATEST: usize = 50;
const SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Director {
    pub desired: Desired,
    /// `None` if no driver is running.
    pub driver: Option<Presence>,
    /// Of a probe that verified the CLI.
    evidence: Option<Evidence>,
    evidence_error: Option<Error>,
    pub summary: Summary,
    /// The latest first.
    pub latest: Vec<Turn>,
    pub unreadable: Vec<Error>,
    settings_error: Option<Error>,
}

#[derive(Serialize)]
pub struct Desired {
    pub scheduling_model: SchedulingModel,
    pub execution_runtime: ExecutionRuntime,
    pub enabled: bool,
    pub armed: Vec<Phase>,
    pub usd_ceiling: Money,
}

#[derive(Serialize)]
pub struct Turn {
    pub number: IssueNumber,
    #[serde(flatten)]
    pub observation: Observation,
}

pub async fn read(io: &Io, site: &Site) -> Result<Director> {
    let (workspace, settings_error) = site.workspace(io).await?;
    Ok(Director { settings_error, ..Director::read(io, &workspace).await? })
}

impl Director {
    pub async fn read(io: &Io, Workspace { project, config, .. }: &Workspace) -> Result<Director> {
        let (mut latest, mut unreadable) = (Vec::new(), Vec::new());
        for number in project.directed_issues(io).await? {
            let Direction { observations, error, .. } = Direction::read(io, project, number).await;
            latest.extend(
                observations.into_iter().map(|observation| Box::new(Turn { number, observation })),
            );
            unreadable.extend(error);
        }
        let summary = Summary::of(latest.iter().map(|turn| &turn.observation));
        latest.sort_by_key(|turn| Reverse(turn.observation.at));
        let evidence = evidence::read(io, &project.evidence).await;
        let Config { policy, execution_runtime, dials, .. } = config;
        Ok(Director {
            desired: Desired {
                scheduling_model: policy.model,
                execution_runtime: *execution_runtime,
                enabled: dials.enabled,
                armed: Phase::ALL.into_iter().filter(|&phase| dials.covers(phase)).collect(),
                usd_ceiling: dials.usd_ceiling,
            },
            driver: presence::read(io, project).await,
            evidence_error: evidence.as_ref().err().cloned(),
            evidence: evidence.ok(),
            summary,
            latest: latest.into_iter().take(LATEST).map(|turn| *turn).collect(),
            unreadable,
            settings_error: None,
        })
    }

    fn desired(&self) -> String {
        match &self.desired {
            Desired { execution_runtime: ExecutionRuntime::StageSubprocess, .. } => {
                "off".to_owned()
            }
            Desired { enabled, armed, .. } => direction::mode(*enabled, armed),
        }
    }

    fn effective(&self) -> (Tone, String) {
        let is_wanted = self.desired.enabled;
        let off = |why: &str| {
            (if is_wanted { Tone::Waiting } else { Tone::Plain }, format!("off: {why}"))
        };
        match self.driver.as_ref().map(|driver| &driver.director) {
            None => off("no driver is running"),
            Some(_) if !is_wanted => (Tone::Plain, "off".to_owned()),
            Some(_) if self.settings_error.is_some() => off("`pinfold.toml` has a mistake"),
            Some(Attachment::Absent) => off("it starts when the driver is restarted"),
            Some(Attachment::Detached(why)) => off(why),
            Some(Attachment::Attached) if self.summary.usd >= self.desired.usd_ceiling => {
                off("it has reached `usd_ceiling`")
            }
            Some(Attachment::Attached) => (Tone::Good, self.desired()),
        }
    }
}

impl View for Director {
    const SECTION: Section = Section::Director;
    const REFRESH_MS: u32 = 2000;

    fn title(&self) -> String {
        "Director".to_owned()
    }

    fn html(&self, links: &Links) -> Markup {
        let (summary, ceiling, (tone, effective)) =
            (&self.summary, self.desired.usd_ceiling, self.effective());
        let agreed = *summary.agreement.get(&Agreement::Agreed).unwrap_or(&0) as u32;
        let accepted = *summary.receipts.get(&ReceiptStatus::Accepted).unwrap_or(&0) as u32;
        let latency = summary.latency_ms_mean.map(std::time::Duration::from_millis);
        let declined = self.driver.iter().flat_map(|driver| &driver.declined);
        html! {
            h1 { "Director" }
            (html::errors(self.settings_error.iter().chain(&self.unreadable)))
            dl #mode {
                dt { "Desired" } dd { (self.desired()) }
                dt { "Effective" } dd class=(tone.class()) { (html::advice(&inert(&effective))) }
                dt { "Evidence" }
                dd {
                    @if let Some(it) = &self.evidence {
                        "Claude Code " (inert(&it.agent_cli_version)) ", verified " (html::moment(it.probed_at)) " UTC"
                    }
                    @if let Some(error) = &self.evidence_error { (html::advice(&text::error(error))) }
                }
                (tally("Turns", &summary.agreement))
                (tally("Failed turns", &summary.failures))
                (tally("Refusals", &summary.reasons))
                (tally("Skipped by this driver", declined))
            }
            div #figures.tiles {
                (html::share("Agreed with the driver", agreed, summary.turns as u32, Tone::Good))
                (html::share("Workers accepted", accepted, summary.workers_dispatched as u32, Tone::Good))
                (html::tile("Mean turn", latency.map_or("none".into(), text::duration)))
                (html::share("Spent", summary.usd, ceiling, Tone::Bad))
            }
            section #turns {
                h2 { "Latest turns" }
                @if self.latest.is_empty() { p.empty { "It has taken none." } }
                @else { (turns(self.latest.iter().take(SHOWN).map(|it| (it.number, &it.observation)), links)) }
            }
        }
    }
}

fn tally<'a, K: Serialize + 'a>(
    name: &str,
    counts: impl IntoIterator<Item = (&'a K, &'a u64)>,
) -> Markup {
    let counts: Vec<_> =
        counts.into_iter().map(|(key, count)| format!("{count} {}", word(key))).collect();
    html! { @if !counts.is_empty() { dt { (name) } dd { (counts.join(", ")) } } }
}

/// Each turn, with its workers' receipts under it.
pub fn turns<'a>(
    turns: impl Iterator<Item = (IssueNumber, &'a Observation)>,
    links: &Links,
) -> Markup {
    let row = |number, spawn: Option<&Spawn>, who: Markup, outcome: Markup| {
        let page = spawn.filter(|it| it.started_at.is_some() || it.is_open);
        let page = page.map(|spawn| links.to(&format!("/issues/{number}/runs/{}", spawn.id)));
        let fact = |tell: fn(&Spawn) -> String| plain(spawn.map(tell).unwrap_or_default());
        let (took, served) = (
            fact(|it| span(it.started_at, it.finished_at)),
            fact(|it| it.served_models.join(", ")),
        );
        [html! { a href=[page] { (who) } }, outcome, served, took, fact(direction::cost)]
    };
    let rows = turns.flat_map(|(number, turn)| {
        let who = html! { "#" (number) " at " (turn.boundary.state) };
        let said =
            html! { (direction::verdict(turn)) span.latest { (clipped(&turn.rationale, 200)) } };
        let workers = turn.dispatches.iter().map(move |dispatch| {
            let who = html! { span.worker { (dispatch.request.worker_role) } };
            row(number, dispatch.spawn.as_ref(), who, receipt(dispatch))
        });
        [row(number, Some(&turn.turn), who, said)].into_iter().chain(workers)
    });
    html::table(["Turn or worker", "Outcome", "Served by", "Took", "Cost"], rows)
}

fn receipt(dispatch: &Dispatch) -> Markup {
    let tone = match dispatch.receipt.as_ref().map(|receipt| receipt.status) {
        Some(ReceiptStatus::Accepted) => Tone::Good,
        Some(_) => Tone::Waiting,
        None => Tone::Plain,
    };
    html::badge(tone, &direction::fate(dispatch))
}
