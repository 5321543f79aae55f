//! The frame of every page, and the pieces that several share.
//!
//! maud escapes whatever is spliced in. Text from outside also goes through [`crate::text`], which
//! spells out the characters that would reorder or hide their neighbours.

use std::fmt::Display;

use maud::{DOCTYPE, Markup, display, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pinfold_core::Error;
use pinfold_core::driver::state::State;
use pinfold_core::time::{self, Timestamp};

use crate::text::{self, inert, log_line};

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn escape_path(path: &str) -> String {
    utf8_percent_encode(path, IN_A_PATH).to_string()
}

pub struct Links {
    token: String,
}

impl Links {
    pub fn new(token: &str) -> Links {
        Links { token: escape_path(token) }
    }

    /// `target` is escaped already, and may have a query.
    pub fn to(&self, target: &str) -> String {
        format!("{target}{}token={}", if target.contains('?') { '&' } else { '?' }, self.token)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Issues,
    Rounds,
    Director,
    Evidence,
}

const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Overview, "/", "Overview"),
    (Section::Issues, "/issues", "Issues"),
    (Section::Rounds, "/rounds", "Rounds"),
    (Section::Director, "/director", "Director"),
    (Section::Evidence, "/evidence", "Evidence"),
];

pub fn page(links: &Links, here: Section, title: &str, refresh_ms: u32, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (text::clipped(title, 80)) " · pinfold" }
                link rel="icon" href=(links.to("/icon.svg"));
                link rel="stylesheet" href=(links.to("/page.css"));
                script type="module" src=(links.to("/page.js")) {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header {
                    span.brand { "pinfold" }
                    nav aria-label="Sections" {
                        @for (section, path, name) in SECTIONS {
                            a href=(links.to(path)) aria-current=[(section == here).then_some("page")] { (name) }
                        }
                    }
                }
                main #main tabindex="-1" data-refresh-ms=(refresh_ms) { (body) }
                p #notice role="status" {}
            }
        }
    }
}

/// A colour always comes with a word.
#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Busy,
    Good,
    Waiting,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        ["plain", "busy", "good", "waiting", "bad"][self as usize]
    }
}

pub fn badge(tone: Tone, word: &str) -> Markup {
    html! { span class={"badge " (tone.class())} { (word) } }
}

pub fn state(state: Option<State>) -> Markup {
    let tone = match state {
        None | Some(State::Closed) => Tone::Plain,
        Some(State::Merged) => Tone::Good,
        Some(State::Escalated) => Tone::Bad,
        Some(state) if state.phase().is_some() => Tone::Busy,
        Some(_) => Tone::Waiting,
    };
    badge(tone, &state.map_or("no state".to_owned(), |state| state.to_string()))
}

pub fn tile(name: &str, figure: impl Display) -> Markup {
    html! { div.tile { span.name { (name) } span.figure { (display(figure)) } } }
}

/// A figure as a part of a whole. Its bar has the tone `when_whole` once it is all of that.
pub fn share<T: Display + Copy + Into<f64>>(
    name: &str,
    part: T,
    whole: T,
    when_whole: Tone,
) -> Markup {
    let tone = if part.into() >= whole.into() { when_whole } else { Tone::Busy };
    html! {
        div.tile {
            span.name { (name) }
            span.figure { (display(part)) small { " of " (display(whole)) } }
            progress class=(tone.class()) value=(part.into()) max=(whole.into()) aria-label=(name) {}
        }
    }
}

pub fn table<const COLUMNS: usize>(
    titles: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [Markup; COLUMNS]>,
) -> Markup {
    html! {
        table {
            thead { tr { @for title in titles { th scope="col" { (title) } } } }
            tbody {
                @for row in rows {
                    // On a narrow screen each cell stands under the last, beside its title.
                    tr { @for (title, cell) in titles.iter().zip(row) { td data-title=(title) { (cell) } } }
                }
            }
        }
    }
}

pub fn plain(text: impl Display) -> Markup {
    html! { (inert(&format!("{text}"))) }
}

pub fn lines(text: &str) -> String {
    text.trim_end().lines().map(|line| log_line(line) + "\n").collect()
}

pub fn prose(text: &str) -> Markup {
    html! { div.prose { (lines(text)) } }
}

pub fn patch(text: &str) -> Markup {
    let class = |line: &str| match line.as_bytes() {
        _ if ["diff ", "+++ ", "--- "].iter().any(|start| line.starts_with(start)) => "file",
        [b'+', ..] => "added",
        [b'-', ..] => "removed",
        [b'@', b'@', ..] => "hunk",
        _ => "",
    };
    html! {
        pre.patch tabindex="0" {
            code { @for line in text.lines() { span class=(class(line)) { (log_line(line)) "\n" } } }
        }
    }
}

/// A sentence of ours, whose backticks mark commands.
pub fn advice(text: &str) -> Markup {
    html! {
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

pub fn errors<'a>(errors: impl IntoIterator<Item = &'a Error>) -> Markup {
    html! { @for error in errors { p.alert.bad { (advice(&text::error(error))) } } }
}

pub fn moment(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (at.strftime("%Y-%m-%d %H:%M:%S")) } }
}

/// Such as "3m".
pub fn age(since: Timestamp, now: Timestamp) -> String {
    match time::between(since, now).as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..172_800 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// The heading of a page that is part of another.
pub fn trail(parent_link: &str, parent: &Markup, name: &str) -> Markup {
    html! { h1 { a href=(parent_link) { (parent) } span.number { " / " } bdi { (inert(name)) } } }
}
