//! Turns a manifest into a run. A run appears whole, with its processes started, or not at all.

use std::time::Duration;

use super::home::{RUNS, STAGING};
use super::load::{self, Caller, Loaded};
use super::records::{self, Job, Notifier, Plan, Summary};
use super::{Home, Run, RunId};
use crate::durable::{self, Batch};
use crate::effect::{Errno, Fd, Identity, Io, Lock, Open, Signal};
use crate::error::Context;
use crate::leg::harvest::Caps;
use crate::leg::tree::{self, Bounds};
use crate::leg::{MARK_VARIABLE, process, site};
use crate::role::Role;
use crate::time::Timestamp;
use crate::{Error, Result};

/// Set aside, so that legs still start and record their ends on a disk that has filled.
const JOURNAL_BYTES_PER_LEG: u64 = 4096;
const STAGED_BOUNDS: Bounds = Bounds { entries: 1024, depth: 1 };

#[derive(Clone, Debug)]
pub struct Options {
    pub max_concurrent: usize,
    /// The least time between the starts of two legs.
    pub stagger: Duration,
    /// A command's words. Empty for no notice.
    pub notify: Vec<String>,
    pub caps: Caps,
    /// For both streams of one leg. A leg that prints more is stopped.
    pub log_limit_bytes: u64,
    /// For a submitter that has to record the id before anything starts.
    pub run_id: Option<RunId>,
    /// A process whose death counts as a kill request.
    pub owner: Option<Identity>,
    /// Variables for the legs to inherit, which are then stored nowhere.
    pub env_file: Option<Fd>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            max_concurrent: 16,
            stagger: Duration::ZERO,
            notify: Vec::new(),
            caps: Caps::default(),
            log_limit_bytes: 2 << 30,
            run_id: None,
            owner: None,
            env_file: None,
        }
    }
}

pub async fn submit(
    io: &Io,
    home: &Home,
    caller: &Caller,
    manifest: &str,
    options: &Options,
) -> Result<Run> {
    submit_loaded(io, home, caller, load::load(io, caller, manifest).await?, options).await
}

pub async fn submit_loaded(
    io: &Io,
    home: &Home,
    caller: &Caller,
    loaded: Loaded,
    options: &Options,
) -> Result<Run> {
    if options.max_concurrent == 0 {
        return Err(Error::invalid("at least one leg must be allowed to run at a time"));
    }
    let notifier = find_notifier(io, caller, &options.notify).await?;
    let home_dir = open_home(io, home).await.doing(format_args!("create {}", home.path))?;
    let submitted_at = io.now().await.wall;
    let id = match options.run_id.clone() {
        Some(id) => id,
        None => RunId::new(submitted_at, io.random().await),
    };
    let submission = Submission { io, home, home_dir, id, submitted_at, loaded, options, notifier };
    io.with(home_dir, submission.accept()).await
}

async fn find_notifier(io: &Io, caller: &Caller, words: &[String]) -> Result<Option<Notifier>> {
    let Some((name, args)) = words.split_first() else { return Ok(None) };
    let program = load::find_program(io, caller, name).await.ok_or_else(|| {
        Error::invalid(format!("the notify command `{name}` is not a program that can be run"))
            .hint("it runs without a shell; for pipes or redirections write `sh -c '...'`")
    })?;
    Ok(Some(Notifier { program, args: args.to_vec(), cwd: caller.cwd.clone() }))
}

async fn open_home(io: &Io, home: &Home) -> Result<Fd, Errno> {
    for name in [RUNS, STAGING] {
        io.close(durable::ensure_dir(io, &path!("{}/{name}", home.path)).await?).await;
    }
    io.open(Fd::ROOT, &home.path, Open::Dir).await
}

/// A run that a power loss could still take away is not reported as accepted. It is too late to
/// take it back, so its runner is ended before it starts, and the reaper closes the run.
async fn confirm(io: &Io, run: Run) -> Result<Run> {
    let Err(error) = run.sync_inherited(io).await else { return Ok(run) };
    process::signal(io, run.job.runner, &[Signal::Kill]).await;
    run.close(io).await;
    Err(error.hint("no leg was started; submit again once the disk works"))
}

struct Submission<'a> {
    io: &'a Io,
    home: &'a Home,
    home_dir: Fd,
    id: RunId,
    submitted_at: Timestamp,
    loaded: Loaded,
    options: &'a Options,
    notifier: Option<Notifier>,
}

