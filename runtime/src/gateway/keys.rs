//! The minted keys and what each has spent. This is all that the thread which mints and revokes
//! shares with the one which serves.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pinfold_core::gateway::{Grant, Meter, Metered, Refusal};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Provider;

const MAX_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// Looking one up takes a time that says nothing of any key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHash([u8; 32]);

impl KeyHash {
    fn of(key: &[u8]) -> KeyHash {
        KeyHash(blake3::hash(key).into())
    }
}

pub type Accounts = BTreeMap<KeyHash, Account>;

/// A mutex, of which loom has its own.
pub trait Lock: Default {
    fn with<T>(&self, act: impl FnOnce(&mut Accounts) -> T) -> T;
}

impl Lock for Mutex<Accounts> {
    fn with<T>(&self, act: impl FnOnce(&mut Accounts) -> T) -> T {
        act(&mut self.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub struct Terms {
    pub grant: Grant,
    pub provider: Provider,
    expires: Instant,
}

pub struct Account {
    terms: Arc<Terms>,
    settled: Metered,
    /// A key has one request out at a time, so it overshoots its budget by one reply at most.
    under_way: Option<Meter>,
    /// Sends when that request ends, and closes with the account.
    changes: watch::Sender<()>,
}

impl Account {
    fn settle(&mut self) {
        if let Some(meter) = self.under_way.take() {
            self.settled.add_reply(&meter);
            self.changes.send_replace(());
        }
    }
}

pub struct Keys<L = Mutex<Accounts>>(Arc<L>);

impl<L: Lock> Keys<L> {
    pub fn new() -> Self {
        Keys(Arc::default())
    }

    pub fn insert(&self, key: &str, grant: Grant, provider: Provider) -> KeyHash {
        let expires = Instant::now() + grant.lifetime.min(MAX_LIFETIME);
        let account = Account {
            terms: Arc::new(Terms { grant, provider, expires }),
            settled: Metered::default(),
            under_way: None,
            changes: watch::Sender::new(()),
        };
        let hash = KeyHash::of(key.as_bytes());
        self.0.with(|accounts| accounts.insert(hash, account));
        hash
    }

    pub fn revoke(&self, key: KeyHash) -> Option<Metered> {
        let mut account = self.0.with(|accounts| accounts.remove(&key))?;
        account.settle();
        Some(account.settled)
    }

    /// `None` unless the key is live.
    pub fn recognize(&self, key: &[u8]) -> Option<Pass<L>> {
        let key = KeyHash::of(key);
        let (terms, changes) = self.0.with(|accounts| {
            accounts.get(&key).map(|it| (Arc::clone(&it.terms), it.changes.subscribe()))
        })?;
        let is_live = Instant::now() < terms.expires;
        is_live.then(|| Pass { accounts: Arc::clone(&self.0), key, terms, changes })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    /// The key is unknown, revoked or expired.
    NoKey,
    Refused(Refusal),
}

/// One request's hold on a key, which can be revoked under it.
pub struct Pass<L = Mutex<Accounts>> {
    accounts: Arc<L>,
    key: KeyHash,
    pub terms: Arc<Terms>,
    changes: watch::Receiver<()>,
}

impl<L: Lock> Pass<L> {
    pub fn refuse(&self, refusal: Refusal) -> Denied {
        self.accounts.with(|accounts| {
            accounts.get_mut(&self.key).map_or(Denied::NoKey, |account| {
                account.settled.add_refusal(refusal);
                Denied::Refused(refusal)
            })
        })
    }

    /// Waits for the key's previous request to end, and then lets this one go if there is money.
    pub async fn open_tab(&mut self, meter: Meter) -> Result<Tab<L>, Denied> {
        let mut meter = Some(meter);
        loop {
            self.accounts.with(|accounts| {
                let account = accounts.get_mut(&self.key).ok_or(Denied::NoKey)?;
                if account.settled.cost >= self.terms.grant.budget {
                    account.settled.add_refusal(Refusal::BudgetSpent);
                    return Err(Denied::Refused(Refusal::BudgetSpent));
                }
                if account.under_way.is_none() {
                    account.under_way = meter.take();
                }
                Ok(())
            })?;
            if meter.is_none() {
                return Ok(Tab { accounts: Arc::clone(&self.accounts), key: self.key });
            }
            self.changes.changed().await.map_err(|_| Denied::NoKey)?;
        }
    }

    /// Ends when the key is revoked or expires.
    pub fn lapse(&self) -> impl Future<Output = ()> + use<L> {
        let (expires, mut changes) = (self.terms.expires, self.changes.clone());
        async move {
            let _ = timeout_at(expires, async { while changes.changed().await.is_ok() {} }).await;
        }
    }
}

/// The request that a key has out. It is charged when this is dropped, or the key is revoked.
pub struct Tab<L: Lock = Mutex<Accounts>> {
    accounts: Arc<L>,
    key: KeyHash,
}

impl<L: Lock> Tab<L> {
    /// Fails once the key is revoked. What could not be metered must not be passed on.
    pub fn meter(&self, note: impl FnOnce(&mut Meter)) -> Result<(), Denied> {
        self.accounts.with(|accounts| {
            let meter = accounts.get_mut(&self.key).and_then(|it| it.under_way.as_mut());
            meter.map(note).ok_or(Denied::NoKey)
        })
    }
}

impl<L: Lock> Drop for Tab<L> {
    fn drop(&mut self) {
        self.accounts.with(|accounts| accounts.get_mut(&self.key).map(Account::settle));
    }
}
