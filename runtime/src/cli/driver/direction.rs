//! The words for what the director and its workers do. All of them are inert.

use pinfold_core::director::record::{Agreement, Dispatch, Observation, Spawn};
use pinfold_core::director::{Decline, Tidings};
use pinfold_core::driver::read::Direction;
use pinfold_core::driver::state::Phase;
use pinfold_core::forge::IssueNumber;

use crate::cli::show::{heading, span};
use crate::text::{self, clipped, inert, table, word};

const REMARK_WIDTH: usize = 160;

/// `None` for what is routine.
pub fn tell(tidings: &Tidings<'_>) -> Option<(Option<IssueNumber>, String)> {
    Some(match *tidings {
        Tidings::Attached => (None, "the director's sandbox is verified".to_owned()),
        Tidings::Detached(why) => (None, format!("the director is off: {}", text::error(why))),
        Tidings::Declined(Decline::SpendCeilingReached) => (
            None,
            "the director skips turns while all its usd_ceiling is spent or reserved".to_owned(),
        ),
        Tidings::Declined(_) => return None,
        Tidings::Observed(number, observation) => {
            let workers = observation.dispatches.iter();
            let workers = workers.map(|it| format!("; {} {}", it.request.worker_role, fate(it)));
            let (state, spend) = (observation.boundary.state, observation.spend());
            let (turn, workers) = (verdict(observation), String::from_iter(workers));
            (Some(number), format!("director at {state} ({spend}): {turn}{workers}"))
        }
        Tidings::Failed(number, why) => (Some(number), format!("director: {}", text::error(why))),
    })
}

pub fn mode(is_enabled: bool, armed: &[Phase]) -> String {
    let armed: Vec<String> = armed.iter().map(ToString::to_string).collect();
    match (is_enabled, armed.is_empty()) {
        (false, _) => "switched off".to_owned(),
        (true, true) => "observes only".to_owned(),
        (true, false) => format!("dispatches workers at {}", armed.join(", ")),
    }
}

pub fn verdict(observation: &Observation) -> String {
    match (&observation.failure, observation.command) {
        (Some((failure, detail)), _) if detail.is_empty() => word(failure),
        (Some((failure, detail)), _) => {
            clipped(&format!("{}: {detail}", word(failure)), REMARK_WIDTH)
        }
        (None, Some(command)) if observation.agreement == Agreement::Agreed => word(&command),
        (None, Some(command)) => format!("{}, unlike the driver", word(&command)),
        (None, None) if observation.turn.is_open => "running".to_owned(),
        (None, None) => "cut short".to_owned(),
    }
}

pub fn fate(Dispatch { spawn, receipt, verdict, .. }: &Dispatch) -> String {
    let Some(receipt) = receipt else {
        return if spawn.is_some() { "running" } else { "admitted, not started" }.to_owned();
    };
    let status = word(&receipt.status);
    match (receipt.reason_code, verdict) {
        (Some(reason), _) => format!("{status}: {}", word(&reason)),
        (None, Some((verdict, ground))) => {
            format!("{status}: {} ({})", word(verdict), word(ground))
        }
        (None, None) if receipt.output_contract_ok == Some(false) => {
            let is_patch = receipt.worker_role.entry().writes();
            format!(
                "{status}, but {}",
                if is_patch { "it changed nothing" } else { "not in the form asked for" }
            )
        }
        (None, None) => status,
    }
}

pub fn lines(number: IssueNumber, direction: &Direction) -> Vec<String> {
    let Direction { observations, error, .. } = direction;
    if observations.is_empty() {
        return error.iter().map(text::error).collect();
    }
    let mut rows = vec![heading(["RUN", "DIRECTOR", "TOOK", "COST", "SERVED BY", "OUTCOME"])];
    for observation in observations {
        let who = format!("turn at {}", observation.boundary.state);
        rows.push(row(Some(&observation.turn), who, verdict(observation)));
        rows.extend(observation.dispatches.iter().map(|dispatch| {
            let who = format!("  {}", dispatch.request.worker_role);
            row(dispatch.spawn.as_ref(), who, fate(dispatch))
        }));
    }
    let mut lines = [vec![String::new()], table(&rows)].concat();
    if observations.iter().flat_map(|it| &it.dispatches).any(|it| it.artifact.is_some()) {
        lines.push(format!("To read a worker's answer: pinfold timeline {number} --answer RUN"));
    }
    lines
}

fn row(spawn: Option<&Spawn>, who: String, outcome: String) -> [String; 6] {
    let Some(spawn) = spawn else {
        return ["-".to_owned(), who, String::new(), String::new(), String::new(), outcome];
    };
    let (took, served) =
        (span(spawn.started_at, spawn.finished_at), spawn.served_models.join(", "));
    [spawn.id.to_string(), who, took, cost(spawn), inert(&served), outcome]
}

pub fn cost(spawn: &Spawn) -> String {
    format!("{}{}", if spawn.is_metered { "" } else { "up to " }, spawn.usd)
}
