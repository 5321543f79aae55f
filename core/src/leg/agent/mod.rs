//! Coding-agent CLIs as legs: how each is started, and what its frames say.
//!
//! All that is particular to a [`Cli`] is one `Dialect`, in a module of its own. A dialect turns
//! frames into [`Event`]s, and a [`Transcript`] folds those into the leg's [`Report`].

mod claude;
mod codex;
mod event;
mod gemini;
mod report;
mod transcript;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use event::{Conclusion, Event, MAX_FRAME_BYTES, Trouble};
pub use report::{Call, Failure, FailureClass, Report, Tokens};
pub use transcript::{LINGER, MAX_ANSWER_BYTES, Transcript};

use super::{ARTIFACTS_VARIABLE, LegSpec, SYSTEM_PROMPT_VARIABLE};
use crate::effect::{Launch, Program};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cli {
    Claude,
    Codex,
    Gemini,
}

struct Dialect {
    /// Of the program, and of its model spec.
    name: &'static str,
    npm_package: &'static str,
    presets: &'static [Preset],
    /// Options that would hide the frames or displace the instructions.
    reserved: &'static [&'static str],
    efforts: &'static [&'static str],
    effort_args: fn(&str) -> Vec<String>,
    /// The last arguments, which carry text for the model beside the brief.
    instruction_args: fn(&str) -> Vec<String>,
    /// Set unless the manifest sets them.
    variables: &'static [(&'static str, &'static str)],
    /// What the CLI tells its children about its session. A leg is no part of that session.
    session_variables: &'static [&'static str],
    /// Past this, the CLI would drop the rest of a brief without failing.
    max_brief_bytes: Option<usize>,
    mentions: Mentions,
    /// Keeps the CLI from taking settings, such as hooks and permissions, from its cwd.
    isolation: &'static [Preset],
    read: fn(&Value) -> Vec<Event>,
    class_of_exit: fn(i32) -> Option<FailureClass>,
    how_to_sign_in: &'static str,
}

/// Arguments that are passed unless a profile gives one of the options in `unless`.
struct Preset {
    args: &'static [&'static str],
    unless: &'static [&'static str],
}

impl Preset {
    fn args_beside(presets: &[Preset], own: &[String]) -> Vec<String> {
        let applies = |preset: &&Preset| !preset.unless.iter().any(|option| gives(own, option));
        presets.iter().filter(applies).flat_map(|preset| words(preset.args)).collect()
    }
}

/// How to keep a CLI from replacing `@path` in a brief with that file's contents.
enum Mentions {
    NeverExpanded,
    OffWithVariable(&'static str),
    OffWithBackslash,
}

impl Cli {
    pub const ALL: [Cli; 3] = [Cli::Claude, Cli::Codex, Cli::Gemini];

    fn dialect(self) -> &'static Dialect {
        match self {
            Cli::Claude => &claude::DIALECT,
            Cli::Codex => &codex::DIALECT,
            Cli::Gemini => &gemini::DIALECT,
        }
    }

    pub fn name(self) -> &'static str {
        self.dialect().name
    }

    pub fn npm_package(self) -> &'static str {
        self.dialect().npm_package
    }

    pub fn efforts(self) -> &'static [&'static str] {
        self.dialect().efforts
    }

    pub fn max_brief_bytes(self) -> Option<usize> {
        self.dialect().max_brief_bytes
    }

    /// The first option in a profile's `args` that only pinfold may give.
    pub fn reserved_option(self, args: &[String]) -> Option<&'static str> {
        self.dialect().reserved.iter().copied().find(|option| gives(args, option))
    }

    /// A CLI may refuse an option that is given twice, so ours give way to the profile's `own`.
    pub fn args(self, model: Option<&str>, effort: Option<&str>, own: &[String]) -> Vec<String> {
        let dialect = self.dialect();
        let is_given = |options: &[&str]| options.iter().any(|option| gives(own, option));
        let mut args = Preset::args_beside(dialect.presets, own);
        if let Some(model) = model.filter(|_| !is_given(&["--model", "-m"])) {
            args.extend(words(&["--model", model]));
        }
        if let Some(effort) = effort.filter(|_| !is_given(&["--effort"])) {
            args.extend((dialect.effort_args)(effort));
        }
        args.extend_from_slice(own);
        args
    }

    /// The scratch is spelled out, since a model that may not run a shell cannot read a variable.
    pub fn instruction_args(self, system_prompt: Option<&str>, scratch: &str) -> Vec<String> {
        let announcement = format!(
            "You are running unattended, so nobody can answer a question. Save the files that you \
             hand back in this directory, which exists and is also ${ARTIFACTS_VARIABLE}:\n{scratch}"
        );
        let parts: Vec<&str> = system_prompt.into_iter().chain([&*announcement]).collect();
        (self.dialect().instruction_args)(&parts.join("\n\n"))
    }

    /// Adds what cannot be known before the leg has a scratch.
    pub(super) fn prepare(self, launch: &mut Launch, spec: &LegSpec, scratch: &str) {
        let dialect = self.dialect();
        if let Program::Command { args, .. } = &mut launch.program {
            let system_prompt = spec.variables.get(SYSTEM_PROMPT_VARIABLE).map(String::as_str);
            args.extend(self.instruction_args(system_prompt, scratch));
        }
        launch.unset.extend(words(dialect.session_variables));
        for &(key, value) in dialect.variables {
            if !spec.env_keys.iter().any(|declared| declared == key) {
                launch.set.push((key.to_owned(), value.to_owned()));
            }
        }
    }

    /// What one line of standard output means. `None` if it is not a frame.
    pub fn events(self, line: &[u8]) -> Option<Vec<Event>> {
        let frame: Value = serde_json::from_slice(line).ok()?;
        frame["type"].is_string().then(|| (self.dialect().read)(&frame))
    }
}

impl LegSpec {
    /// Marks the cwd as a place that other agents have written, whose settings must not be obeyed.
    pub fn distrust_cwd(&mut self) {
        let isolation = self.cli.map_or(&[][..], |cli| cli.dialect().isolation);
        self.args.extend(Preset::args_beside(isolation, &self.args));
    }

    /// Marks the brief as holding a stranger's text, in which `@path` must not read a file.
    ///
    /// Gives the brief to store, which `brief_hash` then matches. It differs from `brief` only for
    /// a CLI whose expansion has no switch, and there each `@` is escaped.
    #[must_use]
    pub fn distrust_brief(&mut self, mut brief: String) -> String {
        match self.cli.map(|cli| &cli.dialect().mentions) {
            None | Some(Mentions::NeverExpanded) => {}
            Some(&Mentions::OffWithVariable(key)) => {
                self.variables.insert(key.to_owned(), "1".to_owned());
            }
            Some(Mentions::OffWithBackslash) => brief = brief.replace('@', "\\@"),
        }
        self.brief_hash = blake3::hash(brief.as_bytes()).to_string();
        brief
    }
}

/// Whether `option` is among `args`: alone, as `option=value` or, if it is short, as `-ovalue`.
fn gives(args: &[String], option: &str) -> bool {
    let mut rests = args.iter().filter_map(|arg| arg.strip_prefix(option));
    rests.any(|rest| rest.is_empty() || rest.starts_with('=') || option.len() == "-o".len())
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

#[cfg(test)]
mod tests;
