//! Starts a job in an issue's worktree, and sees it to its end.
//!
//! A job is a run of one leg, owned by this driver. It has a keeper, a sweep and a harvest like
//! any other, stops when the driver dies, and keeps its result for whichever driver comes next.

use std::collections::BTreeMap;
use std::time::Duration;

use super::config::Config;
use super::ledger::Running;
use super::project::Project;
use super::prompt;
use super::state::{Job, Phase};
use super::timeline::Event;
use super::turn::Turn;
use crate::effect::Io;
use crate::forge::Forge;
use crate::leg::{BriefAs, Label, LegRecord, process};
use crate::repo::{Repo, Sha};
use crate::round::load::{Caller, Choice, Invocation, Loaded, LoadedLeg, Resolver};
use crate::round::{self, Options, Run, RunId, Waited};
use crate::{Error, Result, time};

const DEFAULT_TIMEOUT_SECONDS: u32 = 3600;
/// Long enough for a keeper to end a leg that ignores SIGTERM.
const KILL_GRACE: Duration = Duration::from_secs(10);

/// The program for a phase, from the operator's checkout.
pub async fn resolve(
    io: &Io,
    caller: &Caller,
    project: &Project,
    config: &Config,
    phase: Phase,
) -> Result<Invocation> {
    let mut resolver = Resolver::new(io, caller, &project.root);
    let resolved = resolver.resolve(&config.phase(phase).choice, &BTreeMap::new()).await;
    let about = |error| config.phase(phase).place.blame(error);
    match resolved.map_err(about)? {
        invocation if invocation.brief_as == BriefAs::Stdin => Ok(invocation),
        _ => Err(about(Error::invalid("`sh` would run the issue's text as a script")).hint(
            "name an `agent` whose profile has a `command`; it gets the prompt on standard input",
        )),
    }
}

/// Fails if the program of a phase that the settings choose cannot be found.
pub async fn check_phases(
    io: &Io,
    caller: &Caller,
    project: &Project,
    config: &Config,
) -> Result<()> {
    for phase in Phase::ALL.into_iter().filter(|&phase| config.phase(phase).is_chosen) {
        resolve(io, caller, project, config, phase).await?;
    }
    Ok(())
}

