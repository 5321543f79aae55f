//! From a model spec or a profile's name to the program that a leg runs.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::model::{AgentSpec, no_effort};
use super::place::clip;
use super::profile::{self, Profile, Runs};
use super::{Caller, Place, path};
use crate::effect::Io;
use crate::leg::agent::Cli;
use crate::leg::{BriefAs, Label, LegSpec, SYSTEM_PROMPT_VARIABLE};
use crate::{Error, Result};

/// Room for the longest path of a scratch, which is not known before the run has an id.
const SCRATCH_PATH_BYTES: usize = 4096;
/// Linux's `MAX_ARG_STRLEN`, which counts the closing NUL.
const MAX_EXEC_STRING_BYTES: usize = 128 << 10;
/// Half of what Linux allows with the usual stack limit. The rest is for what a leg inherits.
const MAX_EXEC_BYTES: usize = 1 << 20;

/// Who does a leg's work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    Model(String),
    Agent(String),
}

/// The part of a [`LegSpec`] that follows from a [`Choice`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation {
    pub model: String,
    pub agent: Option<String>,
    pub cli: Option<Cli>,
    pub program: String,
    pub args: Vec<String>,
    pub brief_as: BriefAs,
    pub variables: BTreeMap<String, String>,
    /// The profile's, if it has one.
    pub timeout_seconds: Option<u32>,
}

impl Invocation {
    fn new(model: &str, program: &str, brief_as: BriefAs) -> Invocation {
        Invocation {
            model: model.to_owned(),
            agent: None,
            cli: None,
            program: program.to_owned(),
            args: Vec::new(),
            brief_as,
            variables: BTreeMap::new(),
            timeout_seconds: None,
        }
    }

    /// A bash script often runs under a plainer shell without failing, and without working. The line
    /// is read as Linux reads it: an interpreter, then at most one argument.
    pub(super) async fn follow_shebang(&mut self, io: &Io, script: &[u8]) -> Result<()> {
        let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let Some(line) = first_line.strip_prefix(b"#!") else { return Ok(()) };
        let line = String::from_utf8_lossy(line);
        let (interpreter, argument) =
            line.trim().split_once([' ', '\t']).unwrap_or((line.trim(), ""));
        if !interpreter.starts_with('/') || !io.can_run(interpreter).await {
            return Err(Error::invalid(format!(
                "its interpreter, `{}`, cannot be run",
                clip(interpreter)
            ))
            .hint("correct its `#!` line, or remove that to use /bin/sh"));
        }
        self.program = interpreter.to_owned();
        self.args.splice(..0, Some(argument.trim().to_owned()).filter(|word| !word.is_empty()));
        Ok(())
    }

    /// A leg that declares no variables, and whose brief has yet to be hashed.
    pub fn into_spec(self, label: Label, cwd: String, timeout_seconds: u32) -> LegSpec {
        let Invocation { model, agent, cli, program, args, brief_as, variables, .. } = self;
        let (brief_hash, env_keys) = (String::new(), Vec::new());
        LegSpec {
            label,
            cwd,
            model,
            agent,
            cli,
            program,
            args,
            brief_as,
            brief_hash,
            timeout_seconds,
            env_keys,
            variables,
            confinement: None,
        }
    }

    /// Refuses now what `exec` would refuse later. `env` is what the leg declares.
    pub fn check_size(&self, env: &BTreeMap<String, String>) -> Result<()> {
        let entries = env.iter().chain(&self.variables).map(|(k, v)| k.len() + "=".len() + v.len());
        let strings = entries.chain(self.args.iter().map(String::len));
        // Each string also costs its NUL and a pointer.
        if strings.map(|bytes| bytes + 1 + size_of::<u64>()).sum::<usize>() <= MAX_EXEC_BYTES {
            return Ok(());
        }
        let limit = MAX_EXEC_BYTES >> 20;
        Err(Error::invalid(format!("its arguments and variables add up to more than {limit} MiB"))
            .hint("put long text in a file, and pass its path"))
    }

    /// Refuses a brief that would arrive cut short.
    pub fn check_brief(&self, brief: &[u8]) -> Result<()> {
        match self.cli.and_then(Cli::max_brief_bytes).filter(|&limit| brief.len() > limit) {
            None => Ok(()),
            Some(limit) => Err(Error::invalid(format!(
                "`{}` reads only {} MiB of a brief",
                self.model,
                limit >> 20
            ))
            .hint("put the bulk in a file in the leg's cwd, and name it in the brief")),
        }
    }
}

/// Resolves choices, reading each profile and looking for each program once.
///
/// An error that no profile is to blame for has no place: see [`Place::blame`].
pub struct Resolver<'a> {
    io: &'a Io,
    caller: &'a Caller,
    folder: &'a str,
    profiles: BTreeMap<String, Rc<Profile>>,
    /// By name and declared `PATH`.
    programs: BTreeMap<(String, Option<String>), String>,
}

