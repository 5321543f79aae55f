//! Issues as people and pages see them. Reading takes no lock and writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::attendant::store;
use super::config::Config;
use super::ledger::Ledger;
use super::project::Project;
use super::state::{Job, Stage, State};
use super::timeline::{Entry, Event, JobResult};
use super::{book, dispatch, judge, prompt, status};
use crate::director::record::Observation;
use crate::effect::{Fd, Io};
use crate::forge::{Issue, IssueNumber};
use crate::leg::site::{self, Stream};
use crate::money::Money;
use crate::round::{Run, RunId};
use crate::time::Timestamp;
use crate::{Error, ErrorKind, Result, repo};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct IssueRow {
    pub number: IssueNumber,
    pub title: String,
    /// `None` if it is not in the pipeline, or its ledger cannot be read.
    pub state: Option<State>,
    /// `None` if the forge no longer has it, or cannot read it.
    pub open: Option<bool>,
    pub labels: BTreeSet<String>,
    pub laps: u32,
    pub usd: Money,
    pub agent_runs: u32,
    /// The job on record. It has stopped if the driver has died.
    pub job: Option<Job>,
    /// Why it waits or has ended.
    pub reason: Option<String>,
    /// Why its ledger cannot be read.
    pub error: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct IssueDetail {
    #[serde(flatten)]
    pub row: IssueRow,
    pub body: String,
    pub corrections: Vec<String>,
    /// Once it has been published.
    pub branch: Option<String>,
    /// Markdown: where it stands and how to go on.
    pub status: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct History {
    #[serde(flatten)]
    pub row: IssueRow,
    pub entries: Vec<Entry>,
    pub jobs: Vec<JobRow>,
    pub director: Direction,
}

/// What the director made of one issue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Direction {
    /// It holds each worker's `artifact`.
    pub dir: String,
    pub observations: Vec<Observation>,
    /// Why its record cannot be read. That hides nothing else of the issue.
    pub error: Option<Error>,
}

impl Direction {
    pub async fn read(io: &Io, project: &Project, number: IssueNumber) -> Direction {
        let (observations, error) = match store::read_record(io, project, number).await {
            Ok(record) => (record.observations, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        Direction { dir: project.director_home(number).path, observations, error }
    }
}

impl History {
    /// The file that holds the answer of a job or of a worker.
    pub fn answer_of(&self, run_id: &RunId) -> Option<String> {
        let Direction { dir, observations, .. } = &self.director;
        let mut dispatches = observations.iter().flat_map(|observation| &observation.dispatches);
        match dispatches.find(|it| it.spawn.as_ref().is_some_and(|spawn| spawn.id == *run_id)) {
            Some(dispatch) => Some(path!("{dir}/{}", dispatch.artifact.as_ref()?)),
            None => self.jobs.iter().find(|job| job.run_id == *run_id)?.answer.clone(),
        }
    }
}

/// Opens a job of the issue, or a turn or a worker of its director.
pub async fn find_run(io: &Io, project: &Project, number: IssueNumber, name: &str) -> Result<Run> {
    let is_absent = |error: &Error| error.kind == ErrorKind::NotFound;
    let found = match project.jobs(number).find(io, name).await {
        Err(error) if is_absent(&error) => project.director_home(number).find(io, name).await,
        found => found,
    };
    found.map_err(|error| match error.kind {
        ErrorKind::NotFound => error.hint(format!("`pinfold timeline {number}` lists its runs")),
        _ => error,
    })
}

/// A path is given only if its file exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct JobRow {
    pub run_id: RunId,
    pub job: Job,
    pub lap: u32,
    pub attempt: u32,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub result: Option<JobResult>,
    /// A check or a review that the change did not pass.
    pub objected: bool,
    pub usd: Money,
    pub run_dir: String,
    pub prompt: Option<String>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub answer: Option<String>,
}

/// What the forge and the state directory each have of one issue.
pub struct Known {
    pub number: IssueNumber,
    pub issue: Option<Issue>,
    pub ledger: Result<Option<Ledger>>,
}

/// Every issue that is among `issues` or has a ledger, in order.
pub async fn survey(io: &Io, project: &Project, issues: Vec<Issue>) -> Result<Vec<Known>> {
    let mut all: BTreeMap<_, _> =
        project.issues(io).await?.into_iter().map(|n| (n, None)).collect();
    all.extend(issues.into_iter().map(|issue| (issue.number, Some(issue))));
    let mut known = Vec::with_capacity(all.len());
    for (number, issue) in all {
        known.push(Known::read(io, project, number, issue).await);
    }
    known.retain(Known::exists);
    Ok(known)
}

impl Known {
    pub async fn read(
        io: &Io,
        project: &Project,
        number: IssueNumber,
        issue: Option<Issue>,
    ) -> Known {
        Known { number, issue, ledger: book::read_ledger(io, project, number).await }
    }

    pub fn exists(&self) -> bool {
        self.issue.is_some() || !matches!(self.ledger, Ok(None))
    }

    pub fn sound_ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref().ok()?.as_ref()
    }

    /// `None` if it is not in the pipeline, or its ledger cannot be read.
    pub fn state(&self, config: &Config) -> Option<State> {
        match (self.ledger.as_ref().ok()?, &self.issue) {
            (Some(ledger), _) => Some(ledger.shown_state()),
            (None, Some(issue)) if !issue.open => Some(State::Closed),
            (None, issue) => Stage::among(&issue.as_ref()?.labels, &config.label_prefix)
                .pop_last()
                .map(Stage::state),
        }
    }

    pub fn row(&self, config: &Config) -> IssueRow {
        let (issue, ledger) = (self.issue.as_ref(), self.sound_ledger());
        let labels = issue.map(|issue| issue.labels.clone()).unwrap_or_default();
        let title = issue.map(|issue| &issue.title).or(ledger.map(|it| &it.request.title));
        let trouble = ledger.and_then(|ledger| ledger.trouble.as_ref()).map(|it| &it.error);
        IssueRow {
            number: self.number,
            title: title.cloned().unwrap_or_default(),
            state: self.state(config),
            open: issue.map(|issue| issue.open),
            labels,
            laps: ledger.map_or(0, |ledger| ledger.laps),
            usd: ledger.map(|ledger| ledger.spend.usd).unwrap_or_default(),
            agent_runs: ledger.map_or(0, |ledger| ledger.spend.agent_runs),
            job: ledger.and_then(|ledger| Some(ledger.running.as_ref()?.job)),
            reason: trouble.or(ledger.and_then(|ledger| ledger.reason.as_ref())).cloned(),
            error: self.ledger.as_ref().err().cloned(),
        }
    }

    pub fn detail(&self, config: &Config, body: String, corrections: Vec<String>) -> IssueDetail {
        let ledger = self.sound_ledger();
        let has_branch = |it: &&Ledger| it.work.published.is_some() && it.state() != State::Merged;
        IssueDetail {
            row: self.row(config),
            body,
            corrections,
            branch: ledger.filter(has_branch).map(|_| repo::branch(self.number)),
            status: ledger.map(|ledger| status::describe(ledger, config)),
        }
    }

    pub async fn plan(&self, io: &Io, project: &Project) -> Result<Option<String>> {
        let Some(ledger) = self.sound_ledger() else { return Ok(None) };
        prompt::read_plan(io, project, ledger).await
    }

    pub async fn history(&self, io: &Io, project: &Project, config: &Config) -> Result<History> {
        let entries = match self.ledger.as_ref().map_err(Error::clone)? {
            Some(ledger) => book::read_timeline(io, project, ledger).await?,
            None => Vec::new(),
        };
        let (home, mut jobs) = (project.jobs(self.number), Vec::<JobRow>::new());
        for Entry { at, event, .. } in &entries {
            match *event {
                Event::Started { job, ref run_id, lap, attempt, .. } => {
                    let run_dir = home.run_dir(run_id);
                    let [prompt, stdout, stderr, answer] = files(io, &run_dir, job).await;
                    jobs.push(JobRow {
                        run_id: run_id.clone(),
                        job,
                        lap,
                        attempt,
                        started_at: *at,
                        finished_at: None,
                        result: None,
                        objected: false,
                        usd: Money::default(),
                        run_dir,
                        prompt,
                        stdout,
                        stderr,
                        answer,
                    });
                }
                Event::Finished { ref run_id, result, usd, ref summary, .. } => {
                    if let Some(row) = jobs.last_mut().filter(|row| row.run_id == *run_id) {
                        (row.finished_at, row.result, row.usd) = (Some(*at), Some(result), usd);
                        row.objected = judge::is_objection(row.job, summary);
                    }
                }
                _ => {}
            }
        }
        let director = Direction::read(io, project, self.number).await;
        Ok(History { row: self.row(config), entries, jobs, director })
    }
}

/// A job's prompt, its two logs and its answer.
async fn files(io: &Io, run_dir: &str, job: Job) -> [Option<String>; 4] {
    let label = dispatch::label(job);
    let answer = match job {
        Job::Agent(phase) if !phase.writes() => {
            Some(path!("{}/{label}/{}", site::ARTIFACTS, prompt::answer_file(phase)))
        }
        _ => None,
    };
    let log = |stream| Some(site::log(&label, stream));
    let names = [Some(site::brief(&label)), log(Stream::Stdout), log(Stream::Stderr), answer];
    let mut paths = names.map(|name| Some(path!("{run_dir}/{}", name?)));
    for slot in &mut paths {
        if let Some(path) = slot
            && io.stat(Fd::ROOT, &*path).await.is_err()
        {
            *slot = None;
        }
    }
    paths
}
