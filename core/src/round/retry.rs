//! A new run of the legs that did not succeed, made from the old run's snapshots.

use std::time::Duration;

use super::load::{self, Caller, Loaded};
use super::records::{self, Plan};
use super::{Home, Options, Run, read, submit_loaded};
use crate::effect::Io;
use crate::leg::harvest::HarvestState;
use crate::leg::{LegRecord, LegStatus};
use crate::{Error, ErrorKind, Result};

/// `adjust` is given the old run's options. The old run is only read.
pub async fn retry(
    io: &Io,
    home: &Home,
    caller: &Caller,
    old: &Run,
    adjust: impl FnOnce(Options) -> Result<Options>,
) -> Result<Run> {
    let id = &old.job.run_id;
    caller.check_environment()?;
    // Another program may have ended the run while its legs are still at work.
    if !read::status(io, old).await?.terminal || old.complete(io).await?.is_none() {
        return Err(Error::new(ErrorKind::Conflict, format!("run {id} has not ended"))
            .hint(format!("`pinfold wait {id}` waits for it, and `pinfold kill {id}` ends it")));
    }
    let plan = old.plan(io).await?;
    let inherited = options_of(old, &plan);
    let options = adjust(inherited.clone())?;
    let mut legs = Vec::new();
    for spec in plan.legs {
        if !delivered(&read::leg_record(io, old, &spec.label).await?) {
            legs.push(load::stored::leg(io, old, spec).await?);
        }
    }
    if legs.is_empty() {
        let message = format!("there is nothing to retry: every leg of run {id} succeeded");
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    let source = load::stored::file(io, old, records::MANIFEST).await?;
    let loaded =
        Loaded { path: old.job.manifest.clone(), source, legs, retry_of: Some(id.clone()) };
    // A notifier's arguments may be relative to where it was first given.
    let kept_notifier = old.job.notifier.as_ref().filter(|_| options.notify == inherited.notify);
    let cwd = kept_notifier.map_or(&caller.cwd, |notifier| &notifier.cwd).clone();
    submit_loaded(io, home, &Caller { cwd, ..caller.clone() }, loaded, &options).await
}

fn delivered(leg: &LegRecord) -> bool {
    leg.status == Some(LegStatus::Succeeded) && leg.harvest_state != Some(HarvestState::Failed)
}

fn options_of(run: &Run, plan: &Plan) -> Options {
    let notifier = run.job.notifier.iter();
    Options {
        run_id: None,
        owner: None,
        env_file: None,
        max_concurrent: plan.max_concurrent,
        stagger: Duration::from_millis(plan.stagger_ms),
        notify: notifier
            .flat_map(|it| [&it.program].into_iter().chain(&it.args))
            .cloned()
            .collect(),
        caps: plan.caps,
        log_limit_bytes: plan.log_limit_bytes,
    }
}
