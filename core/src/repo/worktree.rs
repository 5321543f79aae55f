//! An issue's worktree, as the private repository sees it: through an index of its own, and a ref
//! to the last commit that the worktree was known to match.

use super::git::{Call, Git};
use super::{Change, CheckedOut, Commit, Conflict, Sha, WorktreeState, branch};
use crate::effect::{Errno, Fd, Io, Open};
use crate::error::Context;
use crate::forge::IssueNumber;
use crate::leg::scratch;
use crate::leg::tree::{self, Bounds};
use crate::round::RunId;
use crate::{Error, Result, durable};

/// How much of a patch goes into a prompt.
const INLINE_PATCH_BYTES: usize = 400 << 10;
const MAX_PATCH_BYTES: usize = 64 << 20;
const REMOVAL: Bounds = Bounds { entries: 100_000_000, depth: 256 };
/// One inside the other.
const MAX_NESTED_REPOSITORIES: usize = 16;
const EMPTY_BLOB: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
/// Git labels the sides of a conflict with the commit ids that it was given.
const MARKER: &str = "^(<{7}|>{7}) [0-9a-f]{40}";

pub(super) struct Worktree<'a> {
    io: &'a Io,
    git: &'a Git,
    name: String,
    branch: String,
    path: String,
    index: String,
    matched: String,
}

impl Git {
    pub(super) fn worktree<'a>(&'a self, io: &'a Io, issue: IssueNumber) -> Worktree<'a> {
        self.tree_named(io, issue.to_string(), branch(issue))
    }

    pub(super) fn copy<'a>(&'a self, io: &'a Io, worker: &RunId) -> Worktree<'a> {
        self.tree_named(io, format!("worker-{worker}"), "proposal".to_owned())
    }

    fn tree_named<'a>(&'a self, io: &'a Io, name: String, branch: String) -> Worktree<'a> {
        let path = path!("{}/worktrees/{name}", self.state_dir);
        let index = path!("{}/index-{name}", self.repo_path());
        let matched = format!("refs/matched/{name}");
        Worktree { io, git: self, name, branch, path, index, matched }
    }
}

