//! A forge with no compare-and-swap, and the origin behind it. It does at once what it is told:
//! what can go wrong on the way is in `network`.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use pinfold_core::Error;
use pinfold_core::driver::state::Stage;
use pinfold_core::error::Context;
use pinfold_core::forge::{
    self, Admission, Checks, CommentId, IssueNumber, Merging, Pull, PullNumber, Remark,
};
use pinfold_core::repo::{Merge, Sha, Tips};

use super::client::{Request, Response};
use super::git::{self, CommitId, Git};
use super::project;
use super::scenario::{Conduct, Scenario, Worker};
use crate::world::World;
use crate::world::disk::Disk;

const PULLS_PER_ISSUE: u64 = 1000;
const SLOW_CHECKS_MS: u64 = 5_000;

pub fn issue_of(pull: PullNumber) -> u64 {
    pull.0 / PULLS_PER_ISSUE
}

/// An issue, and everything that belongs to it.
#[derive(Default)]
pub struct Ticket {
    pub is_closed: bool,
    pub labels: BTreeSet<Stage>,
    /// Its label was set by someone without write access.
    pub is_untrusted: bool,
    pub corrections: Vec<String>,
    pub status_comments: u64,
    pub branch: Option<CommitId>,
    pub pulls: Vec<Pull>,
    pub merged_ms: Option<u64>,
    /// For each commit that was pushed: when its checks end, and whether they pass.
    pub checks: BTreeMap<CommitId, (u64, bool)>,
    pub revision: u64,
    /// Its labels after each write of the driver's.
    pub label_history: Vec<BTreeSet<Stage>>,
}

impl Ticket {
    pub fn in_brief(&self) -> String {
        let closed = self.is_closed.then(|| "(closed)".to_owned());
        let words: Vec<_> = self.labels.iter().map(ToString::to_string).chain(closed).collect();
        if words.is_empty() { "none".to_owned() } else { words.join(" + ") }
    }

    fn set_label(&mut self, stage: Stage, is_set: bool) {
        if is_set {
            self.labels.insert(stage)
        } else {
            self.labels.remove(&stage)
        };
        self.label_history.push(self.labels.clone());
    }

    pub fn open_pull(&self) -> Option<usize> {
        self.pulls.iter().position(|pull| matches!(pull, Pull::Open(_)))
    }
}

pub struct Forge<'a> {
    scenario: &'a Scenario,
    pub tickets: Vec<Ticket>,
    pub git: Git,
}

impl std::ops::Index<u64> for Forge<'_> {
    type Output = Ticket;

    fn index(&self, issue: u64) -> &Ticket {
        &self.tickets[issue as usize - 1]
    }
}

impl std::ops::IndexMut<u64> for Forge<'_> {
    fn index_mut(&mut self, issue: u64) -> &mut Ticket {
        let ticket = &mut self.tickets[issue as usize - 1];
        ticket.revision += 1;
        ticket
    }
}

fn reply(value: impl Any) -> Response {
    Ok(Box::new(value))
}

impl<'a> Forge<'a> {
    pub fn new(scenario: &'a Scenario) -> Forge<'a> {
        let ticket = |issue: &super::scenario::Issue| Ticket {
            labels: [issue.label].into(),
            ..Ticket::default()
        };
        Forge {
            scenario,
            tickets: scenario.issues.iter().map(ticket).collect(),
            git: Git::default(),
        }
    }

    /// The issues that exist by now.
    pub fn filed(&self, now_ms: u64) -> impl Iterator<Item = u64> + use<'a> {
        let numbered = (1..).zip(&self.scenario.issues);
        numbered.filter(move |(_, issue)| issue.filed_ms <= now_ms).map(|(number, _)| number)
    }

    pub fn list(&self, now_ms: u64) -> Vec<forge::Issue> {
        let open = self.filed(now_ms).filter(|&issue| !self[issue].is_closed);
        open.map(|issue| self.show(issue)).collect()
    }

    fn show(&self, issue: u64) -> forge::Issue {
        let (ticket, band) = (&self[issue], self.scenario.issues[issue as usize - 1].band);
        let labels = ticket.labels.iter().map(|&stage| project::label(stage));
        forge::Issue {
            number: IssueNumber(issue),
            open: !ticket.is_closed,
            title: String::new(),
            labels: labels.chain(band.map(|band| band.to_string())).collect(),
            comments: ticket.corrections.len() as u64 + ticket.status_comments,
            revision: ticket.revision.to_string(),
        }
    }

