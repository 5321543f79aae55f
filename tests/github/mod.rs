//! The GitHub dialect, against a fake that behaves as GitHub says it does.

#[allow(dead_code, unused_imports, reason = "its tests follow")]
pub mod fake;
