//! `pinfold probe`.

use console::style;
use pinfold_core::Result;
use pinfold_core::sandbox::evidence;
use serde::Serialize;

use super::report::{Format, Report, Verdict};
use crate::probe::{self, Probed, Tried};
use crate::text::{inert, table};

#[derive(Serialize)]
struct Findings {
    agent_cli_version: String,
    verified: bool,
    proofs: Vec<Proof>,
}

#[derive(Serialize)]
struct Proof {
    proof: &'static str,
    verdict: evidence::Verdict,
    #[serde(skip)]
    claim: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

pub fn probe(format: Format) -> Result<Report> {
    let Probed { evidence, results } = probe::probe()?;
    let proof = |Tried { name, claim, ruling }| Proof {
        proof: name,
        verdict: ruling.verdict,
        claim,
        detail: ruling.detail,
    };
    let findings = Findings {
        verified: evidence.is_verified(),
        agent_cli_version: evidence.agent_cli_version,
        proofs: results.into_iter().map(proof).collect(),
    };
    let verdict = if findings.verified { Verdict::Success } else { Verdict::Failure };
    Ok(format.report(&findings, lines).with(verdict))
}

fn lines(Findings { agent_cli_version, verified, proofs }: &Findings) -> Vec<String> {
    let row = |Proof { proof, verdict, claim, detail }: &Proof| {
        let mark = match verdict {
            evidence::Verdict::Pass => style("pass").green(),
            evidence::Verdict::Fail => style("fail").red(),
            evidence::Verdict::Inconclusive => style("inconclusive").yellow(),
        };
        [mark.to_string(), (*proof).to_owned(), inert(detail.as_deref().unwrap_or(claim))]
    };
    let mut lines = table(&Vec::from_iter(proofs.iter().map(row)));
    let cli = format!("Claude Code {agent_cli_version}");
    lines.push(if *verified {
        format!("{cli} is verified. Probe again after it is upgraded.")
    } else {
        format!("{cli} is not verified, so the director stays off. Try another version.")
    });
    lines
}
