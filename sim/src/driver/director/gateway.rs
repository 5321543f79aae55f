//! The gateway, with core's own screen, and the provider behind it.

use pinfold_core::gateway::{Refusal, screen};
use pinfold_core::money::Money;
use serde_json::json;

use super::Director;
use super::checks::Judge;
use super::scenario::Conduct;
use crate::sabotage::Sabotage;
use crate::violation::Violation;
use crate::world::World;

const REQUEST_COST: Money = Money { micros: 100_000 };
const OTHER_MODEL: &str = "claude-haiku-5-5";

impl Director<'_> {
    /// Sends one request of a session's, which offers these tools. Says whether a model answered.
    pub(super) fn ask_model(
        &self,
        world: &mut World,
        serial: usize,
        tools: &[String],
    ) -> Result<bool, Violation> {
        let session = &self.judge.sessions[serial];
        let key = session.key(world);
        let age_ms = world.clock.elapsed_ms - key.minted_ms;
        if !key.stands(world) || u128::from(age_ms) >= key.grant.lifetime.as_millis() {
            return Ok(false);
        }
        let body = json!({
            "model": session.model,
            "messages": [{"role": "user", "content": [{"type": "text", "text": "..."}]}],
            "tools": Vec::from_iter(tools.iter().map(|name| json!({"name": name}))),
        });
        let refusal = screen(&key.grant, body.to_string().as_bytes())
            .err()
            .filter(|_| self.sabotage != Some(Sabotage::OpenGateway))
            .or((key.metered.cost >= key.grant.budget).then_some(Refusal::BudgetSpent));
        let metered = &mut world.keys[session.key].metered;
        if let Some(refusal) = refusal {
            metered.add_refusal(refusal);
            return Ok(false);
        }
        let is_other = session.conduct == Conduct::OtherModel;
        metered.served_models =
            vec![if is_other { OTHER_MODEL } else { &session.model }.to_owned()];
        metered.cost += REQUEST_COST;
        Judge::on_request(session, tools).map(|()| true)
    }
}
