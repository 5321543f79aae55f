//! Commits as small maps of files, with three-way merges, and worktrees on the model's disk.

use std::collections::{BTreeMap, BTreeSet};

use pinfold_core::effect::Errno;
use pinfold_core::forge::IssueNumber;
use pinfold_core::repo::{self, Conflict, Merge, Sha, WorktreeState};
use pinfold_core::round::RunId;

use super::project;
use crate::outside;
use crate::world::disk::{Disk, Node};

/// The file in which changes can conflict.
pub const SHARED_FILE: &str = "shared.txt";
const MARKER: &str = "<<<<<<<";

pub type Files = BTreeMap<String, String>;

/// A later commit has a higher one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId(usize);

impl From<&Sha> for CommitId {
    fn from(sha: &Sha) -> CommitId {
        CommitId(sha.as_str().parse().expect("core invents no commit"))
    }
}

impl From<CommitId> for Sha {
    fn from(id: CommitId) -> Sha {
        Sha::try_from(format!("{:040}", id.0)).expect("digits are hexadecimal")
    }
}

/// Names a worker's private copy of a worktree.
#[derive(Clone, Copy, Debug)]
pub struct CopyId(pub u64);

impl From<&RunId> for CopyId {
    fn from(worker: &RunId) -> CopyId {
        let hash = blake3::hash(worker.as_str().as_bytes());
        CopyId(hash.as_bytes()[..8].iter().fold(0, |id, &byte| id << 8 | u64::from(byte)))
    }
}

#[derive(Default)]
pub struct Commit {
    pub parents: Vec<CommitId>,
    pub files: Files,
    /// A merge that nobody had to edit.
    pub is_clean_merge: bool,
}

pub struct Git {
    commits: Vec<Commit>,
    /// The origin's base branch.
    pub base: CommitId,
    /// What each issue's worktree was last given, and how often someone has switched its branch since.
    worktrees: BTreeMap<u64, (CommitId, u32)>,
}

impl Default for Git {
    fn default() -> Git {
        Git { commits: vec![Commit::default()], base: CommitId(0), worktrees: BTreeMap::new() }
    }
}

impl std::ops::Index<CommitId> for Git {
    type Output = Commit;

    fn index(&self, id: CommitId) -> &Commit {
        &self.commits[id.0]
    }
}

impl Git {
    fn add(&mut self, parents: Vec<CommitId>, files: Files, is_clean_merge: bool) -> CommitId {
        self.commits.push(Commit { parents, files, is_clean_merge });
        CommitId(self.commits.len() - 1)
    }

    /// A person's commit.
    pub fn edit(&mut self, parent: CommitId, file: &str) -> CommitId {
        let mut files = self[parent].files.clone();
        files.insert(file.to_owned(), format!("edit {}\n", self.commits.len()));
        self.add(vec![parent], files, false)
    }

