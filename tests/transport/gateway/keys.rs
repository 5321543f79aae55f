//! What a key is good for, over loopback.

use std::time::Duration;

use pinfold::gateway::MAX_REQUEST_BYTES;
use pinfold::mock_model::MockModel;
use pinfold::os::Os;
use pinfold_core::effect::{Effect, Errno};
use pinfold_core::gateway::{Grant, Metered, Refusal, Upstream};
use pinfold_core::money::Money;
use serde_json::json;

use super::{Key, MESSAGES, MODEL, PRICE, assert_refused, grant, os, request, send, turn};
use crate::real_agents::say;
use crate::transport::{Server, reply};

fn model() -> MockModel {
    MockModel::start([say("Good day")]).unwrap()
}

#[test]
fn streamed_and_plain_replies_are_relayed_and_metered_for_each_key() {
    let (model, mut os) = (model(), os());
    let [first, second] = [(); 2].map(|()| Key::mint(&mut os, grant(&model.url())));
    assert!(first.url.starts_with("http://127.0.0.1:") && first.url == second.url);
    let streamed = first.ask(&turn());
    assert_eq!(streamed.headers()["content-type"], "text/event-stream");
    assert!(streamed.body().contains("Good day") && streamed.body().contains("message_stop"));
    assert!(first.ask(&json!({"model": MODEL})).body().contains("Good day"));
    assert_eq!(model.turns(), [turn(), json!({"model": MODEL})]);

    let (served_models, cost) = (vec![MODEL.to_owned()], Money { micros: 2 * PRICE });
    assert_eq!(first.revoke(&mut os), Metered { served_models, cost, refusals: Vec::new() });
    assert_eq!(second.ask(&turn()).status(), 200);
    assert_eq!(second.revoke(&mut os).cost.micros, PRICE);
}

#[test]
fn a_refused_request_reaches_no_model_and_is_on_record() {
    let (model, mut os) = (model(), os());
    let key = Key::mint(&mut os, Grant { tools: vec!["Read".into()], ..grant(&model.url()) });
    let offering = |tool| json!({"model": MODEL, "tools": [{"name": tool}]});
    for target in [MESSAGES, "/v1/messages/count_tokens"] {
        assert_refused(&send(key.request(target, &offering("Bash"))).unwrap(), "not granted");
    }
    assert_refused(&key.ask(&json!({"model": "claude-opus-5"})), "another model");
    assert_refused(&send(key.request("/v1/messages/batches", &turn())).unwrap(), "not allowed");
    let huge = " ".repeat(MAX_REQUEST_BYTES + (1 << 20));
    assert_refused(&send(key.request(MESSAGES, &huge)).unwrap(), "too large");
    assert!(model.requests().is_empty());

    assert_eq!(key.ask(&offering("Read")).status(), 200);
    use Refusal::*;
    let refusals = key.revoke(&mut os).refusals;
    assert_eq!(refusals, [CapabilityOffered, ModelNotBound, PathNotAllowed, TooLarge]);
}

#[test]
fn a_key_that_is_guessed_expired_revoked_or_closed_opens_nothing() {
    let (model, mut os) = (model(), os());
    let [live, revoked, closed] = [(); 3].map(|()| Key::mint(&mut os, grant(&model.url())));
    let expired = Key::mint(&mut os, Grant { lifetime: Duration::ZERO, ..grant(&model.url()) });
    revoked.revoke(&mut os);
    os.perform(Effect::Close(closed.fd)).unwrap();
    for secret in ["", &live.secret[1..], &expired.secret, &revoked.secret, &closed.secret] {
        let reply = send(request(&format!("{}{MESSAGES}", live.url), secret, &turn())).unwrap();
        assert_refused(&reply, "unknown or has ended");
    }
    assert_eq!(os.perform(Effect::Revoke(revoked.fd)), Err(Errno::BAD_FD));
    assert_eq!(expired.revoke(&mut os), Metered::default());
    assert!(model.requests().is_empty());
    assert_eq!(live.ask(&turn()).status(), 200);
}

#[test]
fn requests_at_once_overshoot_a_budget_by_one_reply_at_most() {
    let (model, mut os) = (model(), os());
    let budget = Money { micros: PRICE + 1 };
    let key = Key::mint(&mut os, Grant { budget, ..grant(&model.url()) });
    let mut replies = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| key.ask(&turn()))).map(|asking| asking.join().unwrap())
    });
    replies.sort_by_key(|reply| reply.status());
    replies[2..].iter().for_each(|reply| assert_refused(reply, "budget is spent"));
    let metered = key.revoke(&mut os);
    assert_eq!((metered.cost.micros, metered.refusals), (2 * PRICE, vec![Refusal::BudgetSpent]));
    assert_eq!(model.turns().len(), 2);
}

#[test]
fn counting_tokens_is_free_and_the_address_may_have_a_path() {
    let provider = Server::start(|_, _| Some(reply(200, r#"{"input_tokens": 9}"#)));
    let mut os = os();
    let key = Key::mint(&mut os, grant(&format!("{}/anthropic", provider.url)));
    let counted = send(key.request("/v1/messages/count_tokens?beta=true", &turn())).unwrap();
    assert_eq!(counted.body(), r#"{"input_tokens": 9}"#);
    assert_eq!(provider.requests()[0].target, "/anthropic/v1/messages/count_tokens?beta=true");
    assert_eq!(key.revoke(&mut os), Metered::default());
}

#[test]
fn no_key_is_minted_without_a_real_key_and_a_plain_address() {
    let upstream = Upstream { key_variable: Some("PINFOLD_UNSET".into()), ..grant("-").upstream };
    let keyless = Effect::Mint(Box::new(Grant { upstream, ..grant("-") }));
    assert_eq!(Os::new().perform(keyless), Err(Errno::NO_KEY));
    for url in ["", "localhost:1", "ftp://localhost", "http://a:b@localhost", "http://localhost?a"]
    {
        assert_eq!(os().perform(Effect::Mint(Box::new(grant(url)))), Err(Errno::INVALID), "{url}");
    }
}
