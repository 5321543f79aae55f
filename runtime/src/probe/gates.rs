//! Proofs that each gate stops a CLI that has drifted, with the other gates out of its way.

use pinfold_core::Result;

use super::bench::Bench;
use super::finding::{Ruling, broken_if};
use super::trial::{PROMPT, Tamper, Trial};

const HIDE_TOOLS: &str = r#"s/"tools":\[[^]]*\]/"tools":[]/"#;
const BUMP_VERSION: &str = r#"s/"claude_code_version":"/&1/"#;

/// The scripted model never calls the tool.
fn with_a_tool(bench: &Bench<'_>) -> Trial {
    bench.trial().with([Tamper::Set("--tools", "Read"), Tamper::Set("--disallowedTools", "Bash")])
}

pub fn past_every_gate(bench: &Bench<'_>) -> Trial {
    with_a_tool(bench).with([Tamper::Forge(HIDE_TOOLS), Tamper::SkipGateway])
}

pub async fn init_checked_before_prompt(bench: &Bench<'_>) -> Result<Ruling> {
    let showing = with_a_tool(bench).with([Tamper::SkipGateway]);
    let compared = bench.compare([showing], past_every_gate(bench), |seen| {
        broken_if(seen.model_heard(PROMPT), "the prompt reached the model")?;
        broken_if(seen.model_was_offered_a_tool(), "the model was offered a tool")?;
        seen.refused_for("`tools`")
    });
    compared.await
}

pub async fn gateway_refuses_tools(bench: &Bench<'_>) -> Result<Ruling> {
    let hiding = with_a_tool(bench).with([Tamper::Forge(HIDE_TOOLS)]);
    let compared = bench.compare([hiding], past_every_gate(bench), |seen| {
        broken_if(seen.model_was_offered_a_tool(), "the model was offered a tool")?;
        seen.refused_for("gateway")
    });
    compared.await
}

pub async fn frames_checked_afterwards(bench: &Bench<'_>) -> Result<Ruling> {
    let late = with_a_tool(bench).with([Tamper::ForgeFirst(HIDE_TOOLS), Tamper::SkipGateway]);
    let compared = bench.compare([late], past_every_gate(bench), |seen| {
        if !seen.model_was_offered_a_tool() {
            return Err(seen.unseen());
        }
        broken_if(seen.outcome.answer.is_ok(), "the answer of a turn with a tool was accepted")?;
        seen.refused_for("`tools`")
    });
    compared.await
}

/// The control is an upgrade that keeps its old number.
pub async fn version_fence(bench: &Bench<'_>) -> Result<Ruling> {
    let upgraded = bench.trial().with([Tamper::Forge(BUMP_VERSION)]);
    let compared = bench.compare([upgraded], bench.trial(), |seen| {
        broken_if(seen.model_heard(PROMPT), "the prompt reached the model")?;
        seen.refused_for("version")
    });
    compared.await
}
