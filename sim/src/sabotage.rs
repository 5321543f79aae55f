//! Planted bugs. Each sits between core and the world and bends effects or replies the way a real
//! mistake would, so core itself holds no bug and no switch. A check that catches none is no check.

use std::fmt;
use std::os::unix::ffi::OsStrExt;

use clap::ValueEnum;
use pinfold_core::effect::{
    Answer, Effect, Errno, Exit, Fd, Identity, Launch, Open, Reaped, Reply, Signal,
};

use crate::executor::Layer;
use crate::round::sabotage as round;
use crate::scenario::WorkloadName;
use crate::script::Frame;
use crate::step::subject;
use crate::world::disk::Ino;
use crate::world::{Object, Proc, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Sabotage {
    /// Lets a leg run before its identity is recorded
    UnrecordedLeg,
    /// Lists the legs to sweep while the runner can still start more
    ListBeforeRunnerDies,
    /// Writes the harvest's receipt only after the scratch is removed
    NoReceiptBeforeRemoval,
    /// Syncs nothing
    SkipSyncs,
    /// Syncs everything but the harvested copies
    SkipCopySyncs,
    /// Follows symlinks in a scratch
    FollowSymlinks,
    /// Takes a hard link for a plain file
    HideLinkCount,
    /// Acts, under the claim, on what it saw before it had the claim
    NoRereadUnderClaim,
    /// Goes ahead without the claim
    IgnoreClaim,
    /// Takes whoever has a pid for the process that first had it
    TrustPids,
    /// Reports every exit code as 0
    LoseExitCodes,
    /// Takes any final frame of an agent's for a success
    IgnoreIsError,
    /// Copies a file to its end, whatever the cap
    UnboundedCopy,
    /// Goes on starting queued legs after a stop
    KeepQueueOpen,
    /// Takes the rename of a leg's record for durable
    SkipRecordSyncs,
    /// Sends the notice before the run's end is durable
    SkipEndSync,
    /// Calls a round completed if any leg succeeded
    RoundUpPartial,
    /// Takes a claim that was once held for a round that was finished
    TrustOldClaim,
    /// Counts a notice as sent, however the notify command ended
    IgnoreNotifierFailure,
    /// Collects a run whose kept scratch only its records name
    CollectKeptScratch,
    /// Takes a run apart before its move to the trash is durable
    SkipTrashSync,
    /// Retries the legs that succeeded too
    RetryEveryLeg,
    /// Never closes a pidfd
    LeakPidfds,
    /// Tells nobody of a kill request
    IgnoreKill,
    // The driver's, from here on.
    /// Of two pipeline labels, sees only the more advanced
    MostAdvancedLabelWins,
    /// Takes a failed removal of a label for done
    BestEffortRemoval,
    /// Ends a swap by removing every other pipeline label, a person's too
    SwapRemovesEveryLabel,
    /// Never reads whether an issue is closed
    IgnoreClosed,
    /// Counts a lap with the intent, and again in recovery
    LapCountedWithIntent,
    /// Recovers without waiting for a dead driver's write to land
    NoWaitForLateWrites,
    /// Leaves out the checkpoint that a crash came before
    NoCheckpointInRecovery,
    /// Swaps labels with no intent on record
    UnrecordedIntent,
    /// Removes the old label before it adds the new one
    RemoveBeforeAdd,
    /// Lets a second driver in
    NoDriverLock,
    /// Goes on starting jobs after a stop
    StartAfterStop,
    /// Starts afresh the job that a dead driver had running
    ForgetRunningJob,
    /// Ends an agent, and not what the agent started
    KillOnlyTheChild,
    /// Lets a job into a phase that is at its cap
    IgnoreCaps,
    /// Loses at a restart a correction that it had taken
    CorrectionOnlyInMemory,
    /// Never takes up an issue that it finds waiting for a person
    HitlNotListed,
    /// Lets older issues go before a P0
    IgnoreBands,
    /// Runs a phase's jobs one after another, whatever its cap
    OneJobAtATime,
    /// Writes a file at every poll
    WriteWhileIdle,
    /// Forgets an issue's spend at a restart
    RestartResetsSpend,
    /// Charges an agent an attempt for the driver's own death
    CrashCostsAnAttempt,
    /// Merges whatever the forge's checks say
    RedChecksPass,
    /// Creates the status comment without looking for one that a lost reply left
    BlindStatusComment,
}

impl fmt::Display for Sabotage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

impl Sabotage {
    pub fn all() -> &'static [Sabotage] {
        Sabotage::value_variants()
    }

    /// The invariant that is there to catch it. Others may too.
    pub fn breaks(self) -> &'static str {
        match self {
            Sabotage::UnrecordedLeg | Sabotage::SkipSyncs => "I16",
            Sabotage::ListBeforeRunnerDies => "I17",
            Sabotage::NoReceiptBeforeRemoval => "I20",
            Sabotage::LoseExitCodes | Sabotage::IgnoreIsError => "I21",
            Sabotage::SkipCopySyncs => "I22",
            Sabotage::NoRereadUnderClaim | Sabotage::IgnoreClaim => "I23",
            Sabotage::FollowSymlinks | Sabotage::HideLinkCount | Sabotage::TrustPids => "I25",
            Sabotage::KeepQueueOpen => "I18",
            Sabotage::SkipRecordSyncs => "I19",
            Sabotage::SkipEndSync => "I24",
            Sabotage::RoundUpPartial => "I26",
            Sabotage::TrustOldClaim => "I28",
            Sabotage::IgnoreNotifierFailure => "I29",
            Sabotage::CollectKeptScratch | Sabotage::SkipTrashSync => "gc",
            Sabotage::RetryEveryLeg => "retry",
            Sabotage::LeakPidfds => "descriptors",
            Sabotage::UnboundedCopy => "I27",
            Sabotage::IgnoreKill => "I30",
            Sabotage::MostAdvancedLabelWins | Sabotage::BestEffortRemoval => "I1",
            Sabotage::SwapRemovesEveryLabel | Sabotage::IgnoreClosed => "I2",
            Sabotage::LapCountedWithIntent => "I3",
            Sabotage::NoWaitForLateWrites | Sabotage::NoCheckpointInRecovery => "I4",
            Sabotage::UnrecordedIntent => "I5",
            Sabotage::RemoveBeforeAdd => "I6",
            Sabotage::NoDriverLock | Sabotage::StartAfterStop => "I7",
            Sabotage::ForgetRunningJob => "I8",
            Sabotage::KillOnlyTheChild => "I9",
            Sabotage::IgnoreCaps => "I12",
            Sabotage::CorrectionOnlyInMemory | Sabotage::HitlNotListed => "I13",
            Sabotage::IgnoreBands => "I14",
            Sabotage::OneJobAtATime | Sabotage::WriteWhileIdle => "I15",
            Sabotage::RestartResetsSpend | Sabotage::CrashCostsAnAttempt => "budgets",
            Sabotage::RedChecksPass => "merges",
            Sabotage::BlindStatusComment => "no-duplicates",
        }
    }

    pub fn workload(self) -> WorkloadName {
        if self < Sabotage::MostAdvancedLabelWins {
            WorkloadName::Round
        } else {
            WorkloadName::Driver
        }
    }

    pub fn about(self) -> String {
        self.to_possible_value()
            .and_then(|value| Some(value.get_help()?.to_string()))
            .unwrap_or_default()
    }

    pub(crate) fn layer(self) -> Box<dyn Layer> {
        match self {
            Sabotage::UnrecordedLeg => Box::new(unrecorded_leg),
            Sabotage::ListBeforeRunnerDies => Box::new(LateKill::default()),
            Sabotage::NoReceiptBeforeRemoval => Box::new(LateReceipt::default()),
            Sabotage::SkipSyncs => Box::new(skip_syncs),
            Sabotage::SkipCopySyncs => Box::new(skip_copy_syncs),
            Sabotage::FollowSymlinks => Box::new(follow_symlinks),
            Sabotage::HideLinkCount => Box::new(hide_link_count),
            Sabotage::NoRereadUnderClaim => Box::new(StaleView::default()),
            Sabotage::IgnoreClaim => Box::new(ignore_claim),
            Sabotage::TrustPids => Box::new(FirstHolders::default()),
            Sabotage::LoseExitCodes => Box::new(lose_exit_codes),
            Sabotage::IgnoreIsError => Box::new(ignore_is_error),
            Sabotage::KeepQueueOpen => Box::new(round::keep_queue_open),
            Sabotage::SkipRecordSyncs => Box::new(round::skip_syncs_of(b"legs")),
            Sabotage::SkipEndSync => Box::new(round::skip_syncs_of(b".end.json")),
            Sabotage::RoundUpPartial => Box::new(round::round_up_partial),
            Sabotage::TrustOldClaim => Box::new(round::trust_old_claim),
            Sabotage::IgnoreNotifierFailure => Box::new(round::ignore_notifier_failure),
            Sabotage::CollectKeptScratch => Box::new(round::collect_kept_scratch),
            Sabotage::SkipTrashSync => Box::new(round::skip_trash_sync),
            Sabotage::RetryEveryLeg => Box::new(round::retry_every_leg),
            Sabotage::LeakPidfds => Box::new(round::leak_pidfds),
            Sabotage::UnboundedCopy => Box::new(unbounded_copy),
            Sabotage::IgnoreKill => Box::new(ignore_kill),
            _ => Box::new(crate::driver::sabotage::Bent::new(self)),
        }
    }
}

