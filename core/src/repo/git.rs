//! Runs git on a private repository that no agent is ever pointed at.
//!
//! A worktree has a `.git` of its own for the agent to use and spoil. The driver's calls never read
//! it, nor the user's global settings, so they run no hook, filter or helper that an agent set up.

use std::cell::Cell;
use std::time::Duration;

use super::Sha;
use crate::effect::{Errno, Exit, Fd, FileKind, Io, Launch, Lock, Open, Program, Turnstile};
use crate::error::Context;
use crate::{Error, Result, command, durable};

const TIMEOUT: Duration = Duration::from_secs(1800);
const LOOK_TIMEOUT: Duration = Duration::from_secs(60);
const FETCHES_PER_PACKING: u32 = 64;
const PREDECESSOR_TRIES: usize = 1200;
const PREDECESSOR_RETRY: Duration = Duration::from_millis(50);

/// On the command line, so they hold in any repository.
const SETTINGS: [&str; 11] = [
    "core.attributesFile=/dev/null",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=all",
    "core.fsyncMethod=batch",
    // Or a fetch would load a commit for each open issue, to check what it has brought.
    "fetch.hideRefs=refs/matched",
    "fetch.hideRefs=refs/origin/pinfold",
    "gc.auto=0",
    "maintenance.auto=false",
    "merge.autoStash=false",
    "safe.directory=*",
];

const VARIABLES: [(&str, &str); 7] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_AUTHOR_NAME", "pinfold"),
    ("GIT_AUTHOR_EMAIL", "pinfold@localhost"),
    ("GIT_COMMITTER_NAME", "pinfold"),
    ("GIT_COMMITTER_EMAIL", "pinfold@localhost"),
    ("LC_ALL", "C"),
];

/// Inherited from a hook or an alias, these would point git at the caller's own repository.
pub const LOCATING_VARIABLES: [&str; 10] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

/// Inherited, these would have git write the token to a trace.
const TRACING_VARIABLES: [&str; 3] =
    ["GIT_TRACE_REDACT", "GIT_TRACE2_CONFIG_PARAMS", "GIT_TRACE2_ENV_VARS"];

/// Where the base comes from and branches go.
#[derive(Clone, Debug)]
pub enum Origin {
    /// The operator's own checkout.
    Checkout(String),
    /// A URL on the forge that the world has a token for.
    Remote(String),
}

pub struct Git {
    pub program: String,
    pub(super) state_dir: String,
    pub(crate) base: String,
    origin: Origin,
    /// Two fetches would fight over the same refs.
    pub(super) fetching: Turnstile,
    fetches: Cell<u32>,
    /// No command starts while stale locks are being removed.
    starting: Turnstile,
    running: Cell<usize>,
}

/// One git command, being put together.
pub struct Call<'a> {
    git: &'a Git,
    launch: Launch,
    verb: String,
    needs_token: bool,
}

