//! The simulator with its choices read from the input, so that coverage steers faults and order.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pinfold_sim::choice::{Choices, Source};
use pinfold_sim::scenario::{Options, Scenario, WorkloadName};

/// Once it runs out, every answer is the uneventful one.
struct Tape(std::vec::IntoIter<u8>);

impl Source for Tape {
    fn below(&mut self, bound: u32) -> u32 {
        let width = (bound - 1).ilog2() as usize / 8 + 1;
        self.0.by_ref().take(width).fold(0, |number, byte| number << 8 | u32::from(byte)) % bound
    }
}

fuzz_target!(|bytes: &[u8]| {
    let Some((&first, bytes)) = bytes.split_first() else { return };
    let workloads = <WorkloadName as clap::ValueEnum>::value_variants();
    let mut choices = Choices::new(Tape(Vec::from(bytes).into_iter()));
    let scenario =
        Scenario::draw_from(workloads[usize::from(first) % workloads.len()], &mut choices);
    let text = scenario.to_toml();
    assert_eq!(Scenario::parse("drawn", &text).as_ref(), Ok(&scenario));
    if let Some(violation) = scenario.run_on(choices, Options::default()).violation {
        panic!("{violation}\n{text}");
    }
});
