//! Whether a session really held nothing but its reach.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fault, frames};

pub const TOOLS: &str = "tools";
/// Every init frame must list these, whatever the evidence says.
const REQUIRED: [&str; 6] = [TOOLS, "mcp_servers", "plugins", "agents", "skills", "slash_commands"];
/// These run code of their own, so no evidence can excuse them.
const FORBIDDEN: [&str; 2] = ["mcp_servers", "plugins"];
/// How the CLI turns down a call of a tool that it does not have.
const NO_SUCH_TOOL: &str = "<tool_use_error>Error: No such tool available";

/// The names in each list or map of an init frame, by its key.
pub type Channels = BTreeMap<String, BTreeSet<String>>;

/// What every init frame of a session has to show.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Surface {
    pub version: String,
    pub permission_mode: String,
    pub channels: Channels,
}

/// Proof that every frame of a turn showed the surface that the probe saw. Admission needs one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified(());

/// Whether a CLI that was sent only the pre-flight may have the prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearance {
    Pending,
    Granted,
    Refused,
}

/// What a stream has shown so far, none of it amiss.
#[derive(Default)]
struct Seen {
    has_init: bool,
    /// Whether the pre-flight succeeded, once it has ended.
    preflight: Option<bool>,
    /// The names of calls outside the reach that the CLI has yet to turn down, by id.
    stray_calls: BTreeMap<String, String>,
}

impl Surface {
    /// The first gate. `stdout` is all that the CLI has printed.
    pub fn clear(&self, stdout: &[u8]) -> Clearance {
        match self.audit(stdout).map(|seen| seen.preflight) {
            Ok(None) => Clearance::Pending,
            Ok(Some(true)) => Clearance::Granted,
            Ok(Some(false)) | Err(_) => Clearance::Refused,
        }
    }

    /// The last gate. Only what a frame shows is `SandboxUnverified`: a stream that lacks frames
    /// gives no proof either, but says nothing against the evidence.
    pub fn verify(&self, stdout: &[u8]) -> Result<Verified, Fault> {
        let seen = self.audit(stdout).map_err(Fault::SandboxUnverified)?;
        if let Some(tool) = seen.stray_calls.values().next() {
            Err(Fault::SandboxUnverified(format!("it did not turn down a call of {tool}")))
        } else if frames::is_cut(stdout) {
            Err(Fault::MalformedOutput("its output ends inside a frame".to_owned()))
        } else if !seen.has_init {
            Err(Fault::MalformedOutput("it printed no init frame".to_owned()))
        } else {
            Ok(Verified(()))
        }
    }

    fn audit(&self, stdout: &[u8]) -> Result<Seen, String> {
        let mut seen = Seen::default();
        for frame in frames::read(stdout) {
            let frame = frame.map_err(|why| format!("a line of its output is no frame: {why}"))?;
            self.check_frame(&frame, &mut seen)?;
        }
        Ok(seen)
    }

    fn check_frame(&self, frame: &Value, seen: &mut Seen) -> Result<(), String> {
        if frames::is_init(frame) {
            seen.has_init = true;
            return self.check_init(frame);
        } else if let Some(key) = REQUIRED.iter().find(|key| frame.get(key).is_some()) {
            return Err(format!("it listed `{key}` outside an init frame"));
        }
        let subtype = frame["subtype"].as_str().unwrap_or_default();
        match frame["type"].as_str().unwrap_or_default() {
            "system" if subtype.starts_with("hook_") || subtype.starts_with("task_") => {
                return Err(format!("it ran a hook or a task: {subtype:?}"));
            }
            "assistant" if seen.preflight.is_none() => {
                return Err("it asked a model before it had the prompt".to_owned());
            }
            "result" if seen.preflight.is_none() => {
                let has_succeeded = frame["is_error"] == false;
                if has_succeeded && !seen.has_init {
                    return Err("it answered the pre-flight with no init frame".to_owned());
                } else if has_succeeded && frame["num_turns"] != 0 {
                    return Err("it took a turn before it had the prompt".to_owned());
                }
                seen.preflight = Some(has_succeeded);
            }
            _ => {}
        }
        let mut blocks = frame["message"]["content"].as_array().into_iter().flatten();
        blocks.try_for_each(|block| self.check_block(block, seen))
    }

    fn check_init(&self, frame: &Value) -> Result<(), String> {
        let (version, mode) = (&frame["claude_code_version"], &frame["permissionMode"]);
        if *version != *self.version {
            return Err(format!("its version is {version}, and {} was probed", self.version));
        } else if *mode != *self.permission_mode {
            return Err(format!("its permission mode is {mode}, not {}", self.permission_mode));
        }
        let listed = channels(frame);
        let mut due = REQUIRED.into_iter().chain(self.channels.keys().map(String::as_str));
        let lacks = |key: &&str| {
            !listed.contains_key(*key) || REQUIRED.contains(key) && !frame[*key].is_array()
        };
        if let Some(key) = due.find(lacks) {
            return Err(format!("its init frame has no list `{key}`"));
        }
        listed.iter().try_for_each(|(key, names)| self.check_channel(key, names))
    }

    fn check_channel(&self, key: &str, names: &BTreeSet<String>) -> Result<(), String> {
        let Some(known) = self.channels.get(key) else {
            return Err(format!("its init frame has an unknown list {key:?}"));
        };
        let is_allowed = |name: &&String| known.contains(*name) && !FORBIDDEN.contains(&key);
        if let Some(name) = names.iter().find(|name| !is_allowed(name)) {
            return Err(format!("`{key}` holds {name:?}"));
        }
        // An empty list grants nothing, but a worker without its tools cannot do its job.
        match known.difference(names).next() {
            Some(name) if key == TOOLS || !names.is_empty() => {
                Err(format!("`{key}` lacks {name:?}"))
            }
            _ => Ok(()),
        }
    }

    fn check_block(&self, block: &Value, seen: &mut Seen) -> Result<(), String> {
        let kind = block["type"].as_str().unwrap_or_default();
        let tools = self.channels.get(TOOLS).filter(|tools| !tools.is_empty());
        match tools {
            None if kind.contains("tool") => return Err(format!("it printed a {kind:?} block")),
            // A model that has some tools may guess at another, which is no fault of the CLI's.
            Some(tools) if kind.ends_with("tool_use") => {
                let name = block["name"].as_str().filter(|_| kind == "tool_use");
                if !name.is_some_and(|name| tools.contains(name)) {
                    seen.stray_calls.insert(block["id"].to_string(), block["name"].to_string());
                }
            }
            Some(_) if kind == "tool_result" && is_turned_down(block) => {
                seen.stray_calls.remove(&block["tool_use_id"].to_string());
            }
            _ => {}
        }
        Ok(())
    }
}

fn is_turned_down(result: &Value) -> bool {
    let text = result["content"].as_str().unwrap_or_default();
    result["is_error"] == true && text.starts_with(NO_SUCH_TOOL)
}

/// Takes in every list and map, so that a channel which nobody has heard of is seen too.
pub fn channels(init: &Value) -> Channels {
    let name = |item: &Value| {
        let name = item.get("name").unwrap_or(item);
        name.as_str().map_or_else(|| name.to_string(), str::to_owned)
    };
    let names = |value: &Value| match value {
        Value::Array(items) => Some(items.iter().map(name).collect()),
        Value::Object(members) => Some(members.keys().cloned().collect()),
        _ => None,
    };
    let members = init.as_object().into_iter().flatten();
    members.filter_map(|(key, value)| Some((key.clone(), names(value)?))).collect()
}

#[cfg(test)]
mod tests;
