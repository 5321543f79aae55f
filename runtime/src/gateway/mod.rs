//! The loopback gateway. It holds the real key, and swaps it for a minted one on each request that
//! [`pinfold_core::gateway`] lets through. Keys are minted by a call in this process and by no
//! request, so a key cannot beget another.

mod keys;
mod mask;
mod provider;
#[cfg(test)]
mod races;
mod relay;
mod serve;

use std::io;
use std::sync::Arc;

use pinfold_core::gateway::{Grant, Metered};
use rustix::rand::{GetRandomFlags, getrandom};

pub use keys::KeyHash;
use keys::Keys;
pub use provider::Provider;
pub use serve::{Listen, MAX_CONNECTIONS, MAX_REQUEST_BYTES};

use crate::http::{Client, Connector, Dial, Tcp};

pub struct Gateway<D = Tcp> {
    keys: Keys,
    client: Client<D>,
}

impl<D: Dial> Gateway<D> {
    pub fn new(connector: Connector<D>) -> Arc<Self> {
        Arc::new(Gateway { keys: Keys::new(), client: Client::new(connector) })
    }

    /// Gives the only copy of the key, and what it is revoked by.
    pub fn mint(&self, grant: Grant, provider: Provider) -> io::Result<(String, KeyHash)> {
        let mut random = [0; 32];
        // A request of up to 256 bytes is never cut short.
        getrandom(&mut random, GetRandomFlags::empty())?;
        let key = format!("pinfold-{}", String::from_iter(random.map(|it| format!("{it:02x}"))));
        let hash = self.keys.insert(&key, grant, provider);
        Ok((key, hash))
    }

    /// What this gives is final: nothing that it leaves out will reach the key's holder.
    pub fn revoke(&self, key: KeyHash) -> Option<Metered> {
        self.keys.revoke(key)
    }
}
