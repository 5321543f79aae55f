//! Blanks the text in our own records, and leaves their shape.

use serde_json::json;

use crate::driver::config::Config;
use crate::round::load::profile::{self, Profile, Runs};

const BLANK: u8 = b'x';

/// The members whose strings are names, paths, times, ids or words of a closed vocabulary. Every
/// other string is blanked.
#[rustfmt::skip]
fn is_kept(parent: &[u8], key: &[u8]) -> bool {
    matches!((parent, key), (b"skipped", b"reason") | (b"failure", b"class"))
        || matches!(key,
            b"agent" | b"approved" | b"artifacts" | b"at" | b"attempted_at" | b"band" | b"base" |
            b"boot" | b"brief_as" | b"checked" | b"cli" | b"commit" | b"config_dir" | b"cwd" |
            b"dialect" | b"enqueued_at" | b"env_keys" | b"event" | b"execution_runtime" |
            b"finished_at" | b"from" | b"harvest_state" | b"head" | b"how" | b"intent" | b"job" |
            b"kill_requested_at" | b"kind" | b"label" | b"label_prefix" | b"labels" | b"legs" |
            b"marked" | b"merge" | b"merge_method" | b"mode" | b"model" | b"noted_at" | b"outcome" |
            b"owed" | b"path" | b"pending_since" | b"plan" | b"program" | b"published" |
            b"queue_strategy" | b"ready_at" | b"recorded_by" | b"repo" | b"resets_at" | b"result" |
            b"retry_of" | b"root" | b"round_state" | b"run_dir" | b"run_id" | b"scheduling_model" |
            b"search_path" | b"setback" | b"site" | b"stage" | b"start" | b"started_at" | b"state" |
            b"state_dir" | b"status" | b"stopped_in" | b"submitted_at" | b"to" |
            b"unposted_verdict" | b"until" | b"url" | b"why")
}

/// Masks a stream of JSON that is cut anywhere. Each byte stays or becomes an `x`, so sizes hold.
#[derive(Default)]
pub(super) struct Json {
    /// The objects and arrays that are open.
    nest: Vec<Level>,
    string: Option<Text>,
    escaped: bool,
}

#[derive(Default)]
struct Level {
    is_object: bool,
    /// The latest key, if it is an object.
    key: Vec<u8>,
    in_value: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Text {
    Key,
    Kept,
    Blanked,
}

impl Json {
    const MAX_NESTING: usize = 32;
    const MAX_KEY_BYTES: usize = 64;

    pub fn mask(&mut self, bytes: &[u8]) -> Vec<u8> {
        bytes.iter().map(|&byte| if self.passes(byte) { byte } else { BLANK }).collect()
    }

    /// As one line of text.
    pub fn mask_line(&mut self, bytes: &[u8]) -> String {
        let masked = String::from_utf8_lossy(&self.mask(bytes)).into_owned();
        masked.lines().map(str::trim_start).collect::<String>().replace(char::is_control, "?")
    }

    fn passes(&mut self, byte: u8) -> bool {
        let Some(text) = self.string else { return self.passes_outside_strings(byte) };
        let escaped = std::mem::take(&mut self.escaped);
        match (byte, self.nest.last_mut()) {
            // The entry was torn, and the next begins.
            (b'\n', _) => *self = Json::default(),
            (b'"', _) if !escaped => self.string = None,
            (_, level) => {
                self.escaped = byte == b'\\' && !escaped;
                let Some(level) = level.filter(|_| text == Text::Key) else {
                    return text == Text::Kept;
                };
                let fits = level.key.len() < Json::MAX_KEY_BYTES;
                level.key.extend(fits.then_some(byte));
                return fits;
            }
        }
        true
    }

    fn passes_outside_strings(&mut self, byte: u8) -> bool {
        let has_room = self.nest.len() < Json::MAX_NESTING;
        match (byte, self.nest.last_mut()) {
            (b'{' | b'[', _) if has_room => {
                self.nest.push(Level { is_object: byte == b'{', ..Level::default() });
            }
            (b'}' | b']', _) => drop(self.nest.pop()),
            (b':' | b',', Some(level)) => level.in_value = byte == b':',
            (b'"', Some(level)) if level.is_object && !level.in_value => {
                level.key.clear();
                self.string = Some(Text::Key);
            }
            (b'"', _) => self.string = Some(if self.keeps() { Text::Kept } else { Text::Blanked }),
            // Numbers, and `true`, `false` and `null`.
            _ => return b" \n0123456789.+-aeflnrstu".contains(&byte),
        }
        true
    }

