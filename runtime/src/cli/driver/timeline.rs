//! `pinfold timeline`, and the words for what happens to an issue.

use std::fs;
use std::io::{self, Write};

use pinfold_core::driver::read::{History, JobRow, Known, find_run};
use pinfold_core::driver::state::{Band, Job, Stage};
use pinfold_core::driver::timeline::{Event, JobResult};
use pinfold_core::effect::Io;
use pinfold_core::{Error, ErrorKind, Result};
use serde::Serialize;

use super::args::Timeline;
use super::{direction, issue};
use crate::cli::logs::{self, Manner};
use crate::cli::report::{Format, Report};
use crate::cli::show::{heading, span};
use crate::text::{clipped, count, inert, log_line, table};
use crate::workspace::Workspace;

/// Of one event. `--json` has all of it.
const LINE_WIDTH: usize = 240;

pub async fn timeline(
    io: &Io,
    workspace: &Workspace,
    args: &Timeline,
    format: Format,
) -> Result<Report> {
    let (project, number) = (&workspace.project, args.which.number);
    if let Some(name) = &args.log {
        let run = find_run(io, project, number, name).await?;
        let manner = Manner { follow: args.follow, raw: args.raw, format };
        return run.using(io, async |run| logs::show(io, run, None, manner).await).await;
    }
    // A history outlives its issue.
    let issue = workspace.desk().read(io, number).await.map(|found| found.issue);
    let known = Known::read(io, project, number, issue.clone().ok()).await;
    if !known.exists() {
        issue?;
    }
    let history = known.history(io, project, &workspace.config).await?;
    let Some(name) = &args.answer else { return Ok(format.report(&history, lines)) };
    let run = find_run(io, project, number, name).await?;
    let run_id = run.using(io, async |run| run.job.run_id.clone()).await;
    let path = history.answer_of(&run_id).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("run {run_id} has no answer on file"))
            .hint(format!("`pinfold timeline {number} --log {run_id}` shows what it printed"))
    })?;
    show_answer(path, args.raw, format)
}

#[derive(Serialize)]
struct Answer {
    path: String,
    text: String,
}

fn show_answer(path: String, raw: bool, format: Format) -> Result<Report> {
    let failed = |error| Error::unavailable(format!("cannot show {path}: {error}"));
    let mut bytes = fs::read(&path).map_err(failed)?;
    if raw && format == Format::Text {
        io::stdout().write_all(&std::mem::take(&mut bytes)).map_err(failed)?;
    }
    let answer = Answer { text: String::from_utf8_lossy(&bytes).into_owned(), path };
    Ok(format.report(&answer, |answer| answer.text.lines().map(log_line).collect()))
}

/// On one line, and inert.
pub fn tell(event: &Event) -> String {
    let told = match event {
        Event::Enqueued { stage, band: Band::Unprioritised, .. } => format!("queued at {stage}"),
        Event::Enqueued { stage, band, .. } => format!("queued at {stage}, as {band}"),
        Event::Recovered { found } => format!("recovered: {found} when the last driver stopped"),
        Event::Started { job, attempt: 1, .. } => format!("{job} started"),
        Event::Started { job, attempt, .. } => format!("{job} started, attempt {attempt}"),
        Event::Finished { job, result, summary, usd, .. } => {
            let cost = if usd.micros == 0 { String::new() } else { format!(" ({usd})") };
            format!("{job} {}{cost}: {summary}", outcome(*job, *result))
        }
        Event::Checkpoint { from: Stage::Review, to: Stage::Ready, laps, reason, .. } => {
            format!("sent back from review to ready, for lap {laps}: {reason}")
        }
        Event::Checkpoint { from, to, reason, .. } => format!("{from} -> {to}: {reason}"),
        Event::Entered { state, reason } => format!("{state}: {reason}"),
        Event::Adopted { from, to } => format!("a person moved it from {from} to {to}"),
        Event::Corrected { text } => format!("a person corrected it: {text}"),
        Event::Committed { commit, reason } => format!("committed {}: {reason}", commit.short()),
        // A path is of no use unless it is whole.
        Event::Saved { place } => return format!("kept uncommitted changes in {}", inert(place)),
        Event::Trouble { error, failures } => format!("trouble, try {failures}: {error}"),
    };
    clipped(&told, LINE_WIDTH)
}

fn outcome(job: Job, result: JobResult) -> &'static str {
    match (result, job) {
        (JobResult::Answered, Job::Agent(_)) => "answered",
        (JobResult::Answered, Job::Setup | Job::Check) => "finished",
        (JobResult::Failed, _) => "failed",
        (JobResult::CutShort, _) => "was cut short",
        (JobResult::Limited, _) => "hit a usage limit",
    }
}

fn lines(History { row, entries, jobs, director }: &History) -> Vec<String> {
    let (number, laps) = (row.number, count(row.laps as usize, "lap"));
    let runs = count(row.agent_runs as usize, "agent run");
    let mut lines = vec![format!("Issue {number}: {}", inert(&row.title))];
    if entries.is_empty() {
        lines.push("No driver has taken it up.".to_owned());
        return lines;
    }
    lines.extend([format!("{}, {laps}, {runs}, {}", issue::state(row), row.usd), String::new()]);
    let (mut rows, mut lap) = (vec![heading(["UTC", "LAP", "EVENT"])], 0);
    for entry in entries {
        if let Event::Checkpoint { laps, .. } = entry.event {
            lap = laps;
        }
        let at = entry.at.strftime("%Y-%m-%d %H:%M:%S").to_string();
        rows.push([at, lap.to_string(), tell(&entry.event)]);
    }
    lines.extend(table(&rows));
    if let Some((runs_dir, _)) = jobs.first().and_then(|job| job.run_dir.rsplit_once('/')) {
        lines.push(String::new());
        lines.extend(job_table(jobs));
        lines.push(format!("Each job's files are in {}/RUN/.", inert(runs_dir)));
        lines.push(format!("To read a log: pinfold timeline {number} --log RUN"));
    }
    lines.extend(direction::lines(number, director));
    lines
}

fn job_table(jobs: &[JobRow]) -> Vec<String> {
    let mut rows = vec![heading(["RUN", "JOB", "LAP", "TOOK", "COST", "PROMPT", "ANSWER"])];
    rows.extend(jobs.iter().map(|job| {
        let within = |path: &Option<String>| {
            let name = path.as_ref().and_then(|path| path.get(job.run_dir.len() + 1..));
            name.unwrap_or("-").to_owned()
        };
        [
            job.run_id.to_string(),
            job.job.to_string(),
            job.lap.to_string(),
            span(Some(job.started_at), job.finished_at),
            job.usd.to_string(),
            within(&job.prompt),
            within(&job.answer),
        ]
    }));
    table(&rows)
}
