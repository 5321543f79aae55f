//! Agent profiles: YAML front matter, then a system prompt.

use super::field::Field;
use super::place::clip;
use super::program::check_exec_string;
use super::snapshot::Wanted;
use super::{Caller, Place, Placed, front_matter, path, text};
use crate::effect::{Fd, Io, Open};
use crate::leg::SYSTEM_PROMPT_VARIABLE;
use crate::{Error, Result};

pub const MAX_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 64;
/// With these, other tools have a model rewrite the briefs and share them out.
const PLANNER_KEYS: [&str; 7] =
    ["role", "pack", "orchestrator", "orchestrate", "planner", "plan", "workers"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub runs: Placed<Runs>,
    pub effort: Option<Placed<String>>,
    pub timeout_seconds: Option<u32>,
    /// The rest of `command`, then `args`.
    pub args: Vec<String>,
    pub system_prompt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Runs {
    Model(String),
    /// The first word of `command`: an absolute path, or a name to look up on `PATH`.
    Program(String),
}

/// Looks from `folder` upward, then in the user's settings.
pub async fn find(io: &Io, caller: &Caller, folder: &str, name: &str) -> Result<Profile> {
    let is_name = (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_name {
        return Err(Error::invalid(format!("`{}` is not a profile's name", clip(name))).hint(
            "give the NAME of .pinfold/agents/NAME.md, which has letters, digits, `_` and `-`",
        ));
    }
    let (in_project, in_config) =
        (format!(".pinfold/agents/{name}.md"), format!("agents/{name}.md"));
    let projects = path::upward(folder).into_iter().map(|root| (root, &in_project));
    for (root, file) in projects.chain(caller.config_dir.clone().map(|root| (root, &in_config))) {
        let path = path::join(&root, file);
        let wanted = Wanted { what: "profile", path: &path, max_bytes: MAX_BYTES };
        if let Some((meta, source)) = wanted.read_if_present(io).await? {
            if meta.other_owner.is_some() && meta.other_owner != other_owner(io, folder).await {
                return Err(Error::invalid(format!("the profile {path} belongs to another user"))
                    .hint("if you trust it, copy it to .pinfold/agents beside the manifest"));
            }
            return parse(&path, &source, &root);
        }
    }
    let personal = caller.config_dir.as_ref().map(|dir| path::join(dir, &in_config));
    Err(Error::invalid(format!("there is no profile named `{name}`")).hint(format!(
        "create {in_project} in {folder} or a folder above it{}",
        personal.map(|path| format!(", or {path}")).unwrap_or_default()
    )))
}

/// Anyone can plant a profile in a shared folder above the manifest, such as /tmp. Whoever owns the
/// manifest's own folder could change the manifest anyway.
async fn other_owner(io: &Io, folder: &str) -> Option<u32> {
    let dir = io.open(Fd::ROOT, folder, Open::Dir).await.ok()?;
    io.with(dir, io.describe(dir)).await.ok()?.other_owner
}

/// Reads the profile that was saved at `path` as `source`. A relative program starts at `root`.
pub fn parse(path: &str, source: &[u8], root: &str) -> Result<Profile> {
    let file = Place::file(path);
    let text = text::decode(&file, source)?.replace("\r\n", "\n");
    let (tree, body) = front_matter::parse(&file, &text, "profile", "`model:` or `command:`")?;
    let top = Field::root(&file, &tree);
    if let Some((key, field)) = top.entries()?.iter().find(|(key, _)| PLANNER_KEYS.contains(key)) {
        return Err(field.place.refuse(
            format!("unknown key: `{key}` configures a planner, and a round has none"),
            "remove it; each brief reaches its leg unchanged",
        ));
    }
    let section = top.section(&["model", "effort", "timeout", "args", "command"])?;

    let (runs, mut args) = match section.either(["model", "command"])? {
        [Some(model), _] => (model.place.holding(Runs::Model(model.text()?.into())), Vec::new()),
        [_, Some(command)] => program(command, root)?,
        [None, None] => {
            let hint = "add `model: SPEC`, or `command: [PROGRAM, ARGUMENT]`";
            return Err(section.place.refuse("the profile has no `model` or `command`", hint));
        }
    };
    args.extend(section.optional("args").map(words).transpose()?.unwrap_or_default());

    let prompt = body.trim();
    let entry_bytes = SYSTEM_PROMPT_VARIABLE.len() + "=".len() + prompt.len();
    let start = file.after(&text[..text.len() - body.trim_start().len()]);
    check_exec_string(entry_bytes, &start.member("system prompt", start.line()))?;
    Ok(Profile {
        runs,
        effort: section.optional("effort").map(Field::placed_text).transpose()?,
        timeout_seconds: section.timeout_seconds()?,
        args,
        system_prompt: (!prompt.is_empty()).then(|| prompt.to_owned()),
    })
}

fn program(command: &Field<'_>, root: &str) -> Result<(Placed<Runs>, Vec<String>)> {
    let mut words = words(command)?.into_iter();
    let Some(name) = words.next().filter(|name| !name.is_empty()) else {
        return Err(command.place.refuse("names no program", "write `[PROGRAM, ARGUMENT]`"));
    };
    let program = if name.contains('/') { path::join(root, &name) } else { name };
    Ok((command.place.holding(Runs::Program(program)), words.collect()))
}

fn words(field: &Field<'_>) -> Result<Vec<String>> {
    let word = |item: &Field<'_>| {
        let word = item.text()?;
        check_exec_string(word.len(), &item.place)?;
        Ok(word.to_owned())
    };
    field.items("no shell splits it: write `[WORD, WORD]`")?.iter().map(word).collect()
}