    fn keeps(&self) -> bool {
        let objects = self.nest.iter().rev().filter(|level| level.is_object);
        let mut keys = objects.map(|level| &level.key[..]);
        match keys.next() {
            Some(key) => is_kept(keys.next().unwrap_or_default(), key),
            // The label that starts a line of the journal.
            None => self.nest.len() == 1,
        }
    }
}

/// The same settings with no comments and no scripts, if `bytes` are a whole, valid file.
pub(super) fn settings(bytes: &[u8]) -> Option<String> {
    fn blank(key: &str, value: &mut toml::Value) {
        // Blanked, these would no longer parse.
        let is_name = key.ends_with("repo") || matches!(key, "key_env" | "model_url");
        match value {
            toml::Value::String(text) if !is_name && !is_kept(b"", key.as_bytes()) => {
                *text = "x".repeat(text.len());
            }
            toml::Value::Array(items) => items.iter_mut().for_each(|item| blank(key, item)),
            toml::Value::Table(table) => table.iter_mut().for_each(|(key, item)| blank(key, item)),
            _ => {}
        }
    }
    Config::parse("", bytes).ok()?;
    let mut table = toml::Value::Table(toml::from_slice(bytes).ok()?);
    blank("", &mut table);
    toml::to_string(&table).ok()
}

/// A profile that starts the same model or program, with its arguments and its prompt blanked.
pub(super) fn profile(bytes: &[u8]) -> Option<String> {
    let Profile { runs, effort, timeout_seconds, args, system_prompt } =
        profile::parse("", bytes, ".").ok()?;
    let args: Vec<String> = args.iter().map(|arg| "x".repeat(arg.len())).collect();
    let mut front = match runs.value {
        Runs::Model(model) => json!({"model": model, "args": args}),
        Runs::Program(program) => json!({"command": [program], "args": args}),
    };
    effort.into_iter().for_each(|effort| front["effort"] = effort.value.into());
    timeout_seconds.into_iter().for_each(|seconds| front["timeout"] = seconds.into());
    Some(format!("---\n{front}\n---\n{}", "x".repeat(system_prompt.map_or(0, |text| text.len()))))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::driver::ledger::{Ledger, Move, Setback};
    use crate::driver::state::{Band, Stage, State};
    use crate::durable;
    use crate::forge::hosted::{Dialect, MergeMethod, Remote};
    use crate::forge::{IssueNumber, Request};
    use crate::repo::{Conflict, Sha};
    use crate::time::Timestamp;

    fn masked<T: serde::Serialize + serde::de::DeserializeOwned>(record: &T) -> T {
        durable::parse(&Json::default().mask(&durable::encode_line(record))).unwrap()
    }

    #[test]
    fn a_forge_is_kept_whole() {
        let remote = Remote {
            dialect: Dialect::Gitea,
            url: "https://gitea.example.com".into(),
            repo: "owner/name".into(),
            base: "main".into(),
            merge_method: MergeMethod::Squash,
            checks_grace: Duration::ZERO,
            settle_time: Duration::ZERO,
        };
        assert_eq!(masked(&remote), remote);
    }

    #[test]
    fn a_ledger_loses_nothing_but_its_text() {
        let (now, sha) = (Timestamp::UNIX_EPOCH, Sha::try_from("a".repeat(40)).unwrap());
        let request = Request { title: "x".into(), body: "x".into() };
        let mut ledger = Ledger::new(IssueNumber(1), request, Stage::Review, Band::P1, now);
        ledger.advance(sha.clone(), "x", now);
        ledger.next =
            Some(Move { setback: Some(Setback::Conflict), ..Move::to(State::Ready, "x") });
        ledger.work.conflict = Some(Conflict { marked: sha.clone(), files: vec!["x".into()] });
        (ledger.work.pending_since, ledger.work.unposted_verdict) = (Some(now), Some((sha, true)));
        assert_eq!(masked(&ledger), ledger);
    }

    #[test]
    fn only_listed_members_keep_their_text_wherever_the_stream_is_cut() {
        let record = br#"["a",{"new":"s\"t","args":["k"],"report":{"answer":"to\\"},"cwd":"/w"}]
["b",{"reason":"torn
["c",{"skipped":[{"reason":"r"}],"reason":"r","n":-1.5,"ok":true}]"#;
        let masked = br#"["a",{"new":"xxxx","args":["x"],"report":{"answer":"xxxx"},"cwd":"/w"}]
["b",{"reason":"xxxx
["c",{"skipped":[{"reason":"r"}],"reason":"x","n":-1.5,"ok":true}]"#;
        for cut in 0..record.len() {
            let mut json = Json::default();
            let whole = [json.mask(&record[..cut]), json.mask(&record[cut..])].concat();
            assert_eq!(whole.escape_ascii().to_string(), masked.escape_ascii().to_string());
        }
    }
}
