//! A trace as one web page, with no script and nothing to fetch.
//!
//! Steps take no time, so the chart's axis counts steps, and its first row gives the clock.

mod chart;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::trace::{Entry, Trace};
use crate::violation::Violation;

/// A process that spins takes far more steps than a browser can show.
const MAX_ENTRIES: usize = 20_000;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub struct Page<'a> {
    pub title: &'a str,
    /// The scenario, as a file.
    pub scenario: &'a str,
    pub trace: &'a Trace,
    pub violation: Option<&'a Violation>,
}

/// An entry, with its number in the trace.
type Row<'a> = (usize, &'a Entry);

struct Lane<'a> {
    who: &'a str,
    rows: Vec<Row<'a>>,
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let omitted = self.trace.entries.len().saturating_sub(MAX_ENTRIES);
        let rows: Vec<Row> = self.trace.entries.iter().enumerate().skip(omitted).collect();
        let lanes = lanes(&rows);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (self.title) }
                    (self.verdict(&rows))
                    details { summary { "Scenario" } pre { (self.scenario) } }
                    h2 { "Processes and records" }
                    (chart::draw(self, &rows, &lanes))
                    h2 { "Steps" }
                    @if omitted > 0 { p { "The first " (omitted) " are left out. " code { "replay --all" } " prints them." } }
                    input #all type="checkbox";
                    label for="all" { "Show bookkeeping too: opens, reads, waits" }
                    (self.steps(&rows, &lanes))
                }
            }
        };
        page.into_string()
    }

    fn verdict(&self, rows: &[Row]) -> Markup {
        html! {
            @if let Some(violation) = self.violation {
                section.verdict.broken {
                    a href="#end" { strong { (violation) } }
                    p { "The rule: " (violation.invariant.rule) "." }
                }
            } @else {
                section.verdict { strong { "Every invariant held." } }
            }
            ul.plan {
                @for (index, entry) in rows.iter().filter(|row| row.1.is_planned()) {
                    li { time { (entry.time()) } " " a.(entry.who) href={ "#s" (index) } { (entry.who) ": " (entry.text) } }
                }
            }
        }
    }

    /// One block for each turn, with the lanes as a gutter.
    fn steps(&self, rows: &[Row], lanes: &[Lane]) -> Markup {
        html! {
            main style={ "--lanes:" (lanes.len()) } {
                @for turn in rows.chunk_by(|a, b| a.1.who == b.1.who) {
                    @let first = turn[0].1;
                    @let lane = lanes.iter().position(|lane| lane.who == first.who);
                    @let kind = if lane.is_some() { "process" } else { &first.who };
                    section.turn.(kind).quiet[turn.iter().all(|row| !row.1.is_notable)]
                        style=[lane.map(|lane| format!("--lane:{lane}"))] {
                        b { (first.who) }
                        div {
                            @for (index, entry) in turn {
                                p.quiet[!entry.is_notable] id={ "s" (index) } { time { (entry.time()) } (entry.text) }
                            }
                        }
                    }
                }
                @if let Some(violation) = self.violation {
                    section #end.verdict.broken { strong { (violation) } }
                }
            }
        }
    }
}

/// In order of first appearance.
fn lanes<'a>(rows: &[Row<'a>]) -> Vec<Lane<'a>> {
    let mut lanes: Vec<Lane> = Vec::new();
    for &row in rows.iter().filter(|row| row.1.is_by_process()) {
        match lanes.iter_mut().find(|lane| lane.who == row.1.who) {
            Some(lane) => lane.rows.push(row),
            None => lanes.push(Lane { who: &row.1.who, rows: vec![row] }),
        }
    }
    lanes
}
