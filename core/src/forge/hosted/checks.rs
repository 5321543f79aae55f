//! Commit statuses and check runs. The forge's own summary is never used: Gitea's covers one page.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::wire::{CheckRun, Status};
use super::{Dialect, Hosted};
use crate::Result;
use crate::effect::{Io, Method};
use crate::forge::{Checks, text};
use crate::quote::clip;
use crate::repo::Sha;

const VERDICT_CONTEXT: &str = "pinfold/review";
const FORGOTTEN_AFTER: Duration = Duration::from_secs(86_400);
const FAILURE_BYTES: usize = 8000;
const ALL_FAILURES_BYTES: usize = 64 << 10;

enum Finding {
    Passed,
    /// It neither vouches for the commit nor stands in its way.
    Skipped,
    Pending,
    Failed(String),
}

fn failed<const N: usize>(name: &str, how: &str, details: [Option<String>; N]) -> Finding {
    let details: Vec<String> =
        details.into_iter().flatten().filter(|detail| !detail.is_empty()).collect();
    let report = format!("{name}: {how}\n{}", details.join("\n"));
    Finding::Failed(text::visible_line(&clip(&report, FAILURE_BYTES)))
}

impl From<Status> for Finding {
    /// Gitea takes any word for a state, so one that is unknown has failed.
    fn from(status: Status) -> Finding {
        match status.state.as_str() {
            "success" => Finding::Passed,
            "skipped" | "warning" => Finding::Skipped,
            "pending" => Finding::Pending,
            how => failed(&status.context, how, [status.description, status.target_url]),
        }
    }
}

impl From<CheckRun> for Finding {
    fn from(run: CheckRun) -> Finding {
        match run.conclusion.as_deref().filter(|_| run.status == "completed") {
            None => Finding::Pending,
            Some("success") => Finding::Passed,
            Some("neutral" | "skipped") => Finding::Skipped,
            Some(how) => failed(
                &run.name,
                how,
                [run.output.title, run.output.summary, run.output.text, run.html_url],
            ),
        }
    }
}

impl Hosted {
    pub(super) async fn read_checks(&self, io: &Io, commit: &Sha) -> Result<Checks> {
        // Gitea's default order is by whole seconds, so its pages could overlap. This is oldest first.
        let order = if self.remote.dialect == Dialect::Gitea { "?sort=highestindex" } else { "" };
        let url = self.url(format_args!("/commits/{commit}/statuses{order}"));
        let mut statuses: Vec<Status> = self.client.pages(io, &url, None).await?;
        statuses.sort_by_key(|status| status.id);
        let by_context = |status: Status| match self.remote.dialect {
            Dialect::GitHub => (status.context.to_lowercase(), status),
            Dialect::Gitea => (status.context.clone(), status),
        };
        let mut latest: BTreeMap<String, Status> = statuses.into_iter().map(by_context).collect();
        latest.remove(VERDICT_CONTEXT);
        let mut findings: Vec<Finding> = latest.into_values().map(Finding::from).collect();
        if self.remote.dialect == Dialect::GitHub {
            let url = self.url(format_args!("/commits/{commit}/check-runs?filter=latest"));
            let runs: Vec<CheckRun> = self.client.pages(io, &url, Some("check_runs")).await?;
            findings.extend(runs.into_iter().map(Finding::from));
        }
        let now = io.now().await.instant;
        let mut unchecked = self.unchecked_since.borrow_mut();
        // Nothing else would drop a commit that a person merges. At worst its grace starts again.
        unchecked.retain(|_, since| now.since(*since) < self.remote.checks_grace + FORGOTTEN_AFTER);
        if findings.is_empty() {
            unchecked.entry(commit.clone()).or_insert(now);
        } else {
            unchecked.remove(commit);
        }
        Ok(conclude(&findings))
    }

    /// A status, because an account cannot review its own pull request.
    pub(super) async fn set_verdict(&self, io: &Io, commit: &Sha, approved: bool) -> Result<()> {
        let (state, description) =
            if approved { ("success", "Approved") } else { ("failure", "Changes requested") };
        let body = json!({"context": VERDICT_CONTEXT, "state": state, "description": description});
        self.client
            .send(io, Method::Post, &self.url(format_args!("/statuses/{commit}")), &body)
            .await?
            .success()
    }
}

fn conclude(findings: &[Finding]) -> Checks {
    let failures = findings.iter().filter_map(|finding| match finding {
        Finding::Failed(report) => Some(report.as_str()),
        _ => None,
    });
    let failures: Vec<&str> = failures.collect();
    if !failures.is_empty() {
        Checks::Red(clip(&failures.join("\n\n"), ALL_FAILURES_BYTES).into_owned())
    } else if findings.iter().any(|finding| matches!(finding, Finding::Pending)) {
        Checks::Pending
    } else if findings.iter().any(|finding| matches!(finding, Finding::Passed)) {
        Checks::Green
    } else {
        Checks::None
    }
}
