//! Planted bugs in how a leg is started, swept and harvested.

use std::os::unix::ffi::OsStrExt;

use pinfold_core::effect::{
    Answer, Effect, Errno, Exit, Fd, Identity, Launch, Open, Reaped, Reply, Signal,
};

use crate::executor::Layer;
use crate::script::Frame;
use crate::step::subject;
use crate::world::disk::Ino;
use crate::world::{Object, Proc, World};

pub fn unrecorded_leg(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let Effect::Spawn(launch) = effect else { return world.perform(by, effect) };
    world.perform(by, &Effect::Spawn(Box::new(Launch { gate: None, ..*launch.clone() })))
}

pub fn skip_syncs(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    if let Effect::Sync(_) = effect { Ok(Answer::Done) } else { world.perform(by, effect) }
}

pub fn skip_copy_syncs(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let is_copy =
        |file: Ino| *world.disk[world.disk[world.disk[file].parent].parent].name == *b"artifacts";
    match effect {
        Effect::Sync(fd) if world.inode(by, *fd).is_ok_and(is_copy) => Ok(Answer::Done),
        _ => world.perform(by, effect),
    }
}

/// Both the check and the open follow, so the two agree on what they found.
pub fn follow_symlinks(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    match effect {
        Effect::Open { at, path, how: Open::Untrusted } => {
            world.perform(by, &Effect::Open { at: *at, path: path.clone(), how: Open::Read })
        }
        Effect::Stat { at, path } => {
            let place = world.place(by, *at, path.as_bytes())?;
            Ok(Answer::Meta(world.disk.meta(world.disk.resolve(place.dir, place.name)?)))
        }
        _ => world.perform(by, effect),
    }
}

pub fn hide_link_count(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let mut reply = world.perform(by, effect);
    if let Ok(Answer::Meta(meta)) = &mut reply {
        meta.links = 1;
    }
    reply
}

pub fn ignore_claim(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let is_claim = is_claim(world, by, effect);
    world.perform(by, effect).or_else(|errno| if is_claim { Ok(Answer::Done) } else { Err(errno) })
}

pub fn lose_exit_codes(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let mut reply = world.perform(by, effect);
    if let Ok(Answer::Reaped(Reaped::Child(_, Exit::Code(code)))) = &mut reply {
        *code = 0;
    }
    reply
}

pub fn ignore_is_error(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let mut reply = world.perform(by, effect);
    if let Ok(Answer::Bytes(bytes)) = &mut reply
        && let Ok(text) = str::from_utf8(bytes)
    {
        *bytes = text.replace(Frame::Error.line(), Frame::Success.line()).into_bytes();
    }
    reply
}

pub fn unbounded_copy(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let &Effect::Copy { from, to, .. } = effect else { return world.perform(by, effect) };
    world.perform(by, &Effect::Copy { from, to, max: u64::MAX })
}

/// The request is written, but the runner gets no signal and reapers do not find the file.
pub fn ignore_kill(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    match effect {
        Effect::Open { path, .. } if path == "kill.json" => Err(Errno::NOT_FOUND),
        Effect::Signal { pinned, .. } if pinned_runner(world, by, *pinned).is_some() => {
            Ok(Answer::Done)
        }
        _ => world.perform(by, effect),
    }
}

/// A reaper that finds the runner alive puts off killing it until the sweep is over.
///
/// Two more layers would hide that, so they go too: the runner closing its queue on SIGTERM, and
/// the scan for marked processes.
#[derive(Default)]
pub struct LateKill {
    /// The reaper, and the runner that it has spared.
    spared: Option<(Proc, Proc)>,
}

impl Layer for LateKill {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        let spared = self.spared.filter(|(reaper, _)| *reaper == by).map(|(_, runner)| runner);
        match (effect, spared) {
            (Effect::Signal { pinned, signal, .. }, _)
                if let Some(runner) = pinned_runner(world, by, *pinned) =>
            {
                if *signal == Signal::Kill {
                    self.spared = Some((by, runner));
                    // The wait for its death must return at once.
                    world.redirect(by, *pinned, Object::Null)?;
                }
                Ok(Answer::Done)
            }
            (Effect::HasEnv { .. }, Some(_)) => Ok(Answer::Flag(false)),
            (Effect::Inspect(pid), Some(runner)) if world.processes[runner].id.pid == *pid => {
                Err(Errno::NO_PROCESS)
            }
            (Effect::Open { path, .. }, Some(runner)) if path == "artifacts" => {
                self.spared = None;
                world.deliver(runner, Signal::Kill);
                world.complete_transit(runner);
                world.perform(by, effect)
            }
            _ => world.perform(by, effect),
        }
    }
}

/// Holds a receipt back until its writer's next entry, which follows the removal.
#[derive(Default)]
pub struct LateReceipt {
    held: Option<(Proc, Vec<u8>)>,
}

impl Layer for LateReceipt {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        let Effect::Write { fd, data } = effect else { return world.perform(by, effect) };
        if let Some((_, receipt)) = self.held.take_if(|(writer, _)| *writer == by) {
            world.write(by, *fd, &receipt)?;
        } else if String::from_utf8_lossy(data).contains("\"receipt\"") {
            self.held = Some((by, data.clone()));
            return Ok(Answer::Number(data.len() as u64));
        }
        world.perform(by, effect)
    }
}

/// Under the claim, the first read of each of the run's states gives the file as it was when the
/// process last looked whether the run had ended.
#[derive(Default)]
pub struct StaleView {
    seen: Vec<(Proc, &'static str, Option<Ino>)>,
    claimants: Vec<Proc>,
}

impl Layer for StaleView {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        match effect {
            Effect::Open { path, .. } if self.claimants.contains(&by) => {
                let seen = self.seen.iter().position(|seen| seen.0 == by && path == seen.1);
                if let Some(index) = seen {
                    let ino = self.seen.swap_remove(index).2.ok_or(Errno::NOT_FOUND)?;
                    return Ok(Answer::Fd(
                        world.install(by, Object::Inode { ino, readable: true, writable: false }),
                    ));
                }
            }
            Effect::Open { at, path, .. } if path == "end.json" => {
                let run = world.inode(by, *at)?;
                self.seen.retain(|seen| seen.0 != by);
                let states = ["end.json", "round.json", "notice.json"];
                self.seen.extend(states.map(|name| (by, name, world.disk.find(run, name))));
            }
            _ if is_claim(world, by, effect) => {
                return world.perform(by, effect).inspect(|_| self.claimants.push(by));
            }
            _ => {}
        }
        world.perform(by, effect)
    }
}

/// Gives each pid the start time that it was first seen with.
#[derive(Default)]
pub struct FirstHolders(Vec<Identity>);

impl Layer for FirstHolders {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        let mut reply = world.perform(by, effect);
        if let Ok(Answer::Process(process)) = &mut reply {
            match self.0.iter().find(|first| first.pid == process.id.pid) {
                Some(first) => process.id = *first,
                None => self.0.push(process.id),
            }
        }
        reply
    }
}

fn is_claim(world: &World, by: Proc, effect: &Effect) -> bool {
    matches!(effect, Effect::Lock { .. }) && subject(world, by, effect) == b"finalize.lock"
}

fn pinned_runner(world: &World, by: Proc, pinned: Fd) -> Option<Proc> {
    let Ok(Object::Pinned(target)) = world.object(by, pinned) else { return None };
    (world.processes[target].name.role == "runner").then_some(target)
}
