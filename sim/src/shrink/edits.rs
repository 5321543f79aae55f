//! Small changes to a TOML document, wherever they fit.

use toml::Value;

use super::with;

/// They say who, which a reader wants to know even where the run does not need it.
const KEPT_KEYS: [&str; 2] = ["by", "whom"];

/// Every document with one thing less or one number rounder, the largest cuts first.
pub fn smaller(document: &Value) -> Vec<Value> {
    rewritten(document, &|value| match value {
        Value::Table(table) => {
            let keys = table.keys().filter(|key| !KEPT_KEYS.contains(&key.as_str()));
            keys.map(|key| with(value, key, None)).collect()
        }
        Value::Array(items) => {
            let without = |index: usize| [&items[..index], &items[index + 1..]].concat().into();
            (0..items.len()).map(without).collect()
        }
        &Value::Integer(number) => {
            let powers = std::iter::successors(Some(1_i64), |power| power.checked_mul(10));
            let round = powers.take(6).flat_map(|power| [power, 2 * power, 5 * power]);
            [0].into_iter().chain(round).filter(|&round| round < number).map(Value::from).collect()
        }
        _ => Vec::new(),
    })
}

/// Every document that comes of replacing one value, at any depth, by one that `edit` offers.
pub fn rewritten(value: &Value, edit: &impl Fn(&Value) -> Vec<Value>) -> Vec<Value> {
    let mut results = edit(value);
    for (key, inner) in value.as_table().into_iter().flatten() {
        results.extend(rewritten(inner, edit).into_iter().map(|new| with(value, key, Some(new))));
    }
    for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
        results.extend(rewritten(inner, edit).into_iter().map(|new| {
            let mut array = value.clone();
            array[index] = new;
            array
        }));
    }
    results
}
