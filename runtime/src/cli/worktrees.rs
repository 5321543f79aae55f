//! A git worktree and a branch for each leg. They are the user's from the moment they are handed
//! over: pinfold takes back only those of a command that was refused, and never by force.

use std::fs;
use std::process::Command;

use pinfold_core::effect::Io;
use pinfold_core::error::Context;
use pinfold_core::leg::Label;
use pinfold_core::round::Home;
use pinfold_core::{Error, ErrorKind, Result, durable};
use serde::Serialize;

use super::report::say;
use crate::session;
use crate::text::{count, inert};

const BRANCH_PREFIX: &str = "pinfold/";

#[derive(Clone, Serialize)]
pub struct Worktree {
    pub label: Label,
    pub path: String,
    pub branch: String,
}

pub struct Worktrees {
    /// In the state directory, where no build tool or `git clean` of the checkout reaches.
    dir: String,
    commit: String,
    pub trees: Vec<Worktree>,
}

impl Worktrees {
    /// Chooses the names, for the repository of the current directory, and changes nothing.
    pub fn plan(home: &Home, labels: Vec<Label>) -> Result<Worktrees> {
        let top = git(&["rev-parse", "--show-toplevel"]).map_err(|error| match error.kind {
            ErrorKind::InvalidInput => error.hint("run --worktrees from inside a git checkout"),
            _ => error,
        })?;
        let commit = git(&["rev-parse", "--verify", "HEAD^{commit}"]).map_err(|_| {
            Error::invalid(format!("{top} has no commit for a worktree to start from"))
                .hint("commit something first")
        })?;
        let dir = format!("{}/worktrees/{}", home.path, session::name_for(&top));
        let tree = |label| Worktree {
            path: format!("{dir}/{label}"),
            branch: format!("{BRANCH_PREFIX}{label}"),
            label,
        };
        let trees: Vec<Worktree> = labels.into_iter().map(tree).collect();
        let branches = git(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/"])?;
        trees.iter().try_for_each(|tree| tree.check_free(&branches))?;
        Ok(Worktrees { dir, commit, trees })
    }

    /// Makes all of them, or none.
    pub async fn create(&self, io: &Io) -> Result<()> {
        let made = durable::ensure_dir(io, &self.dir).await;
        io.close(made.doing(format_args!("create {}", self.dir))?).await;
        let created = self.hide().and_then(|()| {
            self.trees.iter().enumerate().try_for_each(|(done, tree)| {
                tree.add(&self.commit).inspect_err(|_| self.take_back(&self.trees[..done]))
            })
        });
        created.inspect_err(|_| self.take_back(&[]))
    }

    /// The state directory may itself be inside a checkout.
    fn hide(&self) -> Result<()> {
        let path = format!("{}/../.gitignore", self.dir);
        fs::write(&path, "*\n").map_err(|e| Error::unavailable(format!("cannot write {path}: {e}")))
    }

    /// For when nothing has run in them.
    pub fn undo(&self) {
        self.take_back(&self.trees);
    }

    fn take_back(&self, trees: &[Worktree]) {
        trees.iter().for_each(|tree| tree.remove(&self.commit));
        let _ = fs::remove_dir(&self.dir);
    }

    pub fn announce(&self) {
        let (made, dir) = (count(self.trees.len(), "worktree"), inert(&self.dir));
        say(&format!("Made {made} in {dir}/, each on a branch {BRANCH_PREFIX}LABEL."));
        let changes = git(&["--no-optional-locks", "status", "--porcelain", "-uno"]);
        if changes.is_ok_and(|changes| !changes.is_empty()) {
            say("They start from HEAD, without your uncommitted changes.");
        }
        if let Some(first) = self.trees.first() {
            say(&format!("When you are done with one: {}", inert(&first.how_to_remove())));
        }
    }
}

impl Worktree {
    fn check_free(&self, branches: &str) -> Result<()> {
        let (taken, remedy) = if fs::symlink_metadata(&self.path).is_ok() {
            (self.path.clone(), self.how_to_remove())
        } else if branches.lines().any(|branch| branch == self.branch) {
            (format!("the branch {}", self.branch), format!("git branch -d {}", self.branch))
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Conflict, format!("{taken} exists"))
            .hint(format!("rename the brief, or if that work is done with: {remedy}")))
    }

    /// Both commands refuse to lose work.
    fn how_to_remove(&self) -> String {
        let path = shlex::try_quote(&self.path).unwrap_or_default();
        format!("git worktree remove {path} && git branch -d {}", self.branch)
    }

    /// Only one process can create the branch, so whatever follows is ours to undo.
    fn add(&self, commit: &str) -> Result<()> {
        git(&["branch", &self.branch, commit])?;
        let added = git(&["worktree", "add", "--quiet", &self.path, &self.branch]);
        added.map(drop).inspect_err(|_| self.remove(commit))
    }

    fn remove(&self, commit: &str) {
        let reference = format!("refs/heads/{}", self.branch);
        let tree_is_gone = fs::symlink_metadata(&self.path).is_err()
            || git(&["worktree", "remove", &self.path]).is_ok();
        if !tree_is_gone || git(&["update-ref", "-d", &reference, commit]).is_err() {
            say(&inert(&format!("Left {} on {}: it has changed.", self.path, self.branch)));
        }
    }
}

pub fn git(args: &[&str]) -> Result<String> {
    let output = Command::new("git").args(args).output().map_err(|error| {
        Error::unavailable(format!("cannot run git: {error}"))
            .hint("install it, and put it on PATH")
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().next().map_or_else(|| output.status.to_string(), str::to_owned);
        return Err(Error::invalid(format!("`git {}` failed: {said}", args.join(" "))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}