impl<F: Forge, R: Repo> Turn<'_, F, R> {
    /// Starts `job`, or the set-up that has to come before it. Says whether the turn goes on.
    pub(super) async fn start_job(&mut self, job: Job, start: Option<Sha>) -> Result<bool> {
        let (io, number) = (self.io, self.book.number);
        let start = match start {
            Some(start) => start,
            None => self.starting_point(job).await?,
        };
        let worktree = self.repo.check_out(io, number, &start).await?;
        self.note_saved(worktree.saved_as).await;
        self.book.work.set_up &= !worktree.is_new;
        let job =
            if self.config.setup.is_some() && !self.book.work.set_up { Job::Setup } else { job };
        if matches!(job, Job::Agent(_)) && self.show_director(Some(&start)).await? {
            return Ok(true);
        }
        let leg = self.describe(job, worktree.path, &start).await?;
        if self.life.stopping.get() {
            return Ok(false);
        }
        let run_id = self.record_start(job, start).await?;
        self.permit = None;
        let options =
            Options { run_id: Some(run_id), owner: Some(self.life.me), ..Options::default() };
        let loaded = Loaded {
            path: format!("issue {number}"),
            source: Vec::new(),
            legs: vec![leg],
            retry_of: None,
        };
        // A stop that came during that write leaves a job on record that never started.
        if !self.life.stopping.get() {
            let jobs = self.life.project.jobs(number);
            let run = round::submit_loaded(io, &jobs, self.caller, loaded, &options).await?;
            self.runner = Some(run.job.runner);
            run.close(io).await;
            self.book.trouble = None;
            self.book.save().await?;
        }
        Ok(true)
    }

    async fn starting_point(&mut self, job: Job) -> Result<Sha> {
        let base = self.follow_branch().await?;
        let work = &self.book.work;
        let resolves = matches!(job, Job::Agent(phase) if phase.writes());
        let conflict = work.conflict.as_ref().filter(|_| resolves).map(|conflict| &conflict.marked);
        Ok(conflict.or(work.head.as_ref()).cloned().unwrap_or(base))
    }

    async fn describe(&self, job: Job, cwd: String, start: &Sha) -> Result<LoadedLeg> {
        let (io, config, project) = (self.io, &*self.config, self.life.project);
        let (mut invocation, brief, timeout) = match job {
            Job::Agent(phase) => {
                let invocation = resolve(io, self.caller, project, config, phase).await?;
                let timeout = config.phase(phase).timeout_seconds.or(invocation.timeout_seconds);
                let change = match (phase, &self.book.work.base) {
                    (Phase::Review | Phase::Diagnose, Some(base)) => {
                        Some(self.repo.change(io, self.book.number, base, start).await?)
                    }
                    _ => None,
                };
                let prompt =
                    prompt::compose(io, project, config, &self.book, phase, change).await?;
                (invocation, prompt, timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS))
            }
            Job::Setup | Job::Check => {
                let script = if job == Job::Setup { &config.setup } else { &config.check };
                let shell = Choice::Model("sh".to_owned());
                let invocation = Resolver::new(io, self.caller, &project.root)
                    .resolve(&shell, &BTreeMap::new())
                    .await?;
                (invocation, script.clone().unwrap_or_default(), config.script_timeout_seconds)
            }
        };
        let told = [
            ("PINFOLD_ISSUE", self.book.number.to_string()),
            ("PINFOLD_PHASE", job.to_string()),
            ("PINFOLD_LAP", self.book.laps.to_string()),
        ];
        invocation.variables.extend(told.map(|(key, value)| (key.to_owned(), value)));
        let mut spec = invocation.into_spec(label(job), cwd, timeout);
        spec.distrust_cwd();
        let brief = spec.distrust_brief(brief);
        Ok(LoadedLeg {
            spec,
            brief: brief.into_bytes().into(),
            cleaned_script: None,
            env: BTreeMap::new(),
        })
    }

    async fn record_start(&mut self, job: Job, start: Sha) -> Result<RunId> {
        let now = self.io.now().await.wall;
        let run_id = RunId::new(now, self.io.random().await);
        let book = &mut *self.book;
        let (epoch, corrections) = (book.epoch, book.guidance.corrections.len());
        book.running = Some(Running { job, run_id: run_id.clone(), epoch, start, corrections });
        book.queue.started = true;
        let waited_ms = time::between(book.queue.ready_at, now).as_millis() as u64;
        let (lap, attempt, band) = (book.laps, book.patience.attempts + 1, book.queue.band);
        book.note(
            now,
            Event::Started { job, run_id: run_id.clone(), lap, attempt, band, waited_ms },
        );
        self.book.checkpoint().await.map(|()| run_id)
    }

    /// Waits for the job on record, if there is one, and takes its result into the ledger. By then
    /// nothing of it is alive, so the worktree never has two writers.
    pub(super) async fn finish_job(&mut self) -> Result<()> {
        let Some(running) = self.book.running.clone() else { return Ok(()) };
        let run_dir = self.life.project.jobs(self.book.number).run_dir(&running.run_id);
        let ended = match Run::open(self.io, run_dir.clone()).await? {
            Some(run) => {
                Some(run.using(self.io, async |run| self.see_out(run, &running).await).await?)
            }
            None => None,
        };
        self.judge(&running, &run_dir, ended).await?;
        self.book.running = None;
        self.book.queue.ready_at = self.io.now().await.wall;
        self.book.save().await
    }

    /// A turn that has failed keeps its permit for as long as its job runs. This needs no disk.
    pub(super) async fn outwait_job(&self) {
        if let Some(runner) = self.runner
            && let Ok(Some(pinned)) = process::pin(self.io, runner).await
        {
            self.io.with(pinned, self.io.wait(vec![pinned, self.life.abort], None)).await;
        }
    }

    /// Gives the leg's record, and whether the driver is what stopped it if anything did.
    async fn see_out(&self, run: &mut Run, running: &Running) -> Result<(LegRecord, bool)> {
        let io = self.io;
        let ours = running.epoch == self.life.epoch;
        let ended =
            ours && round::wait(io, run, None, Some(self.life.abort)).await? == Waited::Ended;
        if !ended {
            round::kill(io, run, KILL_GRACE).await?;
        }
        if ours {
            round::reap_children(io, run).await;
        }
        Ok((run.leg_record(io, &label(running.job)).await?, !ended))
    }
}

pub(super) fn label(job: Job) -> Label {
    Label::try_from(job.to_string()).expect("a job's name is a word")
}
