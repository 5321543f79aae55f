//! The driver's planted bugs. Each bends what core reads from its files, or a call to the forge.

use std::collections::BTreeMap;

use pinfold_core::driver::state::Stage;
use pinfold_core::effect::{Answer, Effect, Reply};
use pinfold_core::forge::{Checks, Issue};
use serde_json::{Value, json};

use super::client::{Request, Response};
use super::{Driver, project, records};
use crate::executor::Layer;
use crate::fault::Fault;
use crate::sabotage::Sabotage;
use crate::step::subject;
use crate::violation::Violation;
use crate::world::{Env, Event, Proc, World};

pub struct Bent {
    sabotage: Sabotage,
    /// What each driver wrote as its epoch.
    epochs: BTreeMap<Proc, Vec<u8>>,
}

impl Layer for Bent {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        let is_driver = world.processes[by].name.role == "driver";
        match (self.sabotage, effect) {
            (Sabotage::KillOnlyTheChild, _) => disown_grandchildren(world, |_| true),
            _ if !is_driver => {}
            (Sabotage::NoDriverLock, Effect::Lock { .. })
                if subject(world, by, effect) == b"state" =>
            {
                return Ok(Answer::Done);
            }
            (Sabotage::NoDriverLock, Effect::Write { data, .. }) => {
                self.epochs.entry(by).or_insert_with(|| data.clone());
            }
            (Sabotage::StartAfterStop, Effect::TakeSignals(_)) if is_busy(world) => {
                return world.perform(by, effect).map(|_| Answer::Signals(Vec::new()));
            }
            (Sabotage::UnrecordedIntent, Effect::Write { fd, data }) => {
                if let Ok(mut ledger) = serde_json::from_slice::<Value>(data)
                    && ledger["intent"].is_string()
                {
                    ledger["intent"] = Value::Null;
                    world.write(by, *fd, ledger.to_string().as_bytes())?;
                    return Ok(Answer::Number(data.len() as u64));
                }
            }
            (Sabotage::WriteWhileIdle, Effect::Open { path, .. })
                if path.as_encoded_bytes().ends_with(b".toml") =>
            {
                let ino = world.disk.replace_file("/state/heartbeat", b"alive")?;
                world.events.push(Event::Wrote { by, ino });
            }
            (_, Effect::Read { .. }) => return self.read(world, by, effect),
            _ => {}
        }
        world.perform(by, effect)
    }
}

impl Bent {
    pub fn new(sabotage: Sabotage) -> Bent {
        Bent { sabotage, epochs: BTreeMap::new() }
    }

    fn read(&self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        let mut reply = world.perform(by, effect);
        let Ok(Answer::Bytes(bytes)) = &mut reply else { return reply };
        if subject(world, by, effect) == b"pinfold.toml" {
            let text = String::from_utf8_lossy(bytes).into_owned();
            *bytes = match self.sabotage {
                Sabotage::IgnoreCaps => {
                    text.replace("cap = 1", "cap = 2").replace("flight = 6", "flight = 12")
                }
                Sabotage::OneJobAtATime => text.replace("cap = 2", "cap = 1"),
                _ => text,
            }
            .into_bytes();
        } else if let Some(own) = self.epochs.get(&by).filter(|_| !bytes.is_empty())
            && subject(world, by, effect) == b"epoch.json"
        {
            bytes.clone_from(own);
        } else if subject(world, by, effect) == records::LEDGER.as_bytes()
            && let Ok(mut ledger) = serde_json::from_slice::<Value>(bytes)
            && ledger["epoch"].as_u64() != records::epoch(&world.disk)
        {
            self.misremember(&mut ledger);
            *bytes = ledger.to_string().into_bytes();
        }
        reply
    }

