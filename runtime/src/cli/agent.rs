//! Agents' frames and reports, as text for people.

use console::style;
use pinfold_core::leg::Label;
use pinfold_core::leg::agent::{Cli, Event, Report};
use pinfold_core::money::Money;

use crate::text::{count, inert, log_line};

/// Of a tool's output in a log, and of an answer in a summary.
const TOOL_LINES_SHOWN: usize = 8;
const ANSWER_LINES_SHOWN: usize = 12;
const DENIALS_SHOWN: usize = 5;

/// Turns an agent's standard output into inert text, a line at a time.
pub struct Narrator {
    cli: Cli,
    /// A message in pieces has left its line open.
    mid_line: bool,
}

impl Narrator {
    pub fn new(cli: Cli) -> Narrator {
        Narrator { cli, mid_line: false }
    }

    /// `None` if the line is not a frame.
    pub fn tell(&mut self, line: &[u8]) -> Option<String> {
        let mut told = String::new();
        for event in self.cli.events(line)? {
            if let Event::SaidPiece(piece) = &event {
                told += &piece.split('\n').map(log_line).collect::<Vec<_>>().join("\n");
                self.mid_line = !piece.ends_with('\n');
            } else {
                told += self.end_line();
                told.extend(lines(event).iter().map(|line| log_line(line) + "\n"));
            }
        }
        Some(told)
    }

    pub fn end_line(&mut self) -> &'static str {
        if std::mem::take(&mut self.mid_line) { "\n" } else { "" }
    }
}

fn lines(event: Event) -> Vec<String> {
    match event {
        Event::Said(text) | Event::SaidPiece(text) => text.lines().map(str::to_owned).collect(),
        Event::Called { call, .. } => vec![format!("> {}: {}", call.tool, call.input)],
        Event::Returned(output) => {
            let more = output.lines().count().saturating_sub(TOOL_LINES_SHOWN);
            let shown = output.lines().take(TOOL_LINES_SHOWN).map(|line| format!("  {line}"));
            shown.chain((more > 0).then(|| format!("  ... {}", count(more, "more line")))).collect()
        }
        Event::Denied { why, .. } => vec![format!("! denied: {why}")],
        Event::Warned(warning) => vec![format!("! {warning}")],
        Event::Troubled(trouble) => vec![format!("! {}", trouble.message)],
        Event::LimitResets(at) => vec![format!("! the usage limit resets at {at}")],
        Event::Concluded(conclusion) => vec![match conclusion.trouble {
            Some(trouble) => format!("= failed: {}", trouble.message),
            None => "= done".to_owned(),
        }],
        Event::Began | Event::Served { .. } | Event::Hopeless => Vec::new(),
    }
}

/// A paragraph for each agent leg, then what they cost.
pub fn summary(run_id: &str, reports: &[(&Label, &Report)]) -> Vec<String> {
    let mut lines: Vec<String> =
        reports.iter().flat_map(|(label, report)| paragraph(run_id, label, report)).collect();
    let costs: Vec<Money> = reports.iter().filter_map(|(_, report)| report.cost).collect();
    if costs.len() > 1 {
        let unknown = reports.len() - costs.len();
        let rest = (unknown > 0).then(|| format!(", and {} unpriced", count(unknown, "leg")));
        let total: Money = costs.into_iter().sum();
        lines.extend([String::new(), format!("Cost: {total}{}", rest.unwrap_or_default())]);
    }
    lines
}

fn paragraph(run_id: &str, label: &Label, report: &Report) -> Vec<String> {
    let mut body = Vec::new();
    if let Some(failure) = &report.failure {
        body.push(format!("{} {}", style("error:").red(), inert(&failure.message)));
        let resets = failure.resets_at.map(|at| format!(" (it resets at {at})"));
        body.push(format!("fix: {}{}", inert(&failure.fix), resets.unwrap_or_default()));
    }
    for call in report.denied.iter().take(DENIALS_SHOWN) {
        let (tool, input) = (inert(&call.tool), inert(&call.input));
        body.push(format!("{} {tool}: {input}", style("denied:").yellow()));
    }
    if report.denied_total > 0 {
        let calls = count(report.denied_total, "tool call");
        body.push(format!("{calls} denied; a profile's `args` can allow more"));
    }
    let answer = report.answer.as_deref().unwrap_or_default().trim();
    body.extend(
        answer.lines().take(ANSWER_LINES_SHOWN).map(|line| format!("| {}", log_line(line))),
    );
    if report.answer_truncated || answer.lines().count() > ANSWER_LINES_SHOWN {
        body.push(format!("... `pinfold logs {run_id} {label}` shows it all"));
    }
    let mut usage: Vec<String> = report.models.iter().map(|model| inert(model)).collect();
    usage.extend(report.tokens.map(|tokens| format!("{} tokens", tokens.total())));
    usage.extend(report.cost.map(|cost| cost.to_string()));
    if usage.is_empty() && body.is_empty() {
        return Vec::new();
    }
    let title = format!("{} {}", style(format!("{label}:")).bold(), usage.join(", "));
    let body = body.iter().map(|line| format!("  {line}"));
    [String::new(), title.trim_end().to_owned()].into_iter().chain(body).collect()
}
