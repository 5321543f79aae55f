//! Stored records, as a crash or another program may have left them.
#![no_main]

use std::fmt::Debug;

use libfuzzer_sys::fuzz_target;
use pinfold_core::director::contracts::DirectorCommand;
use pinfold_core::director::record::Record;
use pinfold_core::driver::ledger::Ledger;
use pinfold_core::driver::timeline;
use pinfold_core::effect::Fd;
use pinfold_core::flight::Recording;
use pinfold_core::leg::{LegRecord, journal};
use pinfold_core::round::records::{Delivery, End, Job, KillRequest, Plan, Summary};
use pinfold_fuzz::assert_survives_storage;
use serde::Serialize;
use serde::de::DeserializeOwned;

fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(bytes: &[u8]) {
    serde_json::from_slice::<T>(bytes).iter().for_each(assert_survives_storage);
}

fn check_journal(bytes: &[u8]) {
    let parse = |bytes: &[u8]| journal::Reader::new(Fd::ROOT).parse(bytes).clone();
    let legs = parse(bytes);
    assert_survives_storage(&legs);
    let (head, tail) = bytes.split_at(bytes.len() / 2);
    let later = parse(&[bytes, b"\n", tail, b"\n", bytes].concat());
    for (label, facts) in parse(head).iter().chain(&legs) {
        let now = &later[label];
        assert!(facts.started.is_none() || facts.started == now.started, "a start was overruled");
        assert!(facts.ended.is_none() || facts.ended == now.ended, "an end was overruled");
        assert!(facts.closed.is_none() || facts == now, "a closed leg changed");
    }
}

fn check_timeline(bytes: &[u8]) {
    let entries = timeline::parse(bytes, &[]);
    assert!(entries.is_sorted_by(|a, b| a.n < b.n), "entries repeat, or are out of order");
    assert_eq!(timeline::parse(&timeline::encode(&entries), &[]), entries);
    assert_eq!(timeline::parse(bytes, &entries), entries, "an outbox doubled its entries");
}

/// A recording shows nothing that a terminal would obey.
fn check_recording(bytes: &[u8]) {
    let Ok(Recording { subject, lines }) = Recording::parse(bytes) else { return };
    let shown: Vec<String> = lines.iter().map(ToString::to_string).collect();
    assert!(!shown.concat().contains(char::is_control));
    let text: String = [subject.header()].iter().chain(&shown).map(|l| format!("{l}\n")).collect();
    assert_eq!(Recording::parse(text.as_bytes()).expect("it was just written").lines, lines);
}

fuzz_target!(|bytes: &[u8]| {
    check::<Job>(bytes);
    check::<Plan>(bytes);
    check::<Summary>(bytes);
    check::<End>(bytes);
    check::<KillRequest>(bytes);
    check::<Delivery>(bytes);
    check::<LegRecord>(bytes);
    check::<Ledger>(bytes);
    check::<Record>(bytes);
    check::<DirectorCommand>(bytes);
    check_journal(bytes);
    check_recording(bytes);
    check_timeline(bytes);
});