impl Call<'_> {
    pub(super) fn env(mut self, key: &str, value: String) -> Self {
        self.launch.set.push((key.to_owned(), value));
        self
    }

    /// The exit code, standard output and standard error.
    pub async fn outcome(self, io: &Io) -> Result<(i32, String, String)> {
        let Call { git, launch, verb, needs_token } = self;
        // Git outlives a killed driver, as it must to leave a checkout whole. Its standard input
        // carries a lock, by which the next driver waits for it.
        let lock =
            io.open(Fd::ROOT, git.lock_path(), Open::Append).await.doing("open git's lock")?;
        let running = async {
            io.lock(lock, Lock::Share).await?;
            let launch = Launch { stdin: Some(lock), ..launch };
            if needs_token {
                run_with_token(io, launch, TIMEOUT).await
            } else {
                command::run(io, launch, TIMEOUT).await
            }
        };
        git.starting.pass(io, async { git.running.update(|count| count + 1) }).await;
        let finished = io.with(lock, running).await;
        git.running.update(|count| count - 1);
        let finished = finished.doing(format_args!("run git {verb}"))?;
        let [out, err] =
            finished.outputs.map(|bytes| String::from_utf8_lossy(&bytes).trim_end().to_owned());
        if err.contains(".lock': File exists") || err.contains("packed-refs.new") {
            git.unlock_if_idle(io).await;
        }
        match finished.exit {
            Some(Exit::Code(code)) => Ok((code, out, err)),
            Some(exit) => Err(Error::unavailable(format!("git {verb} ended with {exit}"))),
            None => Err(Error::unavailable(format!("git {verb} did not finish"))),
        }
    }

    /// For commands whose exit code 1 means no. Gives the answer and the output.
    pub async fn verdict(self, io: &Io) -> Result<(bool, String)> {
        let verb = self.verb.clone();
        match self.outcome(io).await? {
            (code @ (0 | 1), out, _) => Ok((code == 0, out)),
            (_, _, err) => Err(failed(&verb, &err)),
        }
    }

    pub async fn text(self, io: &Io) -> Result<String> {
        let verb = self.verb.clone();
        match self.outcome(io).await? {
            (0, out, _) => Ok(out),
            (_, _, err) => Err(failed(&verb, &err)),
        }
    }

    pub async fn sha(self, io: &Io) -> Result<Sha> {
        let verb = self.verb.clone();
        self.text(io).await?.try_into().map_err(|why| failed(&verb, why))
    }
}

async fn run_with_token(
    io: &Io,
    mut launch: Launch,
    timeout: Duration,
) -> Result<command::Finished<2>, Errno> {
    launch.unset.extend(TRACING_VARIABLES.map(str::to_owned));
    // Empty, it stops git from asking any program for a password when the token is refused.
    launch.set.push(("GIT_ASKPASS".to_owned(), String::new()));
    let token = io.open_git_credential().await?;
    io.with(token, command::run(io, Launch { env_file: Some(token), ..launch }, timeout)).await
}

pub(super) fn failed(verb: &str, why: &str) -> Error {
    Error::unavailable(format!("git {verb} failed: {}", &why[..why.floor_char_boundary(2000)]))
}

impl Git {
    /// `program` is git 2.38 or later.
    pub fn new(program: String, state_dir: String, base: String, origin: Origin) -> Git {
        let (fetching, fetches, starting, running) = Default::default();
        Git { program, state_dir, base, origin, fetching, fetches, starting, running }
    }

    pub(super) fn repo_path(&self) -> String {
        path!("{}/repo.git", self.state_dir)
    }

    /// While no command of ours runs, a lock in the private repository is that of one which was
    /// killed. One in the operator's checkout may be theirs, and is left alone.
    async fn unlock_if_idle(&self, io: &Io) {
        let unlocking = async {
            if self.running.get() == 0 {
                let _ = remove_stale_locks(io, &self.repo_path()).await;
            }
        };
        self.starting.pass(io, unlocking).await;
    }

    /// A fetch reads every ref, there are some for each open issue, and loose ones take a file each.
    pub(super) async fn pack_refs_if_due(&self, io: &Io) {
        if self
            .fetches
            .replace(self.fetches.get().wrapping_add(1))
            .is_multiple_of(FETCHES_PER_PACKING)
        {
            let _ = self.call(&["pack-refs", "--all"]).outcome(io).await;
        }
    }

    fn lock_path(&self) -> String {
        path!("{}/git.lock", self.state_dir)
    }

