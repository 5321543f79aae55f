//! The layout of the directory in which legs find their inputs and leave their results.

use super::Label;

pub const JOURNAL: &str = "journal.jsonl";
pub const BRIEFS: &str = "briefs";
pub const LOGS: &str = "logs";
pub const RECORDS: &str = "legs";
pub const ARTIFACTS: &str = "artifacts";
/// What pinfold's own background processes have to say.
pub const SUPERVISOR_LOG: &str = "pinfold.log";

pub const DIRS: [&str; 4] = [BRIEFS, LOGS, RECORDS, ARTIFACTS];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The brief, byte for byte.
pub fn brief(label: &Label) -> String {
    path!("{BRIEFS}/{label}.md")
}

/// A script as the shell needs it. Exists only if the brief was saved in another form.
pub fn cleaned_script(label: &Label) -> String {
    path!("{BRIEFS}/{label}.sh")
}

/// The declared environment. Exists only if there is one.
pub fn env(label: &Label) -> String {
    path!("{BRIEFS}/{label}.env")
}

/// Exists once the leg has written to that stream.
pub fn log(label: &Label, stream: Stream) -> String {
    match stream {
        Stream::Stdout => path!("{LOGS}/{label}.stdout"),
        Stream::Stderr => path!("{LOGS}/{label}.stderr"),
    }
}

pub fn record_name(label: &Label) -> String {
    path!("{label}.json")
}

pub fn record(label: &Label) -> String {
    path!("{RECORDS}/{}", record_name(label))
}
