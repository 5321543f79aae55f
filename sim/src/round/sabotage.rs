//! Planted bugs in how a round stops, reports and is cleared away.

use pinfold_core::effect::{Answer, Effect, Errno, Exit, Open, Reaped, Reply, Signal};

use super::records;
use crate::executor::Layer;
use crate::step::subject;
use crate::world::{Object, Proc, World};

pub fn keep_queue_open(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let mut reply = world.perform(by, effect);
    if let (Ok(Answer::Signals(signals)), "runner") = (&mut reply, role(world, by)) {
        signals.retain(|&signal| signal == Signal::Child);
    }
    reply
}

pub fn skip_syncs_of(prefix: &'static [u8]) -> impl Layer {
    move |world: &mut World, by: Proc, effect: &Effect| match effect {
        Effect::Sync(_) if subject(world, by, effect).starts_with(prefix) => Ok(Answer::Done),
        _ => world.perform(by, effect),
    }
}

pub fn round_up_partial(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    match effect {
        Effect::Write { fd, data } if subject(world, by, effect).starts_with(b".round.json") => {
            let bent = String::from_utf8_lossy(data).replace("\"partial\"", "\"completed\"");
            let written = world.write(by, *fd, bent.as_bytes())?;
            Ok(Answer::Number(written.min(data.len() as u64)))
        }
        _ => world.perform(by, effect),
    }
}

/// A reaper lets go of a run whose lock file names a holder, dead or alive.
pub fn trust_old_claim(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    if let (Effect::Open { at, path, how: Open::Dir }, "reaper") = (effect, role(world, by))
        && let Some(dir) = world.place(by, *at, path.as_encoded_bytes())?.found
        && world.disk.read(dir, records::CLAIM).is_some_and(|holders| !holders.is_empty())
        && world.disk.find(dir, records::END).is_none()
    {
        return Err(Errno::NOT_FOUND);
    }
    world.perform(by, effect)
}

pub fn ignore_notifier_failure(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let is_its_notifier =
        |proc| world.processes[proc].parent == by && role(world, proc) == "notifier";
    let is_notifying = world.processes.present().any(is_its_notifier);
    let mut reply = world.perform(by, effect);
    if let (Ok(Answer::Reaped(Reaped::Child(_, exit))), true) = (&mut reply, is_notifying) {
        *exit = Exit::Code(0);
    }
    reply
}

pub fn collect_kept_scratch(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    match (effect, role(world, by)) {
        (Effect::Stat { .. }, "gc") => Err(Errno::NOT_FOUND),
        _ => world.perform(by, effect),
    }
}

pub fn skip_trash_sync(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    match (effect, role(world, by)) {
        (Effect::Sync(_), "gc") => Ok(Answer::Done),
        _ => world.perform(by, effect),
    }
}

pub fn retry_every_leg(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let mut reply = world.perform(by, effect);
    if let (Ok(Answer::Bytes(bytes)), "retry") = (&mut reply, role(world, by)) {
        let text = String::from_utf8_lossy(bytes);
        *bytes = text.replace("\"status\": \"succeeded\"", "\"status\": \"failed\"").into_bytes();
    }
    reply
}

pub fn leak_pidfds(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    match effect {
        Effect::Close(fd) if matches!(world.object(by, *fd), Ok(Object::Pinned(_))) => {
            Ok(Answer::Done)
        }
        _ => world.perform(by, effect),
    }
}

fn role(world: &World, proc: Proc) -> &'static str {
    world.processes[proc].name.role
}
