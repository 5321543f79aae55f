//! The keys that a process's gateway has minted. What a key lets through is a workload's business.

use pinfold_core::effect::{Errno, Fd};
use pinfold_core::gateway::{Grant, Metered, VARIABLES};

use super::{Env, Object, Proc, World};

const TOKEN_PREFIX: &str = "minted-";

pub struct Key {
    /// The gateway lives in this process.
    pub owner: Proc,
    pub grant: Grant,
    pub minted_ms: u64,
    pub is_revoked: bool,
    pub metered: Metered,
}

impl Key {
    /// Whatever its age.
    pub fn stands(&self, world: &World) -> bool {
        !self.is_revoked && world.processes[self.owner].is_alive()
    }

    /// The place in [`World::keys`] of the key that a process was given.
    pub fn held_in(env: &Env) -> Option<usize> {
        env.get(VARIABLES[1])?.strip_prefix(TOKEN_PREFIX)?.parse().ok()
    }

    pub(super) fn env_file(key: usize) -> String {
        let [address, token] = VARIABLES;
        format!("{address}=http://gateway\0{token}={TOKEN_PREFIX}{key}\0")
    }
}

impl World {
    pub(super) fn mint(&mut self, owner: Proc, grant: Grant) -> Fd {
        let (minted_ms, metered) = (self.clock.elapsed_ms, Metered::default());
        self.keys.push(Key { owner, grant, minted_ms, is_revoked: false, metered });
        self.install(owner, Object::Key(self.keys.len() - 1))
    }

    pub(super) fn revoke(&mut self, by: Proc, fd: Fd) -> Result<Metered, Errno> {
        let Object::Key(key) = self.object(by, fd)? else { return Err(Errno::BAD_FD) };
        self.keys[key].is_revoked = true;
        self.close(by, fd).map(|()| self.keys[key].metered.clone())
    }
}
