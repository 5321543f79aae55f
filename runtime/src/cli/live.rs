//! `pinfold run`: watches a round. It is only a viewer, and the round goes on without it.

use std::time::Duration;

use console::{Term, style};
use pinfold_core::Result;
use pinfold_core::effect::{Fd, Io, Reaped, Signal};
use pinfold_core::error::Context;
use pinfold_core::round::read::{self, LegProgress};
use pinfold_core::round::{self, DEFAULT_KILL_GRACE, Run, Waited};
use pinfold_core::time::Timestamp;

use super::report::{Format, Report, Verdict, say};
use super::{rounds, show};
use crate::leg_log;
use crate::text::{count, table};

const REFRESH: Duration = Duration::from_millis(200);
const FILES_SHOWN: usize = 20;

pub async fn run(
    io: &Io,
    start: impl Future<Output = Result<Run>>,
    format: Format,
) -> Result<Report> {
    // Diverted first, so that no Ctrl-C can kill the viewer and leave the round running.
    let signals = io.supervise().await.doing("catch signals")?;
    let watching = async |run: &mut Run| {
        let ended = watch(io, run, signals).await?;
        // The runner and the reaper are our children, and a container may have no init to reap them.
        while let Reaped::Child(..) = io.reap(None).await {}
        let output = read::output(io, run).await?;
        let verdict = if ended { rounds::verdict(&output.status) } else { Verdict::Refused };
        Ok(format.report(&output, |output| show::output(output, FILES_SHOWN)).with(verdict))
    };
    start.await?.using(io, watching).await
}

/// Says whether the round was seen to its end.
async fn watch(io: &Io, run: &mut Run, signals: Fd) -> Result<bool> {
    let plan = run.plan(io).await?;
    let mut view = View::new(run.path.clone());
    view.note(&format!("Run {}: {}", run.job.run_id, count(plan.legs.len(), "leg")));
    let mut stopping = false;
    loop {
        let waited = round::wait(io, run, Some(REFRESH), Some(signals)).await?;
        view.show(read::progress(io, run, &plan).await?, io.now().await.wall);
        if waited == Waited::Ended {
            view.note("");
            return Ok(true);
        }
        let taken = io.take_signals(signals).await;
        let interrupted = taken.contains(&Signal::Interrupt) || taken.contains(&Signal::Term);
        // Under nohup there is no terminal to lose, and the result is still wanted.
        if taken.contains(&Signal::Hangup) && view.is_live || interrupted && stopping {
            view.note("No longer watching. The round finishes by itself.");
            return Ok(false);
        } else if interrupted {
            stopping = true;
            view.note("Stopping the legs and harvesting what they wrote.");
            round::request_kill(io, run, DEFAULT_KILL_GRACE).await?;
        }
    }
}

/// On a terminal, a table that is redrawn. Elsewhere, a line for each change.
struct View {
    run_dir: String,
    terminal: Term,
    is_live: bool,
    lines_drawn: usize,
    shown: Vec<LegProgress>,
}

impl View {
    fn new(run_dir: String) -> View {
        let terminal = Term::buffered_stderr();
        let is_live = terminal.is_term() && !console::is_dumb();
        View { run_dir, terminal, is_live, lines_drawn: 0, shown: Vec::new() }
    }

    fn note(&mut self, line: &str) {
        self.redraw(&[]);
        say(line);
    }

    fn show(&mut self, legs: Vec<LegProgress>, now: Timestamp) {
        if self.is_live {
            self.redraw(&self.frame(&legs, now));
        } else {
            self.tell_changes(&legs);
        }
        self.shown = legs;
    }

    fn tell_changes(&self, legs: &[LegProgress]) {
        for (index, leg) in legs.iter().enumerate() {
            let state = show::leg_state(leg);
            if self.shown.get(index).map_or("queued".to_owned(), show::leg_state) != state {
                let took = show::span(leg.started_at, leg.finished_at);
                say(format!("{}: {state} {took}", leg.label).trim_end());
            }
        }
    }

    /// If the legs do not all fit, those that are running come first.
    fn frame(&self, legs: &[LegProgress], now: Timestamp) -> Vec<String> {
        let room = usize::from(self.terminal.size().0).saturating_sub(3);
        let is_running = |leg: &LegProgress| leg.status.is_none() && leg.started_at.is_some();
        let mut visible: Vec<&LegProgress> = legs.iter().collect();
        if visible.len() > room {
            visible.sort_by_key(|leg| !is_running(leg));
            visible.truncate(room);
        }
        let row = |leg: &LegProgress| {
            let latest =
                is_running(leg).then(|| leg_log::last_line(&self.run_dir, &leg.label, leg.cli));
            [
                format!("  {}", leg.label),
                show::colour(leg.status).for_stderr().apply_to(show::leg_state(leg)).to_string(),
                show::span(leg.started_at, leg.finished_at.or(Some(now))),
                style(latest.flatten().unwrap_or_default()).for_stderr().dim().to_string(),
            ]
        };
        let mut lines = table(&visible.into_iter().map(row).collect::<Vec<_>>());
        lines.push(format!(
            "{}. Ctrl-C stops the round.",
            show::tally(legs.iter().map(show::leg_state))
        ));
        lines
    }

    /// A terminal that has gone away is no reason to fail.
    fn redraw(&mut self, lines: &[String]) {
        if self.lines_drawn > 0 {
            let _ = self.terminal.clear_last_lines(self.lines_drawn);
        }
        let width = usize::from(self.terminal.size().1).saturating_sub(1);
        for line in lines {
            let _ = self.terminal.write_line(&console::truncate_str(line, width, "…"));
        }
        let _ = self.terminal.flush();
        self.lines_drawn = lines.len();
    }
}