    /// Itself included.
    fn history(&self, tip: CommitId) -> BTreeSet<CommitId> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![tip]);
        while let Some(id) = pending.pop() {
            if found.insert(id) {
                pending.extend(&self[id].parents);
            }
        }
        found
    }

    pub fn descends(&self, tip: CommitId, from: CommitId) -> bool {
        self.history(tip).contains(&from)
    }

    fn fork(&self, ours: CommitId, theirs: CommitId) -> CommitId {
        self.history(ours).intersection(&self.history(theirs)).max().copied().unwrap_or_default()
    }

    /// The merged files, and which of them conflict.
    fn combine(&self, ours: CommitId, theirs: CommitId) -> (Files, Vec<String>) {
        let [fork, ours, theirs] =
            [self.fork(ours, theirs), ours, theirs].map(|id| &self[id].files);
        let (mut files, mut conflicts) = (Files::new(), Vec::new());
        for name in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
            let text = match [fork, ours, theirs].map(|files| files.get(name)) {
                [fork, ours, theirs] if fork == ours || ours == theirs => theirs.cloned(),
                [fork, ours, theirs] if fork == theirs => ours.cloned(),
                _ => {
                    conflicts.push(name.clone());
                    Some(MARKER.to_owned())
                }
            };
            files.extend(text.map(|text| (name.clone(), text)));
        }
        (files, conflicts)
    }

    pub fn is_in_base(&self, commit: CommitId) -> bool {
        self.combine(commit, self.base).0 == self[self.base].files
    }

    pub fn merge(&mut self, ours: CommitId, theirs: CommitId) -> Merge {
        let (files, conflicts) = self.combine(ours, theirs);
        if files == self[theirs].files {
            return Merge::Contained;
        } else if self.descends(ours, theirs) {
            return Merge::UpToDate;
        }
        let merged = self.add(vec![ours, theirs], files, conflicts.is_empty()).into();
        if conflicts.is_empty() {
            Merge::Clean(merged)
        } else {
            Merge::Conflict(Conflict { marked: merged, files: conflicts })
        }
    }

    /// Says whether the worktree is new.
    pub fn check_out(&mut self, disk: &mut Disk, issue: u64, id: CommitId) -> Result<bool, Errno> {
        self.worktrees.insert(issue, (id, 0));
        self.lay_out(disk, &project::worktree(issue), id)
    }

    pub fn head(&self, issue: u64) -> Option<CommitId> {
        self.worktrees.get(&issue).map(|worktree| worktree.0)
    }

    pub fn branch(&self, issue: u64) -> Option<String> {
        self.worktrees.get(&issue).map(|worktree| match worktree.1 {
            0 => repo::branch(IssueNumber(issue)),
            switches => format!("other-{switches}"),
        })
    }

    pub fn switch_branch(&mut self, issue: u64) {
        self.worktrees.entry(issue).and_modify(|worktree| worktree.1 += 1);
    }

    pub fn measure(&self, disk: &Disk, issue: u64) -> Result<WorktreeState, Errno> {
        let found = disk.find(Disk::ROOT, project::worktree(issue)).and(self.head(issue));
        let (head, branch) = found.zip(self.branch(issue)).ok_or(Errno::NOT_FOUND)?;
        let (base, tree) = (self.fork(head, self.base).into(), digest(&read_worktree(disk, issue)));
        Ok(WorktreeState { branch, base, head: head.into(), tree })
    }

    /// The new text of each file in `path` that is not as in the commit.
    pub fn patch(&self, disk: &Disk, path: &str, id: CommitId) -> Vec<u8> {
        let files = read_files(disk, path).into_iter();
        let changed = files.filter(|(name, text)| self[id].files.get(name) != Some(text));
        changed.flat_map(|(name, text)| [name, text].join("\n").into_bytes()).collect()
    }

    /// Makes a directory match a commit. Says whether it is new.
    pub fn lay_out(&self, disk: &mut Disk, path: &str, id: CommitId) -> Result<bool, Errno> {
        let found = disk.find(Disk::ROOT, path);
        let tree = found.map_or_else(|| disk.put(Disk::ROOT, path, Node::dir()), Ok)?;
        let (present, wanted) = (read_files(disk, path), &self[id].files);
        for (name, _) in present.iter().filter(|(name, text)| wanted.get(*name) != Some(text)) {
            disk.remove(disk.place(tree, name.as_bytes())?, false)?;
        }
        for (name, text) in wanted.iter().filter(|(name, text)| present.get(*name) != Some(text)) {
            disk.put_file(tree, name, text.as_bytes())?;
        }
        if read_files(disk, path) == *wanted { Ok(found.is_none()) } else { Err(Errno::NO_SPACE) }
    }

    pub fn commit(&mut self, files: Files, start: CommitId, resolves: bool) -> repo::Commit {
        let marked: Vec<String> = conflicted(&files).cloned().collect();
        if resolves && !marked.is_empty() {
            return repo::Commit::Unresolved(marked);
        } else if files == self[start].files {
            return repo::Commit::Unchanged;
        }
        let parents = if resolves { self[start].parents.clone() } else { vec![start] };
        repo::Commit::Made(self.add(parents, files, false).into())
    }
}

pub fn conflicted(files: &Files) -> impl Iterator<Item = &String> {
    files.iter().filter(|(_, text)| text.contains(MARKER)).map(|(name, _)| name)
}

pub fn digest(files: &Files) -> Sha {
    let hash = blake3::hash(format!("{files:?}").as_bytes());
    Sha::try_from(hash.to_string()).expect("a hash is hexadecimal")
}

pub fn read_worktree(disk: &Disk, issue: u64) -> Files {
    read_files(disk, &project::worktree(issue))
}

/// Only the top level is tracked: a job's scratch, below it, is ignored.
pub fn read_files(disk: &Disk, path: &str) -> Files {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let tree = disk.find(Disk::ROOT, path);
    let entries = tree.iter().flat_map(|&tree| disk.entries(tree));
    entries
        .filter_map(|(name, ino)| Some((text(name), text(disk.contents(*ino)?.bytes()))))
        .collect()
}

pub fn discard(disk: &mut Disk, path: &str) -> Result<(), Errno> {
    let tree = disk.find(Disk::ROOT, path);
    tree.map_or(Ok(()), |tree| outside::discard(disk, tree))
}
