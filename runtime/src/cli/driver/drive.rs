//! `pinfold drive`.

use std::collections::BTreeMap;

use pinfold_core::director::Decline;
use pinfold_core::driver::forecast::{Forecast, Would, forecast};
use pinfold_core::driver::state::{Phase, State};
use pinfold_core::driver::{self, Driven, Mode, Setting};
use pinfold_core::effect::Io;
use pinfold_core::flight::Subject;
use pinfold_core::{Error, Result};
use serde::Serialize;

use super::args::Drive;
use super::checkout;
use super::herald::Herald;
use super::issue::{self, Listing};
use crate::cli::report::{Format, Report, Verdict, say};
use crate::cli::show::heading;
use crate::os::Os;
use crate::text::{self, inert, table};
use crate::web;
use crate::workspace::Workspace;
use crate::workspace::desk::Desk;

#[derive(Serialize)]
struct Closing {
    #[serde(flatten)]
    driven: Driven,
    #[serde(flatten)]
    listing: Listing,
    /// The boundaries at which the director took no turn, by reason.
    director_declined: BTreeMap<Decline, u64>,
}

#[derive(Serialize)]
struct Rehearsal {
    dry_run: bool,
    issues: Vec<Forecast>,
    unreadable: Vec<Error>,
}

pub fn drive(mut os: Os, workspace: &Workspace, args: &Drive, format: Format) -> Result<Report> {
    let Workspace { caller, project, config, git } = workspace;
    caller.check_environment()?;
    checkout::check_git()?;
    checkout::check_root(&project.root)?;
    if workspace.remote().is_none() {
        checkout::check_base(&project.root, &config.forge.base)?;
    }
    if args.dry_run {
        return Ok(
            format.report(&os.run(async |io| rehearse(io, workspace).await)?, Rehearsal::lines)
        );
    }
    let mode = if args.until_idle { Mode::UntilIdle } else { Mode::Forever };
    if mode == Mode::Forever {
        let place = workspace.remote().map_or(&project.root, |remote| &remote.repo);
        say(&format!("Watching the issues of {}. Ctrl-C stops.", inert(place)));
    }
    let page = args.listen.as_ref().map(|at| web::Beside::start(at, args.token_file.as_deref()));
    let _page = page.transpose()?;
    let (audience, repo) = (&Herald::new(&project.state_dir), git);
    let subject = Subject::Driver {
        project: project.clone(),
        caller: caller.clone(),
        mode,
        program: git.program.clone(),
        base: config.forge.base.clone(),
        remote: workspace.remote().cloned().map(Box::new),
    };
    // On a machine of its own, so that its recording holds nothing else.
    let driven = os.run_as(Some(&subject), async |io| match &workspace.desk() {
        Desk::Local(forge) => {
            driver::drive(io, &Setting { project, caller, forge, repo, audience }, mode).await
        }
        Desk::Hosted(forge) => {
            let forge = &**forge;
            driver::drive(io, &Setting { project, caller, forge, repo, audience }, mode).await
        }
    })?;
    let went_well = driven.failing.is_empty() && driven.held_up.is_none();
    // The drive has happened, even if the forge is out of reach now.
    let mut listing = os
        .run(async |io| issue::list(io, workspace).await)
        .unwrap_or_else(|error| Listing { issues: Vec::new(), unreadable: vec![error] });
    if format == Format::Text {
        let heard_of = audience.heard_of.take();
        let is_live = |state: Option<State>| state.is_some_and(|state| !state.has_ended());
        listing.issues.retain(|row| is_live(row.state) || heard_of.contains(&row.number));
    }
    let verdict = if went_well { Verdict::Success } else { Verdict::Failure };
    let director_declined = audience.declined();
    Ok(format.report(&Closing { driven, listing, director_declined }, Closing::lines).with(verdict))
}

const NOTHING_TO_DO: &str =
    "No open issue has a pipeline label. `pinfold issue list` shows them all.";

impl Closing {
    fn lines(&self) -> Vec<String> {
        let Closing { driven, listing, .. } = self;
        let is_empty = listing.issues.is_empty() && listing.unreadable.is_empty();
        let mut lines = if is_empty { vec![NOTHING_TO_DO.to_owned()] } else { listing.lines() };
        lines.extend(driven.held_up.iter().map(|why| format!("Held up: {}", inert(why))));
        let stopped =
            |state| matches!(state, Some(State::HitlWait | State::Escalated | State::Parked));
        if listing.issues.iter().any(|row| stopped(row.state)) {
            lines.push("`pinfold issue show N` says how to go on.".to_owned());
        }
        lines
    }
}

async fn rehearse(io: &Io, workspace: &Workspace) -> Result<Rehearsal> {
    let Workspace { caller, project, config, .. } = workspace;
    driver::check_phases(io, caller, project, config).await?;
    let ((known, unreadable), now) = (workspace.survey(io).await?, io.now().await.wall);
    // An issue that is missing beside an unreadable file may be that file.
    let readable = known.iter().filter(|known| known.issue.is_some() || unreadable.is_empty());
    let issues = readable.filter_map(|known| forecast(known, config, now)).collect();
    Ok(Rehearsal { dry_run: true, issues, unreadable })
}

impl Rehearsal {
    fn lines(&self) -> Vec<String> {
        let mut rows = vec![heading(["ISSUE", "STATE", "BAND", "WOULD", "TITLE"])];
        rows.extend(self.issues.iter().map(|Forecast { row, band, would }| {
            let would = match would {
                Would::Run(Phase::Review) => "check and review it".to_owned(),
                Would::Run(phase) => format!("run {phase}"),
                Would::LookAgain => "see if it is merged, or can be".to_owned(),
                Would::Escalate => "stop: its budget is spent".to_owned(),
                Would::WaitForPerson => "wait for a person".to_owned(),
                Would::WindUp => "remove its labels and worktree".to_owned(),
                Would::Skip => "leave it alone".to_owned(),
            };
            [row.number.to_string(), issue::state(row), band.to_string(), would, issue::title(row)]
        }));
        let mut lines = if rows.len() == 1 { vec![NOTHING_TO_DO.to_owned()] } else { table(&rows) };
        let damaged = self.issues.iter().filter_map(|issue| issue.row.error.as_ref());
        lines.extend(damaged.chain(&self.unreadable).map(text::error));
        lines.push("This was a dry run: nothing was written.".to_owned());
        lines
    }
}
