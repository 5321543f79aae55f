//! Money, counted exactly.

use std::fmt;

use serde::{Deserialize, Serialize};

const MICROS_PER_DOLLAR: f64 = 1e6;

/// Whole millionths of a US dollar. It is stored and shown as dollars.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(into = "f64", try_from = "f64")]
pub struct Money {
    pub micros: u64,
}

impl Money {
    /// What is left, which is never less than nothing.
    pub fn less(self, spent: Money) -> Money {
        Money { micros: self.micros.saturating_sub(spent.micros) }
    }
}

impl TryFrom<f64> for Money {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Money, Self::Error> {
        // Up to here, every amount survives the trip through a float.
        if !(0.0..=1e9).contains(&dollars) {
            return Err("an amount of money is between 0 and a billion dollars");
        }
        Ok(Money { micros: (dollars * MICROS_PER_DOLLAR).round() as u64 })
    }
}

impl From<Money> for f64 {
    fn from(money: Money) -> f64 {
        money.micros as f64 / MICROS_PER_DOLLAR
    }
}

impl std::ops::AddAssign for Money {
    fn add_assign(&mut self, more: Money) {
        self.micros = self.micros.saturating_add(more.micros);
    }
}

impl std::iter::Sum for Money {
    fn sum<I: Iterator<Item = Money>>(amounts: I) -> Money {
        Money { micros: amounts.fold(0, |total, amount| total.saturating_add(amount.micros)) }
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = if (1..100_000).contains(&self.micros) { 4 } else { 2 };
        write!(f, "${:.places$}", f64::from(*self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_stored_as_dollars_and_read_back_exactly() {
        assert_eq!(serde_json::to_string(&Money { micros: 30_000 }).unwrap(), "0.03");
        for micros in (0..5_000).chain([999_999_999_999_999]) {
            let stored = serde_json::to_string(&Money { micros }).unwrap();
            assert_eq!(serde_json::from_str::<Money>(&stored).unwrap(), Money { micros });
        }
        assert!(serde_json::from_str::<Money>("-0.01").is_err());
    }
}
