//! The names of steps, such as `rename round.json`. Traces print them and scenarios aim at them.

use std::fmt;
use std::os::unix::ffi::OsStrExt;

use pinfold_core::effect::{Effect, Fd, Open, Program, Signal};
use pinfold_core::role::Role;
use serde::de::IntoDeserializer;
use serde::de::value::Error;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::world::{Object, Proc, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Chmod,
    Close,
    Copy,
    Create,
    Flush,
    Fork,
    Http,
    Inspect,
    List,
    Lock,
    Mint,
    Mkdir,
    Open,
    OpenUntrusted,
    Pin,
    Pipe,
    /// Asks for the time, a random number or its own identity.
    Query,
    Read,
    Reap,
    Remove,
    Rename,
    Revoke,
    Scan,
    Signal,
    Spawn,
    Stat,
    Supervise,
    Sync,
    TakeSignals,
    Wait,
    Write,
    // Calls to the forge, then to git.
    Prepare,
    ListIssues,
    GetIssue,
    Admit,
    GetCorrections,
    AddLabel,
    RemoveLabel,
    PostStatus,
    CloseIssue,
    OpenPull,
    GetPull,
    GetChecks,
    PostVerdict,
    MergePull,
    Fetch,
    CheckOut,
    Commit,
    Merge,
    Diff,
    Push,
    Discard,
    Measure,
    Lend,
    Patch,
    TakeBack,
}

impl Verb {
    pub fn of(effect: &Effect) -> Verb {
        match effect {
            _ if let Some(call) = Call::of(effect) => call.verb,
            Effect::Now | Effect::Random | Effect::OwnPid | Effect::Realm => Verb::Query,
            Effect::Wait { .. } => Verb::Wait,
            Effect::Open { how: Open::Create { .. }, .. } => Verb::Create,
            Effect::Open { how: Open::Untrusted, .. } => Verb::OpenUntrusted,
            Effect::Open { .. } => Verb::Open,
            Effect::Close(_) => Verb::Close,
            Effect::Stat { .. } | Effect::Describe(_) | Effect::CanRun { .. } => Verb::Stat,
            Effect::Read { .. } => Verb::Read,
            Effect::Write { .. } => Verb::Write,
            Effect::Copy { .. } => Verb::Copy,
            Effect::Flush(_) | Effect::Reserve { .. } => Verb::Flush,
            Effect::Sync(_) => Verb::Sync,
            Effect::List { .. } => Verb::List,
            Effect::MakeDir { .. } => Verb::Mkdir,
            Effect::Rename { .. } => Verb::Rename,
            Effect::Remove { .. } => Verb::Remove,
            Effect::AllowChanges(_) => Verb::Chmod,
            Effect::Lock { .. } => Verb::Lock,
            Effect::Pipe => Verb::Pipe,
            Effect::Http(_) => Verb::Http,
            Effect::OpenGitCredential => Verb::Open,
            Effect::Mint(_) => Verb::Mint,
            Effect::Revoke(_) => Verb::Revoke,
            Effect::Supervise => Verb::Supervise,
            Effect::TakeSignals(_) => Verb::TakeSignals,
            Effect::Spawn(_) => Verb::Spawn,
            Effect::Fork(_) => Verb::Fork,
            Effect::Reap(_) => Verb::Reap,
            Effect::ListProcesses | Effect::ListFamily => Verb::Scan,
            Effect::Inspect(_) | Effect::HasEnv { .. } => Verb::Inspect,
            Effect::Pin(_) => Verb::Pin,
            Effect::Signal { .. } | Effect::SignalGroup { .. } => Verb::Signal,
        }
    }
}

impl Verb {
    /// Whether such steps tell the story, as against the bookkeeping between them.
    pub fn is_notable(self) -> bool {
        use Verb::*;
        !matches!(
            self,
            Chmod
                | Close
                | Create
                | Flush
                | Inspect
                | List
                | ListIssues
                | Open
                | Pin
                | Pipe
                | Query
                | Read
                | Reap
                | Stat
                | Supervise
                | TakeSignals
                | Wait
        )
    }
}

