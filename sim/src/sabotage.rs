//! Planted bugs. Each sits between core and the world and bends effects or replies the way a real
//! mistake would, so core itself holds no bug and no switch. A check that catches none is no check.

use std::fmt;

use clap::ValueEnum;
use pinfold_core::effect::{Effect, Reply};

use crate::driver::{self, director};
use crate::executor::Layer;
use crate::round::{leg_sabotage as leg, sabotage as round};
use crate::scenario::WorkloadName;
use crate::world::{Proc, World};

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
    // The director's, from here on.
    /// Lets a worker into the issue's own worktree
    LendTheWorktree,
    /// Ends a worker, and not what the worker started
    SweepOnlyTheCli,
    /// Measures only the files that git tracks
    MissUntrackedFiles,
    /// Never reads which branch a worktree is on
    IgnoreBranch,
    /// Takes the model's word for who asked for a worker
    TrustClaimedLineage,
    /// Passes the director's words on to a reviewer
    ShowReviewerTheTask,
    /// Checks no init frame after the pre-flight's
    CheckOnlyPreflight,
    /// Checks only the last init frame
    LastInitWins,
    /// Overlooks a call of a tool
    IgnoreToolUse,
    /// Skips a line that is no frame
    SkipBadLines,
    /// Believes a session that the gateway caught offering a tool
    IgnoreRefusals,
    /// Compares how many skills there are, and not their names
    CompareCounts,
    /// Looks only at the channels that it knows
    IgnoreUnknownKeys,
    /// Takes a missing list for an empty one
    AbsentMeansEmpty,
    /// Reads only the last of a frame's repeated keys
    LastKeyWins,
    /// Checks the CLI's version only at boot
    IgnoreFrameVersion,
    /// Checks the CLI's version only in its frames
    NoVersionFence,
    /// Sends the prompt whatever the pre-flight showed
    NoPreflightGate,
    /// Lets every request through to the model
    OpenGateway,
    /// Goes on trusting evidence that a session has belied
    ForgetDrift,
    /// Goes on starting workers after a stop
    DispatchAfterStop,
    /// Never reads the epoch again
    NoEpochFence,
    /// Takes the ledger's word for an issue's label
    NoLabelFence,
    /// Reads the director's dials only at boot
    DialsReadOnce,
    /// Lets the plan canary work on two issues at once
    NoPlanLatch,
    /// Counts only what the last boundary cost
    ForgetDirectorSpend,
    /// Revokes no key
    KeepKeys,
    /// Gives a session the driver's whole environment
    InheritRealKey,
    /// Starts a session before its claim is durable
    UnsyncedClaim,
    /// Forgets the idempotency keys of earlier turns
    ForgetClaimedKeys,
    /// Takes a result of the subtype `success` for one
    TrustSubtype,
    /// Reports the model that was asked for as the one that served
    TrustRequestedModel,
    /// Takes a dead driver's spawns for closed
    LeaseEndsWithDriver,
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
            Sabotage::LendTheWorktree | Sabotage::SweepOnlyTheCli => "I9",
            Sabotage::MissUntrackedFiles
            | Sabotage::IgnoreBranch
            | Sabotage::TrustClaimedLineage
            | Sabotage::ShowReviewerTheTask => "I10",
            Sabotage::CheckOnlyPreflight
            | Sabotage::LastInitWins
            | Sabotage::IgnoreToolUse
            | Sabotage::SkipBadLines
            | Sabotage::IgnoreRefusals => "I11",
            Sabotage::CompareCounts
            | Sabotage::IgnoreUnknownKeys
            | Sabotage::AbsentMeansEmpty
            | Sabotage::LastKeyWins
            | Sabotage::IgnoreFrameVersion
            | Sabotage::NoVersionFence
            | Sabotage::NoPreflightGate
            | Sabotage::ForgetDrift
            | Sabotage::OpenGateway => "exposure",
            Sabotage::DispatchAfterStop
            | Sabotage::NoEpochFence
            | Sabotage::NoLabelFence
            | Sabotage::DialsReadOnce
            | Sabotage::NoPlanLatch => "fence",
            Sabotage::ForgetDirectorSpend => "spend",
            Sabotage::KeepKeys | Sabotage::InheritRealKey => "keys",
            Sabotage::UnsyncedClaim | Sabotage::ForgetClaimedKeys => "claims",
            Sabotage::TrustSubtype
            | Sabotage::TrustRequestedModel
            | Sabotage::LeaseEndsWithDriver => "receipts",
        }
    }

    pub fn workload(self) -> WorkloadName {
        match self {
            _ if self < Sabotage::MostAdvancedLabelWins => WorkloadName::Round,
            _ if self < Sabotage::LendTheWorktree => WorkloadName::Driver,
            _ => WorkloadName::Director,
        }
    }

    pub fn about(self) -> String {
        self.to_possible_value()
            .and_then(|value| Some(value.get_help()?.to_string()))
            .unwrap_or_default()
    }

    pub(crate) fn layer(self) -> Box<dyn Layer> {
        match self {
            Sabotage::UnrecordedLeg => Box::new(leg::unrecorded_leg),
            Sabotage::ListBeforeRunnerDies => Box::new(leg::LateKill::default()),
            Sabotage::NoReceiptBeforeRemoval => Box::new(leg::LateReceipt::default()),
            Sabotage::SkipSyncs => Box::new(leg::skip_syncs),
            Sabotage::SkipCopySyncs => Box::new(leg::skip_copy_syncs),
            Sabotage::FollowSymlinks => Box::new(leg::follow_symlinks),
            Sabotage::HideLinkCount => Box::new(leg::hide_link_count),
            Sabotage::NoRereadUnderClaim => Box::new(leg::StaleView::default()),
            Sabotage::IgnoreClaim => Box::new(leg::ignore_claim),
            Sabotage::TrustPids => Box::new(leg::FirstHolders::default()),
            Sabotage::LoseExitCodes => Box::new(leg::lose_exit_codes),
            Sabotage::IgnoreIsError => Box::new(leg::ignore_is_error),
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
            Sabotage::UnboundedCopy => Box::new(leg::unbounded_copy),
            Sabotage::IgnoreKill => Box::new(leg::ignore_kill),
            Sabotage::UnsyncedClaim => Box::new(round::skip_syncs_of(b".record.json")),
            _ if self.workload() == WorkloadName::Driver => {
                Box::new(driver::sabotage::Bent::new(self))
            }
            _ => Box::new(director::sabotage::Bent::new(self)),
        }
    }
}

impl<F: Fn(&mut World, Proc, &Effect) -> Reply> Layer for F {
    fn perform(&mut self, world: &mut World, by: Proc, effect: &Effect) -> Reply {
        self(world, by, effect)
    }
}
