//! What agents write in `result.json`, and what it amounts to.
//!
//! Models add fields of their own, so unknown ones are ignored. A missing verdict is never guessed.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Triage {
    pub decision: Decision,
    #[serde(default)]
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Plan,
    Ready,
    Hitl,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Review {
    pub recommended: Recommendation,
    #[serde(default)]
    pub summary: String,
    pub findings: Option<Vec<Finding>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recommendation {
    Approve,
    Comment,
    #[serde(alias = "request_changes")]
    RequestChanges,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Finding {
    pub summary: String,
    pub file: Option<String>,
    pub line: Option<u64>,
    /// A finding blocks unless it says otherwise.
    pub blocking: Option<bool>,
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("its result.json is not valid: {error}"))
}

impl Review {
    fn blockers(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().flatten().filter(|finding| finding.blocking != Some(false))
    }

    /// A blocking finding overrules an approval.
    pub fn rejects(&self) -> bool {
        self.recommended == Recommendation::RequestChanges || self.blockers().next().is_some()
    }

    /// The same for the same objections, whatever their order, case, spacing or line numbers.
    pub fn signature(&self) -> Option<String> {
        let plain =
            |text: &str| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let objection = |finding: &Finding| {
            format!("{}\0{}", finding.file.as_deref().unwrap_or_default(), plain(&finding.summary))
        };
        let objections: BTreeSet<String> = self.blockers().map(objection).collect();
        let text = if objections.is_empty() {
            plain(&self.summary)
        } else {
            Vec::from_iter(objections).join("\n")
        };
        (!text.is_empty()).then(|| blake3::hash(text.as_bytes()).to_hex()[..16].to_owned())
    }

    /// For the next implementer, and for people.
    pub fn to_text(&self) -> String {
        let mut text = self.summary.trim().to_owned();
        for finding in self.findings.iter().flatten() {
            let place = match (&finding.file, finding.line) {
                (Some(file), Some(line)) => format!("{file}:{line}: "),
                (Some(file), None) => format!("{file}: "),
                (None, _) => String::new(),
            };
            let optional = if finding.blocking == Some(false) { " (optional)" } else { "" };
            let _ = write!(text, "\n- {place}{}{optional}", finding.summary.trim());
        }
        text.trim_start().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(recommended: &str, findings: &str) -> Review {
        parse(&format!(r#"{{"recommended": "{recommended}", "findings": [{findings}]}}"#)).unwrap()
    }

    #[test]
    fn only_a_review_with_no_blocker_passes() {
        assert!(!review("approve", "").rejects());
        assert!(!review("comment", r#"{"summary": "nit", "blocking": false}"#).rejects());
        assert!(review("approve", r#"{"summary": "it deletes the database"}"#).rejects());
        assert!(review("request-changes", "").rejects());
        assert!(parse::<Review>(r#"{"summary": "looks good"}"#).is_err());
    }

    #[test]
    fn the_same_objections_have_the_same_signature() {
        let signature = |findings| review("request-changes", findings).signature();
        let first =
            signature(r#"{"summary": "No test", "file": "a", "line": 3}, {"summary": "Slow"}"#);
        assert_eq!(
            first,
            signature(r#"{"summary": "slow "}, {"summary": "no  test", "file": "a"}"#)
        );
        assert_ne!(first, signature(r#"{"summary": "Slow"}, {"summary": "No test", "file": "b"}"#));
        assert_eq!(signature(""), None);
    }
}
