//! What became of a session, from its leg's record, its frames and the gateway's meter.

use super::frames;
use super::surface::{Surface, Verified};
use crate::gateway::{Metered, Refusal};
use crate::leg::agent::FailureClass;
use crate::leg::{LegRecord, LegStatus};
use crate::money::Money;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    TimedOut,
    /// The driver was stopped.
    CutShort,
    MalformedOutput(String),
    SandboxUnverified(String),
    /// It failed without a word from a model, or about one.
    ResumeLoss(String),
    TurnError(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The final message, which is only ever given beside the proof.
    pub answer: Result<(String, Verified), Fault>,
    /// Each model that the gateway saw answer.
    pub served_models: Vec<String>,
    /// As the gateway metered it, whatever became of the run.
    pub cost: Money,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

/// A session's run, once it has ended.
pub(super) struct Ran {
    pub record: LegRecord,
    pub stdout: Vec<u8>,
    pub was_aborted: bool,
}

impl Outcome {
    /// `ran` is absent if a stop came before the start.
    pub(super) fn new(surface: &Surface, ran: Option<&Ran>, metered: Metered) -> Outcome {
        Outcome {
            answer: ran.map_or(Err(Fault::CutShort), |ran| ran.answer(surface, &metered)),
            served_models: metered.served_models,
            cost: metered.cost,
            started_at: ran.and_then(|ran| ran.record.started_at),
            finished_at: ran.and_then(|ran| ran.record.finished_at),
        }
    }
}

impl Ran {
    /// A sign of drift outranks every other fault, since it alone switches the director off.
    fn answer(&self, surface: &Surface, metered: &Metered) -> Result<(String, Verified), Fault> {
        if let Some(refusal) = metered.refusals.iter().find(|&&refusal| is_drift(refusal)) {
            return Err(Fault::SandboxUnverified(format!("the gateway refused it: {refusal}")));
        }
        // A log with holes in it proves nothing, either way.
        let verified = match &self.record.log_error {
            Some(why) => Err(Fault::TurnError(why.clone())),
            None => surface.verify(&self.stdout),
        };
        match (self.record.status, verified) {
            (_, Err(drift @ Fault::SandboxUnverified(_))) => Err(drift),
            _ if self.was_aborted => Err(Fault::CutShort),
            (Some(LegStatus::TimedOut), _) => Err(Fault::TimedOut),
            (_, Err(lost @ Fault::TurnError(_))) => Err(lost),
            (_, Err(cut)) if frames::is_cut(&self.stdout) => Err(cut),
            (Some(LegStatus::Succeeded), verified) => {
                let missing = || Fault::MalformedOutput("it gave no final message".to_owned());
                Ok((frames::answer(&self.stdout).ok_or_else(missing)?, verified?))
            }
            _ => Err(self.failure(metered)),
        }
    }

    fn failure(&self, metered: &Metered) -> Fault {
        if let Some(refusal) = metered.refusals.last() {
            return Fault::TurnError(format!("the gateway refused it: {refusal}"));
        }
        let failure = self.record.report.as_ref().and_then(|report| report.failure.as_ref());
        // The CLI would say to log in, which no session does.
        if failure.is_some_and(|failure| failure.class == FailureClass::Authentication) {
            let why = "the provider refused the key; `key_env` under [director] names its variable";
            return Fault::TurnError(why.to_owned());
        }
        let why = failure.map(|failure| failure.message.clone()).or(self.record.reason.clone());
        let has_spoken = frames::read(&self.stdout).flatten().any(|it| it["type"] == "assistant");
        let fault = if has_spoken { Fault::TurnError } else { Fault::ResumeLoss };
        fault(why.unwrap_or_default())
    }
}

/// Whether a CLI that is as it was probed could not have earned it.
fn is_drift(refusal: Refusal) -> bool {
    match refusal {
        Refusal::CapabilityOffered | Refusal::ModelNotBound | Refusal::PathNotAllowed => true,
        Refusal::BudgetSpent | Refusal::TooLarge => false,
    }
}
