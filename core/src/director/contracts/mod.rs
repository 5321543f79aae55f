//! What the driver, the director and its workers say to one another. Each type is closed and
//! versioned, and cannot be built or parsed into a value that breaks its rules.

mod bounded;
mod command;
mod lease;
mod model;
mod receipt;

pub use bounded::{AtMost, Id, Text, Version};
pub use command::{
    Batch, CommandKind, DirectorCapsule, DirectorCommand, WorkerDispatchRequest, WorkerRole,
};
pub use lease::{DriverCheckpoint, DriverLease, DriverPhase, RepoSlug, WriterLease};
pub use model::{Capability, Family, ModelRequirement, Tier};
pub use receipt::{
    Depth, ReceiptFields, ReceiptStatus, RejectionReason, Transport, WorkerLineage, WorkerReceipt,
};
