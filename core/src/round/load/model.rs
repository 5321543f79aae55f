//! Model specs that name an agent CLI: `CLI[/MODEL[-EFFORT]]`.

use super::place::clip;
use crate::leg::agent::Cli;
use crate::{Error, Result};

const MAX_MODEL_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AgentSpec<'a> {
    pub cli: Cli,
    pub model: Option<&'a str>,
    pub effort: Option<&'static str>,
}

impl<'a> AgentSpec<'a> {
    pub fn parse(spec: &'a str) -> Result<AgentSpec<'a>> {
        let (name, model) = spec.split_once('/').map_or((spec, None), |(a, b)| (a, Some(b)));
        let Some(cli) = Cli::ALL.into_iter().find(|cli| cli.name() == name) else {
            return Err(Error::invalid(format!("unknown model `{}`", clip(spec))).hint(
                "use `claude`, `codex` or `gemini`, with `/MODEL` if you wish, or `sh` for a script",
            ));
        };
        let Some(model) = model else { return Ok(AgentSpec { cli, model, effort: None }) };
        let is_name = model.len() <= MAX_MODEL_BYTES
            && model.starts_with(|c: char| c.is_ascii_alphanumeric())
            && model.chars().all(|c| c.is_ascii_graphic());
        if !is_name {
            return Err(Error::invalid(format!("`{}` is not a model's name", clip(model))).hint(
                format!("write `{name}/MODEL` with no spaces, or `{name}` for its default"),
            ));
        }
        match split_effort(model) {
            Some((model, effort)) => AgentSpec { cli, model: Some(model), effort: None }.at(effort),
            None => Ok(AgentSpec { cli, model: Some(model), effort: None }),
        }
    }

    pub fn at(self, effort: &str) -> Result<AgentSpec<'a>> {
        let (name, levels) = (self.cli.name(), self.cli.efforts());
        match (levels.iter().find(|level| level.eq_ignore_ascii_case(effort)), self.effort) {
            (None, _) if levels.is_empty() => Err(no_effort(name)),
            (None, _) => Err(Error::invalid(format!("`{name}` has no effort `{}`", clip(effort)))
                .hint(format!("its levels are {}", levels.join(", ")))),
            (Some(level), Some(first)) if *level != first => {
                Err(Error::invalid(format!("the model spec already asks for effort `{first}`"))
                    .hint("keep one of the two"))
            }
            (Some(level), _) => Ok(AgentSpec { effort: Some(level), ..self }),
        }
    }
}

pub(super) fn no_effort(model: &str) -> Error {
    Error::invalid(format!("`{model}` has no levels of effort"))
        .hint("remove it; a program's options go in `args`")
}

/// Another provider's `vendor/name` is never split, and `-codex-max` ends a model's own name.
fn split_effort(model: &str) -> Option<(&str, &str)> {
    let (name, suffix) = model.rsplit_once('-')?;
    let mut levels = Cli::ALL.iter().flat_map(|cli| cli.efforts());
    let is_effort = levels.any(|level| level.eq_ignore_ascii_case(suffix));
    (is_effort && !model.contains('/') && !model.ends_with("-codex-max")).then_some((name, suffix))
}
