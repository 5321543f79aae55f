//! What the director and its workers are told, and how their answers are found.

use serde::de::{DeserializeOwned, IgnoredAny};

use super::Boundary;
use super::contracts::{DirectorCapsule, DriverPhase, WorkerDispatchRequest, WorkerRole};
use super::review_evidence::ReviewEvidence;
use crate::driver::state::State;
use crate::quote::{clip, fenced};

pub const DIRECTOR: &str = include_str!("director.md");
/// For each part of a worker's prompt.
const SECTION_BYTES: usize = 32 << 10;

const HOW_TO_JUDGE: &str = r#"Answer with one JSON object and no other field: {"recommended": "approve" or "comment" or "request-changes", "summary": "...", "findings": [{"summary": "...", "file": "path", "line": 1, "blocking": true}]}. Give at most 50 findings, each of at most 500 characters."#;

pub fn for_turn(state: State, capsule: &DirectorCapsule) -> String {
    let capsule = serde_json::to_string(capsule).expect("a capsule has string keys");
    format!("The issue is in the state {state}. Its capsule:\n{capsule}\n")
}

pub fn for_role(role: WorkerRole, phase: DriverPhase) -> String {
    let part = match role {
        WorkerRole::Explorer => {
            "Read the code in your working directory, and report what you find."
        }
        WorkerRole::Planner => "Write a plan for the issue.",
        WorkerRole::Architect => "Judge the design: its structure, its risks, and simpler ways.",
        WorkerRole::Implementer => "Make the change by editing files in your working directory.",
        WorkerRole::Debugger => "Find the fault, and mend it in your working directory.",
        WorkerRole::TestAdequacy => "Judge whether the change's tests would fail if it were wrong.",
        WorkerRole::Reviewer => "Judge whether the change is correct and complete.",
    };
    let form = match phase {
        DriverPhase::Review => HOW_TO_JUDGE,
        _ => "Your last message is your answer, in Markdown.",
    };
    format!("You work unattended on one issue of a software project, with no shell. {part} {form}")
}

pub fn for_worker(
    boundary: &Boundary,
    plan: Option<&str>,
    request: &WorkerDispatchRequest,
) -> String {
    let (goal, guidance) = (boundary.goal(), &boundary.ledger.guidance);
    let corrections = guidance.corrections.join("\n\n");
    let sections = [
        ("Your task", Some(&*request.task_contract)),
        ("The issue", Some(&*goal)),
        ("The plan", plan),
        ("Corrections from a person", Some(&*corrections).filter(|text| !text.is_empty())),
        ("Feedback on the last attempt", guidance.feedback.as_deref()),
    ];
    let section = |(title, text): (&str, Option<&str>)| {
        Some(format!("# {title}\n\n{}\n", fenced(&clip(text?, SECTION_BYTES))))
    };
    sections.into_iter().filter_map(section).collect()
}

/// Nothing that the director or an implementer has said reaches a reviewer.
pub fn for_reviewer(evidence: &ReviewEvidence) -> String {
    let evidence = serde_json::to_string_pretty(evidence).expect("evidence has string keys");
    format!("The evidence:\n{evidence}\n")
}

/// The last JSON object in `text`, which may have prose or a code fence around it.
pub fn last_object<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let (mut rest, mut last) = (text, None);
    while let Some(start) = rest.find('{') {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let length = match values.next() {
            Some(Ok(_)) => last.insert(&rest[..values.byte_offset()]).len(),
            // Nothing that follows can be whole, and looking would take quadratic time.
            Some(Err(error)) if error.is_eof() => return Err(error.to_string()),
            _ => 1,
        };
        rest = &rest[length..];
    }
    serde_json::from_str(last.ok_or("it has no JSON object")?).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_last_whole_object_is_the_answer() {
        let text = "Not {this}, nor {\"a\": 1}, but:\n```json\n{\"b\": {\"c\": \"}\"}}\n```\n";
        assert_eq!(last_object(text), Ok(json!({"b": {"c": "}"}})));
        assert!(last_object::<Value>("{\"a\": 1} {\"b\": {\"c\": 2}").is_err());
        assert!(last_object::<Value>("no object").is_err());
    }
}
