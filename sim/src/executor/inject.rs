//! Makes planned faults happen, and ends them.

use std::os::unix::ffi::OsStrExt;

use pinfold_core::effect::{Effect, Errno, Signal};

use super::{Executor, Hazard, Workload};
use crate::call::Call;
use crate::fault::{Fault, Kind, Side, When};
use crate::outside;
use crate::script::{Action, Script};
use crate::step::{Verb, subject};
use crate::trace::{self, Trace};
use crate::violation::Verdict;
use crate::world::disk::Node;
use crate::world::{Event, Name, Proc, World};

const CLOCK_JUMP_MS: i64 = 3_600_000;
const MAX_SQUATTERS: u32 = 6;
/// Less than a record takes.
const MAX_SPACE_LEFT: u32 = 200;
/// A little, or more than any cap.
const GROWTH_BYTES: [u64; 2] = [100, 1 << 30];

#[derive(Clone)]
pub(super) enum Happening {
    Fault(Fault),
    Cue(usize),
}

struct Armed {
    when: When,
    happening: Happening,
    steps_seen: u32,
    is_due: bool,
}

/// A fault that lasts.
enum Spell {
    Frozen(Proc),
    DiskFull,
}

#[derive(Default)]
pub(super) struct Injector {
    armed: Vec<Armed>,
    /// For each side, a bit for each verb that anything has been aimed at.
    aimed_at: [u64; 2],
    any_due: bool,
    /// Each with the time at which it ends.
    spells: Vec<(u64, Spell)>,
    squatters: u32,
    /// What is to go wrong with the call that is about to be made.
    pub mishap: Option<Fault>,
    pub is_calm: bool,
}

fn bit(verb: Verb) -> u64 {
    1 << (verb as u32 % 64)
}

impl Injector {
    pub fn arm(&mut self, when: &When, happening: Happening) {
        if let When::Step { step, side, .. } = when {
            self.aimed_at[*side as usize] |= step.verb().map_or(u64::MAX, bit);
        }
        self.armed.push(Armed { when: when.clone(), happening, steps_seen: 0, is_due: false });
    }

    /// Call before the effect for either side, while its descriptor still has a name.
    #[inline]
    pub fn count_step(&mut self, world: &World, proc: Proc, effect: &Effect, now: Side) {
        let aimed_at = self.aimed_at[now as usize];
        if !self.armed.is_empty() && aimed_at != 0 && aimed_at & bit(Verb::of(effect)) != 0 {
            self.count_aimed_step(world, proc, effect, now);
        }
    }

    fn count_aimed_step(&mut self, world: &World, proc: Proc, effect: &Effect, now: Side) {
        let verb = Verb::of(effect);
        for armed in &mut self.armed {
            if let When::Step { by, side, step, nth } = &armed.when
                && *side == now
                && step.matches(verb, || subject(world, proc, effect))
                && by.as_ref().is_none_or(|by| by.matches(&world.processes[proc]))
            {
                armed.steps_seen += 1;
                armed.is_due = armed.steps_seen >= *nth;
                self.any_due |= armed.is_due;
            }
        }
    }

    /// An I/O error goes last, since another fault may keep the step from being taken. What is
    /// aimed at a turn goes late too, so that it can hit a command that starts just then.
    fn next_due(&self) -> Option<usize> {
        let due = self.armed.iter().enumerate().filter(|(_, armed)| armed.is_due);
        let is_error = |armed: &Armed| matches!(&armed.happening, Happening::Fault(fault) if fault.what == Kind::IoError || fault.what.strikes_calls());
        due.min_by_key(|(_, armed)| (is_error(armed), matches!(armed.when, When::Turn(_))))
            .map(|(index, _)| index)
    }

    pub fn alarm_ms(&self) -> Option<u64> {
        let starts = self.armed.iter().filter_map(|armed| match armed.when {
            When::At(ms) => Some(ms),
            When::Turn(_) | When::Step { .. } => None,
        });
        starts.chain(self.spells.iter().map(|spell| spell.0)).min()
    }
}

impl Executor {
    /// Ends every fault. Gives the moments of those faults and cues that never came.
    pub fn calm(&mut self) -> Vec<When> {
        self.note(Trace::FAULT, || "none from here on".to_owned());
        self.end_spells(u64::MAX);
        self.injector.is_calm = true;
        self.injector.armed.drain(..).map(|armed| armed.when).collect()
    }

