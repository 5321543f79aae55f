//! `pinfold issue`.

use std::collections::BTreeSet;

use console::Style;
use pinfold_core::driver::read::{IssueDetail, IssueRow, Known};
use pinfold_core::driver::state::{Stage, State};
use pinfold_core::effect::Io;
use pinfold_core::forge::IssueNumber;
use pinfold_core::{Error, Result};
use serde::Serialize;

use super::args::{IssueCommand, Which};
use crate::cli::report::{Format, Report};
use crate::cli::show::heading;
use crate::text::{self, clipped, inert, table};
use crate::workspace::Workspace;
use crate::workspace::desk::{Address, Sheet};

const TITLE_WIDTH: usize = 60;

#[derive(Serialize)]
pub struct Listing {
    pub issues: Vec<IssueRow>,
    /// Issues that the forge cannot read.
    pub unreadable: Vec<Error>,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    detail: IssueDetail,
    #[serde(flatten)]
    address: Address,
}

#[derive(Serialize)]
struct Changed {
    number: IssueNumber,
    open: bool,
    labels: BTreeSet<String>,
    #[serde(flatten)]
    address: Address,
}

pub async fn issue(
    io: &Io,
    workspace: &Workspace,
    command: IssueCommand,
    format: Format,
) -> Result<Report> {
    let forge = workspace.desk();
    let (number, verb) = match command {
        IssueCommand::List => return Ok(format.report(&list(io, workspace).await?, Listing::lines)),
        IssueCommand::Show(Which { number }) => return show(io, workspace, number, format).await,
        IssueCommand::New { title, body, labels } => {
            (forge.create(io, &workspace.project, (&title, &body), &labels).await?, "Created")
        }
        IssueCommand::Label { which: Which { number }, add, remove } => {
            forge.relabel(io, number, &add, &remove).await.map(|()| (number, "Labelled"))?
        }
        IssueCommand::Correct { which: Which { number }, text } => {
            forge.correct(io, number, &text).await.map(|()| (number, "Corrected"))?
        }
        IssueCommand::Close(Which { number }) => {
            forge.set_open(io, number, false).await.map(|()| (number, "Closed"))?
        }
        IssueCommand::Reopen(Which { number }) => {
            forge.set_open(io, number, true).await.map(|()| (number, "Reopened"))?
        }
    };
    let Sheet { issue, address, .. } = forge.read(io, number).await?;
    let changed = Changed { number, open: issue.open, labels: issue.labels, address };
    Ok(format.report(&changed, |changed| changed.lines(verb, workspace)))
}

impl Changed {
    fn lines(&self, verb: &str, workspace: &Workspace) -> Vec<String> {
        let (number, prefix) = (self.number, &workspace.config.label_prefix);
        let labels = if self.labels.is_empty() { "none".to_owned() } else { joined(&self.labels) };
        let mut lines = vec![format!("{verb} issue {number}. Labels: {labels}.")];
        let stages = workspace.labels();
        let is_near_miss = |label: &&String| {
            !prefix.is_empty() && label.starts_with(prefix) && !stages.contains(label)
        };
        lines.extend(self.labels.iter().filter(is_near_miss).map(|label| {
            format!("`{label}` is not one of the pipeline's labels: {}.", stages.join(", "))
        }));
        if self.open && Stage::among(&self.labels, prefix).is_empty() {
            lines.push(workspace.how_to_start(number));
        } else if !self.open && verb != "Closed" {
            lines.push(format!("It is closed. To open it: pinfold issue reopen {number}"));
        }
        lines.iter().map(|line| inert(line)).collect()
    }
}

fn joined(labels: &BTreeSet<String>) -> String {
    labels.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}

pub async fn list(io: &Io, workspace: &Workspace) -> Result<Listing> {
    let (known, unreadable) = workspace.survey(io).await?;
    let issues = known.iter().map(|known| known.row(&workspace.config)).collect();
    Ok(Listing { issues, unreadable })
}

