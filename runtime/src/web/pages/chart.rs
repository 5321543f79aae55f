//! An issue's history as a picture: a row for each kind of work, and time from left to right.

use std::collections::BTreeMap;

use maud::{Markup, html};
use pinfold_core::driver::read::History;
use pinfold_core::driver::state::{Stage, State};
use pinfold_core::driver::timeline::Event;
use pinfold_core::time::{Timestamp, between};

use super::issue::outcome;
use crate::cli::driver::timeline::tell;
use crate::text::duration;
use crate::web::html::{self, Links, Tone};

const ROWS: [&str; 11] = [
    "queued",
    "setup",
    "triage",
    "plan",
    "implement",
    "check",
    "diagnose",
    "review",
    "hitl",
    "waiting",
    "director",
];
const ROW_HEIGHT: usize = 28;
/// Above the rows, for the names of marks.
const TOP: usize = 34;
/// A shorter time in the queue is only the driver's own step.
const NOTABLE_WAIT_MS: u64 = 1000;

struct Bar {
    row: String,
    from: Timestamp,
    to: Timestamp,
    tone: Tone,
    says: String,
    page: Option<String>,
}

struct Mark {
    at: Timestamp,
    name: String,
    tone: Tone,
    says: String,
}

pub fn draw(history: &History, now: Timestamp, is_driven: bool, links: &Links) -> Markup {
    let bars = [jobs(history, now, is_driven), waits(history, now), spawns(history)];
    let (bars, marks): (Vec<Bar>, _) = (bars.into_iter().flatten().collect(), marks(history));
    let ends = bars.iter().flat_map(|bar| [bar.from, bar.to]).chain(marks.iter().map(|it| it.at));
    let work = bars.iter().filter(|bar| bar.page.is_some()).map(|bar| seconds(bar.from, bar.to));
    let places =
        scale(ends.chain(history.entries.first().map(|it| it.at)), work.fold(1.0, f64::max));
    let rows: Vec<_> =
        ROWS.into_iter().filter(|row| bars.iter().any(|bar| bar.row == *row)).collect();
    let (top_of, height) = (|row: usize| TOP + row * ROW_HEIGHT, TOP + rows.len() * ROW_HEIGHT);
    let percent = |place: f64| format!("{place:.2}%");
    html! {
        figure.chart {
            svg.names height=(height) aria-hidden="true" {
                @for (index, row) in rows.iter().enumerate() { text x="0" y=(top_of(index) + 18) { (row) } }
            }
            svg.plot height=(height) role="group" aria-label="The jobs and waits of this issue, over time" {
                @for (index, row) in rows.iter().enumerate() {
                    line.rule x1="0" x2="100%" y1=(top_of(index) + 14) y2=(top_of(index) + 14) {}
                    @for bar in bars.iter().filter(|bar| bar.row == *row) {
                        @let (left, right) = (places[&bar.from], places[&bar.to]);
                        @let took = duration(between(bar.from, bar.to));
                        a href=[bar.page.as_ref().map(|page| links.to(page))] class=(bar.tone.class()) {
                            title { (bar.row) ", " (took) ": " (bar.says) }
                            svg x=(percent(left)) y=(top_of(index) + 4) width=(percent((right - left).max(0.5))) height="20" {
                                rect width="100%" height="20" rx="3" {}
                                @if right - left > 4.0 { text.took x="5" y="14" { (took) } }
                            }
                        }
                    }
                }
                @for (index, mark) in marks.iter().enumerate() {
                    // Neighbours take turns on two lines, so that their names do not collide.
                    @let (x, y) = (percent(places[&mark.at]), 12 + index % 2 * 14);
                    g class={"mark " (mark.tone.class())} {
                        title { (mark.says) }
                        line x1=(x) x2=(x) y1=(y + 3) y2=(height) {}
                        text x=(x) y=(y) text-anchor=(if places[&mark.at] > 92.0 { "end" } else { "middle" }) { (mark.name) }
                    }
                }
            }
            figcaption {
                @if let Some(((from, _), (to, _))) = places.first_key_value().zip(places.last_key_value()) {
                    (html::moment(*from)) " UTC, then " (duration(between(*from, *to))) ". "
                }
                "Long spans are drawn shorter than they were."
            }
        }
    }
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    between(from, to).as_secs_f64()
}

