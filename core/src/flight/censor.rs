//! Decides what of an effect or a reply may be kept. Whatever is not named here is withheld.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Line, Subject, mask};
use crate::driver::Project;
use crate::effect::{Answer, Effect, Errno, Fd, Launch, Open, Program, Reply};
use crate::forge::local;
use crate::leg::{scratch, site};
use crate::role::Role;
use crate::round::records;

/// A reply, as far as it is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Told {
    Failed(Errno),
    /// All of a write went in.
    Wrote,
    Names(Vec<String>),
    /// Bytes that hold nothing to withhold.
    Text(String),
    /// Bytes of one of our records, with some of its text blanked.
    Masked(String),
    /// How many bytes there were.
    Withheld(u32),
    Ok(Answer),
}

impl Told {
    /// The reply to give in a replay of `effect`, with stand-ins for what was withheld.
    pub fn reply_to(&self, effect: &Effect) -> Reply {
        Ok(match (self, effect) {
            (Told::Failed(errno), _) => return Err(*errno),
            (Told::Ok(answer), _) => answer.clone(),
            (Told::Names(names), _) => Answer::Names(names.iter().map(Into::into).collect()),
            (Told::Text(text) | Told::Masked(text), _) => Answer::Bytes(text.clone().into()),
            (Told::Wrote, Effect::Write { data, .. }) => Answer::Number(data.len() as u64),
            (Told::Withheld(bytes), Effect::Read { max, .. }) => {
                Answer::Bytes(vec![b'x'; (*bytes as usize).min(*max)])
            }
            (Told::Wrote | Told::Withheld(_), _) => return Err(Errno::INVALID),
        })
    }
}

impl fmt::Display for Told {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_string(self).map_err(|_| fmt::Error)?;
        if json.is_ascii() && !json.contains('\x7f') {
            return f.write_str(&json);
        }
        // JSON leaves the controls above ASCII as they are, and a terminal would obey them.
        json.split_inclusive(char::is_control).try_for_each(|piece| {
            match piece.chars().next_back().filter(|last| last.is_control()) {
                Some(last) => write!(f, "{}\\u{:04x}", piece.trim_end_matches(last), last as u32),
                None => f.write_str(piece),
            }
        })
    }
}

type Blanker = fn(&[u8]) -> Option<String>;

/// What a descriptor that was opened by a trusted path leads to.
enum Opened {
    Dir(String),
    Record(mask::Json),
    /// Until its first read, which this parses and writes out again without its text.
    Parsed(Blanker),
}

/// What of an effect is needed to judge its reply.
enum Awaited {
    Open(Opened),
    Read(Fd),
    Write(usize),
}

/// Follows one protocol, and turns each effect and reply into a [`Line`].
pub struct Censor {
    subject: Subject,
    opened: BTreeMap<Fd, Opened>,
    awaited: BTreeMap<u64, Awaited>,
    asked: u64,
}

impl Censor {
    pub fn new(subject: Subject) -> Censor {
        Censor { subject, opened: BTreeMap::new(), awaited: BTreeMap::new(), asked: 0 }
    }

    /// Whether the protocol starts over with `effect`, so that a replay can do without all that
    /// has happened since it first did. Each look that a reaper takes at its run is like that.
    pub fn starts_over(&self, effect: &Effect) -> bool {
        matches!((&self.subject, effect),
            (Subject::Role(Role::Reaper { run_dir }), Effect::Open { path, how: Open::Dir, .. })
                if path == OsStr::new(run_dir) && self.opened.is_empty())
    }

    pub fn asked(&mut self, effect: &Effect) -> Line {
        let mut words = describe(effect);
        let awaited = match effect {
            Effect::Open { at, path, how } => self.classify(*at, path, *how).map(Awaited::Open),
            Effect::Read { fd, .. } => Some(Awaited::Read(*fd)),
            Effect::Write { fd, data } => {
                if let Some(Opened::Record(_)) = self.opened.get(fd) {
                    words = format!("{words} {}", mask::Json::default().mask_line(data));
                }
                Some(Awaited::Write(data.len()))
            }
            Effect::Close(fd) => self.opened.remove(fd).and(None),
            _ => None,
        };
        self.awaited.extend(awaited.map(|awaited| (self.asked, awaited)));
        self.asked += 1;
        Line::Asked(words)
    }

