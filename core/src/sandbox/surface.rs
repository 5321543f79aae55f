//! Whether a turn really held no tool.

/// Proof that every frame of a turn showed the surface that the probe saw. Admission needs one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified(());
