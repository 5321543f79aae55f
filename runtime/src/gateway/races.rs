//! The key table under loom, which tries every order in which threads can take its lock.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::sync::Mutex;
use loom::thread;
use pinfold_core::gateway::{Grant, Meter, Refusal, Upstream};
use pinfold_core::money::Money;

use super::Provider;
use super::keys::{Accounts, Denied, KeyHash, Keys, Lock, Tab};
use crate::os::Token;

type Checked = Mutex<Accounts>;

const MODEL: &str = "claude-opus-5-6";
/// Of each event that [`pay`] meters.
const PRICE: u64 = 20;

impl Lock for Checked {
    fn with<T>(&self, act: impl FnOnce(&mut Accounts) -> T) -> T {
        act(&mut self.lock().unwrap())
    }
}

fn mint(keys: &Keys<Checked>, key: &str, micros: u64) -> KeyHash {
    let grant = Grant {
        upstream: Upstream { url: None, key_variable: None },
        model: MODEL.to_owned(),
        tools: Vec::new(),
        lifetime: Duration::MAX,
        budget: Money { micros },
    };
    keys.insert(key, grant, Provider::new("http://unused", Token::new("-").unwrap()).unwrap())
}

fn poll<T>(future: Pin<&mut impl Future<Output = T>>) -> Poll<T> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Pending if the key has another request out.
fn try_request(keys: &Keys<Checked>, key: &str) -> Poll<Result<Tab<Checked>, Denied>> {
    let mut pass = keys.recognize(key.as_bytes()).ok_or(Denied::NoKey)?;
    poll(pin!(pass.open_tab(stream())))
}

fn stream() -> Meter {
    let mut meter = Meter::new(MODEL, 0);
    meter.handle_head(200, "text/event-stream");
    meter
}

/// Meters the reply's `nth` token. Gives the price of what may then be passed on.
fn pay(tab: &Tab<Checked>, nth: u64) -> u64 {
    let event = format!(r#"data: {{"type":"message_delta","usage":{{"output_tokens":{nth}}}}}"#);
    tab.meter(|meter| meter.handle_body(format!("{event}\n\n").as_bytes())).map_or(0, |()| PRICE)
}

fn spend(keys: &Arc<Keys<Checked>>, key: &'static str, tokens: u64) -> thread::JoinHandle<u64> {
    let keys = Arc::clone(keys);
    thread::spawn(move || match try_request(&keys, key) {
        Poll::Ready(Ok(tab)) => (1..=tokens).map(|nth| pay(&tab, nth)).sum(),
        _ => 0,
    })
}

#[test]
fn a_revocation_reports_exactly_what_was_passed_on() {
    loom::model(|| {
        let keys = Arc::new(Keys::new());
        let key = mint(&keys, "a", u64::MAX);
        let requests = [spend(&keys, "a", 2), spend(&keys, "a", 1)];
        let metered = keys.revoke(key).unwrap();
        assert!(keys.recognize(b"a").is_none());
        assert_eq!(metered.cost.micros, requests.map(|it| it.join().unwrap()).iter().sum::<u64>());
    });
}

#[test]
fn of_two_requests_for_the_last_of_a_budget_one_is_served() {
    loom::model(|| {
        let keys = Arc::new(Keys::new());
        let key = mint(&keys, "a", PRICE);
        let served = [spend(&keys, "a", 1), spend(&keys, "a", 1)].map(|it| it.join().unwrap());
        assert!(matches!(served, [0, PRICE] | [PRICE, 0]), "{served:?}");
        assert_eq!(keys.revoke(key).unwrap().cost.micros, PRICE);
    });
}

#[test]
fn a_waiting_request_misses_neither_the_end_of_a_reply_nor_a_revocation() {
    let spent = Err(Denied::Refused(Refusal::BudgetSpent));
    for (budget, revokes, expected) in
        [(2 * PRICE, false, Ok(())), (PRICE, false, spent), (PRICE, true, Err(Denied::NoKey))]
    {
        loom::model(move || {
            let keys = Arc::new(Keys::new());
            let key = mint(&keys, "a", budget);
            let Poll::Ready(Ok(first)) = try_request(&keys, "a") else { panic!("it is the first") };
            let (mut pass, table) = (keys.recognize(b"a").unwrap(), Arc::clone(&keys));
            let other = thread::spawn(move || {
                let _ = revokes.then(|| table.revoke(key));
                pay(&first, 1);
            });
            let mut second = pin!(pass.open_tab(stream()));
            let early = poll(second.as_mut());
            other.join().unwrap();
            let outcome = if early.is_ready() { early } else { poll(second) };
            assert_eq!(outcome.map_ok(drop), Poll::Ready(expected));
        });
    }
}

#[test]
fn minting_and_revoking_one_key_leaves_another_alone() {
    loom::model(|| {
        let keys = Arc::new(Keys::new());
        let key = mint(&keys, "a", u64::MAX);
        let request = spend(&keys, "a", 2);
        assert_eq!(keys.revoke(mint(&keys, "b", u64::MAX)).unwrap().cost.micros, 0);
        assert_eq!(request.join().unwrap(), 2 * PRICE);
        assert_eq!(keys.revoke(key).unwrap().cost.micros, 2 * PRICE);
    });
}
