//! What may start, what counts as an answer, what it costs and what may be merged.

use pinfold_core::driver::state::Stage;
use pinfold_core::effect::Exit;
use pinfold_core::forge::Checks;

use super::{
    BUDGETS, CAPS, Case, FENCED, INTENT_FIRST, Judge, MERGES, ONE_JOB, ONE_WRITER, SETTLED,
};
use crate::driver::forge::Forge;
use crate::driver::git::CommitId;
use crate::driver::project;
use crate::driver::records::Ledger;
use crate::driver::scenario::{Conduct, Worker};
use crate::driver::workers::{self, FINISHED_MICROS, STARTED_MICROS, Task};
use crate::violation::{Verdict, require};
use crate::world::disk::Disk;
use crate::world::{Proc, State, World};

pub struct Job {
    pub worker: Worker,
    pub conduct: Conduct,
    leg: Proc,
    run_id: String,
    start: CommitId,
    lap: usize,
    pub corrections: Vec<String>,
    was_signalled: bool,
}

impl Job {
    fn exited_0(&self, world: &World) -> bool {
        world.processes[self.leg].exit() == Some(Exit::Code(0))
    }

    fn did_well(&self, world: &World) -> bool {
        self.exited_0(world) && !self.conduct.is_failure()
    }

    fn is_running(&self, world: &World) -> bool {
        world.processes[self.leg].state == State::Running
    }
}

impl Worker {
    /// The set-up hook runs at any stage.
    fn stage(self) -> Option<Stage> {
        match self {
            Worker::Triage => Some(Stage::Find),
            Worker::Plan => Some(Stage::Plan),
            Worker::Implement => Some(Stage::Ready),
            Worker::Review | Worker::Diagnose | Worker::Check => Some(Stage::Review),
            Worker::Hitl => Some(Stage::Hitl),
            Worker::Setup | Worker::Ci => None,
        }
    }

    fn permit(self) -> Worker {
        if self == Worker::Check { Worker::Review } else { self }
    }
}

