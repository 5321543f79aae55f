//! What a driver would do first with each issue, worked out without writing anything.

use serde::Serialize;

use super::config::Config;
use super::ledger::Ledger;
use super::read::{IssueRow, Known};
use super::reconcile::{self, Reading};
use super::state::{Band, Phase, Stage, State};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Forecast {
    #[serde(flatten)]
    pub row: IssueRow,
    pub band: Band,
    pub would: Would,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Would {
    /// Once the phase has a permit, and any set-up or check that comes first has passed.
    Run(Phase),
    /// Look whether its checks have ended, its base has moved, or it can be merged.
    LookAgain,
    /// Its budget is spent.
    Escalate,
    WaitForPerson,
    /// It has been closed: remove its labels and its worktree.
    WindUp,
    /// Its ledger cannot be read.
    Skip,
}

/// `None` if the driver would leave the issue alone.
pub fn forecast(known: &Known, config: &Config, now: Timestamp) -> Option<Forecast> {
    let row = known.row(config);
    let would = match &known.ledger {
        Err(_) => Would::Skip,
        Ok(None) => in_state(row.state.filter(|state| !state.has_ended())?),
        Ok(Some(ledger)) => {
            let comments = known.issue.as_ref().map_or(0, |issue| issue.comments);
            with_ledger(ledger.clone(), &row, comments, config, now)?
        }
    };
    Some(Forecast { band: Band::of(&row.labels), row, would })
}

fn with_ledger(
    mut ledger: Ledger,
    row: &IssueRow,
    comments: u64,
    config: &Config,
    now: Timestamp,
) -> Option<Would> {
    let labels = Stage::among(&row.labels, &config.label_prefix);
    if ledger.intent.is_some_and(|to| labels.contains(&to)) {
        ledger.commit(now);
    }
    let state = match (ledger.state().has_ended(), row.open == Some(true), labels.last()) {
        (true, true, Some(label)) if ledger.wound_up || ledger.state() == State::Closed => {
            label.state()
        }
        (true, ..) | (_, false, _) => return (!ledger.wound_up).then_some(Would::WindUp),
        _ => match reconcile::read(ledger.stage, &ledger.owed, &labels) {
            Reading::Settled => ledger.next.as_ref().map_or(ledger.state(), |next| next.to),
            Reading::Moved(stage) => stage.state(),
            Reading::Unlabelled => State::HitlWait,
        },
    };
    let guidance = &ledger.guidance;
    let is_unread = comments > guidance.comments_seen;
    let would = in_state(match state {
        State::HitlWait | State::Escalated if is_unread || guidance.has_news() => State::HitlApply,
        State::Review | State::Parked if is_unread || !guidance.pending().is_empty() => {
            State::Ready
        }
        state => state,
    });
    let is_spent = config.budget.overrun(&ledger.spend).is_some();
    Some(if is_spent && matches!(would, Would::Run(_)) { Would::Escalate } else { would })
}

fn in_state(state: State) -> Would {
    match state.phase() {
        Some(phase) => Would::Run(phase),
        None if state == State::Parked => Would::LookAgain,
        None => Would::WaitForPerson,
    }
}