pub fn state(row: &IssueRow) -> String {
    let (name, style) = match row.state {
        None if row.error.is_some() => ("damaged".to_owned(), Style::new().red()),
        None => ("-".to_owned(), Style::new()),
        Some(state @ State::Merged) => (state.to_string(), Style::new().green()),
        Some(state @ State::Closed) => (state.to_string(), Style::new().dim()),
        Some(state) if state.phase().is_some() => (state.to_string(), Style::new().cyan()),
        Some(state) => (state.to_string(), Style::new().yellow()),
    };
    style.apply_to(name).to_string()
}

pub fn title(row: &IssueRow) -> String {
    clipped(&row.title, TITLE_WIDTH)
}

impl Listing {
    pub fn lines(&self) -> Vec<String> {
        let mut rows = vec![heading(["ISSUE", "STATE", "LAPS", "COST", "LABELS", "TITLE"])];
        rows.extend(self.issues.iter().map(|row| {
            let (number, laps) = (row.number.to_string(), row.laps.to_string());
            let labels = clipped(&joined(&row.labels), TITLE_WIDTH);
            [number, state(row), laps, row.usd.to_string(), labels, title(row)]
        }));
        let mut lines = if self.issues.is_empty() { Vec::new() } else { table(&rows) };
        for IssueRow { number, state, reason, .. } in &self.issues {
            let reason = reason.iter().filter(|_| !state.is_some_and(State::has_ended));
            lines.extend(reason.map(|why| format!("Issue {number} waits: {}", clipped(why, 200))));
        }
        let damaged = self.issues.iter().filter_map(|row| row.error.as_ref());
        lines.extend(damaged.chain(&self.unreadable).map(text::error));
        if lines.is_empty() {
            lines.push("There are no issues to show. `pinfold issue new TITLE` makes one.".into());
        }
        lines
    }
}

async fn show(
    io: &Io,
    workspace: &Workspace,
    number: IssueNumber,
    format: Format,
) -> Result<Report> {
    let desk = workspace.desk();
    let Sheet { issue, body, address } = desk.read(io, number).await?;
    let known = Known::read(io, &workspace.project, number, Some(issue)).await;
    let corrections = desk.corrections(io, number).await?;
    let shown = Shown { detail: known.detail(&workspace.config, body, corrections), address };
    Ok(format.report(&shown, |shown| shown.lines(workspace)))
}

impl Shown {
    fn lines(&self, workspace: &Workspace) -> Vec<String> {
        let IssueDetail { row, body, corrections, branch, status } = &self.detail;
        let facts = [
            ("State", Some(state(row))),
            ("Job", row.job.map(|job| job.to_string())),
            ("Labels", Some(inert(&joined(&row.labels))).filter(|labels| !labels.is_empty())),
            ("Branch", branch.clone()),
            match &self.address {
                Address::Path(path) => ("File", Some(inert(path))),
                Address::Url(url) => ("Page", Some(inert(url))),
            },
        ];
        let facts: Vec<_> =
            facts.into_iter().filter_map(|(name, fact)| Some([name.to_owned(), fact?])).collect();
        let mut lines = vec![format!("Issue {}: {}", row.number, inert(&row.title))];
        lines.extend(table(&facts));
        let mut paragraph = |title: Option<&str>, indent: &str, text: &str| {
            lines.push(String::new());
            lines.extend(title.map(str::to_owned));
            let indented = text.lines().map(|line| format!("{indent}{}", text::log_line(line)));
            lines.extend(indented.map(|line| line.trim_end().to_owned()));
        };
        if !body.trim().is_empty() {
            paragraph(None, "    ", body);
        }
        corrections.iter().for_each(|text| paragraph(Some("Correction:"), "    ", text));
        let standing = match (status, &row.error, row.state) {
            (Some(status), ..) => status.clone(),
            (_, Some(error), _) => text::error(error),
            (_, _, None) => workspace.how_to_start(row.number),
            (_, _, Some(_)) => "No driver has taken it up.".to_owned(),
        };
        paragraph(None, "", &standing);
        lines
    }
}
