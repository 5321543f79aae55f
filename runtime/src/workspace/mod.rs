//! The project that a command is about, with its settings, its repository and its forge.

pub mod desk;

use std::path::Path;

use pinfold_core::driver::Project;
use pinfold_core::driver::config::{Config, FILE_NAME, Hosting};
use pinfold_core::driver::read::{self, Known};
use pinfold_core::driver::state::Stage;
use pinfold_core::effect::Io;
use pinfold_core::forge::hosted::{Hosted, Remote};
use pinfold_core::forge::{Forge, Issue, IssueNumber, Local};
use pinfold_core::repo::{Git, Origin};
use pinfold_core::round::load::{self, Caller};
use pinfold_core::{Error, ErrorKind, Result};

use self::desk::Desk;
use crate::os::{Access, Os, Token};
use crate::session;

pub struct Workspace {
    pub caller: Caller,
    pub project: Project,
    pub config: Config,
    pub git: Git,
}

/// The nearest `pinfold.toml` at or above the working directory, whose path has no symlink in it.
pub fn find_project(caller: &Caller) -> Result<Project> {
    let has_settings = |dir: &&Path| dir.join(FILE_NAME).symlink_metadata().is_ok();
    let root = Path::new(&caller.cwd).ancestors().find(has_settings).ok_or_else(|| {
        let problem = format!("there is no {FILE_NAME} in {} or a folder above it", caller.cwd);
        Error::new(ErrorKind::NotFound, problem).hint("run `pinfold init` in your repository")
    })?;
    let root = session::absolute(root)?;
    Ok(Project { state_dir: state_dir_for(&root)?, root, evidence: session::evidence_path()? })
}

fn state_dir_for(name: &str) -> Result<String> {
    Ok(format!("{}/projects/{}", session::home()?.path, session::name_for(name)))
}

impl Workspace {
    pub fn open() -> Result<Workspace> {
        Os::new().run(Workspace::read)
    }

    async fn read(io: &Io) -> Result<Workspace> {
        let caller = session::caller()?;
        let project = find_project(&caller)?;
        let config = Config::parse(&project.config_path(), &project.read_settings(io).await?)?;
        Workspace::with(io, caller, project, config).await
    }

    pub async fn with(
        io: &Io,
        caller: Caller,
        mut project: Project,
        config: Config,
    ) -> Result<Workspace> {
        // Most commands run no git, and those that do say first if it is missing.
        let program = load::find_program(io, &caller, "git").await.unwrap_or("git".to_owned());
        let origin = match &config.forge.hosting {
            Some(Hosting { remote, .. }) => {
                // Two clones then share one lock and one set of ledgers. Forges ignore case.
                let name = format!("{}/{}", remote.url, remote.repo).to_lowercase();
                project.state_dir = state_dir_for(&name)?;
                Origin::Remote(remote.git_url())
            }
            None => Origin::Checkout(project.root.clone()),
        };
        let git = Git::new(program, project.state_dir.clone(), config.forge.base.clone(), origin);
        Ok(Workspace { caller, project, config, git })
    }

    /// A world in which this project's forge can be reached.
    pub fn os(&self) -> Result<Os> {
        let Some(Hosting { remote, token }) = &self.config.forge.hosting else {
            return Ok(Os::new());
        };
        Access::new(remote, Token::obtain(token, &self.project.root)?).map(Os::with_access)
    }

    pub fn remote(&self) -> Option<&Remote> {
        self.config.forge.hosting.as_ref().map(|hosting| &hosting.remote)
    }

    /// The one place where a forge is made.
    pub fn desk(&self) -> Desk<'_> {
        match self.remote() {
            Some(remote) => Desk::Hosted(Box::new(Hosted::new(remote.clone()))),
            None => Desk::Local(Local::new(&self.project.root, &self.git)),
        }
    }

    /// The issues, and what is wrong with each that the forge cannot read.
    pub async fn survey(&self, io: &Io) -> Result<(Vec<Known>, Vec<Error>)> {
        let (issues, unreadable) = match self.desk() {
            Desk::Local(forge) => forge.all(io).await?,
            Desk::Hosted(forge) => (self.in_pipeline(io, &forge).await?, Vec::new()),
        };
        Ok((read::survey(io, &self.project, issues).await?, unreadable))
    }

    /// A hosted repository may have any number of others. Those that the driver has finished with
    /// are told of by their ledgers alone.
    async fn in_pipeline(&self, io: &Io, forge: &Hosted) -> Result<Vec<Issue>> {
        let mut issues = forge.list(io, &self.labels()).await?;
        for known in read::survey(io, &self.project, issues.clone()).await? {
            let is_finished = matches!(&known.ledger, Ok(Some(ledger)) if ledger.wound_up);
            if known.issue.is_none() && !is_finished {
                issues.extend(forge.get(io, known.number).await?);
            }
        }
        Ok(issues)
    }

    pub fn labels(&self) -> [String; 5] {
        Stage::ALL.map(|stage| self.label(stage))
    }

    pub fn label(&self, stage: Stage) -> String {
        stage.label(&self.config.label_prefix)
    }

    pub fn how_to_start(&self, number: IssueNumber) -> String {
        let label = self.label(Stage::Find);
        let label = shlex::try_quote(&label).unwrap_or_default();
        format!("To start it: pinfold issue label {number} --add {label}")
    }
}