/// Each moment's place, in percent. On an even scale a night's wait would hide all the work, so a
/// gap counts by its square root, and for no more than the `longest` job.
fn scale(moments: impl Iterator<Item = Timestamp>, longest: f64) -> BTreeMap<Timestamp, f64> {
    let mut places: BTreeMap<_, _> = moments.map(|at| (at, 0.0)).collect();
    let (mut last, mut total) = (None, 0.0);
    for (&at, place) in &mut places {
        total += seconds(last.replace(at).unwrap_or(at), at).min(longest).sqrt();
        *place = total;
    }
    places.values_mut().for_each(|place| *place *= 99.5 / total.max(f64::MIN_POSITIVE.sqrt()));
    places
}

fn jobs(history: &History, now: Timestamp, is_driven: bool) -> Vec<Bar> {
    let bars = history.jobs.iter().map(|job| {
        let (tone, says) = outcome(job, is_driven);
        let page = Some(format!("/issues/{}/runs/{}", history.row.number, job.run_id));
        let (from, to) = (job.started_at, job.finished_at.unwrap_or(now));
        Bar { row: job.job.to_string(), from, to, tone, says, page }
    });
    bars.collect()
}

fn waits(history: &History, now: Timestamp) -> Vec<Bar> {
    let (mut bars, mut open) = (Vec::new(), None::<Bar>);
    for entry in &history.entries {
        let (at, says) = (entry.at, || tell(&entry.event));
        let state = match entry.event {
            Event::Started { waited_ms: ms @ NOTABLE_WAIT_MS.., job, .. } => {
                let from = at.checked_sub(std::time::Duration::from_millis(ms)).unwrap_or(at);
                let (row, says) = ("queued".to_owned(), format!("before {job}"));
                bars.push(Bar { row, from, to: at, tone: Tone::Plain, says, page: None });
                continue;
            }
            Event::Entered { state, .. } => state,
            Event::Enqueued { stage: to, .. }
            | Event::Checkpoint { to, .. }
            | Event::Adopted { to, .. } => Stage::state(to),
            _ => continue,
        };
        bars.extend(open.take().map(|bar| Bar { to: at, ..bar }));
        if matches!(state, State::HitlWait | State::Escalated | State::Parked) {
            let row = "waiting".to_owned();
            open =
                Some(Bar { row, from: at, to: now, tone: Tone::Waiting, says: says(), page: None });
        }
    }
    bars.extend(open);
    bars
}

fn spawns(history: &History) -> Vec<Bar> {
    let spawns = history.director.observations.iter().flat_map(|observation| {
        let workers = observation.dispatches.iter();
        let workers =
            workers.filter_map(|it| Some((it.spawn.as_ref()?, it.request.worker_role.to_string())));
        workers.chain([(&observation.turn, "turn".to_owned())])
    });
    let bars = spawns.filter_map(|(spawn, says)| {
        let page = Some(format!("/issues/{}/runs/{}", history.row.number, spawn.id));
        let (from, to) = (spawn.started_at?, spawn.finished_at?);
        Some(Bar { row: "director".to_owned(), from, to, tone: Tone::Plain, says, page })
    });
    bars.collect()
}

fn marks(history: &History) -> Vec<Mark> {
    let marks = history.entries.iter().filter_map(|entry| {
        let (name, tone) = match entry.event {
            Event::Checkpoint { from: Stage::Review, to: Stage::Ready, laps, .. } => {
                (format!("lap {laps}"), Tone::Plain)
            }
            Event::Recovered { .. } => ("recovered".to_owned(), Tone::Bad),
            Event::Trouble { failures: 1, .. } => ("trouble".to_owned(), Tone::Bad),
            Event::Corrected { .. } => ("corrected".to_owned(), Tone::Busy),
            Event::Adopted { .. } => ("moved".to_owned(), Tone::Busy),
            Event::Entered { state: State::Merged, .. } => ("merged".to_owned(), Tone::Good),
            Event::Entered { state: State::Closed, .. } => ("closed".to_owned(), Tone::Plain),
            _ => return None,
        };
        Some(Mark { at: entry.at, name, tone, says: tell(&entry.event) })
    });
    marks.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nights_wait_is_no_wider_than_the_longest_job() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let places = scale([0, 100, 40_100, 40_125].map(at).into_iter(), 100.0);
        let shares = places.values().map(|place| (place / 0.995).round());
        assert_eq!(Vec::from_iter(shares), [0.0, 40.0, 80.0, 100.0]);
        assert_eq!(scale([at(5)].into_iter(), 1.0)[&at(5)], 0.0);
    }
}
