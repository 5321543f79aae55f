//! Rounds, as text for people.

use std::collections::BTreeMap;

use console::{Style, style};
use pinfold_core::leg::harvest::HarvestState;
use pinfold_core::leg::{LegRecord, LegSpec, LegStatus, site};
use pinfold_core::round::read::{LegEntry, LegProgress, Output, Status, Unavailable};
use pinfold_core::round::records::Delivery;
use pinfold_core::round::survey::{Listing, Reaping, Trouble};
use pinfold_core::time::{Timestamp, between};

use super::agent;
use crate::text::{self, count, inert, table};

/// Skipped entries shown for one leg. The record has them all.
const SKIPS_SHOWN: usize = 5;

pub fn colour(status: Option<LegStatus>) -> Style {
    match status {
        None => Style::new().cyan(),
        Some(LegStatus::Succeeded) => Style::new().green(),
        Some(LegStatus::Cancelled) => Style::new().yellow(),
        Some(LegStatus::Failed | LegStatus::TimedOut | LegStatus::Killed) => Style::new().red(),
    }
}

pub fn heading<const COLUMNS: usize>(titles: [&str; COLUMNS]) -> [String; COLUMNS] {
    titles.map(|title| style(title).bold().to_string())
}

pub fn span(from: Option<Timestamp>, to: Option<Timestamp>) -> String {
    from.zip(to).map(|(from, to)| text::duration(between(from, to))).unwrap_or_default()
}

pub fn plan(legs: &[LegSpec]) -> Vec<String> {
    let mut rows = vec![heading(["LEG", "RUNS", "TIMEOUT", "CWD"])];
    rows.extend(legs.iter().map(|leg| {
        let runs = leg
            .agent
            .as_ref()
            .map_or_else(|| leg.model.clone(), |name| format!("{name} ({})", leg.model));
        [leg.label.to_string(), inert(&runs), text::duration(leg.timeout()), inert(&leg.cwd)]
    }));
    [table(&rows), vec![format!("The manifest is valid: {}.", count(legs.len(), "leg"))]].concat()
}

pub fn state(status: &Status) -> String {
    let stopping = !status.terminal && status.kill_requested_at.is_some();
    if stopping { "stopping".to_owned() } else { inert(&status.status) }
}

/// The run in a line, then anything that needs attention.
pub fn headline(status: &Status) -> Vec<String> {
    let took = span(Some(status.submitted_at), status.finished_at);
    let took = if took.is_empty() { took } else { format!(" after {took}") };
    let mut lines = vec![format!("Run {}: {}{took}", status.run_id, state(status))];
    if let Some(error) = status.notice.as_ref().and_then(|notice| notice.error.as_ref()) {
        lines.push(format!(
            "The notice was not delivered: {}. `pinfold reap` tries again.",
            inert(error)
        ));
    }
    let is_sending = |notice: &Delivery| !notice.delivered && notice.error.is_none();
    if status.terminal && status.notice.as_ref().is_some_and(is_sending) {
        lines.push("The notice is still being sent.".to_owned());
    }
    if let Some(error) = &status.finalize_error {
        lines.push(format!("It cannot be finalized yet: {}", inert(error)));
    }
    lines
}

pub fn leg_state(leg: &LegProgress) -> String {
    match (leg.status, leg.started_at) {
        (Some(status), _) => status.to_string(),
        (None, Some(_)) => "running".to_owned(),
        (None, None) => "queued".to_owned(),
    }
}

/// Such as "2 running, 1 succeeded".
pub fn tally(states: impl IntoIterator<Item = String>) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    for state in states {
        *counts.entry(state).or_default() += 1;
    }
    counts.iter().map(|(state, count)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}

pub fn status(status: &Status, legs: &[LegProgress], now: Timestamp) -> Vec<String> {
    let row = |leg: &LegProgress| {
        let state = colour(leg.status).apply_to(leg_state(leg)).to_string();
        [format!("  {}", leg.label), state, span(leg.started_at, leg.finished_at.or(Some(now)))]
    };
    let rows: Vec<_> = legs.iter().map(row).collect();
    [headline(status), table(&rows), vec![format!("Records: {}", inert(&status.run_dir))]].concat()
}

