//! What is true of one sandboxed run of the CLI, whatever it prints and whatever core records.

use std::rc::Rc;

use pinfold_core::driver::state::{Phase, Stage};
use pinfold_core::money::Money;

use super::scenario::Conduct;
use crate::driver::git::Files;
use crate::world::{Key, Proc, World};

pub const DIRECTOR: &str = "director";

/// A session's issue and its id.
pub type Place = (u64, Rc<str>);

pub struct Session {
    pub cli: Proc,
    /// Its place among all sessions.
    pub serial: usize,
    pub issue: u64,
    pub id: Rc<str>,
    /// [`DIRECTOR`], or a worker's role.
    pub role: Rc<str>,
    pub conduct: Conduct,
    pub release: u32,
    pub key: usize,
    pub model: String,
    pub mode: String,
    pub cwd: String,
    /// Those that its command line asks for.
    pub tools: Vec<String>,
    /// What its working directory held when it began.
    pub files: Files,
    /// One that it is thinking over.
    pub prompt: Option<String>,
    /// How it differs from the CLI that was probed, as far as it has shown.
    pub drift: Option<&'static str>,
    /// Its model has answered, and it has said so in a whole result that is a success.
    pub has_answered: bool,
    /// What a turn was told, and the workers that it asked for.
    pub capsule: serde_json::Value,
    pub brief: Option<Brief>,
    pub requests: Vec<Request>,
}

/// What a turn's capsule says, and the branch that the worktree was on.
#[derive(Clone)]
pub struct Brief {
    pub phase: Option<Phase>,
    pub stage: Option<Stage>,
    pub epoch: u64,
    pub tree: Option<String>,
    pub branch: Option<String>,
}

pub struct Request {
    pub id: String,
    pub idempotency_key: String,
    /// A word in the name of every model that may serve it.
    pub family: &'static str,
}

impl Session {
    pub fn is_turn(&self) -> bool {
        &*self.role == DIRECTOR
    }

    pub fn can_write(&self) -> bool {
        self.tools.iter().any(|tool| ["Edit", "Write", "Bash"].contains(&tool.as_str()))
    }

    pub fn key<'w>(&self, world: &'w World) -> &'w Key {
        &world.keys[self.key]
    }

    /// What it may yet spend or has spent, but for the overshoot of its last request.
    pub fn exposure(&self, world: &World) -> Money {
        let key = self.key(world);
        if key.stands(world) { key.grant.budget } else { key.metered.cost.min(key.grant.budget) }
    }

    pub fn is_served_by(&self, world: &World, family: &str) -> bool {
        let served = &self.key(world).metered.served_models;
        !served.is_empty() && served.iter().all(|model| model.contains(family))
    }
}

impl std::fmt::Display for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the {} of issue {}", self.role, self.issue)
    }
}