/// Whether the world is the same if `by` dies just before `effect` as if it dies just after.
pub fn leaves_no_trace(world: &World, by: Proc, effect: &Effect) -> bool {
    use Verb::*;
    match effect {
        Effect::Open { how, .. } => {
            matches!(how, self::Open::Read | self::Open::Dir | self::Open::Untrusted)
        }
        Effect::Read { fd, .. } => world.inode(by, *fd).is_ok(),
        _ => matches!(
            Verb::of(effect),
            Close | Flush | Inspect | List | Pin | Pipe | Query | Scan | Stat | Wait
        ),
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What an effect is about: a file's last name, a program, a signal. Empty if nothing.
pub fn subject<'a>(world: &'a World, by: Proc, effect: &'a Effect) -> &'a [u8] {
    match effect {
        Effect::Open { path, .. }
        | Effect::Stat { path, .. }
        | Effect::CanRun { path }
        | Effect::MakeDir { path, .. }
        | Effect::Remove { path, .. }
        | Effect::Rename { to: path, .. } => last_name(path.as_bytes()),
        Effect::Close(fd)
        | Effect::Describe(fd)
        | Effect::Flush(fd)
        | Effect::Reserve { fd, .. }
        | Effect::Sync(fd)
        | Effect::AllowChanges(fd)
        | Effect::Read { fd, .. }
        | Effect::Write { fd, .. }
        | Effect::Lock { fd, .. }
        | Effect::Copy { from: fd, .. }
        | Effect::List { dir: fd, .. } => descriptor_name(world, by, *fd),
        Effect::Spawn(launch) => match &launch.program {
            Program::Command { path, .. } => last_name(path.as_bytes()),
            Program::Role(role) => role_name(role).as_bytes(),
        },
        Effect::Fork(assignment) => assignment.spec.label.as_str().as_bytes(),
        Effect::Signal { signal, .. } | Effect::SignalGroup { signal, .. } => match signal {
            Signal::Term => b"term",
            Signal::Kill => b"kill",
            Signal::Continue => b"continue",
            Signal::Interrupt => b"interrupt",
            Signal::Hangup => b"hangup",
            Signal::Child => b"child",
        },
        _ => b"",
    }
}

pub fn role_name(role: &Role) -> &'static str {
    match role {
        Role::Runner { .. } => "runner",
        Role::Reaper { .. } => "reaper",
    }
}

fn last_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

fn descriptor_name(world: &World, by: Proc, fd: Fd) -> &[u8] {
    match world.object(by, fd) {
        Ok(Object::Inode { ino, .. }) => &world.disk[ino].name,
        Ok(Object::PipeReader(_) | Object::PipeWriter(_)) => b"pipe",
        Ok(Object::Pinned(_)) => b"pidfd",
        Ok(Object::Signals) => b"signals",
        Ok(Object::Key(_)) => b"key",
        Ok(Object::Null) | Err(_) => b"",
    }
}

/// `VERB`, or `VERB SUBJECT`. The verb may be `*`, and the subject may hold one `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    verb: Option<Verb>,
    subject: Option<String>,
}

impl Pattern {
    pub const ANY: Pattern = Pattern { verb: None, subject: None };

    /// Ids and random numbers change with the code, so a `*` stands for the rest from the first.
    pub fn naming(verb: Verb, subject: &[u8]) -> Pattern {
        let is_id = |word: &str| {
            word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'T')
        };
        let text = String::from_utf8_lossy(subject);
        let words = text.split_inclusive(['.', '-']);
        let stable: String =
            words.take_while(|word| !is_id(word.trim_end_matches(['.', '-']))).collect();
        let subject = if stable == text { stable } else { stable + "*" };
        Pattern { verb: Some(verb), subject: Some(subject).filter(|subject| !subject.is_empty()) }
    }

    pub fn has_subject(&self) -> bool {
        self.subject.is_some()
    }

    pub fn verb(&self) -> Option<Verb> {
        self.verb
    }

    #[inline]
    pub fn matches<'a>(&self, verb: Verb, subject: impl FnOnce() -> &'a [u8]) -> bool {
        self.verb.is_none_or(|wanted| wanted == verb)
            && self.subject.as_ref().is_none_or(|wanted| {
                let subject = subject();
                match wanted.split_once('*') {
                    None => subject == wanted.as_bytes(),
                    Some((start, end)) => subject
                        .strip_prefix(start.as_bytes())
                        .is_some_and(|rest| rest.ends_with(end.as_bytes())),
                }
            })
    }
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Pattern, Error> {
        let (verb, subject) = first_word(&text);
        let verb =
            (verb != "*").then(|| Verb::deserialize(verb.into_deserializer())).transpose()?;
        Ok(Pattern { verb, subject: subject.map(str::to_owned) })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        let verb = pattern.verb.map_or("*".to_owned(), |verb| verb.to_string());
        pattern.subject.iter().fold(verb, |verb, subject| format!("{verb} {subject}"))
    }
}

/// The first word, and the rest if there is any.
pub fn first_word(text: &str) -> (&str, Option<&str>) {
    let text = text.trim();
    text.split_once(' ').map_or((text, None), |(word, rest)| (word, Some(rest.trim())))
}