    /// A request that can land late touches no disk, so it needs only [`Forge::write`].
    pub fn answer(&mut self, world: &mut World, request: Request) -> Response {
        let (disk, now_ms) = (&mut world.disk, world.clock.elapsed_ms);
        match request {
            Request::Prepare => reply(()),
            Request::Diff(_, head) => reply(format!("the patch of {}", Sha::from(head))),
            Request::List => reply(self.list(now_ms)),
            Request::Get(issue) => reply(self.show(issue)),
            Request::Admit(issue) if self[issue].is_untrusted => {
                reply(Admission::Refused("its label was set without write access".into()))
            }
            Request::Admit(issue) => {
                let (title, body) = (format!("Change {issue}"), String::new());
                reply(Admission::Trusted(forge::Request { title, body }))
            }
            Request::Corrections(issue, after) => {
                let numbered = (1..).map(CommentId).zip(self[issue].corrections.iter().cloned());
                let later = numbered.filter(|(id, _)| *id > after);
                reply(later.map(|(id, text)| Remark { id, text }).collect::<Vec<_>>())
            }
            Request::Pull(pull) => {
                reply(self[issue_of(pull)].pulls[(pull.0 % PULLS_PER_ISSUE) as usize].clone())
            }
            Request::Checks(commit) => reply(self.checks(commit, now_ms)),
            Request::Fetch(issue) => reply(Tips {
                base: self.git.base.into(),
                branch: self[issue].branch.map(Into::into),
            }),
            Request::CheckOut(issue, commit) => {
                reply(self.git.check_out(disk, issue, commit).doing("check out")?)
            }
            Request::Commit(issue, start, resolves) => {
                reply(self.git.commit(git::read_worktree(disk, issue), start, resolves))
            }
            Request::Merge(ours, theirs) => reply(self.git.merge(ours, theirs)),
            Request::Discard(issue, merged) => {
                self[issue].branch.take_if(|tip| Some(*tip) == merged);
                reply(git::discard(disk, &project::worktree(issue)).doing("remove the worktree")?)
            }
            Request::Measure(issue) => reply(self.git.measure(disk, issue).doing("measure")?),
            Request::Lend(copy, commit) => {
                let path = project::copy(copy);
                self.git.lay_out(disk, &path, commit).doing("copy the worktree")?;
                reply(path)
            }
            Request::Patch(copy, commit) => {
                reply(self.git.patch(disk, &project::copy(copy), commit))
            }
            Request::TakeBack(copy) => {
                git::discard(disk, &project::copy(copy)).doing("remove the copy")?;
                disk.find(Disk::ROOT, project::COPIES).into_iter().for_each(|dir| disk.sync(dir));
                reply(())
            }
            _ => self.write(request, now_ms),
        }
    }

    pub fn write(&mut self, request: Request, now_ms: u64) -> Response {
        match request {
            Request::AddLabel(issue, stage) => {
                self[issue].set_label(stage, true);
                reply(self.show(issue))
            }
            Request::RemoveLabel(issue, stage) => {
                self[issue].set_label(stage, false);
                reply(())
            }
            Request::PostStatus(issue, known) => {
                self[issue].status_comments += u64::from(known.is_none());
                reply(CommentId::default())
            }
            Request::Close(issue) => {
                self[issue].is_closed = true;
                reply(())
            }
            Request::OpenPull(issue) => {
                if self[issue].open_pull().is_none() {
                    if self[issue].branch.is_none_or(|tip| self.git.is_in_base(tip)) {
                        return Err(Error::unavailable("the branch has nothing to propose"));
                    }
                    self[issue].pulls.push(Pull::Open(Vec::new()));
                }
                reply(PullNumber(issue * PULLS_PER_ISSUE + self[issue].pulls.len() as u64 - 1))
            }
            Request::MergePull(pull, commit) => {
                let issue = issue_of(pull);
                let is_open = self[issue].open_pull() == Some((pull.0 % PULLS_PER_ISSUE) as usize);
                let merged =
                    is_open && self[issue].branch == Some(commit) && self.merge(issue, now_ms);
                reply(if merged { Merging::Merged } else { Merging::NotYet })
            }
            Request::Push(issue, commit) => {
                if self[issue].branch.is_some_and(|tip| !self.git.descends(commit, tip)) {
                    return Err(Error::unavailable("the push is not a fast-forward"));
                }
                self.push(issue, commit, now_ms);
                reply(())
            }
            _ => reply(()),
        }
    }

    pub fn push(&mut self, issue: u64, commit: CommitId, now_ms: u64) {
        let conduct = self.scenario.conduct(issue, Worker::Ci, self[issue].checks.len());
        let takes_ms = if conduct == Conduct::Stubborn { SLOW_CHECKS_MS } else { 0 };
        self[issue].branch = Some(commit);
        self[issue].checks.entry(commit).or_insert((now_ms + takes_ms, conduct != Conduct::Fail));
    }

    pub fn checks(&self, commit: CommitId, now_ms: u64) -> Checks {
        let run = self.tickets.iter().find_map(|ticket| ticket.checks.get(&commit));
        match run.filter(|_| self.scenario.settings.ci) {
            None => Checks::None,
            Some(&(ends_ms, _)) if now_ms < ends_ms => Checks::Pending,
            Some((_, true)) => Checks::Green,
            Some((_, false)) => Checks::Red("a test failed".into()),
        }
    }

    /// Merges the issue's open pull request, unless there is none or it conflicts.
    pub fn merge(&mut self, issue: u64, now_ms: u64) -> bool {
        let (Some(pull), Some(tip)) = (self[issue].open_pull(), self[issue].branch) else {
            return false;
        };
        self.git.base = match self.git.merge(tip, self.git.base) {
            Merge::Contained | Merge::Conflict(_) => return false,
            Merge::UpToDate => tip,
            Merge::Clean(merged) => (&merged).into(),
        };
        (self[issue].pulls[pull], self[issue].merged_ms) = (Pull::Merged, Some(now_ms));
        true
    }
}
