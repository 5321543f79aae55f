//! What each phase is told: instructions, which a repository may replace; then the facts of the
//! issue; then how to answer.
//!
//! There is no template language. Text from issues and agents is only ever appended, inside a
//! fence that it cannot close.

use super::config::Config;
use super::dispatch;
use super::ledger::Ledger;
use super::project::Project;
use super::state::{Job, Phase, State};
use crate::Result;
use crate::durable;
use crate::effect::{Errno, Fd, Io};
use crate::error::Context;
use crate::leg::{ARTIFACTS_VARIABLE, site};
use crate::quote::fenced;
use crate::repo::Change;

/// The most that an answer file, or a repository's own instructions, may hold.
pub const ANSWER_BYTES: usize = 1 << 20;
/// How much of findings or a diagnosis is passed on.
pub const FEEDBACK_BYTES: usize = 128 << 10;

pub fn built_in(phase: Phase) -> &'static str {
    match phase {
        Phase::Triage => include_str!("triage.md"),
        Phase::Plan => include_str!("plan.md"),
        Phase::Implement => include_str!("implement.md"),
        Phase::Review => include_str!("review.md"),
        Phase::Diagnose => include_str!("diagnose.md"),
        Phase::Hitl => include_str!("hitl.md"),
    }
}

/// The file in which a phase that changes nothing answers.
pub fn answer_file(phase: Phase) -> &'static str {
    match phase {
        Phase::Plan => "plan.md",
        Phase::Diagnose => "diagnosis.md",
        _ => "result.json",
    }
}

fn how_to_answer(phase: Phase) -> String {
    let contents = match phase {
        Phase::Implement | Phase::Hitl => {
            return "Leave your change in the working directory. It is committed for you, so do not \
                    push. End with a short account of what you changed and why."
                .to_owned();
        }
        Phase::Plan | Phase::Diagnose => "Markdown.",
        Phase::Triage => r#"JSON: {"decision": "plan" or "ready" or "hitl", "summary": "why"}"#,
        Phase::Review => {
            r#"JSON: {"recommended": "approve" or "comment" or "request-changes", "summary": "...", "findings": [{"summary": "...", "file": "path", "line": 1, "blocking": true}]}
`file` and `line` are optional. A finding blocks the change unless it has "blocking": false."#
        }
    };
    let file = answer_file(phase);
    format!(
        "Write `{file}` into your artifacts directory, ${ARTIFACTS_VARIABLE}. Nothing else counts as an answer. It holds {contents}"
    )
}

pub(super) async fn compose(
    io: &Io,
    project: &Project,
    config: &Config,
    ledger: &Ledger,
    phase: Phase,
    change: Option<Change>,
) -> Result<String> {
    let own = path!("{}/.pinfold/prompts/{phase}.md", project.root);
    let instructions = read_text(io, &own).await?;
    let mut prompt =
        format!("# Your task\n\n{}\n", instructions.as_deref().unwrap_or(built_in(phase)).trim());
    let mut section =
        |title: &str, text: &str| prompt += &format!("\n# {title}\n\n{}", fenced(text));

    let request = &ledger.request;
    section(&format!("Issue {}", ledger.number), &format!("{}\n\n{}", request.title, request.body));
    if phase != Phase::Plan {
        read_plan(io, project, ledger).await?.iter().for_each(|plan| section("The plan", plan));
    }
    let guidance = &ledger.guidance;
    for (index, correction) in guidance.corrections.iter().enumerate() {
        let earlier = index < guidance.applied;
        section(
            if earlier {
                "An earlier correction, which still holds"
            } else {
                "A correction from a person"
            },
            correction,
        );
    }
    if let Some(why) =
        ledger.stopped_because.as_ref().filter(|_| ledger.state() == State::HitlApply)
    {
        section("Why work had stopped", why);
    }
    guidance.feedback.iter().for_each(|feedback| section("Feedback on the last attempt", feedback));
    if let Some(conflict) = ledger.work.conflict.as_ref().filter(|_| phase.writes()) {
        section(
            "These files conflict with newer commits: resolve every marker",
            &conflict.files.join("\n"),
        );
    }
    ledger
        .patience
        .last_failure
        .iter()
        .for_each(|why| section("Why the last try at this task failed", why));
    if let Some(check) = config.check.as_ref().filter(|_| phase.writes()) {
        section("The check that the change has to pass", check);
    }
    if let Some(Change { patch, whole_at }) = change {
        let title =
            whole_at.map(|path| format!("The start of the change. Read all of it in {path}"));
        section(title.as_deref().unwrap_or("The whole change"), &patch);
    }
    Ok(format!("{prompt}\n# How to answer\n\n{}\n", how_to_answer(phase)))
}

pub(super) async fn read_plan(
    io: &Io,
    project: &Project,
    ledger: &Ledger,
) -> Result<Option<String>> {
    let Some(run) = &ledger.work.plan else { return Ok(None) };
    let run_dir = project.jobs(ledger.number).run_dir(run);
    let (label, name) = (dispatch::label(Job::Agent(Phase::Plan)), answer_file(Phase::Plan));
    read_text(io, &path!("{run_dir}/{}/{label}/{name}", site::ARTIFACTS)).await
}

async fn read_text(io: &Io, path: &str) -> Result<Option<String>> {
    match durable::read_file(io, Fd::ROOT, path, ANSWER_BYTES).await {
        Err(Errno::NOT_FOUND) => Ok(None),
        read => Ok(Some(decode(&read.doing(format_args!("read {path}"))?))),
    }
}

pub(super) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}
