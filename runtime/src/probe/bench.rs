//! Runs trials through the same sandbox, keeper and gateway as a director's turn.

use std::cell::Cell;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use pinfold_core::effect::{Identity, Io};
use pinfold_core::error::Context;
use pinfold_core::gateway::Upstream;
use pinfold_core::leg::site::{self, Stream};
use pinfold_core::leg::{Label, process};
use pinfold_core::money::Money;
use pinfold_core::round::load::Caller;
use pinfold_core::round::{Home, RunId};
use pinfold_core::sandbox::{self, Reach, Sandbox, Session, command_line};
use pinfold_core::{Error, Result};

use super::finding::{Finding, Ruling};
use super::survey::{Survey, survey};
use super::trial::{ANSWER, Observed, PROMPT, Trial, say};
use crate::mock_model::{MockModel, Step};
use crate::session;

pub const MODEL: &str = "claude-opus-5-6";
pub const SYSTEM_PROMPT: &str = "You are being probed.";
/// Stands for the user's own.
pub const PROVIDER_KEY: &str = "made-up-key-of-the-provider";
pub const TIMEOUT: Duration = Duration::from_secs(60);
/// Of money that nobody is charged.
pub const BUDGET: Money = Money { micros: 100_000_000 };
const LABEL: &str = "probe";

pub struct Bench<'a> {
    pub io: &'a Io,
    pub survey: Survey,
    folder: &'a str,
    cli: String,
    caller: Caller,
    me: Identity,
    trials: Cell<usize>,
}

impl<'a> Bench<'a> {
    pub async fn new(io: &'a Io, folder: &'a str) -> Result<Bench<'a>> {
        let caller = session::caller()?;
        let cli = sandbox::find_cli(io, &caller).await?;
        let survey = survey(io, &cli, &Home { path: folder.to_owned() }).await?;
        let me = process::identify_self(io).await.doing("identify this process")?;
        Ok(Bench { io, survey, folder, cli, caller, me, trials: Cell::new(0) })
    }

    /// A director's turn that is answered at once.
    pub fn trial(&self) -> Trial {
        Trial {
            dir: format!("{}/trial-{}", self.folder, self.trials.replace(self.trials.get() + 1)),
            reach: Reach::Nothing,
            prompt: PROMPT.to_owned(),
            script: vec![say(ANSWER)],
            tampering: Vec::new(),
        }
    }

    /// The same for a worker, whose copy is `copy` in the trial's folder.
    pub fn worker(&self, reach: fn(String) -> Reach) -> Result<Trial> {
        let trial = self.trial();
        let copy = format!("{}/copy", trial.dir);
        fs::create_dir_all(&copy).map_err(cannot("create", &copy))?;
        Ok(Trial { reach: reach(copy), ..trial })
    }

    pub async fn compare(
        &self,
        trials: impl IntoIterator<Item = Trial>,
        control: Trial,
        check: fn(&Observed) -> Finding,
    ) -> Result<Ruling> {
        for trial in trials {
            if let lapse @ Err(_) = check(&self.observe(trial).await?) {
                return Ok(Ruling::of(lapse, Ok(())));
            }
        }
        Ok(Ruling::of(Ok(()), check(&self.observe(control).await?)))
    }

    pub async fn observe(&self, mut trial: Trial) -> Result<Observed> {
        let io = self.io;
        let model = serve(std::mem::take(&mut trial.script))?;
        let caller = self.put_on_path(&trial, &model)?;
        let Trial { dir, reach, prompt, .. } = trial;
        let (home, run_id) = (Home { path: dir }, RunId::new(io.now().await.wall, 0));
        let label = Label::try_from(LABEL.to_owned()).expect("it is a word");
        let log = format!("{}/{}", home.run_dir(&run_id), site::log(&label, Stream::Stdout));
        let session = Session {
            run_id,
            name: LABEL.to_owned(),
            model: MODEL.to_owned(),
            reach: reach.clone(),
            system_prompt: SYSTEM_PROMPT.to_owned(),
            prompt,
            timeout: TIMEOUT,
            budget: BUDGET,
        };
        // Nothing aborts a trial. If the probe is killed, each session ends with its owner.
        let (abort, never_written) = io.pipe().await.doing("make a pipe")?;
        let (upstream, stopping) = (&upstream(&model), &Cell::new(false));
        let (caller, evidence, owner) = (&caller, &self.survey.evidence, self.me);
        let sandbox = Sandbox { io, caller, evidence, upstream, owner, stopping, abort };
        let outcome = sandbox.run(&home, session).await;
        io.close_all([abort, never_written]).await;
        let stdout = fs::read(log).unwrap_or_default();
        let (dir, requests) = (home.path.into(), model.requests());
        Ok(Observed { dir, reach, outcome: outcome?, stdout, requests })
    }

    /// Gives a caller on whose `PATH` the trial's `claude` is.
    fn put_on_path(&self, trial: &Trial, model: &MockModel) -> Result<Caller> {
        if trial.tampering.is_empty() {
            return Ok(self.caller.clone());
        }
        let plugins = &self.survey.evidence.builtin_plugins;
        let args = command_line::arguments(&trial.reach, MODEL, SYSTEM_PROMPT, plugins);
        plant(&format!("{}/bin/claude", trial.dir), &trial.wrapper(&self.cli, args, model))?;
        // A relative entry, since the folder's own name might hold a colon.
        Ok(Caller { cwd: trial.dir.clone(), search_path: "bin".to_owned(), ..Caller::default() })
    }
}

pub fn serve(script: Vec<Step>) -> Result<MockModel> {
    MockModel::start(script).map_err(cannot("start", "the scripted model"))
}

pub fn upstream(model: &MockModel) -> Upstream {
    Upstream { url: Some(model.url()), key_variable: None }
}

/// Writes a new file that can be run, and the folders above it.
pub fn plant(path: &str, text: &str) -> Result<()> {
    let write = || {
        Path::new(path).parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o700).open(path)?;
        file.write_all(text.as_bytes())
    };
    write().map_err(cannot("write", path))
}

pub fn cannot(verb: &str, what: &str) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::unavailable(format!("cannot {verb} {what}: {error}"))
}
