//! What a simulation did, step by step, in words.
//!
//! A trace shows the sizes of files and never their bytes, apart from the lines of pinfold's own
//! journals. It shows no environment.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};

use pinfold_core::effect::{Answer, Effect, Pid, Reaped, Reply};
use serde::Serialize;
use serde::de::IgnoredAny;

use crate::fault::{When, Who};
use crate::step::{Pattern, Verb, subject};
use crate::world::{Object, Proc, World};

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub at_ms: u64,
    /// A process's name and pid, or `fault`, `operator` or `state`.
    pub who: String,
    pub text: String,
    /// False for the bookkeeping between the steps that tell the story.
    #[serde(skip)]
    pub is_notable: bool,
}

impl Entry {
    pub fn time(&self) -> String {
        format!("{}.{:03}s", self.at_ms / 1000, self.at_ms % 1000)
    }

    pub fn is_by_process(&self) -> bool {
        self.who.ends_with(']')
    }

    pub fn is_planned(&self) -> bool {
        [Trace::FAULT, Trace::OPERATOR].contains(&&*self.who)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>9}  {:<18} {}", self.time(), self.who, self.text)
    }
}

#[derive(Default)]
pub struct Trace {
    pub entries: Vec<Entry>,
    /// Every effect, by the name that a scenario would give it.
    pub steps: Vec<(Who, Pattern)>,
    /// The moment of each fault and command that happened, and how many steps came before it.
    pub strikes: Vec<(When, usize)>,
    /// Each label and record, with every value that it had and the entry that says so.
    pub states: BTreeMap<String, Vec<(usize, String)>>,
    /// How many entries came before each power loss.
    pub blackouts: Vec<usize>,
    digest: Digest,
}

impl Trace {
    pub const FAULT: &str = "fault";
    pub const OPERATOR: &str = "operator";
    pub const STATE: &str = "state";
    pub const ENDS: &str = "ends: ";
    const GONE: &str = "gone";

    /// BLAKE3 of every entry, effect and reply.
    pub fn digest(&self) -> String {
        self.digest.0.finalize().to_string()
    }

    /// The last thing that a process did.
    pub(crate) fn last_step(&self) -> Option<&str> {
        self.entries.iter().rfind(|entry| entry.is_by_process()).map(|entry| &*entry.text)
    }

    pub(crate) fn note(&mut self, world: &World, who: String, text: String) {
        self.push(Entry { at_ms: world.clock.elapsed_ms, who, text, is_notable: true });
    }

    /// Notes whichever of the workload's labels and records have changed.
    pub(crate) fn update(&mut self, world: &World, mut now: BTreeMap<String, String>) {
        for name in self.states.keys() {
            now.entry(name.clone()).or_insert_with(|| Trace::GONE.to_owned());
        }
        for (name, value) in now {
            let text = format!("{name}: {value}");
            let history = self.states.entry(name).or_default();
            if history.last().is_none_or(|last| last.1 != value) {
                history.push((self.entries.len(), value));
                self.note(world, Trace::STATE.to_owned(), text);
            }
        }
    }

    /// Call before the effect, while its descriptor still has a name. Gives [`describe`].
    pub(crate) fn begin(&mut self, world: &World, by: Proc, effect: &Effect) -> String {
        let name = Pattern::naming(Verb::of(effect), subject(world, by, effect));
        self.steps.push((world.processes[by].name.to_string().into(), name));
        describe(world, by, effect)
    }

    /// `step` is [`describe`] from before the effect, when its descriptor still had a name.
    pub(crate) fn effect(
        &mut self,
        world: &World,
        by: Proc,
        mut step: String,
        effect: &Effect,
        reply: &Reply,
    ) {
        (effect, reply).hash(&mut self.digest);
        let _ = match reply {
            Err(errno) => write!(step, ": {errno}"),
            Ok(Answer::Pid(pid)) => write!(step, ": pid {pid}"),
            Ok(Answer::Number(bytes)) if *effect != Effect::Random => {
                write!(step, ": {bytes} bytes")
            }
            Ok(Answer::Bytes(bytes)) => write!(step, ": {} bytes", bytes.len()),
            Ok(Answer::Names(names)) => write!(step, ": {} entries", names.len()),
            Ok(Answer::Flag(flag)) => write!(step, ": {flag}"),
            Ok(Answer::Signals(signals)) => write!(step, ": {signals:?}"),
            Ok(Answer::Reaped(Reaped::Child(pid, exit))) => write!(step, ": pid {pid}, {exit}"),
            Ok(_) => Ok(()),
        };
        let is_notable = Verb::of(effect).is_notable();
        self.push(Entry {
            at_ms: world.clock.elapsed_ms,
            who: who(world, by),
            text: step,
            is_notable,
        });
    }

    fn push(&mut self, entry: Entry) {
        (entry.at_ms, &entry.who, &entry.text).hash(&mut self.digest);
        self.entries.push(entry);
    }
}

pub fn who(world: &World, proc: Proc) -> String {
    let process = &world.processes[proc];
    format!("{} [{}]", process.name, process.id.pid)
}

/// Starts with the name by which a scenario would aim at the step.
pub fn describe(world: &World, by: Proc, effect: &Effect) -> String {
    let subject = subject(world, by, effect);
    let holder =
        |pid: Pid| world.processes.find(pid).map_or(format!("pid {pid}"), |proc| who(world, proc));
    let aside = match effect {
        Effect::Write { data, .. } if subject.ends_with(b".jsonl") => {
            let lines = String::from_utf8_lossy(data);
            let whole = lines.lines().map(str::to_owned);
            lines.lines().filter_map(outline).chain(whole).collect::<Vec<_>>().join(" ")
        }
        Effect::Inspect(pid) | Effect::Pin(pid) | Effect::HasEnv { pid, .. } => holder(*pid),
        Effect::SignalGroup { group, .. } => format!("to group {group}"),
        Effect::Signal { pinned, .. } => match world.object(by, *pinned) {
            Ok(Object::Pinned(target)) => format!("to {}", who(world, target)),
            _ => String::new(),
        },
        _ => String::new(),
    };
    let words = [Verb::of(effect).to_string(), subject.escape_ascii().to_string(), aside];
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Which facts a line of a run's journal holds, and of which leg.
fn outline(line: &str) -> Option<String> {
    let (label, facts): (String, BTreeMap<String, IgnoredAny>) = serde_json::from_str(line).ok()?;
    Some(format!("({label}: {})", facts.into_keys().collect::<Vec<_>>().join(", ")))
}

#[derive(Default)]
struct Digest(blake3::Hasher);

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the digest is read whole")
    }
}