impl Judge<'_> {
    pub fn runs_of(&mut self, issue: u64, worker: Worker) -> usize {
        self.case(issue).jobs.iter().filter(|job| job.worker == worker).count()
    }

    pub(super) fn on_signal(&mut self, world: &World, to: Proc) {
        let Some(&issue) = self.workers.get(&to) else { return };
        let jobs = self.case(issue).jobs.iter_mut();
        jobs.filter(|job| job.leg == to && world.processes[to].is_alive())
            .for_each(|job| job.was_signalled = true);
    }

    pub fn on_job(&mut self, world: &World, forge: &Forge, leg: Proc, task: &Task) -> Verdict {
        let Task { issue, worker, conduct, .. } = *task;
        let found = self.ledger(&world.disk, issue).map(|(ledger, _)| ledger);
        if self.case(issue).is_damaged {
            return Ok(());
        }
        let Some((running, ledger)) =
            found.as_ref().and_then(|it| Some((it.running.as_ref()?, it)))
        else {
            return Err(ONE_JOB.broken(format!("issue {issue} runs a job that is not on record")));
        };
        let (start, is_after_stop) = self.case(issue).checked_out;
        require!(FENCED, !is_after_stop, "issue {issue} got a job after the driver was stopped");
        let job = Job {
            worker,
            conduct,
            leg,
            run_id: running.run_id.clone(),
            start,
            lap: ledger.laps,
            corrections: task.corrections.to_vec(),
            was_signalled: false,
        };
        let course = &self.case(issue).course;
        worker.stage().map_or(Ok(()), |stage| course.check_dispatch(issue, stage))?;
        course.check_counts(&world.disk, issue, ledger)?;
        self.check_not_repeated(world, issue, &job)?;
        self.check_no_writer(world, issue, "another job started")?;
        self.check_spend(world, issue, ledger)?;
        self.check_room(world, issue, worker)?;
        let done = forge.git[start].files.get(&workers::work_file(issue));
        for correction in job.corrections.iter().filter(|_| worker.writes()) {
            let is_applied = done.is_some_and(|done| done.lines().any(|line| line == correction));
            require!(SETTLED, !is_applied, "issue {issue} is given {correction} a second time");
        }
        self.check_start_order(world, issue, ledger)?;
        self.workers.insert(leg, issue);
        let case = self.case(issue);
        case.is_overruled = false;
        case.jobs.push(job);
        Ok(())
    }

    fn check_not_repeated(&self, world: &World, issue: u64, job: &Job) -> Verdict {
        let case = &self.cases[issue as usize - 1];
        for earlier in &case.jobs {
            require!(ONE_JOB, !earlier.is_running(world), "issue {issue} runs two jobs at once");
            require!(ONE_JOB, earlier.run_id != job.run_id, "run {} started twice", job.run_id);
        }
        // A person's move can come before a job and be read only after it.
        let may_repeat = self.jobs_harmed || case.is_overruled || self.scenario.has_operator();
        let is_repeat = case.jobs.last().is_some_and(|last| {
            (last.worker, last.start, last.lap) == (job.worker, job.start, job.lap)
                && last.did_well(world)
                && !last.was_signalled
        });
        require!(
            ONE_JOB,
            may_repeat || !is_repeat,
            "issue {issue} repeats a finished {:?}",
            job.worker
        );
        Ok(())
    }

    pub(super) fn check_no_writer(&self, world: &World, issue: u64, when: &str) -> Verdict {
        let mut own = self.workers.iter().filter(|(_, of)| **of == issue);
        let is_written = own.any(|(&proc, _)| world.processes[proc].state == State::Running);
        require!(ONE_WRITER, !is_written, "the worktree of issue {issue} had a writer when {when}");
        Ok(())
    }

    fn check_room(&self, world: &World, issue: u64, worker: Worker) -> Verdict {
        let runs = self.cases[issue as usize - 1].jobs.iter().filter(|job| is_charged(job)).count();
        let is_affordable =
            self.jobs_harmed || !worker.is_agent() || (runs as u64) < self.issue_runs;
        require!(BUDGETS, is_affordable, "issue {issue} gets an agent after {runs} runs");
        let jobs = self.cases.iter().filter(|case| !case.is_damaged).flat_map(|case| &case.jobs);
        let rivals =
            jobs.filter(|job| job.worker.permit() == worker.permit() && job.is_running(world));
        let (rivals, cap) = (rivals.count() as u64, self.scenario.settings.cap);
        let has_room = rivals < cap || worker == Worker::Setup;
        require!(CAPS, has_room, "{worker:?} starts beside {rivals} others, and its cap is {cap}");
        Ok(())
    }

    /// Every earlier job must have ended.
    pub(super) fn check_spend(&self, world: &World, issue: u64, ledger: &Ledger) -> Verdict {
        if self.jobs_harmed {
            return Ok(());
        }
        let jobs = &self.cases[issue as usize - 1].jobs;
        let charged = || jobs.iter().filter(|job| is_charged(job));
        let cost = |job: &Job| if job.exited_0(world) { FINISHED_MICROS } else { STARTED_MICROS };
        let (spent, runs) = (charged().map(cost).sum::<u64>(), charged().count());
        let (usd, counted) = (ledger.spend.usd, ledger.spend.agent_runs);
        let most = jobs.len() as u64 * FINISHED_MICROS;
        let is_right = (spent..=most).contains(&usd.micros) && counted >= runs;
        require!(
            BUDGETS,
            is_right,
            "issue {issue} had {runs} runs, and counts {counted} for {usd}"
        );
        let failures = jobs.iter().filter(|job| job.conduct.is_failure()).count();
        let attempts = ledger.patience.attempts;
        require!(
            BUDGETS,
            attempts <= failures,
            "issue {issue} is charged {attempts} attempts for {failures} failures"
        );
        Ok(())
    }

    /// A move forward needs the answer of the stage that it leaves.
    pub(super) fn check_answer(
        &mut self,
        world: &World,
        issue: u64,
        from: Stage,
        to: Stage,
    ) -> Verdict {
        if to == Stage::Hitl || from == Stage::Review {
            return Ok(());
        }
        let last = self.case(issue).jobs.last().filter(|job| job.worker.stage() == Some(from));
        let is_answered = last.is_some_and(|job| match job.worker.answer_file() {
            // An implementer may find that a change which was sent back is finished as it is.
            None => job.exited_0(world),
            Some(file) => {
                let (dir, label) = (project::issue_dir(issue), format!("{:?}", job.worker));
                let path =
                    format!("{dir}/runs/{}/artifacts/{}/{file}", job.run_id, label.to_lowercase());
                let file = world.disk.find(Disk::ROOT, path);
                job.did_well(world) && file.is_some_and(|file| world.disk.is_durable(file))
            }
        });
        require!(INTENT_FIRST, is_answered, "issue {issue} leaves {from} with no durable answer");
        Ok(())
    }

    fn has_passed(&self, world: &World, issue: u64, worker: Worker, commit: CommitId) -> bool {
        let mut jobs = self.cases[issue as usize - 1].jobs.iter();
        jobs.any(|job| {
            (job.worker, job.start) == (worker, commit)
                && job.did_well(world)
                && (worker == Worker::Check
                    || !matches!(job.conduct, Conduct::Reject | Conduct::Nitpick))
        })
    }

    /// An approval carries over a clean merge of the base.
    pub(super) fn is_approved(
        &self,
        world: &World,
        forge: &Forge,
        issue: u64,
        commit: CommitId,
    ) -> bool {
        let git = &forge.git;
        self.has_passed(world, issue, Worker::Review, commit)
            || git[commit].is_clean_merge
                && git.descends(git.base, git[commit].parents[1])
                && self.is_approved(world, forge, issue, git[commit].parents[0])
    }

    pub(super) fn check_merge(
        &self,
        world: &World,
        forge: &Forge,
        issue: u64,
        commit: CommitId,
    ) -> Verdict {
        let settings = &self.scenario.settings;
        require!(MERGES, settings.auto_merge, "issue {issue} is merged, and merging is manual");
        let is_approved = self.is_approved(world, forge, issue, commit);
        require!(MERGES, is_approved, "issue {issue} is merged at a commit that nobody approved");
        let is_green = match forge.checks(commit, world.clock.elapsed_ms) {
            Checks::None => settings.check,
            checks => checks == Checks::Green,
        };
        let is_checked = !settings.check || self.has_passed(world, issue, Worker::Check, commit);
        require!(MERGES, is_green && is_checked, "issue {issue} is merged without green checks");
        self.check_offered(
            issue,
            &forge[issue].corrections[..self.cases[issue as usize - 1].corrections_read],
        )
    }

    pub(super) fn check_offered(&self, issue: u64, corrections: &[String]) -> Verdict {
        let Case { jobs, parsed, .. } = &self.cases[issue as usize - 1];
        // No agent can run while the set-up fails. The ledger must then still owe the correction.
        let stopped = parsed.as_ref().map(|(_, ledger)| ledger).filter(|ledger| {
            ledger.stage == Stage::Hitl
                && jobs.last().is_some_and(|job| job.worker == Worker::Setup)
        });
        let owed = stopped.map_or(&[][..], |it| &it.guidance.corrections[it.guidance.applied..]);
        for correction in corrections.iter().filter(|correction| !owed.contains(correction)) {
            let is_offered =
                jobs.iter().any(|job| job.worker.writes() && job.corrections.contains(correction));
            require!(
                SETTLED,
                is_offered || self.jobs_harmed,
                "issue {issue} never got {correction}"
            );
        }
        Ok(())
    }
}

fn is_charged(job: &Job) -> bool {
    job.worker.is_agent() && job.conduct != Conduct::Limit
}
