//! One sandboxed run of the agent CLI: a director's turn, or a brokered worker.
//!
//! It is a run of one leg. Its key goes from the gateway into the runner's environment and from
//! there to the CLI's, so no file ever holds it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use super::command_line::{self, INHERITED};
use super::evidence::Evidence;
use super::outcome::Ran;
use super::preflight::{find_cli, mint, version_change};
use super::{Fault, Folders, Outcome, Reach, remains, settle};
use crate::effect::{Errno, Fd, Identity, Io};
use crate::error::Context;
use crate::gateway::{self, Upstream};
use crate::leg::agent::Cli;
use crate::leg::site::{self, Stream};
use crate::leg::{BriefAs, Confinement, Label, LegSpec};
use crate::money::Money;
use crate::round::load::{Caller, Loaded, LoadedLeg};
use crate::round::{self, Home, Options, Run, RunId, Waited};
use crate::{Error, Result, durable};

/// Every frame is read back into memory to be checked.
const MAX_OUTPUT_BYTES: usize = 32 << 20;

pub struct Session {
    /// Chosen and recorded by the caller first. It is the spawn's id.
    pub run_id: RunId,
    /// The leg's label: `director`, or a worker's role.
    pub name: String,
    /// A full id.
    pub model: String,
    pub reach: Reach,
    pub system_prompt: String,
    pub prompt: String,
    pub timeout: Duration,
    pub budget: Money,
}

/// What every session of one driver shares.
#[derive(Clone, Copy)]
pub struct Sandbox<'a> {
    pub io: &'a Io,
    pub caller: &'a Caller,
    pub evidence: &'a Evidence,
    pub upstream: &'a Upstream,
    /// Sessions end when this process dies.
    pub owner: Identity,
    /// Once set, nothing starts.
    pub stopping: &'a Cell<bool>,
    /// Becomes readable when running sessions are to be stopped too.
    pub abort: Fd,
}

impl Sandbox<'_> {
    /// Its run is kept in `home`. Whatever this gives, its key is revoked. After an error something
    /// of it may be alive, until [`settle`] succeeds.
    pub async fn run(&self, home: &Home, session: Session) -> Result<Outcome> {
        let io = self.io;
        let folders = Folders::of(home, &session.run_id);
        let leg = self.describe(&session, &folders).await?;
        folders.create(io).await?;
        let lifetime = leg.spec.timeout();
        let key = mint(io, self.upstream, &session.model, &session.reach, lifetime, session.budget)
            .await?;
        let ran = self.see_through(home, &session.run_id, leg, key).await;
        let metered = io.revoke(key).await;
        let surface = self.evidence.surface(&session.reach);
        let mut outcome = Outcome::new(&surface, ran?.as_ref(), metered);
        // Another version may refuse our options, and so never get as far as naming itself.
        if matches!(outcome.answer, Err(Fault::ResumeLoss(_)))
            && let Ok(Some(change)) = version_change(io, self.caller, self.evidence).await
        {
            outcome.answer = Err(Fault::SandboxUnverified(change));
        }
        let settled = settle(io, home, &session.run_id).await;
        // A folder that stays must not hide drift from the caller.
        if !matches!(outcome.answer, Err(Fault::SandboxUnverified(_))) {
            settled?;
        }
        Ok(outcome)
    }

    async fn describe(&self, session: &Session, folders: &Folders) -> Result<LoadedLeg> {
        let Session { name, model, reach, system_prompt, prompt, timeout, .. } = session;
        let plugins = &self.evidence.builtin_plugins;
        let confinement = Confinement {
            workdir: reach.workdir(folders).to_owned(),
            inherits: INHERITED.into_iter().chain(gateway::VARIABLES).map(str::to_owned).collect(),
            surface: self.evidence.surface(reach),
        };
        let spec = LegSpec {
            label: Label::try_from(name.clone()).map_err(Error::invalid)?,
            cwd: folders.root.clone(),
            model: format!("{}/{model}", Cli::Claude.name()),
            agent: None,
            cli: Some(Cli::Claude),
            program: find_cli(self.io, self.caller).await?,
            args: command_line::arguments(reach, model, system_prompt, plugins),
            brief_as: BriefAs::Stdin,
            brief_hash: blake3::hash(prompt.as_bytes()).to_string(),
            timeout_seconds: timeout.as_secs().clamp(1, LegSpec::MAX_TIMEOUT_SECONDS.into()) as u32,
            env_keys: Vec::new(),
            variables: command_line::variables(folders),
            confinement: Some(Box::new(confinement)),
        };
        let brief = prompt.as_bytes().into();
        Ok(LoadedLeg { spec, brief, cleaned_script: None, env: BTreeMap::new() })
    }

    /// `None` if a stop came first.
    async fn see_through(
        &self,
        home: &Home,
        run_id: &RunId,
        leg: LoadedLeg,
        key: Fd,
    ) -> Result<Option<Ran>> {
        if self.stopping.get() {
            return Ok(None);
        }
        let options = Options {
            run_id: Some(run_id.clone()),
            owner: Some(self.owner),
            env_file: Some(key),
            log_limit_bytes: MAX_OUTPUT_BYTES as u64,
            ..Options::default()
        };
        let path = format!("the sandbox of {}", leg.spec.label);
        let loaded = Loaded { path, source: Vec::new(), legs: vec![leg], retry_of: None };
        let run = round::submit_loaded(self.io, home, self.caller, loaded, &options).await?;
        run.using(self.io, async |run| self.see_out(run).await).await.map(Some)
    }

    async fn see_out(&self, run: &mut Run) -> Result<Ran> {
        let io = self.io;
        let was_aborted = round::wait(io, run, None, Some(self.abort)).await? != Waited::Ended;
        let record = remains::end(io, run).await?;
        let log = path!("{}/{}", run.path, site::log(&record.label, Stream::Stdout));
        let stdout = match durable::read_file(io, Fd::ROOT, &log, MAX_OUTPUT_BYTES).await {
            Err(Errno::NOT_FOUND) => Vec::new(),
            read => read.doing(format_args!("read {log}"))?,
        };
        Ok(Ran { record, stdout, was_aborted })
    }
}
