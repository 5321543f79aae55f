//! Every issue, the newest first.

use maud::{Markup, html};
use pinfold_core::driver::overview::Card;
use pinfold_core::driver::state::State;
use pinfold_core::effect::Io;
use pinfold_core::time::Timestamp;
use pinfold_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::text::clipped;
use crate::web::html::{self, Links, Section, plain};
use crate::web::request::{Site, View};

const ON_A_PAGE: usize = 100;

#[derive(Deserialize)]
pub struct Filter {
    state: Option<State>,
    /// For a person.
    #[serde(default)]
    waiting: bool,
    /// A number.
    before: Option<u64>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub struct Issues {
    issues: Vec<Card>,
    /// How many older ones the limit left out.
    omitted: usize,
    unreadable: Vec<Error>,
    #[serde(skip)]
    query: String,
}

pub async fn read(io: &Io, site: &Site, filter: Filter) -> Result<Issues> {
    let (workspace, _) = site.workspace(io).await?;
    let (config, (mut known, unreadable)) =
        (&workspace.config, workspace.survey_at_home(io).await?);
    let now = io.now().await.wall;
    known.retain(|known| {
        filter.before.is_none_or(|before| known.number.0 < before)
            && filter.state.is_none_or(|state| known.state(config) == Some(state))
            && (!filter.waiting || known.need(config, now).is_some())
    });
    let shown = known.iter().rev().take(filter.limit.unwrap_or(ON_A_PAGE));
    let issues: Vec<Card> = shown.map(|known| known.card(config)).collect();
    let state = filter.state.map(|state| format!("state={state}&")).unwrap_or_default();
    let query = state + if filter.waiting { "waiting=true&" } else { "" };
    Ok(Issues { omitted: known.len() - issues.len(), issues, unreadable, query })
}

impl View for Issues {
    const SECTION: Section = Section::Issues;
    const REFRESH_MS: u32 = 2000;

    fn title(&self) -> String {
        "Issues".to_owned()
    }

    fn html(&self, links: &Links) -> Markup {
        let states = State::ALL.map(|state| (state.to_string(), format!("state={state}&")));
        let others = [("All", ""), ("Waiting for you", "waiting=true&")];
        let filters =
            others.map(|(name, query)| (name.into(), query.into())).into_iter().chain(states);
        html! {
            h1 { "Issues" }
            nav.filters aria-label="Filter" {
                @for (name, query) in filters {
                    a href=(links.to(format!("/issues?{query}").trim_end_matches(['?', '&'])))
                        aria-current=[(query == self.query).then_some("true")] { (name) }
                }
            }
            (html::errors(&self.unreadable))
            (table(&self.issues, links))
            @if let Some(last) = self.issues.last().filter(|_| self.omitted > 0) {
                @let older = format!("/issues?{}before={}", self.query, last.row.number);
                p { a href=(links.to(&older)) { (self.omitted) " older" } }
            }
        }
    }
}

pub fn link(Card { row, .. }: &Card, links: &Links) -> Markup {
    html! {
        a.issue href=(links.to(&format!("/issues/{}", row.number))) {
            span.number { "#" (row.number) } " " bdi { (clipped(&row.title, 120)) }
        }
    }
}

pub fn table(cards: &[Card], links: &Links) -> Markup {
    if cards.is_empty() {
        return html! { p.empty { "There are none." } };
    }
    let now = Timestamp::now();
    let row = |card: &Card| {
        let since = card.since.map(|since| html::age(since, now) + " ago").unwrap_or_default();
        let state = html::state(card.row.state);
        [link(card, links), state, plain(card.row.laps), plain(card.row.usd), plain(since)]
    };
    html::table(["Issue", "State", "Laps", "Cost", "Changed"], cards.iter().map(row))
}
