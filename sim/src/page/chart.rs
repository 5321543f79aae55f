//! The whole run at a glance. Every mark links to its step.

use maud::{Markup, html};

use super::{Lane, Page, Row};
use crate::trace::Trace;

const CLOCK_TICKS: usize = 8;

/// The numbers of the notable entries, which share the width equally.
struct Axis(Vec<usize>);

impl Axis {
    fn percent(&self, index: usize) -> f64 {
        100.0 * self.0.partition_point(|&notable| notable < index) as f64
            / self.0.len().max(1) as f64
    }

    fn span(&self, from: usize, until: usize) -> String {
        let left = self.percent(from);
        format!("left:{left:.2}%;width:{:.2}%", self.percent(until) - left)
    }

    /// To the first step from `index` on that is always shown.
    fn link(&self, index: usize) -> Option<String> {
        self.0
            .get(self.0.partition_point(|&notable| notable < index))
            .map(|index| format!("#s{index}"))
    }
}

pub(super) fn draw(page: &Page, rows: &[Row], lanes: &[Lane]) -> Markup {
    let axis = Axis(rows.iter().filter(|row| row.1.is_notable).map(|row| row.0).collect());
    let spacing = axis.0.len().div_ceil(CLOCK_TICKS).max(1);
    let mut ticks: Vec<usize> = axis.0.iter().copied().step_by(spacing).collect();
    ticks.dedup_by_key(|index| page.trace.entries[*index].at_ms);
    html! {
        div.chart {
            (track("clock", &html! {
                @for index in ticks {
                    time style=(axis.span(index, index)) { (page.trace.entries[index].time()) }
                }
            }))
            @for (number, lane) in lanes.iter().enumerate() {
                div style={ "--lane:" (number) } { (track(lane.who, &life(&axis, lane, page.trace))) }
            }
            hr;
            @for (name, history) in &page.trace.states {
                (track(name, &values(&axis, history)))
            }
            div.marks {
                @for &(index, entry) in rows.iter().filter(|row| row.1.is_planned()) {
                    a.(entry.who) href=[axis.link(index)] title=(entry.text) style=(axis.span(index, index)) {}
                }
                @if let Some(violation) = page.violation {
                    a.broken href="#end" title=(violation) { span { (violation.invariant.id) } }
                }
            }
        }
        p.legend {
            span.fault { "fault" } span.operator { "operator" } span.broken { "violation" }
            "The axis counts steps. Every mark links to its step."
        }
    }
}

fn track(name: &str, marks: &Markup) -> Markup {
    html! { div.track { b title=(name) { (name) } div { (marks) } } }
}

/// A line from its first step to its death, and a bar for each run of steps.
fn life(axis: &Axis, lane: &Lane, trace: &Trace) -> Markup {
    let span = |rows: &[Row]| axis.span(rows[0].0, rows[rows.len() - 1].0 + 1);
    let (first, (last, entry)) = (lane.rows[0].0, lane.rows[lane.rows.len() - 1]);
    let blackout = trace.blackouts.iter().copied().find(|&index| index > last);
    let death =
        if entry.text.starts_with(Trace::ENDS) { last } else { blackout.unwrap_or(usize::MAX) };
    html! {
        i style=(axis.span(first, death)) {}
        @for turn in lane.rows.chunk_by(|a, b| a.0 + 1 == b.0) {
            @if let Some((index, entry)) = turn.iter().find(|row| row.1.is_notable) {
                a.bar href=[axis.link(*index)] title={ (entry.time()) " " (entry.text) } style=(span(turn)) {}
            }
        }
    }
}

fn values(axis: &Axis, history: &[(usize, String)]) -> Markup {
    let ends = history.iter().skip(1).map(|next| next.0).chain([usize::MAX]);
    html! {
        @for ((index, value), until) in history.iter().zip(ends) {
            a.value href=[axis.link(*index)] title=(value) style=(axis.span(*index, until)) { (value) }
        }
    }
}
