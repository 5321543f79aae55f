//! `pinfold evidence`.

use console::Style;
use pinfold_core::Result;
use pinfold_core::driver::bar::{self, Bar, Verdict, Window};
use pinfold_core::effect::Io;
use pinfold_core::time::{Date, Timestamp};

use crate::cli::show::heading;
use crate::text::{self, table, word};
use crate::workspace::Workspace;

pub async fn measure(io: &Io, workspace: &Workspace, since: Option<Date>) -> Result<Bar> {
    let (known, _) = workspace.survey(io).await?;
    bar::measure(io, &workspace.project, &workspace.config, &known, since).await
}

pub fn describe(window: &Window) -> String {
    let Window { completed, issues, days, .. } = *window;
    let day = |at: Timestamp| at.strftime("%Y-%m-%d").to_string();
    let span =
        window.from.zip(window.to).map(|(from, to)| format!(", {} to {}", day(from), day(to)));
    format!(
        "{completed} of {issues} issues completed, in {days:.1} days{}",
        span.unwrap_or_default()
    )
}

pub fn lines(bar: &Bar) -> Vec<String> {
    let shown = |verdict: Verdict| {
        let style = match verdict {
            Verdict::Met => Style::new().green(),
            Verdict::NotEnoughData => Style::new().yellow(),
            Verdict::NotMet => Style::new().red(),
        };
        style.apply_to(word(&verdict)).to_string()
    };
    let windows = [("issue_controller", &bar.window), ("phase_requeue (baseline)", &bar.baseline)];
    let mut rows = vec![heading(["VERDICT", "REQUIREMENT", "MEASURED"])];
    rows.extend(
        bar.lines.iter().map(|it| [shown(it.verdict), it.requirement.into(), it.detail.clone()]),
    );
    let mut lines = table(&windows.map(|(name, window)| [name.to_owned(), describe(window)]));
    lines.push(String::new());
    lines.extend(table(&rows));
    lines.extend(bar.unreadable.iter().map(text::error));
    lines.push(format!("The bar as a whole: {}.", shown(bar.verdict)));
    lines
}
