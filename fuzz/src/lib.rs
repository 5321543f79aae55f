//! What the targets share.

#[path = "../../tests/fixture/ground.rs"]
pub mod ground;

use std::fmt::Debug;

use pinfold_core::durable;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Whoever reads a record must see what its writer meant.
pub fn assert_survives_storage<T: Serialize + DeserializeOwned + PartialEq + Debug>(record: &T) {
    let read: T = serde_json::from_slice(&durable::encode(record)).expect("it was just written");
    assert_eq!(&read, record);
}
