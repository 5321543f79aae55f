//! Tests of the built binaries.
