//! All that a brokered reviewer is shown. There is no field for a transcript, an earlier verdict
//! or the director's words, so none can sway it.

use serde::Serialize;

use super::contracts::Text;
use crate::driver::ledger::Ledger;
use crate::quote::clip;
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
/// Ends the line before a key's body, and the line after it.
const KEY_EDGE: &str = "PRIVATE KEY-----";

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
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let is_token = |word: &str| {
        word.len() >= SHORTEST_SECRET && SECRET_PREFIXES.iter().any(|it| word.starts_with(it))
    };
    // Only what could be a key's body goes, so a false start cannot hide a change.
    let is_body = |run: &str| run.len() >= SHORTEST_SECRET || run.len() > 3 && run.ends_with('=');
    let (mut kept, mut is_in_key) = (String::with_capacity(text.len()), false);
    for part in text.split_inclusive(KEY_EDGE) {
        kept += &if is_in_key { redact(part, is_base64, is_body) } else { part.to_owned() };
        let edge = part.strip_suffix(KEY_EDGE).and_then(|before| before.rsplit("-----").next());
        is_in_key = edge.is_some_and(|edge| edge.starts_with("BEGIN"));
    }
    redact(&kept, is_in_word, is_token)
}

fn redact(
    text: &str,
    is_in_run: impl Fn(char) -> bool,
    is_secret: impl Fn(&str) -> bool,
) -> String {
    let pieces = text.split_inclusive(|c| !is_in_run(c)).map(|piece| {
        // A line of a patch starts with its sign.
        let run = piece.trim_end_matches(|c| !is_in_run(c)).trim_start_matches(['+', '-']);
        if is_secret(run) { piece.replace(run, "[redacted]") } else { piece.to_owned() }
    });
    pieces.collect()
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
             +-----BEGIN RSA PRIVATE KEY-----\n+[redacted]\n+drop(table);\n"
        );
    }

    #[test]
    fn a_key_goes_however_it_is_laid_out_and_what_follows_it_stays() {
        let (body, after) = ("MIIE".repeat(16), "aVeryLongIdentifierOfTheCode");
        for gap in ["\\n", "\n+    ", "\r\n", "\nProc-Type: 4,ENCRYPTED\n\n"] {
            let edge = |side| format!("-----{side} {KEY_EDGE}");
            let kept = scrub(&[&edge("BEGIN"), &body, "Zm9v==", &edge("END"), after].join(gap));
            assert!(
                !kept.contains("MIIE") && !kept.contains("Zm9v") && kept.ends_with(after),
                "{kept}"
            );
        }
    }
}
