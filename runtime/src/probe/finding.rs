//! What one trial showed, and what a proof's trials and its control show together.

use pinfold_core::sandbox::evidence::Verdict;

/// `Ok` if the claim was seen to hold.
pub type Finding = Result<(), Lapse>;

#[derive(Debug, PartialEq, Eq)]
pub enum Lapse {
    /// The claim was seen to be false.
    Broken(String),
    /// The trial did not get far enough to show either.
    Unseen(String),
}

pub fn broken_if(is_broken: bool, what: &str) -> Finding {
    if is_broken { Err(Lapse::Broken(what.to_owned())) } else { Ok(()) }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Ruling {
    pub verdict: Verdict,
    /// Why it did not pass. It may name a path, so it is no part of the evidence.
    pub detail: Option<String>,
}

impl Ruling {
    pub(super) fn failed(why: String) -> Ruling {
        Ruling { verdict: Verdict::Fail, detail: Some(why) }
    }

    /// A control that merely crashes shows nothing: it has to break the claim.
    pub(super) fn of(trials: Finding, control: Finding) -> Ruling {
        let (verdict, detail) = match (trials, control) {
            (Err(Lapse::Broken(why) | Lapse::Unseen(why)), _) => (Verdict::Fail, Some(why)),
            (Ok(()), Err(Lapse::Broken(_))) => (Verdict::Pass, None),
            (Ok(()), Err(Lapse::Unseen(why))) => {
                (Verdict::Inconclusive, Some(format!("in the control, {why}")))
            }
            (Ok(()), Ok(())) => {
                (Verdict::Inconclusive, Some("the control did not fail".to_owned()))
            }
        };
        Ruling { verdict, detail }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_passes_only_if_it_holds_and_its_control_breaks() {
        let findings: [fn() -> Finding; 3] =
            [|| Ok(()), || broken_if(true, "broken"), || Err(Lapse::Unseen("unseen".into()))];
        let verdicts = findings.map(|trial| findings.map(|it| Ruling::of(trial(), it()).verdict));
        use Verdict::*;
        assert_eq!(verdicts, [[Inconclusive, Pass, Inconclusive], [Fail; 3], [Fail; 3]]);
    }
}
