//! What a finished job means. An issue advances only on an answer that has been checked.

use std::time::Duration;

use super::answer::{self, Decision, Review, Triage};
use super::dispatch;
use super::ledger::{Move, Pause, Running, Setback};
use super::prompt;
use super::state::{Job, Phase, Stage, State};
use super::timeline::{Event, JobResult};
use super::turn::Turn;
use crate::Result;
use crate::durable;
use crate::effect::{Errno, Fd};
use crate::error::Context;
use crate::forge::{Forge, text};
use crate::leg::agent::{Failure, FailureClass, Tokens};
use crate::leg::site::{self, Stream};
use crate::leg::{LegRecord, LegStatus};
use crate::mark::Mark;
use crate::money::Money;
use crate::quote::clip;
use crate::repo::{Commit, Repo};
use crate::time::Timestamp;

const LOG_TAIL_BYTES: usize = 16 << 10;
const SUMMARY_BYTES: usize = 2000;
const LONGEST_PAUSE: Duration = Duration::from_secs(1800);

/// What a job came to, or why it was no answer.
type Verdict = std::result::Result<String, String>;

/// A finished job and what it left.
struct Finished<'a> {
    running: &'a Running,
    run_dir: &'a str,
    record: &'a LegRecord,
}

/// For an agent that names no cost, or was stopped before it could: a large model's list price, so
/// that budgets hold for it too.
fn estimate(tokens: Tokens) -> Money {
    let input =
        tokens.input.saturating_add(tokens.cache_write).saturating_add(tokens.cache_read / 10);
    Money { micros: input.saturating_mul(5).saturating_add(tokens.output.saturating_mul(25)) }
}

/// How the summary of a check, and that of a review, begins if the change did not pass.
const RED: &str = "red: ";
const REJECTED: &str = "changes requested: ";

pub(super) fn is_objection(job: Job, summary: &str) -> bool {
    match job {
        Job::Check => summary.starts_with(RED),
        Job::Agent(Phase::Review) => summary.starts_with(REJECTED),
        _ => false,
    }
}

