//! Coverage marks. A rare branch announces itself with [`Io::mark`](crate::effect::Io::mark), and
//! a sweep reports the marks that no seed reached. A mark is not an effect and changes nothing.

macro_rules! marks {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Mark { $($name,)* }

        impl Mark {
            pub const ALL: &[Mark] = &[$(Mark::$name,)*];
        }
    };
}

marks! {
    // Keeper
    GateNeverOpened,
    LegTimedOut,
    LegOutlivedOwner,
    AgentLingered,
    LogLimitReached,
    LogWriteFailed,
    FactRetried,
    // Sweep
    KillAfterGrace,
    PidRecycled,
    FoundByMark,
    FoundBySession,
    QuietUnproven,
    // Harvest
    EntrySwapped,
    CapReached,
    ScratchVanished,
    ScratchReplaced,
    ReceiptInherited,
    RemovalFailed,
    // Runner
    KeeperDied,
    KeeperHung,
    QueueClosed,
    // Finalization
    ClaimBusy,
    NothingOwedUnderClaim,
    NoticeOnly,
    TerminalWriteOnly,
    LateFacts,
    LatchLost,
    RunnerKilledByReaper,
    RecordInherited,
    NoticeFailed,
    // The driver's boundary
    IntentLanded,
    IntentDiscarded,
    LabelAdopted,
    AnswerPreempted,
    IssueUnlabelled,
    IssueRevived,
    LedgerDamaged,
    // The driver's jobs
    JobCutShort,
    UsageLimited,
    AttemptsSpent,
    LapsSpent,
    FindingsRepeated,
    BudgetSpent,
    PushFollowed,
    BaseMerged,
    BaseConflicted,
    // The director
    SpendCeilingReached,
    SpawnFenced,
    CanarySlotHeld,
    WorkerAccepted,
    WorkerSuperseded,
    WorkerInherited,
}

/// A set of marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(u128);

const _: () = assert!(Mark::ALL.len() <= u128::BITS as usize);

impl Marks {
    pub fn insert(&mut self, mark: Mark) {
        self.0 |= 1 << mark as u32;
    }

    pub fn contains(self, mark: Mark) -> bool {
        self.0 & (1 << mark as u32) != 0
    }

    pub fn union(self, other: Marks) -> Marks {
        Marks(self.0 | other.0)
    }
}