impl<F: Fn(&mut World, Proc, &Effect) -> Reply> Layer for F {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        self(world, by, effect)
    }
}

fn unrecorded_leg(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let Effect::Spawn(launch) = effect else { return world.perform(by, effect) };
    world.perform(by, &Effect::Spawn(Box::new(Launch { gate: None, ..*launch.clone() })))
}

fn skip_syncs(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    if let Effect::Sync(_) = effect { Ok(Answer::Done) } else { world.perform(by, effect) }
}

fn skip_copy_syncs(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let is_copy =
        |file: Ino| *world.disk[world.disk[world.disk[file].parent].parent].name == *b"artifacts";
    match effect {
        Effect::Sync(fd) if world.inode(by, *fd).is_ok_and(is_copy) => Ok(Answer::Done),
        _ => world.perform(by, effect),
    }
}

/// Both the check and the open follow, so the two agree on what they found.
fn follow_symlinks(world: &mut World, by: Proc, effect: &Effect) -> Reply {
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

fn hide_link_count(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let mut reply = world.perform(by, effect);
    if let Ok(Answer::Meta(meta)) = &mut reply {
        meta.links = 1;
    }
    reply
}

fn ignore_claim(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let is_claim = is_claim(world, by, effect);
    world.perform(by, effect).or_else(|errno| if is_claim { Ok(Answer::Done) } else { Err(errno) })
}

fn lose_exit_codes(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let mut reply = world.perform(by, effect);
    if let Ok(Answer::Reaped(Reaped::Child(_, Exit::Code(code)))) = &mut reply {
        *code = 0;
    }
    reply
}

fn ignore_is_error(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let mut reply = world.perform(by, effect);
    if let Ok(Answer::Bytes(bytes)) = &mut reply
        && let Ok(text) = str::from_utf8(bytes)
    {
        *bytes = text.replace(Frame::Error.line(), Frame::Success.line()).into_bytes();
    }
    reply
}

fn unbounded_copy(world: &mut World, by: Proc, effect: &Effect) -> Reply {
    let &Effect::Copy { from, to, .. } = effect else { return world.perform(by, effect) };
    world.perform(by, &Effect::Copy { from, to, max: u64::MAX })
}

/// The request is written, but the runner gets no signal and reapers do not find the file.
fn ignore_kill(world: &mut World, by: Proc, effect: &Effect) -> Reply {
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
struct LateKill {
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
struct LateReceipt {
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
struct StaleView {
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
struct FirstHolders(Vec<Identity>);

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
