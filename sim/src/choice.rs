//! The one door through which chance enters a simulation.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// Answers every question that the simulator leaves open. 0 is always the uneventful answer.
pub trait Source {
    /// A number below `bound`, which is at least 2.
    fn below(&mut self, bound: u32) -> u32;
}

impl Source for ChaCha8Rng {
    /// Sampled here, so that no upgrade of a library changes what a seed means.
    fn below(&mut self, bound: u32) -> u32 {
        ((u64::from(self.next_u32()) * u64::from(bound)) >> 32) as u32
    }
}

struct Uneventful;

impl Source for Uneventful {
    fn below(&mut self, _bound: u32) -> u32 {
        0
    }
}

pub struct Choices(Box<dyn Source>);

impl Choices {
    pub fn new(source: impl Source + 'static) -> Choices {
        Choices(Box::new(source))
    }

    pub fn seeded(seed: u64) -> Choices {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&seed.to_le_bytes());
        Choices::new(ChaCha8Rng::from_seed(key))
    }

    pub fn uneventful() -> Choices {
        Choices::new(Uneventful)
    }

    pub fn choose(&mut self, bound: u32) -> u32 {
        if bound < 2 { 0 } else { self.0.below(bound) }
    }

    pub fn index(&mut self, len: usize) -> usize {
        self.choose(u32::try_from(len).unwrap_or(u32::MAX)) as usize
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.choose(times) == times - 1
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.index(options.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_reaches_every_answer_below_the_bound_and_no_other() {
        let mut choices = Choices::seeded(7);
        let mut counts = [0; 5];
        (0..5000).for_each(|_| counts[choices.index(5)] += 1);
        assert!(counts.iter().all(|count| (900..1100).contains(count)), "{counts:?}");
    }
}