    /// Effects are numbered from 0, in the order in which they were asked for.
    pub fn answered(&mut self, number: u64, reply: &Reply) -> Line {
        let told = match (reply, self.awaited.remove(&number)) {
            (Err(errno), _) => Told::Failed(*errno),
            (Ok(Answer::Fd(fd)), Some(Awaited::Open(opened))) => {
                self.opened.insert(*fd, opened);
                Told::Ok(Answer::Fd(*fd))
            }
            (Ok(Answer::Number(n)), Some(Awaited::Write(all))) if *n == all as u64 => Told::Wrote,
            (Ok(Answer::Bytes(bytes)), Some(Awaited::Read(fd))) => self.read(fd, bytes),
            (Ok(answer), _) => without_contents(answer),
        };
        Line::Answered { back: self.asked - 1 - number, told }
    }

    fn read(&mut self, fd: Fd, bytes: &[u8]) -> Told {
        let is_driver = matches!(self.subject, Subject::Driver { .. });
        let kept = match self.opened.get_mut(&fd) {
            Some(Opened::Record(json)) => String::from_utf8(json.mask(bytes)).ok(),
            _ if bytes.is_empty() => Some(String::new()),
            Some(&mut Opened::Parsed(blank)) => self.opened.remove(&fd).and(blank(bytes)),
            _ if bytes == scratch::IGNORE_RULES || is_driver && is_object_ids(bytes) => {
                String::from_utf8(bytes.to_vec()).ok()
            }
            _ => None,
        };
        match kept {
            Some(text) if text.as_bytes() == bytes => Told::Text(text),
            Some(text) => Told::Masked(text),
            None => Told::Withheld(bytes.len() as u32),
        }
    }

    fn classify(&self, at: Fd, path: &OsStr, how: Open) -> Option<Opened> {
        let path = match (path.to_str()?, self.opened.get(&at)) {
            _ if how == Open::Untrusted => return None,
            (path, _) if path.starts_with('/') => path.to_owned(),
            (path, Some(Opened::Dir(dir))) => path!("{dir}/{path}"),
            _ => return None,
        };
        if how == Open::Dir {
            return Some(Opened::Dir(path));
        }
        let below = path.strip_prefix(self.subject.home()).and_then(|rest| rest.strip_prefix('/'));
        let parts: Vec<&str> = below.unwrap_or_default().split('/').map(published_name).collect();
        let is_record = match &self.subject {
            Subject::Driver { project, .. } if below.is_none() => {
                return blanker(project, &path).map(Opened::Parsed);
            }
            Subject::Driver { .. } => is_project_record(&parts),
            Subject::Role(_) | Subject::Keeper(_) => is_run_record(&parts),
        };
        is_record.then(|| Opened::Record(mask::Json::default()))
    }
}

/// For the files, written by people, that tell a driver what to do.
fn blanker(project: &Project, path: &str) -> Option<Blanker> {
    match path.rsplit_once('/')?.0 {
        _ if path == project.config_path() => Some(mask::settings),
        dir if dir.strip_suffix(local::FOLDER) == Some(&path!("{}/", project.root)) => {
            Some(local::blanked)
        }
        dir if dir.ends_with("/agents") => Some(mask::profile),
        _ => None,
    }
}

/// The name that a draft will be published under. Any other name is its own.
fn published_name(name: &str) -> &str {
    let draft = name.strip_prefix('.').and_then(|name| name.strip_suffix(".tmp"));
    draft.and_then(|draft| draft.rsplit_once('.')).map_or(name, |(name, _writer)| name)
}

fn is_run_record(path: &[&str]) -> bool {
    use records::{CLAIM, END, JOB, KILL, NOTICE, PLAN, SUMMARY};
    matches!(
        path,
        [JOB | PLAN | SUMMARY | KILL | END | NOTICE | CLAIM | site::JOURNAL] | [site::RECORDS, _]
    )
}