impl Submission<'_> {
    async fn accept(&self) -> Result<Run> {
        let (io, home_dir) = (self.io, self.home_dir);
        let staged = path!("{STAGING}/{}", self.id);
        let in_home = |action| format!("{action} in {}", self.home.path);
        // Both processes wait for this pipe to close, which it does even if we die. They then
        // find the run accepted or not there.
        let (gate_read, gate) = io.pipe().await.doing("make a pipe")?;
        let accepted = async {
            io.make_dir(home_dir, &staged).await.doing(in_home("create a run"))?;
            let dir = io.open(home_dir, &staged, Open::Dir).await.doing(in_home("open a run"));
            let filled = async {
                let dir = dir.clone()?;
                let log = io.open(dir, site::SUPERVISOR_LOG, Open::Append).await;
                let log = log.doing(in_home("write a run"))?;
                // While we hold its lock, gc does not take the run for a dead submit's.
                io.with(log, async {
                    let job = self.start_processes(log, gate_read).await?;
                    self.write_files(dir, &job).await.doing(in_home("write a run"))?;
                    let path = path!("{RUNS}/{}", self.id);
                    io.rename(home_dir, &staged, &path, false)
                        .await
                        .doing(in_home("accept a run"))?;
                    Ok(Run { path: self.home.run_dir(&self.id), job, dir, own_kill: None })
                })
                .await
            }
            .await;
            if filled.is_err() {
                io.close_all(dir.ok()).await;
                let _ = tree::remove(io, home_dir, staged.as_ref(), STAGED_BOUNDS).await;
            }
            filled
        }
        .await;
        let accepted = async { confirm(io, accepted?).await }.await;
        io.close_all([gate_read, gate]).await;
        accepted
    }

    async fn start_processes(&self, log: Fd, gate: Fd) -> Result<Job> {
        let (io, run_dir) = (self.io, self.home.run_dir(&self.id));
        let mark = format!("{}-{:016x}", self.id, io.random().await);
        let runner = self.start_runner(log, gate, &mark).await.doing("start the runner")?;
        let staged = path!("{}/{STAGING}/{}", self.home.path, self.id);
        let reaper = Role::Reaper { run_dir }.start(io, &staged, Some(gate)).await?;
        Ok(Job {
            format: records::FORMAT,
            run_id: self.id.clone(),
            submitted_at: self.submitted_at,
            manifest: self.loaded.path.clone(),
            legs_total: self.loaded.legs.len(),
            realm: io.realm().await.doing("identify this boot")?,
            runner,
            reaper: process::identify(io, reaper).await.doing("identify the reaper")?,
            mark,
            notifier: self.notifier.clone(),
            retry_of: self.loaded.retry_of.clone(),
            owner: self.options.owner,
        })
    }

    /// Its standard error, which its keepers share, carries a lock. That shows a reader in another
    /// container, to whom its pid means nothing, that the round is alive.
    async fn start_runner(&self, log: Fd, gate: Fd, mark: &str) -> Result<Identity, Errno> {
        let io = self.io;
        let runner = Role::Runner { run_dir: self.home.run_dir(&self.id) };
        let mut launch = runner.launch(Some(gate), Some(log));
        launch.env_file = self.options.env_file;
        launch.set.push((MARK_VARIABLE.to_owned(), mark.to_owned()));
        io.lock(log, Lock::Share).await?;
        process::identify(io, io.spawn(launch).await?).await
    }

    async fn write_files(&self, dir: Fd, job: &Job) -> Result<(), Errno> {
        let io = self.io;
        let mut batch = Batch::default();
        let written = async {
            for name in site::DIRS {
                io.make_dir(dir, name).await?;
            }
            let journal = io.open(dir, site::JOURNAL, Open::CREATE).await?;
            io.reserve(journal, JOURNAL_BYTES_PER_LEG * job.legs_total as u64).await;
            batch.add(io, journal).await;
            for (name, bytes) in self.files(job) {
                batch.create(io, dir, &name, bytes).await?;
            }
            for name in site::DIRS {
                batch.add_path(io, dir, name).await?;
            }
            batch.add_path(io, self.home_dir, &path!("{STAGING}/{}", self.id)).await?;
            // A first submit that died may have left `runs` itself unsynced.
            batch.add_path(io, Fd::ROOT, &self.home.path).await
        }
        .await;
        written.and(batch.finish(io).await)
    }

    /// Lazy, so that only one brief at a time is held twice.
    fn files(&self, job: &Job) -> impl Iterator<Item = (String, Vec<u8>)> {
        let plan = Plan {
            max_concurrent: self.options.max_concurrent,
            stagger_ms: u64::try_from(self.options.stagger.as_millis()).unwrap_or(u64::MAX),
            log_limit_bytes: self.options.log_limit_bytes,
            caps: self.options.caps,
            legs: self.loaded.legs.iter().map(|leg| leg.spec.clone()).collect(),
        };
        let summary = Summary::pending(plan.legs.iter().map(|spec| spec.label.clone()).collect());
        let of_run = [
            (records::MANIFEST, self.loaded.source.clone()),
            (records::PLAN, durable::encode_line(&plan)),
            (records::SUMMARY, durable::encode(&summary)),
            (records::JOB, durable::encode_line(job)),
            // Made now, so that a disk that fills up later cannot prevent a claim.
            (records::CLAIM, Vec::new()),
        ];
        let of_legs = self.loaded.legs.iter().flat_map(|leg| {
            let label = &leg.spec.label;
            let env: String =
                leg.env.iter().map(|(key, value)| format!("{key}={value}\0")).collect();
            [
                Some((site::brief(label), leg.brief.to_vec())),
                leg.cleaned_script.clone().map(|script| (site::cleaned_script(label), script)),
                (!env.is_empty()).then(|| (site::env(label), env.into_bytes())),
            ]
        });
        of_run.into_iter().map(|(name, bytes)| (name.to_owned(), bytes)).chain(of_legs.flatten())
    }
}