impl<F: Forge, R: Repo> Turn<'_, F, R> {
    /// `ended` is the job's record and whether the driver stopped it, or `None` if it never started.
    pub(super) async fn judge(
        &mut self,
        running: &Running,
        run_dir: &str,
        ended: Option<(LegRecord, bool)>,
    ) -> Result<()> {
        let (job, run_id) = (running.job, running.run_id.clone());
        let now = self.io.now().await.wall;
        let report = ended.as_ref().and_then(|(record, _)| record.report.as_ref());
        let usd = report
            .and_then(|report| report.cost.or(report.tokens.map(estimate)))
            .unwrap_or_default();
        let failure = report.and_then(|report| report.failure.as_ref());
        let limit = failure.filter(|failure| failure.class != FailureClass::Other);
        let orphaned = ended.as_ref().and_then(|(record, _)| record.orphaned);
        // The entry goes in now, so that it comes before whatever follows from it.
        let place = self.book.outbox.len();
        self.book.note(
            now,
            Event::Finished {
                job,
                run_id: run_id.clone(),
                result: JobResult::CutShort,
                summary: String::new(),
                usd,
                orphaned,
            },
        );
        let (result, summary) = match (&ended, limit) {
            (None, _) => (JobResult::CutShort, "it never started".to_owned()),
            (Some((record, _)), _)
                if record.harvest_detail.as_ref().is_some_and(|detail| detail.may_still_run) =>
            {
                let reason = format!(
                    "a process of its {job} job could not be ended, and may still be writing"
                );
                self.book.guidance.known_at_stop = running.corrections;
                self.book.next = Some(Move::to(State::HitlWait, &reason));
                (JobResult::Failed, reason)
            }
            (Some((record, true)), _)
                if matches!(record.status, Some(LegStatus::Cancelled | LegStatus::Killed)) =>
            {
                self.io.mark(Mark::JobCutShort);
                (JobResult::CutShort, "the driver stopped while it ran".to_owned())
            }
            (Some(_), Some(limit)) => (JobResult::Limited, self.pause(limit, now)),
            (Some((record, _)), None) => self.weigh(&Finished { running, run_dir, record }).await?,
        };
        let spend = &mut self.book.spend;
        spend.charge(usd, now);
        let ran = ended.is_some_and(|(record, _)| record.started_at.is_some());
        if matches!(job, Job::Agent(_)) && ran && result != JobResult::Limited {
            (spend.agent_runs, spend.pause) = (spend.agent_runs + 1, None);
        }
        let summary = clip(&summary, SUMMARY_BYTES).into_owned();
        self.book.outbox[place].event =
            Event::Finished { job, run_id, result, summary, usd, orphaned };
        Ok(())
    }

    /// A limit holds for every issue, and is not this one's fault.
    fn pause(&mut self, limit: &Failure, now: Timestamp) -> String {
        self.io.mark(Mark::UsageLimited);
        let times_running =
            self.book.spend.pause.as_ref().map_or(0, |pause| pause.times_running) + 1;
        let reason = format!("{}; {}", clip(&limit.message, 500), limit.fix);
        self.book.spend.pause = Some(Pause {
            until: pause_end(limit.resets_at, self.config.limit_pause, times_running, now),
            reason: reason.clone(),
            needs_person: (limit.class != FailureClass::RateLimit).then_some(self.life.epoch),
            times_running,
        });
        reason
    }

    async fn weigh(&mut self, finished: &Finished<'_>) -> Result<(JobResult, String)> {
        let (running, record) = (finished.running, finished.record);
        let succeeded = record.status == Some(LegStatus::Succeeded);
        let reason = record.reason.clone().unwrap_or_default();
        let is_red = record.started_at.is_some()
            && matches!(record.status, Some(LegStatus::Failed | LegStatus::TimedOut));
        let verdict = match running.job {
            Job::Check if is_red => {
                self.diagnose(&format!("{reason}\n{}", self.log_tail(finished).await?)).await;
                Ok(format!("{RED}{reason}"))
            }
            _ if !succeeded => {
                let said = match &record.report {
                    Some(report) => {
                        report.failure.iter().map(|failure| &*failure.message).collect()
                    }
                    None => self.log_tail(finished).await?,
                };
                let last = said.lines().last();
                Err(last.map_or(reason.clone(), |last| format!("{reason}: {}", clip(last, 500))))
            }
            Job::Check => {
                self.book.work.checked = Some(running.start.clone());
                Ok("green".to_owned())
            }
            Job::Setup => {
                self.book.work.set_up = true;
                Ok("done".to_owned())
            }
            Job::Agent(phase) if phase.writes() => self.take_change(finished).await?,
            Job::Agent(phase) => {
                match self.read_answer(finished, prompt::answer_file(phase)).await? {
                    Ok(text) => self.take_answer(phase, running, &text),
                    missing => missing,
                }
            }
        };
        Ok(match verdict {
            Ok(summary) => {
                (self.book.patience.attempts, self.book.patience.last_failure) = (0, None);
                (JobResult::Answered, summary)
            }
            Err(why) => {
                self.count_failure(running, &why);
                (JobResult::Failed, why)
            }
        })
    }

    fn count_failure(&mut self, running: &Running, why: &str) {
        let book = &mut *self.book;
        let why = clip(why, SUMMARY_BYTES).into_owned();
        book.patience.attempts += 1;
        if book.patience.attempts >= self.config.max_attempts {
            self.io.mark(Mark::AttemptsSpent);
            let times = book.patience.attempts;
            book.next = Some(Move::to(
                State::HitlWait,
                format!("{} failed {times} times; last: {why}", running.job),
            ));
            // A correction stays pending, but must not start the same failure again by itself.
            if book.state().phase().is_some_and(Phase::writes) {
                book.guidance.known_at_stop = running.corrections;
            }
        }
        book.patience.last_failure = Some(why);
    }

    fn take_answer(&mut self, phase: Phase, running: &Running, text: &str) -> Verdict {
        let (next, summary) = match phase {
            Phase::Triage => {
                let Triage { decision, summary } = answer::parse(text)?;
                let to = match decision {
                    Decision::Plan => State::Plan,
                    Decision::Ready => State::Ready,
                    Decision::Hitl => State::HitlWait,
                };
                (Some(Move::to(to, format!("triage: {}", clip(&summary, SUMMARY_BYTES)))), summary)
            }
            Phase::Plan => {
                self.book.work.plan = Some(running.run_id.clone());
                (Some(Move::to(State::Ready, "it has a plan")), "wrote a plan".to_owned())
            }
            Phase::Diagnose => {
                let feedback = self.book.guidance.feedback.get_or_insert_default();
                *feedback +=
                    &format!("\n\nThe diagnosis:\n\n{}", clip(text, prompt::FEEDBACK_BYTES));
                (Some(self.reject("a check failed", None)), text.to_owned())
            }
            _ => {
                let review: Review = answer::parse(text)?;
                let (rejected, findings) = (review.rejects(), review.to_text());
                self.book.work.unposted_verdict = Some((running.start.clone(), !rejected));
                self.book.work.approved = (!rejected).then(|| running.start.clone());
                if !rejected {
                    return Ok(format!("approved: {findings}"));
                }
                let findings = clip(&findings, prompt::FEEDBACK_BYTES);
                self.book.guidance.feedback =
                    Some(format!("The reviewer asked for changes:\n\n{findings}"));
                let next = self.reject("the reviewer asked for changes", review.signature());
                (Some(next), format!("{REJECTED}{findings}"))
            }
        };
        self.book.next = next;
        Ok(summary)
    }

    fn reject(&self, what: &str, signature: Option<String>) -> Move {
        let patience = &self.book.patience;
        let (to, reason) = if patience.repeats(&signature) {
            self.io.mark(Mark::FindingsRepeated);
            (State::HitlWait, format!("{what}, the same ones twice running"))
        } else if patience.rejections + 1 >= self.config.max_rejections {
            self.io.mark(Mark::LapsSpent);
            (
                State::HitlWait,
                format!("{what}, and it has now been rejected {} times", patience.rejections + 1),
            )
        } else {
            (State::Ready, what.to_owned())
        };
        Move { to, reason, setback: Some(Setback::Rejection(signature)) }
    }

    async fn take_change(&mut self, finished: &Finished<'_>) -> Result<Verdict> {
        let (running, book) = (finished.running, &*self.book);
        let message =
            format!("{}\n\nIssue {}, lap {}.", book.request.title, book.number, book.laps);
        let message = text::defang(&message);
        let conflict = book.work.conflict.as_ref();
        let commit =
            self.repo.commit(self.io, book.number, &running.start, conflict, &message).await?;
        let was_asked =
            book.guidance.feedback.is_some() || running.corrections > book.guidance.applied;
        let said = finished.record.report.as_ref().and_then(|report| report.answer.as_deref());
        match commit {
            Commit::Made(commit) => {
                self.book.advance(commit, &running.job.to_string(), self.io.now().await.wall);
            }
            // An issue that a person sent back with nothing to say may be finished as it is.
            Commit::Unchanged if book.work.head.is_some() && !was_asked => {}
            Commit::Unchanged => return Ok(Err("it changed nothing".to_owned())),
            Commit::Unresolved(files) => {
                return Ok(Err(format!("it left conflict markers in {}", files.join(", "))));
            }
        }
        let book = &mut *self.book;
        (book.guidance.feedback, book.guidance.applied) = (None, running.corrections);
        book.work.summary = said.map(|said| clip(said, prompt::FEEDBACK_BYTES).into_owned());
        // A correction to an issue that had no implementer yet is a start, not the whole change.
        let is_early = book.state() == State::HitlApply && book.stopped_in < Some(Stage::Ready);
        book.next = Some(if is_early {
            Move::to(State::Ready, "the correction has been applied")
        } else {
            Move::to(State::Review, "it has a change to review")
        });
        Ok(Ok(said.unwrap_or("changed the worktree").to_owned()))
    }

    /// Only the harvested copy is read.
    async fn read_answer(&self, finished: &Finished<'_>, name: &str) -> Result<Verdict> {
        let listed = path!("{}/{name}", finished.record.label);
        if !finished.record.artifacts.iter().flatten().any(|artifact| *artifact == listed) {
            let error =
                finished.record.harvest_detail.as_ref().and_then(|detail| detail.error.as_ref());
            return Ok(Err(error.cloned().unwrap_or_else(|| format!("it wrote no {name}"))));
        }
        let path = path!("{}/{}/{listed}", finished.run_dir, site::ARTIFACTS);
        let bytes = match durable::read_file(self.io, Fd::ROOT, &path, prompt::ANSWER_BYTES).await {
            Err(Errno::TOO_BIG) => {
                return Ok(Err(format!("its {name} is over {} KiB", prompt::ANSWER_BYTES >> 10)));
            }
            read => read.doing(format_args!("read {path}"))?,
        };
        let text = prompt::decode(&bytes);
        Ok(if text.trim().is_empty() { Err(format!("its {name} is empty")) } else { Ok(text) })
    }

    async fn log_tail(&self, finished: &Finished<'_>) -> Result<String> {
        let mut text = String::new();
        for stream in [Stream::Stdout, Stream::Stderr] {
            let log = site::log(&dispatch::label(finished.running.job), stream);
            let path = path!("{}/{log}", finished.run_dir);
            let tail = durable::read_tail(self.io, &path, LOG_TAIL_BYTES).await;
            text += &prompt::decode(&tail.doing(format_args!("read {path}"))?);
        }
        Ok(text.trim_end().to_owned())
    }
}

/// When the agent said that its limit resets. Without that, a pause that doubles each time.
fn pause_end(
    resets_at: Option<Timestamp>,
    first_pause: Duration,
    times_running: u32,
    now: Timestamp,
) -> Timestamp {
    let wait = first_pause.saturating_mul(1 << (times_running - 1).min(16));
    let guess = now.checked_add(wait.min(LONGEST_PAUSE)).unwrap_or(now);
    resets_at.filter(|&reset| reset > now).unwrap_or(guess)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_lasts_until_a_reset_to_come_or_else_doubles_up_to_a_limit() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (resets_at, times_running, end) in [
            (Some(101), 3, 101),
            (Some(100), 1, 110),
            (Some(99), 1, 110),
            (None, 2, 120),
            (None, 3, 140),
            (None, 1000, 100 + LONGEST_PAUSE.as_secs() as i64),
        ] {
            let found =
                pause_end(resets_at.map(at), Duration::from_secs(10), times_running, at(100));
            assert_eq!(found, at(end), "{resets_at:?}, {times_running} times");
        }
    }
}
