//! The round commands that ask core one thing and report the answer.

use std::path::Path;
use std::time::Duration;

use pinfold_core::Result;
use pinfold_core::effect::Io;
use pinfold_core::leg::LegSpec;
use pinfold_core::round::read::{self, Status};
use pinfold_core::round::records::Outcome;
use pinfold_core::round::{self, DEFAULT_KILL_GRACE, Options, Run, Waited, load, survey};
use serde::Serialize;

use super::args::{Retry, Start};
use super::report::{Format, Report, Verdict};
use super::show;
use crate::session::{self, with_run};

const RUNS_ON_A_SCREEN: usize = 25;

pub async fn check(io: &Io, manifest: &Path, format: Format) -> Result<Report> {
    #[derive(Serialize)]
    struct Checked {
        manifest: String,
        legs: Vec<LegSpec>,
    }
    let loaded = load::load(io, &session::caller()?, &session::absolute(manifest)?).await?;
    let legs = loaded.legs.into_iter().map(|leg| leg.spec).collect();
    Ok(format.report(&Checked { manifest: loaded.path, legs }, |checked| show::plan(&checked.legs)))
}

pub async fn start(io: &Io, start: &Start) -> Result<Run> {
    let (manifest, options) =
        (session::absolute(&start.manifest)?, start.pace.over(Options::default())?);
    round::submit(io, &session::home()?, &session::caller()?, &manifest, &options).await
}

pub async fn submit(io: &Io, args: &Start, format: Format) -> Result<Report> {
    accepted(io, start(io, args).await?, format).await
}

pub async fn restart(io: &Io, args: &Retry) -> Result<Run> {
    let (home, caller) = (session::home()?, session::caller()?);
    let adjust = |options| args.pace.over(options);
    with_run(io, &args.target.run, async |old| round::retry(io, &home, &caller, old, adjust).await)
        .await
}

pub async fn accepted(io: &Io, run: Run, format: Format) -> Result<Report> {
    let status = run.using(io, async |run| read::peek(io, run).await).await?;
    // The id alone, so that a script can keep it.
    Ok(format.report(&status, |status| vec![status.run_id.to_string()]))
}

pub async fn status(io: &Io, name: &str, format: Format) -> Result<Report> {
    with_run(io, name, async |run| {
        let status = read::status(io, run).await?;
        let mut legs = Vec::new();
        if format == Format::Text && !status.terminal {
            legs = read::progress(io, run, &run.plan(io).await?).await?;
        }
        let now = io.now().await.wall;
        Ok(format.report(&status, |status| show::status(status, &legs, now)))
    })
    .await
}

pub async fn output(io: &Io, name: &str, format: Format) -> Result<Report> {
    let output = with_run(io, name, async |run| read::output(io, run).await).await?;
    Ok(format.report(&output, |output| show::output(output, usize::MAX)))
}

pub async fn wait(
    io: &Io,
    name: &str,
    timeout: Option<Duration>,
    format: Format,
) -> Result<Report> {
    with_run(io, name, async |run| {
        let waited = round::wait(io, run, timeout, None).await?;
        let status = read::peek(io, run).await?;
        let verdict = if waited == Waited::Ended { verdict(&status) } else { Verdict::OutOfTime };
        Ok(format.report(&status, show::headline).with(verdict))
    })
    .await
}

pub async fn kill(io: &Io, name: &str, grace: Option<Duration>, format: Format) -> Result<Report> {
    with_run(io, name, async |run| {
        round::kill(io, run, grace.unwrap_or(DEFAULT_KILL_GRACE)).await?;
        Ok(format.report(&read::peek(io, run).await?, show::headline))
    })
    .await
}

pub async fn list(io: &Io, limit: Option<usize>, format: Format) -> Result<Report> {
    let limit = limit.unwrap_or(if format == Format::Text { RUNS_ON_A_SCREEN } else { usize::MAX });
    let listing = survey::list(io, &session::home()?, limit).await?;
    let now = io.now().await.wall;
    Ok(format.report(&listing, |listing| show::listing(listing, now)))
}

pub async fn reap(io: &Io, format: Format) -> Result<Report> {
    let reaping = survey::reap(io, &session::home()?).await?;
    let undelivered =
        |run: &Status| run.notice.as_ref().is_some_and(|notice| notice.error.is_some());
    let failed = !reaping.failed.is_empty() || reaping.reaped.iter().any(undelivered);
    let verdict = if failed { Verdict::Failure } else { Verdict::Success };
    Ok(format.report(&reaping, show::reaping).with(verdict))
}

pub fn verdict(status: &Status) -> Verdict {
    if status.outcome == Some(Outcome::Succeeded) { Verdict::Success } else { Verdict::Failure }
}
