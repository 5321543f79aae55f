//! All that a brokered reviewer is shown. There is no field for a transcript, an earlier verdict
//! or the director's words, so none can sway it.

use serde::Serialize;

use super::contracts::Text;
use crate::driver::ledger::Ledger;
use crate::driver::prompt::clip;
use crate::repo::{Sha, WorktreeState};

const DIFF_BYTES: usize = 24_000;
const MAX_CRITERIA: usize = 40;
const MAX_FILES: usize = 400;
/// How the credentials of common services begin.
const SECRET_PREFIXES: [&str; 12] = [
    "sk-",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
];
const SHORTEST_SECRET: usize = 20;

#[derive(Serialize)]
pub struct ReviewEvidence {
    issue_number: u64,
    issue_title: Text<0, 500>,
    issue_goal: Text<0, 4000>,
    acceptance_criteria: Vec<Text<0, 500>>,
    plan_summary: Text<0, 8000>,
    branch: String,
    base_sha: Sha,
    head_sha: Sha,
    /// It says so if it is cut.
    diff: String,
    changed_files: Vec<Text<0, 200>>,
    test_command: Option<Text<0, 2000>>,
    test_summary: &'static str,
    /// Always empty: a change with a red check is diagnosed, not reviewed.
    test_failures: Vec<String>,
}

impl ReviewEvidence {
    pub fn gather(
        ledger: &Ledger,
        worktree: &WorktreeState,
        plan: Option<String>,
        diff: &str,
        check: Option<String>,
    ) -> ReviewEvidence {
        let (body, diff) = (scrub(&ledger.request.body), scrub(diff));
        let criteria = body.lines().filter_map(|line| {
            ["- [ ]", "- [x]", "* [ ]", "* [x]"]
                .iter()
                .find_map(|mark| line.trim().strip_prefix(mark))
        });
        let files =
            diff.lines().filter_map(|line| line.strip_prefix("diff --git ")?.rsplit_once(" b/"));
        let has_passed = ledger.work.checked.as_ref() == Some(&worktree.head);
        ReviewEvidence {
            issue_number: ledger.number.0,
            issue_title: Text::fitted(&scrub(&ledger.request.title)),
            issue_goal: Text::fitted(&body),
            acceptance_criteria: criteria
                .take(MAX_CRITERIA)
                .map(|it| Text::fitted(it.trim()))
                .collect(),
            plan_summary: Text::fitted(&scrub(&plan.unwrap_or_default())),
            branch: worktree.branch.clone(),
            base_sha: worktree.base.clone(),
            head_sha: worktree.head.clone(),
            changed_files: files.take(MAX_FILES).map(|(_, path)| Text::fitted(path)).collect(),
            diff: clip(&diff, DIFF_BYTES).into_owned(),
            test_command: check.map(|command| Text::fitted(&scrub(&command))),
            test_summary: if has_passed { "it passed on head_sha" } else { "it has not been run" },
            test_failures: Vec::new(),
        }
    }
}

/// Without private keys, or words that look like a well-known kind of token.
fn scrub(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let (mut kept, mut is_in_key) = (String::with_capacity(text.len()), false);
    for line in text.split_inclusive('\n') {
        let is_edge = |edge: &str| line.contains(edge) && line.contains("PRIVATE KEY-----");
        // Only what could be a key's body goes, so a false start cannot hide a change.
        let is_body = |c: char| c.is_ascii_alphanumeric() || "+/=-".contains(c);
        is_in_key &= line.trim().chars().all(is_body);
        if is_in_key {
            kept += "[redacted]\n";
            continue;
        }
        is_in_key = is_edge("-----BEGIN");
        for piece in line.split_inclusive(|c| !is_in_word(c)) {
            let word = piece.trim_end_matches(|c| !is_in_word(c));
            // A line that a patch removes starts with a hyphen.
            let bare = word.trim_start_matches('-');
            let is_secret = bare.len() >= SHORTEST_SECRET
                && SECRET_PREFIXES.iter().any(|prefix| bare.starts_with(prefix));
            kept += &if is_secret { piece.replace(bare, "[redacted]") } else { piece.to_owned() };
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_private_keys_go_and_code_stays() {
        let token = format!("ghp_{}", "a".repeat(36));
        let patch = format!(
            "-{token}\n+key = \"{token}\" # task-runner sk-learn\n+-----BEGIN RSA PRIVATE KEY-----\n\
             +MIIE/abc=\n+drop(table);\n"
        );
        assert_eq!(
            scrub(&patch),
            "-[redacted]\n+key = \"[redacted]\" # task-runner sk-learn\n\
             +-----BEGIN RSA PRIVATE KEY-----\n[redacted]\n+drop(table);\n"
        );
    }
}
