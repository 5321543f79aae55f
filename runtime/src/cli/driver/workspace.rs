//! The project that a command is about, with its settings, its repository and its forge.

use std::path::Path;

use pinfold_core::driver::Project;
use pinfold_core::driver::config::{Config, FILE_NAME};
use pinfold_core::driver::read::{self, Known};
use pinfold_core::driver::state::Stage;
use pinfold_core::effect::Io;
use pinfold_core::forge::{IssueNumber, Local};
use pinfold_core::repo::{Git, Origin};
use pinfold_core::round::load::{self, Caller};
use pinfold_core::{Error, ErrorKind, Result};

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
    let state_dir = format!("{}/projects/{}", session::home()?.path, session::name_for(&root));
    Ok(Project { root, state_dir })
}

impl Workspace {
    pub async fn open(io: &Io) -> Result<Workspace> {
        let caller = session::caller()?;
        let project = find_project(&caller)?;
        let config = Config::parse(&project.config_path(), &project.read_settings(io).await?)?;
        // Most commands run no git, and those that do say first if it is missing.
        let program = load::find_program(io, &caller, "git").await.unwrap_or("git".to_owned());
        let origin = Origin::Checkout(project.root.clone());
        let git = Git::new(program, project.state_dir.clone(), config.forge.base.clone(), origin);
        Ok(Workspace { caller, project, config, git })
    }

    /// The one place where a forge is made. Settings that name another kind do not load.
    pub fn forge(&self) -> Local<'_> {
        Local::new(&self.project.root, &self.git)
    }

    /// Every issue, and what is wrong with each that the forge cannot read.
    pub async fn survey(&self, io: &Io) -> Result<(Vec<Known>, Vec<Error>)> {
        let (issues, unreadable) = self.forge().all(io).await?;
        Ok((read::survey(io, &self.project, issues).await?, unreadable))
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
