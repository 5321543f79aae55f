//! Keeps a result small enough for a model's context.

use std::collections::BTreeSet;

use serde_json::Value;

/// Of an envelope, as JSON.
const RESULT_BYTES: usize = 48 << 10;
/// Leaves room for the envelope.
const DATA_BYTES: usize = RESULT_BYTES - 256;
const MOST_ITEMS: usize = 1024;
/// No id, label or ordinary path is ever cut.
const SHORTEST_CUT_BYTES: usize = 256;
const TEXT_BYTES_PER_ITEM: usize = 40;
/// A leg or a run is worth this many file names.
const RECORDS_PER_ITEM: usize = 8;

/// What `make` gives for the largest of `size`, its half, its quarter... whose result fits.
pub fn largest(mut size: usize, make: impl Fn(usize) -> Value) -> Value {
    loop {
        let made = make(size);
        if size == 0 || made.to_string().len() <= DATA_BYTES {
            return made;
        }
        size /= 2;
    }
}

/// Cuts long lists and texts until the envelope fits, and names their fields in `truncated`.
pub fn fit(envelope: Value) -> Value {
    if envelope.to_string().len() <= RESULT_BYTES {
        return envelope;
    }
    largest(MOST_ITEMS, |items| {
        let mut fields = BTreeSet::new();
        let mut short = shorten(&envelope, "", items, &mut fields);
        if short["data"].is_object() {
            short["data"]["truncated"] = fields.into_iter().collect();
        }
        short
    })
}

fn shorten<'a>(
    value: &'a Value,
    field: &'a str,
    items: usize,
    cut: &mut BTreeSet<&'a str>,
) -> Value {
    match value {
        Value::String(text) => {
            let end = text.floor_char_boundary(SHORTEST_CUT_BYTES.max(items * TEXT_BYTES_PER_ITEM));
            cut.extend((end < text.len()).then_some(field));
            text[..end].into()
        }
        Value::Array(list) => {
            let most = match field {
                // The labels, by which the rest can be asked for. A round has few.
                "legs" => list.len(),
                "leg_records" | "runs" => items * RECORDS_PER_ITEM,
                _ => items,
            };
            cut.extend((most < list.len()).then_some(field));
            list.iter().take(most).map(|item| shorten(item, field, items, cut)).collect()
        }
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key, shorten(member, key, items, cut))).collect()
        }
        scalar => scalar.clone(),
    }
}
