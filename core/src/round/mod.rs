//! Rounds: N briefs in, every result out, no process left behind.

pub mod load;
