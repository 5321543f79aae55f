//! What agents and scripts do with a job.

use super::git::{self, Files, SHARED_FILE};
use super::project;
use super::scenario::{Conduct, Scenario, Worker};
use crate::script::Action;

/// What an agent's first frame costs, at the price that core assumes for tokens.
pub const STARTED_MICROS: u64 = 10_000;
pub const FINISHED_MICROS: u64 = 100_000;
pub const FIRST_FRAME: &str = concat!(
    r#"{"type":"assistant","message":{"id":"1","model":"m","usage":{"output_tokens":400}}}"#,
    "\n"
);
const SUCCESS: &str = "{\"type\":\"result\",\"is_error\":false,\"total_cost_usd\":0.1}\n";
const LIMITED: &str = "{\"type\":\"result\",\"is_error\":true,\"api_error_status\":429}\n";
const NEW_CORRECTION: &str = "# A correction from a person\n\n```\n";

impl Scenario {
    /// How the worker's job goes after it has had `earlier` ones for this issue.
    pub(super) fn conduct(&self, issue: u64, worker: Worker, earlier: usize) -> Conduct {
        let planned = self.issues[issue as usize - 1].jobs.get(&worker);
        match planned.and_then(|conducts| conducts.get(earlier)) {
            // A script has no limit to hit and no answer to spoil, and an hour to hang in.
            Some(conduct) if conduct.is_failure() && !worker.is_agent() => Conduct::Fail,
            planned => planned.copied().unwrap_or(Conduct::Good),
        }
    }
}

impl Conduct {
    pub(super) fn is_failure(self) -> bool {
        matches!(self, Conduct::Fail | Conduct::Hang | Conduct::Rubbish | Conduct::Limit)
    }
}

impl Worker {
    pub(super) fn is_agent(self) -> bool {
        self <= Worker::Hitl
    }

    pub(super) fn writes(self) -> bool {
        matches!(self, Worker::Implement | Worker::Hitl)
    }

    pub(super) fn answer_file(self) -> Option<&'static str> {
        match self {
            Worker::Triage | Worker::Review => Some("result.json"),
            Worker::Plan => Some("plan.md"),
            Worker::Diagnose => Some("diagnosis.md"),
            _ => None,
        }
    }
}

/// The corrections that a prompt presents as not yet applied.
pub fn new_corrections(prompt: &str) -> Vec<String> {
    let sections = prompt.split(NEW_CORRECTION).skip(1);
    sections.filter_map(|section| section.lines().next()).map(str::to_owned).collect()
}

/// The file in which an issue's implementer notes each thing that it has done, one to a line.
pub fn work_file(issue: u64) -> String {
    format!("issue-{issue}.txt")
}

pub struct Task<'a> {
    pub issue: u64,
    pub worker: Worker,
    pub conduct: Conduct,
    pub work_ms: u64,
    /// Tells this job's words from any other's.
    pub serial: usize,
    pub scratch: &'a str,
    pub files: &'a Files,
    pub corrections: &'a [String],
}

impl Task<'_> {
    /// Its paths are absolute.
    pub fn script(&self) -> Vec<Action> {
        let mut script = Vec::new();
        match self.conduct {
            Conduct::Stubborn => script.push(Action::IgnoreTerm),
            Conduct::Straggle => {
                let output = format!("{}/build/output", project::worktree(self.issue));
                script.push(Action::straggler(self.work_ms + 1000, output));
            }
            _ => {}
        }
        script.push(Action::SleepMs(self.work_ms));
        if self.worker.writes() && self.conduct != Conduct::Rubbish {
            script.extend(self.edits());
        }
        if let Some(file) = self.worker.answer_file() {
            script.push(Action::Put {
                path: format!("{}/{file}", self.scratch),
                text: self.answer(),
            });
        }
        script.extend(match self.conduct {
            Conduct::Fail => vec![Action::Exit(1)],
            Conduct::Hang => vec![Action::Linger],
            Conduct::Limit => vec![Action::Say(LIMITED.into()), Action::Exit(1)],
            _ if self.worker.is_agent() => vec![Action::Say(SUCCESS.into())],
            _ => vec![],
        });
        script
    }

    fn edits(&self) -> Vec<Action> {
        let (own, line) = (work_file(self.issue), format!("job {}\n", self.serial));
        let put = |name: &str, text: String| Action::Put {
            path: format!("{}/{name}", project::worktree(self.issue)),
            text,
        };
        let resolved: Vec<&String> = git::conflicted(self.files).collect();
        let kept = self.files.get(&own).filter(|_| !resolved.contains(&&own));
        let mut text = kept.cloned().unwrap_or_default() + &line;
        text.extend(self.corrections.iter().map(|correction| format!("{correction}\n")));
        let shared = (self.conduct == Conduct::Clash).then_some(SHARED_FILE);
        let others = resolved.into_iter().map(String::as_str).chain(shared);
        others.map(|name| put(name, line.clone())).chain([put(&own, text)]).collect()
    }

    fn answer(&self) -> String {
        let rejection = |finding: usize| {
            format!(
                r#"{{"recommended":"request-changes","findings":[{{"summary":"flaw {finding}"}}]}}"#
            )
        };
        match (self.worker, self.conduct) {
            (Worker::Triage | Worker::Review, Conduct::Rubbish) => r#"{"summary":"fine"}"#.into(),
            (_, Conduct::Rubbish) => " \n".into(),
            (Worker::Triage, Conduct::Reject) => r#"{"decision":"hitl"}"#.into(),
            (Worker::Triage, Conduct::Good) => r#"{"decision":"plan"}"#.into(),
            (Worker::Triage, _) => r#"{"decision":"ready"}"#.into(),
            (Worker::Review, Conduct::Reject) => rejection(self.serial + 1),
            (Worker::Review, Conduct::Nitpick) => rejection(0),
            (Worker::Review, _) => r#"{"recommended":"approve"}"#.into(),
            _ => "Do it with care.".into(),
        }
    }
}
