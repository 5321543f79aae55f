//! `pinfold doctor`: every reason why `drive` would not work, at once. It writes nothing.

use console::style;
use pinfold_core::driver::config::{ExecutionRuntime, FILE_NAME, MergePolicy};
use pinfold_core::driver::state::Phase;
use pinfold_core::driver::{check_director, resolve_phase};
use pinfold_core::effect::Io;
use pinfold_core::forge::hosted::{Hosted, Remote};
use pinfold_core::{Error, Result};
use serde::Serialize;

use super::{checkout, direction};
use crate::cli::report::{Format, Report, Verdict};
use crate::session;
use crate::text::{count, inert, table};
use crate::workspace::desk::Desk;
use crate::workspace::{Workspace, find_project};

#[derive(Default, Serialize)]
struct Examination {
    problems: usize,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    ok: bool,
    /// What was found.
    message: String,
    fix: Option<String>,
}

impl Examination {
    /// Says whether it passed.
    fn note(&mut self, name: &str, found: Result<String>) -> bool {
        let ok = found.is_ok();
        let (message, fix) = found.map_or_else(|e| (e.message, e.detail.hint), |it| (it, None));
        self.problems += usize::from(!ok);
        self.checks.push(Check { name: name.to_owned(), ok, message, fix });
        ok
    }

    fn lines(&self) -> Vec<String> {
        let mut rows = Vec::new();
        for Check { name, ok, message, fix } in &self.checks {
            let mark = if *ok { style("ok").green() } else { style("problem").red() };
            rows.push([mark.to_string(), name.clone(), inert(message)]);
            let fix = fix.iter().map(|fix| format!("Fix: {}", inert(fix)));
            rows.extend(fix.map(|fix| [String::new(), String::new(), fix]));
        }
        let verdict = match self.problems {
            0 => "Ready for `pinfold drive`.".to_owned(),
            problems => format!("Found {}.", count(problems, "problem")),
        };
        [table(&rows), vec![verdict]].concat()
    }
}

pub fn doctor(format: Format) -> Result<Report> {
    let (caller, mut found) = (session::caller()?, Examination::default());
    let root = find_project(&caller).map(|project| project.root);
    let in_checkout = found.note("git", checkout::check_git())
        && found.note(
            "repository",
            root.map_or_else(
                |_| checkout::top(&caller.cwd),
                |root| checkout::check_root(&root).map(|()| root),
            ),
        );
    if let Err(error) = caller.check_environment() {
        found.note("environment", Err(error));
    }
    match Workspace::open() {
        Ok(workspace) => examine(&workspace, in_checkout, &mut found),
        Err(error) => drop(found.note("settings", Err(error))),
    }
    let verdict = if found.problems == 0 { Verdict::Success } else { Verdict::Failure };
    Ok(format.report(&found, Examination::lines).with(verdict))
}

fn examine(workspace: &Workspace, in_checkout: bool, found: &mut Examination) {
    let Workspace { project, config, .. } = workspace;
    found.note("settings", Ok(project.config_path()));
    let mut os = workspace.os().map_err(|error| found.note("token", Err(error)));
    let is_reachable = match (workspace.desk(), &mut os) {
        (Desk::Hosted(forge), Ok(os)) => {
            os.run(async |io| examine_forge(io, workspace, &forge, found).await)
        }
        (Desk::Hosted(_), Err(_)) => false,
        (Desk::Local(_), _) => {
            if in_checkout {
                let base = &config.forge.base;
                found
                    .note("base", checkout::check_base(&project.root, base).map(|()| base.clone()));
            }
            true
        }
    };
    os.unwrap_or_default().run(async |io| {
        examine_pipeline(io, workspace, found).await;
        if config.execution_runtime == ExecutionRuntime::FableDirector {
            let checked = check_director(io, &workspace.caller, project, config).await;
            let mut mode = direction::mode(config.dials.enabled, &config.dials.armed);
            for phase in &config.dials.aimed_elsewhere {
                mode += &format!("; {phase}_canary_repo is not {}", config.dials.repo);
            }
            found.note(
                "director",
                checked.map(|it| format!("{mode}; Claude Code {it} is verified")),
            );
        }
        if is_reachable {
            examine_issues(io, workspace, found).await;
        }
    });
}

/// Says whether its issues can be asked for.
async fn examine_forge(
    io: &Io,
    workspace: &Workspace,
    forge: &Hosted,
    found: &mut Examination,
) -> bool {
    let remote @ Remote { url, repo, base, .. } = forge.remote();
    let access = forge.check_access(io).await.map(|login| match login {
        Some(login) => format!("{login} has write access to {url}/{repo}"),
        None => format!("an app's, which can read {url}/{repo}"),
    });
    if !found.note("token", access) {
        return false;
    }
    let labels =
        forge.missing_labels(io, &workspace.labels()).await.map(|missing| match &*missing {
            [] => "all five exist".to_owned(),
            missing => format!("`pinfold drive` will create {}", missing.join(", ")),
        });
    found.note("labels", labels);
    let has_base = workspace.git.finds_base_at(io, &remote.git_url()).await.and_then(|is_there| {
        is_there.then(|| base.clone()).ok_or_else(|| {
            Error::invalid(format!("the base, `{base}`, is not a branch of {repo}"))
                .hint(format!("push it, or set `base` under [forge] in {FILE_NAME}"))
        })
    });
    found.note("base", has_base);
    true
}

async fn examine_pipeline(io: &Io, workspace: &Workspace, found: &mut Examination) {
    let Workspace { caller, project, config, .. } = workspace;
    let check = match (&config.check, config.merge) {
        (Some(check), _) => Ok(check.clone()),
        (None, MergePolicy::Manual) => Ok("none, so only the reviewer judges a change".to_owned()),
        (None, MergePolicy::Auto) if workspace.remote().is_some() => {
            Ok("none, so a change is merged only if the forge's own checks pass".to_owned())
        }
        (None, MergePolicy::Auto) => Err(Error::invalid("with no check, nothing is ever merged")
            .hint(format!("set `check` under [pipeline] in {FILE_NAME}"))),
    };
    found.note("check", check);
    for phase in Phase::ALL {
        let resolved = resolve_phase(io, caller, project, config, phase).await;
        let described =
            resolved.map(|it| format!("{} ({})", it.agent.unwrap_or(it.model), it.program));
        found.note(&phase.to_string(), described);
    }
}

async fn examine_issues(io: &Io, workspace: &Workspace, found: &mut Examination) {
    let project = &workspace.project;
    let (sound, damage) = match workspace.survey(io).await {
        Ok((known, unreadable)) => {
            let sound = known.len();
            let damaged = known.into_iter().filter_map(|known| known.ledger.err());
            (sound, unreadable.into_iter().chain(damaged).collect())
        }
        Err(error) => (0, vec![error]),
    };
    if damage.is_empty() {
        let sound = count(sound, "issue");
        found.note("issues", Ok(format!("{sound}; ledgers are kept in {}", project.state_dir)));
    }
    for error in damage {
        found.note("issues", Err(error));
    }
}
