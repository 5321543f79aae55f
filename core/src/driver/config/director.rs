//! The `[director]` section.

use std::time::Duration;

use super::table::{Field, Section};
use super::{ExecutionRuntime, ForgeConfig, forge};
use crate::Result;
use crate::director::Dials;
use crate::director::contracts::RepoSlug;
use crate::driver::schedule::SchedulingModel;
use crate::driver::state::Phase;
use crate::gateway::Upstream;
use crate::money::Money;

pub(super) const KEYS: &[&str] = &[
    "execution_runtime",
    "enabled",
    "usd_ceiling",
    "boundary_usd",
    "turn_timeout",
    "worker_timeout",
    "plan_canary_repo",
    "implement_canary_repo",
    "review_canary_repo",
    "model_url",
    "key_env",
];

pub(super) fn runtime(section: &Section<'_>, model: SchedulingModel) -> Result<ExecutionRuntime> {
    let named = [
        ("stage_subprocess", ExecutionRuntime::StageSubprocess),
        ("fable_director", ExecutionRuntime::FableDirector),
    ];
    let chosen = section.read("execution_runtime", |field| match field.one_of(&named)? {
        ExecutionRuntime::FableDirector if model == SchedulingModel::PhaseRequeue => {
            let hint = "write `scheduling_model = \"issue_controller\"` under [pipeline]";
            Err(field.place.refuse("the director does not work with phase_requeue", hint))
        }
        runtime => Ok(runtime),
    })?;
    Ok(chosen.unwrap_or(ExecutionRuntime::StageSubprocess))
}

pub(super) fn dials(
    section: &Section<'_>,
    runtime: ExecutionRuntime,
    forge: &ForgeConfig,
) -> Result<Dials> {
    let own = forge.repo.clone().and_then(|name| RepoSlug::try_from(name).ok());
    let (mut armed, mut aimed_elsewhere) = (Vec::new(), Vec::new());
    for phase in [Phase::Plan, Phase::Implement, Phase::Review] {
        let names_us = |field: &Field<'_>| names(field, own.as_ref());
        match section.read(&format!("{phase}_canary_repo"), names_us)?.flatten() {
            Some(true) => armed.push(phase),
            Some(false) => aimed_elsewhere.push(phase),
            None => {}
        }
    }
    let dollars = |name, micros| {
        section.read(name, Field::dollars).map(|set| set.unwrap_or(Money { micros }))
    };
    let seconds = |name, usual, most| {
        let set = section.read(name, |field| field.whole(2..=most));
        set.map(|set| Duration::from_secs(set.unwrap_or(usual).into()))
    };
    let unnamed = || RepoSlug::try_from("local/checkout".to_owned()).expect("it has both parts");
    Ok(Dials {
        enabled: section.read("enabled", Field::flag)?.unwrap_or(true)
            && runtime == ExecutionRuntime::FableDirector,
        usd_ceiling: dollars("usd_ceiling", 25_000_000)?,
        boundary_usd: dollars("boundary_usd", 1_000_000)?,
        turn_timeout: seconds("turn_timeout", 180, 1800)?,
        worker_timeout: seconds("worker_timeout", 240, 900)?,
        upstream: Upstream {
            url: section.read("model_url", model_url)?,
            key_variable: section.read("key_env", forge::variable)?,
        },
        repo: own.unwrap_or_else(unnamed),
        armed,
        aimed_elsewhere,
    })
}

/// Whether a canary's dial names this repository. `None` if it is empty.
fn names(field: &Field<'_>, own: Option<&RepoSlug>) -> Result<Option<bool>> {
    let text = field.text()?.trim();
    if text.is_empty() {
        return Ok(None);
    }
    let named = RepoSlug::try_from(text.to_owned())
        .map_err(|why| field.place.refuse(why, "give just those two, or \"\" to disarm it"))?;
    let nameless = || {
        let hint = "give it one, as `repo = \"owner/name\"` under [forge]";
        field.place.refuse("this repository has no name to compare with", hint)
    };
    Ok(Some(*own.ok_or_else(nameless)? == named))
}

fn model_url(field: &Field<'_>) -> Result<String> {
    forge::address(field.text()?)
        .map_err(|hint| field.place.refuse("expected the address of Anthropic's API", hint))
}

#[cfg(test)]
mod tests {
    use super::super::Config;
    use super::*;

    fn parse(director: &str) -> Result<Dials> {
        let text = format!("[forge]\nrepo = 'Acme/widgets'\n[director]\n{director}");
        Config::parse("pinfold.toml", text.as_bytes()).map(|config| config.dials)
    }

    #[test]
    fn a_canary_is_armed_only_by_this_repositorys_name_under_a_running_director() {
        let canaries = "plan_canary_repo = ' acme/Widgets '\nreview_canary_repo = 'acme/other'";
        let covered = |more: &str| {
            let dials = parse(&format!("{canaries}\n{more}")).unwrap();
            Vec::from_iter(Phase::ALL.into_iter().filter(|&phase| dials.covers(phase)))
        };
        assert_eq!(covered("execution_runtime = 'fable_director'"), [Phase::Plan]);
        assert_eq!(covered("execution_runtime = 'fable_director'\nenabled = false"), []);
        assert_eq!(covered(""), []);
    }

    #[test]
    fn a_mistyped_dial_is_refused_by_name_and_a_pasted_secret_is_not_repeated() {
        for (key, value) in [
            ("plan_canary_repo", "'*'"),
            ("model_url", "'https://me:hunter2@example.com'"),
            ("key_env", "'sk-hunter2'"),
            ("usd_ceiling", "-1"),
        ] {
            let said = parse(&format!("{key} = {value}")).unwrap_err().to_string();
            assert!(said.contains(key) && !said.contains("hunter2"), "{said}");
        }
    }
}
