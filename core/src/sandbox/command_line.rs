//! How Claude Code is asked to hold nothing but its reach. None of this is trusted to work.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::Folders;

/// All that a session takes from pinfold's own environment.
pub const INHERITED: [&str; 3] = ["PATH", "LANG", "LC_ALL"];

const SWITCHES: [(&str, &str); 8] = [
    ("CLAUDE_AGENT_SDK_DISABLE_BUILTIN_AGENTS", "1"),
    // Otherwise `@/path` in a prompt reads that file, with no tool.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // By default it tries a refused key for three minutes.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
    ("DISABLE_AUTOUPDATER", "1"),
    ("DISABLE_ERROR_REPORTING", "1"),
    ("DISABLE_TELEMETRY", "1"),
];

/// Denied by name as well, in case `--tools` stops narrowing. The CLI advertises `Glob` and `Grep`
/// only once `Bash` is gone.
#[rustfmt::skip]
const KNOWN_TOOLS: [&str; 26] = [
    "Agent", "Bash", "CronCreate", "CronDelete", "CronList", "Edit", "EnterWorktree",
    "ExitWorktree", "Glob", "Grep", "ListAgents", "Monitor", "NotebookEdit", "Read",
    "ReportFindings", "ScheduleWakeup", "SendMessage", "Skill", "Task", "TaskStop", "TodoWrite",
    "ToolSearch", "WebFetch", "WebSearch", "Workflow", "Write",
];

/// What the agent may touch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// No tool at all, in an empty directory.
    Nothing,
    /// It may read this private copy of the worktree, with no shell.
    Read(String),
    /// It may also edit it.
    Edit(String),
}

impl Reach {
    /// Their names are the same in the init frame and in a request.
    pub fn tools(&self) -> &'static [&'static str] {
        match self {
            Reach::Nothing => &[],
            Reach::Read(_) => &["Glob", "Grep", "Read"],
            Reach::Edit(_) => &["Edit", "Glob", "Grep", "Read", "Write"],
        }
    }

    /// Both keep the file tools inside the cwd. An `--allowedTools` rule would let them out.
    pub fn permission_mode(&self) -> &'static str {
        match self {
            Reach::Nothing | Reach::Read(_) => "dontAsk",
            Reach::Edit(_) => "acceptEdits",
        }
    }

    pub(super) fn workdir<'a>(&'a self, folders: &'a Folders) -> &'a str {
        match self {
            Reach::Nothing => &folders.empty,
            Reach::Read(copy) | Reach::Edit(copy) => copy,
        }
    }
}

/// `plugins` are the built-in ones, which can only be switched off by name.
pub fn arguments(
    reach: &Reach,
    model: &str,
    system_prompt: &str,
    plugins: &BTreeSet<String>,
) -> Vec<String> {
    let tools = reach.tools();
    let denied = Vec::from_iter(KNOWN_TOOLS.into_iter().filter(|tool| !tools.contains(tool)));
    let off: Map<String, Value> = plugins.iter().map(|name| (name.clone(), false.into())).collect();
    // Either keeps hooks and CLAUDE.md out, but `--bare` has no tool that finds or lists files.
    let minimal = if tools.is_empty() { "--bare" } else { "--safe-mode" };
    let options: [&[&str]; 13] = [
        &["--print", "--verbose"],
        &["--input-format", "stream-json"],
        &["--output-format", "stream-json"],
        &[minimal],
        &["--tools", &tools.join(",")],
        &["--disallowedTools", &denied.join(",")],
        &["--permission-mode", reach.permission_mode()],
        &["--disable-slash-commands", "--strict-mcp-config"],
        &["--setting-sources", ""],
        &["--settings", &json!({"enabledPlugins": off}).to_string()],
        &["--no-session-persistence"],
        &["--model", model],
        &["--system-prompt", system_prompt],
    ];
    options.concat().into_iter().map(str::to_owned).collect()
}

pub fn variables(folders: &Folders) -> BTreeMap<String, String> {
    let config = path!("{}/.claude", folders.home);
    let places =
        [("HOME", &*folders.home), ("CLAUDE_CONFIG_DIR", &config), ("TMPDIR", &folders.temporary)];
    places.into_iter().chain(SWITCHES).map(|(key, value)| (key.into(), value.into())).collect()
}