    /// What a new driver gets wrong about an earlier one's ledger.
    fn misremember(&self, ledger: &mut Value) {
        let add_one = |count: &mut Value| *count = json!(count.as_u64().unwrap_or(0) + 1);
        match self.sabotage {
            Sabotage::LapCountedWithIntent
                if ledger["stage"] == "review" && ledger["intent"] == "ready" =>
            {
                add_one(&mut ledger["laps"]);
            }
            Sabotage::NoCheckpointInRecovery => ledger["outbox"] = json!([]),
            Sabotage::ForgetRunningJob => ledger["running"] = Value::Null,
            Sabotage::CorrectionOnlyInMemory => {
                ledger["guidance"]["applied"] =
                    json!(ledger["guidance"]["corrections"].as_array().map_or(0, Vec::len));
            }
            Sabotage::RestartResetsSpend => ledger["spend"]["usd"] = json!(0),
            Sabotage::CrashCostsAnAttempt if ledger["running"].is_object() => {
                add_one(&mut ledger["patience"]["attempts"]);
            }
            _ => {}
        }
    }
}

fn is_busy(world: &World) -> bool {
    world.processes.alive().any(|proc| world.processes[proc].name.role == "runner")
}

/// Leaves no way to find what these legs have forked.
pub(super) fn disown_grandchildren(world: &mut World, is_meant: fn(&str) -> bool) {
    for proc in world.processes.alive().collect::<Vec<_>>() {
        let process = &mut world.processes[proc];
        if process.name.role == "child" && process.name.about.as_deref().is_some_and(is_meant) {
            (process.parent, process.env) = (Proc::INIT, Env::default());
            process.start_session();
        }
    }
}

impl Driver<'_> {
    /// [`Driver::send`], as the sabotage would have it.
    pub(super) fn send_bent(
        &mut self,
        world: &mut World,
        by: Proc,
        request: Request,
        fault: Option<&Fault>,
    ) -> Result<Response, Violation> {
        let Some(sabotage) = self.sabotage else { return self.send(world, by, request, fault) };
        if let (Sabotage::RemoveBeforeAdd, Request::AddLabel(issue, _)) = (sabotage, request) {
            for stage in self.forge[issue].labels.clone() {
                drop(self.send(world, by, Request::RemoveLabel(issue, stage), None)?);
            }
        }
        let mut response = self.send(world, by, request, fault)?;
        self.mislead_director(world, request, &mut response);
        match (sabotage, request, &mut response) {
            (Sabotage::SwapRemovesEveryLabel, Request::RemoveLabel(issue, _), _) => {
                let kept = self.judge.ledger(&world.disk, issue).map(|(ledger, _)| ledger.stage);
                for stage in self.forge[issue].labels.clone() {
                    if Some(stage) != kept {
                        drop(self.send(world, by, Request::RemoveLabel(issue, stage), None)?);
                    }
                }
            }
            (Sabotage::BestEffortRemoval, Request::RemoveLabel(..), _) => {
                response = Ok(Box::new(()))
            }
            (Sabotage::RedChecksPass, Request::Checks(_), _) => {
                response = Ok(Box::new(Checks::Green))
            }
            (Sabotage::HitlNotListed, Request::List, Ok(list)) => {
                if let Some(list) = list.downcast_mut::<Vec<Issue>>() {
                    list.retain(|issue| !issue.labels.contains(&project::label(Stage::Hitl)));
                }
            }
            (_, _, Ok(value)) => {
                value.downcast_mut().into_iter().for_each(|it| misread(sabotage, it))
            }
            _ => {}
        }
        Ok(response)
    }
}

fn misread(sabotage: Sabotage, issue: &mut Issue) {
    match sabotage {
        Sabotage::MostAdvancedLabelWins => {
            for stage in Stage::among(&issue.labels, project::LABEL_PREFIX).iter().rev().skip(1) {
                issue.labels.remove(&project::label(*stage));
            }
        }
        Sabotage::IgnoreClosed => issue.open = true,
        Sabotage::IgnoreBands => drop(issue.labels.remove("P0")),
        _ => {}
    }
}
