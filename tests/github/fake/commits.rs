//! What the fake knows of git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;

pub trait Commits: Send {
    fn tip(&self, branch: &str) -> Option<String>;
    /// How many commits `commit` has that `other` lacks.
    fn ahead(&self, commit: &str, other: &str) -> usize;
    /// Adds a commit to `branch`, which starts from `main` if it is new. With `other`, a merge.
    fn commit(&mut self, branch: &str, other: Option<&str>) -> String;
}

/// Commits with no contents.
pub struct InMemory {
    tips: BTreeMap<String, String>,
    /// Each commit's ancestors, with itself.
    histories: BTreeMap<String, BTreeSet<String>>,
}

impl Default for InMemory {
    fn default() -> InMemory {
        let root = "a".repeat(40);
        InMemory {
            tips: [("main".into(), root.clone())].into(),
            histories: [(root.clone(), [root].into())].into(),
        }
    }
}

impl Commits for InMemory {
    fn tip(&self, branch: &str) -> Option<String> {
        self.tips.get(branch).cloned()
    }

    fn ahead(&self, commit: &str, other: &str) -> usize {
        self.histories[commit].difference(&self.histories[other]).count()
    }

    fn commit(&mut self, branch: &str, other: Option<&str>) -> String {
        let commit = format!("{:040x}", self.histories.len());
        let parent = self.tips.get(branch).unwrap_or(&self.tips["main"]).as_str();
        let parents = [parent].into_iter().chain(other);
        let ancestors = parents.flat_map(|parent| self.histories[parent].clone());
        let history = ancestors.chain([commit.clone()]).collect();
        self.histories.insert(commit.clone(), history);
        self.tips.insert(branch.to_owned(), commit.clone());
        commit
    }
}

/// The path of a bare repository.
#[derive(Clone)]
pub struct Bare(pub PathBuf);

impl Bare {
    pub fn command(&self, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=Forge", "-c", "user.email=forge@example.invalid"]);
        git.args(args).current_dir(&self.0);
        git
    }

    fn git(&self, args: &[&str]) -> Option<String> {
        let output = self.command(args).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

impl Commits for Bare {
    fn tip(&self, branch: &str) -> Option<String> {
        self.git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")])
    }

    fn ahead(&self, commit: &str, other: &str) -> usize {
        self.git(&["rev-list", &format!("{other}..{commit}")]).unwrap().lines().count()
    }

    fn commit(&mut self, branch: &str, other: Option<&str>) -> String {
        let parent = self.tip(branch).or_else(|| self.tip("main")).unwrap();
        let other = other.unwrap_or(&parent);
        let tree = self.git(&["merge-tree", "--write-tree", &parent, other]).unwrap();
        let commit =
            self.git(&["commit-tree", "-m", "More", "-p", &parent, "-p", other, &tree]).unwrap();
        self.git(&["update-ref", &format!("refs/heads/{branch}"), &commit]).unwrap();
        commit
    }
}
