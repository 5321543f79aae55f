//! Waiting for a run on a client's behalf.

use std::time::Duration;

use pinfold_core::Result;
use pinfold_core::effect::Io;
use pinfold_core::round::{self, Run, Waited, read};
use pinfold_core::time::Instant;
use serde_json::Value;

use super::Client;
use super::tools::data;
use crate::cli::show;

/// How soon a change in the legs, or the client's leaving, is noticed. The end is seen at once.
const LOOK_PERIOD: Duration = Duration::from_millis(250);
/// Clients that restart their timeout at each report need one even when nothing has changed.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// The run's status, with `timed_out` if it had not ended when the wait did.
pub async fn watch(io: &Io, run: &Run, timeout: Duration, client: &Client) -> Result<Value> {
    let plan = run.plan(io).await?;
    let began = io.now().await.instant;
    let (mut now, deadline) = (began, began + timeout);
    let mut reported = (String::new(), Instant(0));
    let timed_out = loop {
        let pause = LOOK_PERIOD.min(deadline.since(now));
        if round::wait(io, run, Some(pause), None).await? == Waited::Ended {
            break false;
        }
        now = io.now().await.instant;
        if now >= deadline || !client.is_waiting() {
            break true;
        }
        let tally = show::tally(read::progress(io, run, &plan).await?.iter().map(show::leg_state));
        if tally != reported.0 || now.since(reported.1) >= HEARTBEAT {
            client.report(now.since(began).as_secs_f64(), &tally);
            reported = (tally, now);
        }
    };
    let mut status = data(&read::peek(io, run).await?);
    status["timed_out"] = timed_out.into();
    Ok(status)
}