impl Worktree<'_> {
    fn call(&self, args: &[&str]) -> Call<'_> {
        (self.git.call_in(&self.path, args).env("GIT_DIR", self.git.repo_path()))
            .env("GIT_WORK_TREE", self.path.clone())
            .env("GIT_INDEX_FILE", self.index.clone())
    }

    async fn exists(&self, path: &str) -> Result<bool> {
        match self.io.stat(Fd::ROOT, path).await {
            Err(Errno::NOT_FOUND) => Ok(false),
            found => found.map(|_| true).doing(format_args!("look for {path}")),
        }
    }

    /// The index is written last, so without it the first checkout has not finished.
    async fn is_whole(&self) -> Result<bool> {
        Ok(self.exists(&self.path).await? && self.exists(&self.index).await?)
    }

    pub async fn check_out(&self, commit: &Sha) -> Result<CheckedOut> {
        let (io, is_new) = (self.io, !self.is_whole().await?);
        let mut saved_as = None;
        if is_new {
            self.remove(&self.index).await?;
            let dir = durable::ensure_dir(io, &self.path).await;
            io.close(dir.doing(format_args!("create {}", self.path))?).await;
            self.note_match(commit).await?;
        } else {
            saved_as = self.save_changes().await?;
        }
        self.call(&["read-tree", "--reset", "-u", "--no-recurse-submodules", commit.as_str()])
            .text(io)
            .await?;
        self.note_match(commit).await?;
        let own = path!("{}/.git", self.path);
        self.remove(&own).await?;
        self.furnish(&own, commit).await.doing(format_args!("create {own}"))?;
        Ok(CheckedOut { path: self.path.clone(), is_new, saved_as })
    }

    /// A fresh repository for the job to use, which borrows our objects and knows no remote.
    async fn furnish(&self, own: &str, commit: &Sha) -> Result<(), Errno> {
        let (io, repo, branch) = (self.io, self.git.repo_path(), &self.branch);
        for dir in ["", "/objects", "/objects/info", "/refs"] {
            io.make_dir(Fd::ROOT, format!("{own}{dir}")).await?;
        }
        let mut refs = format!("{commit} refs/heads/{branch}\n").into_bytes();
        if let Ok(base) = self.git.call(&["rev-parse", "refs/origin/base"]).sha(io).await {
            refs.extend(format!("{base} refs/heads/{}\n", self.git.base).bytes());
        }
        let config = "[core]\n\trepositoryformatversion = 0\n[user]\n\tname = pinfold\n\temail = pinfold@localhost\n";
        let mut files = vec![
            ("config", config.into()),
            ("objects/info/alternates", path!("{repo}/objects\n").into_bytes()),
            ("packed-refs", refs),
            ("index", durable::read_file(io, Fd::ROOT, &self.index, usize::MAX).await?),
            ("HEAD", format!("ref: refs/heads/{branch}\n").into_bytes()),
        ];
        match durable::read_file(io, Fd::ROOT, path!("{repo}/shallow"), usize::MAX).await {
            Err(Errno::NOT_FOUND) => {}
            shallow => files.push(("shallow", shallow?)),
        }
        for (name, bytes) in files {
            let file = io.open(Fd::ROOT, path!("{own}/{name}"), Open::CREATE).await?;
            io.with(file, io.write(file, bytes)).await?;
        }
        Ok(())
    }

    /// The tree of everything in the worktree that is not ignored.
    async fn snapshot(&self) -> Result<Sha> {
        // Git would look into a submodule by running itself there, under that repository's settings.
        let staged = self.call(&["ls-files", "--stage", "-z"]).text(self.io).await?;
        let submodules = staged.split('\0').filter(|entry| entry.starts_with("160000"));
        let submodules = submodules.filter_map(|entry| entry.split_once('\t'));
        let mut left_out: Vec<String> =
            submodules.map(|(_, path)| format!(":(exclude,literal){path}")).collect();
        // A scratch that was kept may have lost its ignore file.
        left_out.push(format!(":(exclude,glob)**/{}/leg-artifacts-*/**", scratch::PARENT));
        let mut paths = vec!["--", "."];
        paths.extend(left_out.iter().map(String::as_str));
        self.open_nested_repositories(&paths).await?;
        self.call(&[&["add", "--all"], &paths[..]].concat()).text(self.io).await?;
        self.call(&["write-tree"]).sha(self.io).await
    }

    /// Of a repository inside the worktree, git would keep only a commit id, and lose the files.
    /// It treats one as a plain directory once the index has an entry there, so each is given an
    /// entry for a file that does not exist, which `add` then drops.
    async fn open_nested_repositories(&self, paths: &[&str]) -> Result<()> {
        let listing = [&["ls-files", "--others", "--exclude-standard", "-z"], paths].concat();
        for _ in 0..MAX_NESTED_REPOSITORIES {
            let untracked = self.call(&listing).text(self.io).await?;
            let nested = untracked.split('\0').filter(|path| path.ends_with('/'));
            let entries: Vec<String> =
                nested.map(|dir| format!("100644,{EMPTY_BLOB},{dir}.pinfold-absent")).collect();
            if entries.is_empty() {
                return Ok(());
            }
            let mut args = vec!["update-index", "--add", "--replace"];
            args.extend(entries.iter().flat_map(|entry| ["--cacheinfo", entry]));
            self.call(&args).text(self.io).await?;
        }
        Err(Error::unavailable(format!("cannot commit the repositories inside {}", self.path))
            .hint("remove their `.git` directories"))
    }

    async fn note_match(&self, commit: &Sha) -> Result<()> {
        self.git.call(&["update-ref", &self.matched, commit.as_str()]).text(self.io).await.map(drop)
    }

    /// Puts uncommitted changes on a branch of the private repository, and says how to get them.
    async fn save_changes(&self) -> Result<Option<String>> {
        let (io, git, tree) = (self.io, self.git, self.snapshot().await?);
        if tree == git.tree_of(io, &self.matched).await? {
            return Ok(None);
        }
        let commit = git.commit_tree(io, &tree, &[&self.matched], "Uncommitted changes").await?;
        let name = format!("saved/{}-{}", self.name, tree.short());
        git.call(&["update-ref", &format!("refs/heads/{name}"), commit.as_str()]).text(io).await?;
        Ok(Some(format!("branch {name} of {}", git.repo_path())))
    }

    pub async fn commit(
        &self,
        start: &Sha,
        conflict: Option<&Conflict>,
        message: &str,
    ) -> Result<Commit> {
        if !self.is_whole().await? {
            return Ok(Commit::Unchanged);
        }
        let (io, git, tree) = (self.io, self.git, self.snapshot().await?);
        let commit = match conflict.filter(|conflict| conflict.marked == *start) {
            None if tree == git.tree_of(io, start.as_str()).await? => return Ok(Commit::Unchanged),
            None => git.commit_tree(io, &tree, &[start.as_str()], message).await?,
            Some(conflict) => {
                let (_, found) = git
                    .call(&["grep", "-l", "-z", "-E", MARKER, tree.as_str()])
                    .verdict(io)
                    .await?;
                let marked =
                    found.split('\0').filter_map(|found| Some(found.split_once(':')?.1.to_owned()));
                let unresolved: Vec<String> =
                    marked.filter(|file| conflict.files.contains(file)).collect();
                if !unresolved.is_empty() {
                    return Ok(Commit::Unresolved(unresolved));
                }
                git.commit_tree(io, &tree, &[&format!("{start}^1"), &format!("{start}^2")], message)
                    .await?
            }
        };
        self.note_match(&commit).await?;
        Ok(Commit::Made(commit))
    }

    /// The patch is made away from the worktree, whose attributes could hide a file's contents.
    pub async fn change(&self, base: &Sha, head: &Sha) -> Result<Change> {
        let (io, path) = (self.io, path!("{}/.git/change.patch", self.path));
        let (output, range) = (format!("--output={path}"), format!("{base}...{head}"));
        self.git.call_diff(&[&output, &range]).text(io).await?;
        let reading = async {
            let file = io.open(Fd::ROOT, &path, Open::Read).await?;
            io.with(file, io.read(file, INLINE_PATCH_BYTES)).await
        };
        let start = reading.await.doing(format_args!("read {path}"))?;
        let whole_at = (start.len() == INLINE_PATCH_BYTES).then_some(path);
        Ok(Change { patch: String::from_utf8_lossy(&start).into_owned(), whole_at })
    }

    pub async fn discard(&self) -> Result<Option<String>> {
        let saved_as = if self.is_whole().await? { self.save_changes().await? } else { None };
        self.erase().await.map(|()| saved_as)
    }

    pub async fn erase(&self) -> Result<()> {
        // The index goes first, so that a half-removed worktree is not taken for changes.
        self.remove(&self.index).await?;
        self.remove(&self.path).await?;
        self.git.call(&["update-ref", "-d", &self.matched]).text(self.io).await.map(drop)
    }

    /// Through an index of its own, so that a commit made meanwhile is not disturbed.
    pub async fn measure(self) -> Result<WorktreeState> {
        let (io, git) = (self.io, self.git);
        let gauge = Worktree { index: format!("{}-gauge", self.index), ..self };
        let head = git.call(&["rev-parse", "--verify", &gauge.matched]).sha(io).await?;
        let base = git.call(&["merge-base", "refs/origin/base", head.as_str()]).sha(io).await?;
        let own = path!("{}/.git/HEAD", gauge.path);
        let branch = durable::read_file(io, Fd::ROOT, &own, 4096).await;
        let branch = branch.doing(format_args!("read {own}"))?;
        // An index that knows no file's size or time has every file hashed afresh.
        gauge.call(&["read-tree", head.as_str()]).text(io).await?;
        let tree = gauge.snapshot().await;
        gauge.remove(&gauge.index).await?;
        let branch = String::from_utf8_lossy(&branch).trim().replace("ref: refs/heads/", "");
        Ok(WorktreeState { branch, base, head, tree: tree? })
    }

    /// In the form that `git apply` takes.
    pub async fn patch(&self, start: &Sha) -> Result<Vec<u8>> {
        let (io, tree) = (self.io, self.snapshot().await?);
        let path = path!("{}.patch", self.index);
        let output = format!("--output={path}");
        let args = ["diff-tree", "--patch", "--binary", &output, start.as_str(), tree.as_str()];
        self.git.call(&args).text(io).await?;
        let patch = durable::read_file(io, Fd::ROOT, &path, MAX_PATCH_BYTES).await;
        self.remove(&path).await?;
        patch.doing("read a worker's patch")
    }

    async fn remove(&self, path: &str) -> Result<()> {
        let (io, (parent, name)) = (self.io, path.rsplit_once('/').expect("the path is absolute"));
        let removed = match io.open(Fd::ROOT, parent, Open::Dir).await {
            Ok(dir) => io.with(dir, tree::remove(io, dir, name.as_ref(), REMOVAL)).await,
            Err(errno) => Errno::NOT_FOUND.is_fine()(errno),
        };
        removed.doing(format_args!("remove {path}"))
    }
}
