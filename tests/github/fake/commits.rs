//! What the fake knows of git.

use std::collections::{BTreeMap, BTreeSet};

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
