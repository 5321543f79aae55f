//! What tokens cost.

use crate::money::Money;

/// One figure for each kind of token, in this order: input, output, read from the cache, written to
/// it for five minutes, and written to it for an hour.
pub(super) type ByKind = [u64; 5];

/// In thousandths of a dollar for a million tokens: the list prices that Claude Code 2.1.358 uses.
const PRICES: [(&str, ByKind); 8] = [
    ("claude-fable-5", [10_000, 50_000, 1_000, 12_500, 20_000]),
    ("claude-fable-5-2", [8_000, 40_000, 200, 10_000, 16_000]),
    ("claude-opus-5", [5_000, 25_000, 500, 6_250, 10_000]),
    ("claude-opus-5-5", [4_000, 20_000, 200, 5_000, 8_000]),
    ("claude-opus-5-6", [4_000, 20_000, 200, 5_000, 8_000]),
    ("claude-sonnet-5", [2_000, 10_000, 200, 2_500, 4_000]),
    ("claude-sonnet-5-5", [2_000, 10_000, 100, 2_500, 4_000]),
    ("claude-sonnet-5-6", [2_000, 10_000, 100, 2_500, 4_000]),
];

/// Rounded up. A model that is not listed pays the dearest price for each kind of token.
pub(super) fn cost(model: &str, tokens: ByKind) -> Money {
    let listed = PRICES.iter().find(|(id, _)| *id == model);
    let dearest = |kind: usize| PRICES.iter().fold(0, |most, (_, prices)| prices[kind].max(most));
    let prices = listed.map_or_else(|| std::array::from_fn(dearest), |(_, prices)| *prices);
    let nanos = tokens.into_iter().zip(prices).map(|(count, price)| count.saturating_mul(price));
    Money { micros: nanos.fold(0, u64::saturating_add).div_ceil(1000) }
}
