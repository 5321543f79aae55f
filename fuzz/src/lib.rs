//! What the targets share. The Linux adapter is compiled from its source, which spares this
//! workspace the rest of the runtime and its dependencies.

extern crate self as pinfold;

#[path = "../../tests/fixture/ground.rs"]
pub mod ground;
#[path = "../../runtime/src/os/mod.rs"]
pub mod os;

use std::fmt::Debug;

use pinfold_core::durable;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Whoever reads a record must see what its writer meant.
pub fn assert_survives_storage<T: Serialize + DeserializeOwned + PartialEq + Debug>(record: &T) {
    let read: T = serde_json::from_slice(&durable::encode(record)).expect("it was just written");
    assert_eq!(&read, record);
}