/// Names at most `max_files` of the harvested files.
pub fn output(output: &Output, max_files: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let entries = output.round.value.as_ref().map_or(&[][..], |round| &round.leg_records);
    if let Some(detail) = &output.round.detail {
        lines.push(format!(
            "The summary cannot be read: {}. `pinfold reap` rebuilds it.",
            inert(detail)
        ));
    } else {
        let mut rows = vec![heading(["LEG", "STATUS", "TIME", "FILES", "NOTE"])];
        rows.extend(entries.iter().map(leg_row));
        lines.extend(table(&rows));
    }
    let records = || entries.iter().filter_map(|entry| entry.record.value.as_ref());
    let reports: Vec<_> =
        records().filter_map(|leg| Some((&leg.label, leg.report.as_ref()?))).collect();
    lines.extend(agent::summary(&output.status.run_id.to_string(), &reports));
    let warnings: Vec<String> = records().flat_map(warnings).collect();
    if !warnings.is_empty() {
        lines.extend([vec![String::new()], warnings].concat());
    }
    lines.push(String::new());
    lines.extend(headline(&output.status));
    let (run_dir, files) = (inert(&output.status.run_dir), &output.artifacts);
    if !files.is_empty() {
        lines.push(format!("{} in {run_dir}/{}/", count(files.len(), "file"), site::ARTIFACTS));
        lines.extend(files.iter().take(max_files).map(|path| format!("  {}", inert(path))));
        if files.len() > max_files {
            lines.push(format!("  ... `pinfold output {}` lists them all", output.status.run_id));
        }
    } else if output.status.terminal {
        lines.push(format!("No files were harvested. The records are in {run_dir}/"));
    }
    let troubled =
        records().find(|leg| leg.status != Some(LegStatus::Succeeded) && leg.started_at.is_some());
    if let Some(leg) = troubled {
        lines.push(format!(
            "To see a leg's output: pinfold logs {} {}",
            output.status.run_id, leg.label
        ));
    }
    lines
}

fn leg_row(entry: &LegEntry) -> [String; 5] {
    let label = entry.label.to_string();
    let Some(leg) = &entry.record.value else {
        let (state, note) = match entry.record.reason_code {
            Some(Unavailable::NotFound) => ("no record", None),
            _ => ("unreadable", entry.record.detail.as_deref()),
        };
        return [
            label,
            state.into(),
            String::new(),
            String::new(),
            inert(note.unwrap_or_default()),
        ];
    };
    let state = leg.status.map_or_else(|| "started".to_owned(), |status| status.to_string());
    let lost = (leg.harvest_state == Some(HarvestState::Failed)).then_some("harvest failed");
    [
        label,
        colour(leg.status).apply_to(state).to_string(),
        span(leg.started_at, leg.finished_at),
        leg.artifacts.as_ref().map(|files| files.len().to_string()).unwrap_or_default(),
        inert(&Vec::from_iter(leg.reason.as_deref().into_iter().chain(lost)).join("; ")),
    ]
}

fn warnings(leg: &LegRecord) -> Vec<String> {
    let prefix = style(format!("{}:", leg.label)).yellow();
    undelivered(leg).iter().map(|warning| format!("{prefix} {}", inert(warning))).collect()
}

/// Everything of a leg's that was not delivered. It is not inert.
pub fn undelivered(leg: &LegRecord) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(detail) = &leg.harvest_detail {
        warnings.extend(detail.error.iter().map(|error| format!("harvest failed: {error}")));
        let shown = detail.skipped.iter().take(SKIPS_SHOWN);
        warnings.extend(shown.map(|skip| format!("skipped {} ({})", skip.path, skip.reason)));
        let more = detail.skipped.len().saturating_sub(SKIPS_SHOWN);
        warnings.extend((more > 0).then(|| format!("skipped {more} more")));
    }
    if leg.started_at.is_some() && leg.harvest_state == Some(HarvestState::DirAbsent) {
        warnings.push("its scratch was removed while it ran, with whatever was in it".to_owned());
    }
    warnings.extend(leg.scratch_left.iter().map(|left| format!("{}: {}", left.path, left.reason)));
    warnings.extend(leg.log_error.clone());
    warnings
}

pub fn listing(listing: &Listing, now: Timestamp) -> Vec<String> {
    if listing.runs.is_empty() && listing.unreadable.is_empty() && listing.omitted == 0 {
        return vec![
            "No runs yet. Start one with `pinfold new BRIEF... --model SPEC --run`.".into(),
        ];
    }
    let mut rows = vec![heading(["RUN", "STATUS", "LEGS", "TIME", "MANIFEST"])];
    rows.extend(listing.runs.iter().map(|run| {
        let undelivered = run.notice.as_ref().is_some_and(|notice| notice.error.is_some());
        [
            run.run_id.to_string(),
            state(run) + if undelivered { ", notice failed" } else { "" },
            run.legs_total.to_string(),
            span(Some(run.submitted_at), if run.terminal { run.finished_at } else { Some(now) }),
            inert(&run.manifest),
        ]
    }));
    let mut lines = [table(&rows), troubles(&listing.unreadable)].concat();
    if listing.omitted > 0 {
        lines.push(format!("... and {} older; see --limit", listing.omitted));
    }
    lines
}

pub fn reaping(reaping: &Reaping) -> Vec<String> {
    let lines =
        [reaping.reaped.iter().flat_map(headline).collect(), troubles(&reaping.failed)].concat();
    if lines.is_empty() { vec!["No run needs reaping.".to_owned()] } else { lines }
}

fn troubles(troubles: &[Trouble]) -> Vec<String> {
    let line =
        |trouble: &Trouble| format!("Run {}: {}", trouble.run_id, inert(&trouble.error.message));
    troubles.iter().map(line).collect()
}
