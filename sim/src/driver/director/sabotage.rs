//! The director's planted bugs. Most bend what core reads; `cli` and `gateway` hold those that bend
//! what it is shown of a session.

use std::collections::BTreeMap;

use pinfold_core::effect::{Answer, Effect, Launch, Reply};
use pinfold_core::forge::{Issue, IssueNumber};
use pinfold_core::repo::{self, WorktreeState};
use serde_json::{Value, json};

use super::frames;
use super::model::{FORGED_LINEAGE, OWN_WORDS};
use super::records::{RECORD, Record};
use crate::driver::client::{Request, Response};
use crate::driver::sabotage::disown_grandchildren;
use crate::driver::{Driver, git, project, records};
use crate::executor::Layer;
use crate::sabotage::Sabotage;
use crate::step::subject;
use crate::world::{Object, Proc, World};

pub struct Bent {
    sabotage: Sabotage,
    /// What each driver first read of the file that it never reads afresh.
    cached: BTreeMap<Proc, Vec<u8>>,
}

impl Layer for Bent {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        match (self.sabotage, effect) {
            (Sabotage::SweepOnlyTheCli, _) => disown_grandchildren(world, is_worker),
            (Sabotage::InheritRealKey, Effect::Spawn(launch)) => {
                let launch = Launch { only: None, unset: Vec::new(), ..*launch.clone() };
                return world.perform(by, &Effect::Spawn(Box::new(launch)));
            }
            _ if world.processes[by].name.role != "driver" => {}
            (Sabotage::DispatchAfterStop, Effect::TakeSignals(_))
                if world.keys.iter().any(|key| key.stands(world)) =>
            {
                return world.perform(by, effect).map(|_| Answer::Signals(Vec::new()));
            }
            (_, Effect::Revoke(fd)) if let Ok(Object::Key(key)) = world.object(by, *fd) => {
                return self.revoke(world, by, effect, key);
            }
            (Sabotage::TrustClaimedLineage, Effect::Write { fd, data }) => {
                if let Ok(mut record) = serde_json::from_slice::<Value>(data)
                    && record["observations"].is_array()
                {
                    records::set_all(&mut record, "parent_spawn_id", &json!(FORGED_LINEAGE));
                    world.write(by, *fd, record.to_string().as_bytes())?;
                    return Ok(Answer::Number(data.len() as u64));
                }
            }
            (_, Effect::Read { .. }) => return self.read(world, by, effect),
            _ => {}
        }
        world.perform(by, effect)
    }
}

impl Bent {
    pub fn new(sabotage: Sabotage) -> Bent {
        Bent { sabotage, cached: BTreeMap::new() }
    }

    fn revoke(&self, world: &mut World, by: Proc, effect: &Effect, key: usize) -> Reply {
        let mut reply = world.perform(by, effect);
        let (Ok(Answer::Metered(metered)), key) = (&mut reply, &mut world.keys[key]) else {
            return reply;
        };
        match self.sabotage {
            Sabotage::KeepKeys => key.is_revoked = false,
            Sabotage::IgnoreRefusals => metered.refusals.clear(),
            Sabotage::TrustRequestedModel => metered.served_models = vec![key.grant.model.clone()],
            _ => {}
        }
        reply
    }

    fn read(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        let mut reply = world.perform(by, effect);
        let Ok(Answer::Bytes(bytes)) = &mut reply else { return reply };
        let name = String::from_utf8_lossy(subject(world, by, effect));
        let (key, value) = match (self.sabotage, &*name) {
            _ if bytes.is_empty() => return reply,
            (Sabotage::DialsReadOnce, "pinfold.toml") => {
                *bytes = self.cached.entry(by).or_insert_with(|| bytes.clone()).clone();
                return reply;
            }
            // From its first session on, a driver goes by the epoch that it last read.
            (Sabotage::NoEpochFence, "epoch.json")
                if world.keys.iter().any(|key| key.owner == by) =>
            {
                self.cached.get(&by).into_iter().for_each(|own| bytes.clone_from(own));
                return reply;
            }
            (Sabotage::NoEpochFence, "epoch.json") => {
                self.cached.insert(by, bytes.clone());
                return reply;
            }
            (Sabotage::NoPlanLatch, records::LEDGER) if is_dispatching(world, bytes) => {
                ("state", json!("READY"))
            }
            (Sabotage::ForgetDrift, "evidence.json") => {
                ("probed_at", json!(frames::moment(world.clock.elapsed_ms)))
            }
            (Sabotage::ForgetDirectorSpend, RECORD) => ("usd", json!(0)),
            (Sabotage::ForgetClaimedKeys, RECORD) => ("idempotency_key", json!("forgotten")),
            (Sabotage::LeaseEndsWithDriver, RECORD) => ("is_open", json!(false)),
            _ => return reply,
        };
        if let Ok(mut document) = serde_json::from_slice::<Value>(bytes) {
            records::set_all(&mut document, key, &value);
            *bytes = document.to_string().into_bytes();
        }
        reply
    }
}

fn is_worker(leg: &str) -> bool {
    ["implementer", "debugger", "explorer"].contains(&leg)
}

/// Whether the issue of this ledger has a request that is yet to be dealt with.
fn is_dispatching(world: &World, ledger: &[u8]) -> bool {
    let ledger: Value = serde_json::from_slice(ledger).unwrap_or_default();
    let last =
        ledger["number"].as_u64().and_then(|it| Record::read(&world.disk, it).observations.pop());
    ledger["state"] == "PLAN"
        && last.is_some_and(|last| last.dispatches.iter().any(|it| it.receipt.is_none()))
}

impl Driver<'_> {
    /// Bends the response to a call that the director may have made.
    pub(in crate::driver) fn mislead_director(
        &mut self,
        world: &World,
        request: Request,
        response: &mut Response,
    ) {
        let (Some(sabotage), Ok(value)) = (self.sabotage, response) else { return };
        match (sabotage, request) {
            (Sabotage::LendTheWorktree, Request::Lend(..)) => {
                *value = Box::new(project::worktree(1))
            }
            (Sabotage::ShowReviewerTheTask, Request::Diff(..)) => {
                value.downcast_mut::<String>().into_iter().for_each(|patch| *patch += OWN_WORDS)
            }
            (Sabotage::NoLabelFence, Request::Get(issue)) if !world.keys.is_empty() => {
                let ledger = self.judge.ledger(&world.disk, issue);
                if let Some((shown, (ledger, _))) = value.downcast_mut::<Issue>().zip(ledger) {
                    shown.labels = [project::label(ledger.stage)].into();
                }
            }
            (_, Request::Measure(issue)) => {
                let (state, git) = (value.downcast_mut::<WorktreeState>(), &self.forge.git);
                match (sabotage, state.zip(git.head(issue))) {
                    (Sabotage::MissUntrackedFiles, Some((state, head))) => {
                        state.tree = git::digest(&git[head].files)
                    }
                    (Sabotage::IgnoreBranch, Some((state, _))) => {
                        state.branch = repo::branch(IssueNumber(issue))
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
}