fn is_project_record(path: &[&str]) -> bool {
    match path {
        ["epoch.json"] | ["issues", _, "ledger.json" | "timeline.jsonl"] => true,
        ["issues", _, "runs" | "staging", _, in_run @ ..] => is_run_record(in_run),
        _ => false,
    }
}

/// Whether this is nothing but git's names for commits, each with its terminator.
fn is_object_ids(bytes: &[u8]) -> bool {
    bytes.split_inclusive(|byte| b"\n\0".contains(byte)).all(|line| {
        let id = line.strip_suffix(b"\n").or(line.strip_suffix(b"\0")).unwrap_or_default();
        matches!(id.len(), 40 | 64) && id.iter().all(u8::is_ascii_hexdigit)
    })
}

/// There is no catch-all here or in [`describe`], so a new effect cannot slip in unjudged.
fn without_contents(answer: &Answer) -> Told {
    match answer {
        Answer::Bytes(bytes) => Told::Withheld(bytes.len() as u32),
        Answer::Http(reply) => {
            Told::Withheld(reply.as_ref().map_or(0, |reply| reply.body.len() as u32))
        }
        Answer::Names(names) => {
            let text: Option<_> = names.iter().map(|name| Some(name.to_str()?.into())).collect();
            text.map_or_else(|| Told::Ok(answer.clone()), Told::Names)
        }
        Answer::Done
        | Answer::Time(_)
        | Answer::Ready { .. }
        | Answer::Number(_)
        | Answer::Flag(_)
        | Answer::Fd(_)
        | Answer::Pipe { .. }
        | Answer::Meta(_)
        | Answer::Pid(_)
        | Answer::Pids(_)
        | Answer::Realm(_)
        | Answer::Process(_)
        | Answer::Signals(_)
        | Answer::Metered(_)
        | Answer::Reaped(_) => Told::Ok(answer.clone()),
    }
}

/// An effect on one line, with no data, argument or value of a variable.
pub fn describe(effect: &Effect) -> String {
    match effect {
        Effect::Write { fd, data: _ } => format!("Write({fd:?})"),
        Effect::Http(request) => format!("Http({} {})", request.method, request.url),
        Effect::HasEnv { pid, entry: _ } => format!("HasEnv({pid:?})"),
        Effect::Fork(assignment) => format!("Fork({})", assignment.spec.label),
        Effect::Spawn(launch) => {
            let Launch { program, cwd, stdin, stdout, stderr, gate, .. } = &**launch;
            let program = match program {
                Program::Command { path, args } => format!("{path:?}, {} arguments", args.len()),
                Program::Role(role) => Subject::Role(role.clone()).to_string(),
            };
            let names: Vec<&String> = launch.set.iter().map(|(name, _)| name).collect();
            format!("Spawn({program}, in {cwd:?}, {names:?}, {:?})", [stdin, stdout, stderr, gate])
        }
        Effect::Now
        | Effect::Random
        | Effect::OpenGitCredential
        | Effect::Mint(_)
        | Effect::Revoke(_)
        | Effect::Wait { .. }
        | Effect::Open { .. }
        | Effect::Close(_)
        | Effect::Stat { .. }
        | Effect::Describe(_)
        | Effect::CanRun { .. }
        | Effect::Read { .. }
        | Effect::Copy { .. }
        | Effect::Flush(_)
        | Effect::Reserve { .. }
        | Effect::Sync(_)
        | Effect::List { .. }
        | Effect::MakeDir { .. }
        | Effect::Rename { .. }
        | Effect::Remove { .. }
        | Effect::AllowChanges(_)
        | Effect::Lock { .. }
        | Effect::Pipe
        | Effect::OwnPid
        | Effect::Realm
        | Effect::Supervise
        | Effect::TakeSignals(_)
        | Effect::Reap(_)
        | Effect::ListProcesses
        | Effect::ListFamily
        | Effect::Inspect(_)
        | Effect::Pin(_)
        | Effect::Signal { .. }
        | Effect::SignalGroup { .. } => format!("{effect:?}"),
    }
}