    /// A power loss that no scenario planned, to see what lasts.
    pub fn cut_power(&mut self, workload: &mut dyn Workload) -> Verdict {
        self.note("check", || "cuts the power to see what lasts".to_owned());
        self.world.lose_power(&mut self.choices);
        self.dispatch_events(workload)
    }

    pub(super) fn on_time(&mut self, workload: &mut dyn Workload) {
        let now_ms = self.world.clock.elapsed_ms;
        self.end_spells(now_ms);
        for armed in &mut self.injector.armed {
            armed.is_due = matches!(armed.when, When::At(ms) if ms <= now_ms)
                || armed.when == When::Turn(self.turns);
            self.injector.any_due |= armed.is_due;
        }
        self.strike(workload, None, None);
    }

    /// Lets what is due happen. Gives the error with which `next` must fail, if it must.
    pub(super) fn strike(
        &mut self,
        workload: &mut dyn Workload,
        by: Option<Proc>,
        next: Option<&Effect>,
    ) -> Option<Errno> {
        let any_due = std::mem::take(&mut self.injector.any_due);
        if any_due { self.strike_due(workload, by, next) } else { None }
    }

    #[cold]
    fn strike_due(
        &mut self,
        workload: &mut dyn Workload,
        by: Option<Proc>,
        next: Option<&Effect>,
    ) -> Option<Errno> {
        let mut failure = None;
        while let Some(index) = self.injector.next_due() {
            let mut armed = self.injector.armed.remove(index);
            let step = by.zip(next).filter(|(by, _)| self.world.processes[*by].can_step());
            match &armed.happening {
                Happening::Cue(cue) => {
                    self.note_strike(&armed.when);
                    workload.on_cue(self, *cue);
                    self.note_states(workload);
                }
                Happening::Fault(fault) => {
                    let place = self.trace.is_some().then(|| self.describe_place(by, next));
                    if self.apply(workload, fault, by, step) {
                        failure = failure.or((fault.what == Kind::IoError).then_some(Errno::IO));
                        self.tally.count(Hazard::Fault(fault.what));
                        self.note_strike(&armed.when);
                        self.crash_points.iter_mut().for_each(|points| points.found.clear());
                        self.note(Trace::FAULT, || describe(fault, &place.unwrap_or_default()));
                    } else if matches!(armed.when, When::Step { .. }) {
                        armed.is_due = false;
                        self.injector.armed.insert(index, armed);
                    }
                }
            }
        }
        failure
    }

    /// A stranger takes a pid that has come free, and with it that group and that session.
    pub(super) fn squat(&mut self) -> bool {
        let squats =
            self.injector.squatters > 0 && self.world.has_reusable_pid() && !self.choices.one_in(4);
        if squats {
            self.injector.squatters -= 1;
            let daemon = Action::Fork(vec![Action::Linger]);
            let script = if self.choices.one_in(3) { daemon } else { Action::Linger };
            self.start_script(Name::new("stranger"), Script::new(&[script], "/"));
        }
        squats
    }

    /// Says whether the fault had anything to apply to.
    fn apply(
        &mut self,
        workload: &dyn Workload,
        fault: &Fault,
        by: Option<Proc>,
        step: Option<(Proc, &Effect)>,
    ) -> bool {
        let world = &mut self.world;
        let ends_ms = fault.for_ms.map_or(u64::MAX, |ms| world.clock.elapsed_ms.saturating_add(ms));
        match fault.what {
            Kind::Crash | Kind::Terminate | Kind::Hang | Kind::Stop => {
                return self.harm(fault, by, ends_ms);
            }
            Kind::IoError => {
                let step = step.filter(|(_, effect)| Call::of(effect).is_none());
                return step.is_some_and(|(by, effect)| world.fail(by, effect).is_some());
            }
            Kind::CallFails
            | Kind::ReplyLost
            | Kind::LandsLate
            | Kind::Outage
            | Kind::RateLimit
            | Kind::StaleLists => {
                let call = step.and_then(|(_, effect)| Call::of(effect));
                let fits =
                    call.is_some_and(|call| call.is_remote_write || fault.what != Kind::LandsLate);
                let is_struck = fits && self.injector.mishap.is_none();
                if is_struck {
                    self.injector.mishap = Some(fault.clone());
                }
                return is_struck;
            }
            Kind::SwapSymlink | Kind::SwapHardLink | Kind::SwapFifo => {
                return step.and_then(|step| swap(world, workload, fault.what, step)).is_some();
            }
            Kind::Grow => {
                let bytes = self.choices.pick(&GROWTH_BYTES);
                return step.and_then(|step| grow(world, workload, bytes, step)).is_some();
            }
            Kind::PowerLoss => world.lose_power(&mut self.choices),
            Kind::DiskFull => {
                world.disk.space = Some(self.choices.choose(MAX_SPACE_LEFT).into());
                self.injector.spells.push((ends_ms, Spell::DiskFull));
            }
            Kind::PidReuse => {
                (world.processes.reuses_pids, self.injector.squatters) = (true, MAX_SQUATTERS)
            }
            Kind::IdleInit => world.processes.init_is_idle = true,
            Kind::ClockForward => world.clock.skew_ms += CLOCK_JUMP_MS,
            Kind::ClockBack => world.clock.skew_ms -= CLOCK_JUMP_MS,
        }
        true
    }