    /// In whatever repository `cwd` is in.
    pub fn call_in(&self, cwd: &str, args: &[&str]) -> Call<'_> {
        let settings = SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
        let words = settings.chain(args.iter().copied()).map(str::to_owned).collect();
        let launch = Launch {
            unset: LOCATING_VARIABLES.map(str::to_owned).into(),
            set: VARIABLES.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            ..Launch::new(Program::Command { path: self.program.clone(), args: words }, cwd)
        };
        Call { git: self, launch, verb: args[0].to_owned(), needs_token: false }
    }

    /// In the private repository.
    pub(super) fn call(&self, args: &[&str]) -> Call<'_> {
        self.call_in("/", args).env("GIT_DIR", self.repo_path())
    }

    /// `verb` is `fetch` or `push`.
    pub(super) fn call_origin(&self, verb: &str, options: &[&str], refspecs: &[&str]) -> Call<'_> {
        let path = match &self.origin {
            Origin::Checkout(path) => path,
            Origin::Remote(url) => {
                let args = [&[verb, "--quiet"], options, &["--", url], refspecs].concat();
                return Call { needs_token: true, ..self.call(&args) };
            }
        };
        // The far end of a local transport does not inherit our settings.
        let settings = SETTINGS.map(|setting| format!("-c '{setting}'")).join(" ");
        let service = if verb == "fetch" { "upload-pack" } else { "receive-pack" };
        let far_end = format!("--{service}=git {settings} {service}");
        self.call(&[&[verb, "--quiet", &far_end], options, &["--", path], refspecs].concat())
    }

    /// What `head` changes, for a reader. With no `base`, against the base as it was last fetched.
    pub async fn diff(&self, io: &Io, base: Option<&Sha>, head: &Sha) -> Result<String> {
        let range = format!("{}...{head}", base.map_or("refs/origin/base", Sha::as_str));
        self.call_diff(&[&range]).text(io).await
    }

    pub(super) fn call_diff(&self, args: &[&str]) -> Call<'_> {
        self.call(
            &[&["diff", "--no-ext-diff", "--no-textconv", "--patch-with-stat"], args].concat(),
        )
    }

    /// Whether git can reach `url` with the token, and finds the base there. It writes nothing.
    pub async fn finds_base_at(&self, io: &Io, url: &str) -> Result<bool> {
        let base = format!("refs/heads/{}", self.base);
        let launch = self.call_in("/", &["ls-remote", "--exit-code", "--", url, &base]).launch;
        let finished = run_with_token(io, launch, LOOK_TIMEOUT).await.doing("run git ls-remote")?;
        match finished.exit {
            Some(Exit::Code(code @ (0 | 2))) => Ok(code == 0),
            Some(_) => {
                Err(failed("ls-remote", String::from_utf8_lossy(&finished.outputs[1]).trim()))
            }
            None => Err(failed("ls-remote", "it did not finish")),
        }
    }

    pub(super) async fn tree_of(&self, io: &Io, commit: &str) -> Result<Sha> {
        self.call(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).sha(io).await
    }

    pub(super) async fn commit_tree(
        &self,
        io: &Io,
        tree: &Sha,
        parents: &[&str],
        message: &str,
    ) -> Result<Sha> {
        let message = message[..message.floor_char_boundary(4096)].replace('\0', "");
        let mut args = vec!["commit-tree", tree.as_str(), "-m", &message];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.call(&args).sha(io).await
    }

    pub(super) async fn outwait_predecessor(&self, io: &Io) -> Result<()> {
        let lock =
            io.open(Fd::ROOT, self.lock_path(), Open::Append).await.doing("open git's lock")?;
        io.with(lock, async {
            let locked = durable::lock_within(io, lock, PREDECESSOR_TRIES, PREDECESSOR_RETRY).await;
            if locked.doing("take git's lock")? {
                return Ok(());
            }
            Err(Error::unavailable("a git command of the last driver is still running")
                .hint(format!("wait for it, or end whatever has {} open", self.lock_path())))
        })
        .await
    }
}

/// Git leaves its lock files behind if it is killed or the power goes, and then refuses to work.
pub(super) async fn remove_stale_locks(io: &Io, dir: &str) -> Result<(), Errno> {
    for name in durable::list_if_present(io, dir).await? {
        let path = path!("{dir}/{}", name.display());
        if path.ends_with(".lock") || name == "packed-refs.new" {
            io.remove_file(Fd::ROOT, path).await?;
        } else if name != "objects" && io.stat(Fd::ROOT, &path).await?.kind == FileKind::Dir {
            Box::pin(remove_stale_locks(io, &path)).await?;
        }
    }
    Ok(())
}
