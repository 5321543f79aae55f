//! Names for copies. A record is JSON, so every path in it must be text, and must be the path
//! that is on disk.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;

const NAME_MAX: usize = 255;
/// Leaves room for a hash within `NAME_MAX`.
const KEPT_BYTES: usize = 180;

/// The name itself if it is UTF-8. Otherwise each stray byte becomes `%XX`, with a hash of the
/// name added if that could be too long or be the name of another of the `siblings`.
pub fn as_text(name: &OsStr, siblings: &[OsString]) -> String {
    if let Some(text) = name.to_str() {
        return text.to_owned();
    }
    let bytes = name.as_encoded_bytes();
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace('%', "%25"));
        for byte in chunk.invalid() {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    if text.len() > NAME_MAX || siblings.binary_search(&OsString::from(&text)).is_ok() {
        text.truncate(text.floor_char_boundary(KEPT_BYTES));
        let _ = write!(text, "~{}", blake3::hash(bytes).to_hex());
    }
    text
}

pub fn as_hex(name: &OsStr) -> String {
    name.as_encoded_bytes().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::os::unix::ffi::OsStringExt;

    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn different_names_stay_different_and_fit(
            names in btree_set(
                (vec(select(vec![&b"\xff"[..], b"%FF", b"%25", b"%", b"a"]), 1..4), select(vec![1, 28])),
                1..40,
            )
        ) {
            let names: BTreeSet<OsString> = (names.iter())
                .map(|(parts, times)| OsString::from_vec(parts.concat().repeat(*times)))
                .collect();
            let names = Vec::from_iter(names);
            let texts: BTreeSet<String> = names.iter().map(|name| as_text(name, &names)).collect();
            prop_assert_eq!(texts.len(), names.len());
            prop_assert!(texts.iter().all(|text| text.len() <= NAME_MAX));
        }
    }
}
