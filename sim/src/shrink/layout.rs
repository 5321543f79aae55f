//! Writes a scenario the way a person would: inline tables, and one line for each long item.

use toml::{Table, Value};

const WIDTH: usize = 100;
/// The keys that say what a table is.
const FIRST: [&str; 8] = ["workload", "sabotage", "name", "label", "what", "does", "whom", "by"];
const LAST: [&str; 7] = ["legs", "script", "operator", "faults", "when", "nth", "expect"];

pub fn tidy(document: &Value) -> String {
    let entries = document.as_table().into_iter().flat_map(in_order);
    let lines = entries.map(|(key, value)| match (format!("{key} = {}\n", inline(value)), value) {
        (line, Value::Array(items)) if line.len() > WIDTH => {
            let items: String =
                items.iter().map(|item| format!("    {},\n", inline(item))).collect();
            format!("{key} = [\n{items}]\n")
        }
        (line, _) => line,
    });
    lines.collect()
}

/// No character of `text` can end the comment.
pub fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(char::is_control, " "))
}

fn inline(value: &Value) -> String {
    match value {
        Value::Table(table) if !table.is_empty() => {
            let entries =
                in_order(table).map(|(key, value)| format!("{} = {}", quoted(key), inline(value)));
            format!("{{ {} }}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

fn quoted(key: &str) -> String {
    let is_bare =
        !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_bare { key.to_owned() } else { Value::from(key).to_string() }
}

fn in_order(table: &Table) -> impl Iterator<Item = (&String, &Value)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, value)| {
        let place = |keys: &[&str]| keys.iter().position(|known| known == key);
        (place(&LAST), place(&FIRST).unwrap_or(FIRST.len()), value.is_array())
    });
    entries.into_iter()
}