    fn harm(&mut self, fault: &Fault, by: Option<Proc>, ends_ms: u64) -> bool {
        let table = &self.world.processes;
        let is_meant = |&proc: &Proc| match &fault.whom {
            Some(whom) => whom.matches(&table[proc]),
            None => by == Some(proc),
        };
        let victims: Vec<Proc> = table.alive().filter(is_meant).collect();
        for &victim in &victims {
            match fault.what {
                Kind::Crash => self.world.deliver(victim, Signal::Kill),
                Kind::Terminate => self.world.deliver(victim, Signal::Term),
                Kind::Hang => self.world.processes[victim].hung = true,
                _ => self.world.processes[victim].stopped = true,
            }
            if matches!(fault.what, Kind::Hang | Kind::Stop) {
                self.injector.spells.push((ends_ms, Spell::Frozen(victim)));
            }
            self.world.events.push(Event::Harmed(victim));
        }
        !victims.is_empty()
    }

    fn end_spells(&mut self, now_ms: u64) {
        for (_, spell) in self.injector.spells.extract_if(.., |spell| spell.0 <= now_ms) {
            match spell {
                Spell::DiskFull => self.world.disk.space = None,
                Spell::Frozen(proc) => {
                    self.world.processes[proc].hung = false;
                    self.world.deliver(proc, Signal::Continue);
                }
            }
        }
    }

    fn note_strike(&mut self, when: &When) {
        if let Some(trace) = &mut self.trace {
            trace.strikes.push((when.clone(), trace.steps.len()));
        }
    }

    fn describe_place(&self, by: Option<Proc>, next: Option<&Effect>) -> String {
        let Some(by) = by else { return String::new() };
        let who = trace::who(&self.world, by);
        match (next, self.trace.as_ref().and_then(Trace::last_step)) {
            (Some(effect), _) => {
                format!(", as {who} is about to {}", trace::describe(&self.world, by, effect))
            }
            (None, step) => format!(", after {who} did {}", step.unwrap_or_default()),
        }
    }
}

fn describe(fault: &Fault, place: &str) -> String {
    let whom = fault.whom.clone().map(|whom| format!(" {}", String::from(whom)));
    let span = fault.for_ms.map(|ms| format!(" for {ms} ms"));
    format!("{}{}{}{place}", fault.what, whom.unwrap_or_default(), span.unwrap_or_default())
}

fn swap(
    world: &mut World,
    workload: &dyn Workload,
    kind: Kind,
    (by, effect): (Proc, &Effect),
) -> Option<()> {
    let (Effect::Open { at, path, .. } | Effect::Remove { at, path, .. }) = effect else {
        return None;
    };
    let place = world.place(by, *at, path.as_bytes()).ok()?;
    let old = place.found.filter(|&ino| workload.is_exposed(world, ino))?;
    let disk = &mut world.disk;
    outside::discard(disk, old).ok()?;
    world.events.push(Event::Tampered(old));
    let place = disk.place(place.dir, place.name).ok()?;
    // On a full disk the name stays empty, which is a swap too.
    let _ = match kind {
        Kind::SwapSymlink => disk.create(place, outside::symlink(disk.is_dir(old))).map(drop),
        Kind::SwapHardLink => outside::link_victim(disk, place),
        _ => disk.create(place, Node::Fifo).map(drop),
    };
    Some(())
}

fn grow(
    world: &mut World,
    workload: &dyn Workload,
    bytes: u64,
    (by, effect): (Proc, &Effect),
) -> Option<()> {
    let Effect::Copy { from, .. } = effect else { return None };
    let file = world.inode(by, *from).ok().filter(|&ino| workload.is_exposed(world, ino))?;
    world.disk.append(file, b"", bytes).ok()?;
    world.events.push(Event::Tampered(file));
    Some(())
}
