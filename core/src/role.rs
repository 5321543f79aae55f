//! The background processes that pinfold starts by running itself.

use serde::{Deserialize, Serialize};

use crate::effect::{Fd, Io, Launch, Open, Pid, Program};
use crate::error::Context;
use crate::leg::{MARK_VARIABLE, site};
use crate::{Result, round};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Starts a round's legs and finalizes it.
    Runner { run_dir: String },
    /// Stands by, and finalizes the round if its runner cannot.
    Reaper { run_dir: String },
}

impl Role {
    /// The whole life of the process. It begins when its standard input ends.
    pub async fn play(&self, io: &Io) -> Result<()> {
        io.wait(vec![Fd::STDIN], None).await;
        match self {
            Role::Runner { run_dir } => round::runner::run(io, run_dir).await,
            Role::Reaper { run_dir } => round::reaper::stand_by(io, run_dir).await,
        }
    }

    /// How to start it with no mark, which keeps it out of every sweep.
    pub(crate) fn launch(&self, stdin: Option<Fd>, log: Option<Fd>) -> Launch {
        let launch = Launch::new(Program::Role(self.clone()), "/");
        Launch { unset: vec![MARK_VARIABLE.to_owned()], stdin, stderr: log, ..launch }
    }

    /// Starts it with its standard error on the log in the directory `site`.
    pub(crate) async fn start(&self, io: &Io, site: &str, stdin: Option<Fd>) -> Result<Pid> {
        let log = path!("{site}/{}", site::SUPERVISOR_LOG);
        let log = io.open(Fd::ROOT, log, Open::Append).await.ok();
        let started = io.spawn(self.launch(stdin, log)).await;
        io.close_all(log).await;
        started.doing("start the reaper")
    }
}