impl<'a> Resolver<'a> {
    /// Profiles are looked for from `folder` upward, so it must be one that the user trusts.
    pub fn new(io: &'a Io, caller: &'a Caller, folder: &'a str) -> Resolver<'a> {
        Resolver { io, caller, folder, profiles: BTreeMap::new(), programs: BTreeMap::new() }
    }

    /// `env` is what the leg declares.
    pub async fn resolve(
        &mut self,
        choice: &Choice,
        env: &BTreeMap<String, String>,
    ) -> Result<Invocation> {
        let declared_path = env.get("PATH");
        match choice {
            Choice::Model(spec) => self.model(spec, None, declared_path).await,
            Choice::Agent(name) => self.agent(name, declared_path).await,
        }
    }

    async fn agent(&mut self, name: &str, declared_path: Option<&String>) -> Result<Invocation> {
        let profile = self.profile(name).await?;
        let mut invocation = match &profile.runs.value {
            Runs::Model(spec) => self.model(spec, Some(&profile), declared_path).await,
            Runs::Program(program) => self.command(program, declared_path).await,
        }
        .map_err(|error| profile.runs.place.blame(error))?;
        if invocation.cli.is_none() {
            if let Some(effort) = &profile.effort {
                return Err(effort.place.blame(no_effort(&invocation.model)));
            }
            invocation.args.extend_from_slice(&profile.args);
        }
        invocation.agent = Some(name.to_owned());
        invocation.timeout_seconds = profile.timeout_seconds;
        if let Some(prompt) = &profile.system_prompt {
            invocation.variables.insert(SYSTEM_PROMPT_VARIABLE.to_owned(), prompt.clone());
        }
        Ok(invocation)
    }

    async fn model(
        &mut self,
        spec: &str,
        profile: Option<&Profile>,
        declared_path: Option<&String>,
    ) -> Result<Invocation> {
        if spec == "sh" {
            return Ok(Invocation::new(spec, "/bin/sh", BriefAs::Script));
        }
        let mut parsed = AgentSpec::parse(spec)?;
        let cli = parsed.cli;
        if let Some(profile) = profile {
            check_fit(profile, cli)?;
            if let Some(effort) = &profile.effort {
                parsed = parsed.at(&effort.value).map_err(|error| effort.place.blame(error))?;
            }
        }
        let install = format!("install it with `npm install -g {}`", cli.npm_package());
        let found = self.command(cli.name(), declared_path).await.map_err(|e| e.hint(install))?;
        let args = cli.args(parsed.model, parsed.effort, profile.map_or(&[], |own| &own.args));
        Ok(Invocation { model: spec.to_owned(), cli: Some(cli), args, ..found })
    }

    async fn profile(&mut self, name: &str) -> Result<Rc<Profile>> {
        if !self.profiles.contains_key(name) {
            let profile = profile::find(self.io, self.caller, self.folder, name).await?;
            self.profiles.insert(name.to_owned(), Rc::new(profile));
        }
        Ok(Rc::clone(&self.profiles[name]))
    }

    async fn command(&mut self, name: &str, declared_path: Option<&String>) -> Result<Invocation> {
        let declared_path = declared_path.filter(|_| !name.contains('/'));
        let lookup = (name.to_owned(), declared_path.cloned());
        if !self.programs.contains_key(&lookup) {
            let found = match declared_path {
                // A relative entry would name a place in the leg's cwd, which is not trusted.
                Some(list) => {
                    search(self.io, list.split(':').filter(|dir| dir.starts_with('/')), name).await
                }
                None => find_program(self.io, self.caller, name).await,
            };
            let program = found.ok_or_else(|| missing(name, declared_path.is_some()))?;
            self.programs.insert(lookup.clone(), program);
        }
        Ok(Invocation::new("command", &self.programs[&lookup], BriefAs::Stdin))
    }
}

/// Refuses a profile that would keep `cli` from getting its instructions or giving its frames.
fn check_fit(profile: &Profile, cli: Cli) -> Result<()> {
    if let Some(option) = cli.reserved_option(&profile.args) {
        return Err(Error::invalid(format!("`args` has `{option}`, which is pinfold's to give"))
            .hint("remove it; a system prompt goes after the front matter"));
    }
    let args =
        cli.instruction_args(profile.system_prompt.as_deref(), &"/".repeat(SCRATCH_PATH_BYTES));
    if args.iter().any(|arg| arg.len() >= MAX_EXEC_STRING_BYTES) {
        return Err(Error::invalid(format!("the system prompt is too long for `{}`", cli.name()))
            .hint("move some of it into the brief"));
    }
    Ok(())
}

fn missing(name: &str, leg_declares_path: bool) -> Error {
    if name.contains('/') {
        return Error::invalid(format!("{name} is not an executable file"))
            .hint("correct the path, or `chmod +x` the file");
    }
    let list = if leg_declares_path { "the PATH in the leg's `env`" } else { "PATH" };
    let hint = if name.contains(' ') {
        "give each word as its own item of the list"
    } else {
        "install it, or give its absolute path"
    };
    Error::invalid(format!("the program `{}` is not on {list}", clip(name))).hint(hint)
}

/// The absolute path of the program that `name` means to the caller, found as a shell would.
pub async fn find_program(io: &Io, caller: &Caller, name: &str) -> Option<String> {
    if name.contains('/') {
        return search(io, [&caller.cwd], name).await;
    }
    let entries = caller.search_path.split(':').filter(|_| !caller.search_path.is_empty());
    search(io, entries.map(|dir| path::join(&caller.cwd, dir)), name).await
}

async fn search(
    io: &Io,
    dirs: impl IntoIterator<Item = impl AsRef<str>>,
    name: &str,
) -> Option<String> {
    for dir in dirs {
        let candidate = path::join(dir.as_ref(), name);
        if io.can_run(&candidate).await {
            return Some(candidate);
        }
    }
    None
}

/// Refuses now an argument or a `NAME=value` that `exec` would refuse later.
pub(super) fn check_exec_string(bytes: usize, place: &Place) -> Result<()> {
    if bytes < MAX_EXEC_STRING_BYTES {
        return Ok(());
    }
    let limit = MAX_EXEC_STRING_BYTES >> 10;
    Err(place.refuse(
        format!("too long to pass to a program: {bytes} bytes, and it must be under {limit} KiB"),
        "put the text in a file, and pass its path",
    ))
}
