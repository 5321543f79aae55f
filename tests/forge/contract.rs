//! What the driver relies on, of any forge. A forge signs it with [`contract!`].

use std::collections::BTreeSet;

use pinfold_core::effect::Io;
use pinfold_core::forge::{
    Admission, Checks, CommentId, Forge, IssueNumber, Merging, Proposal, Pull, PullNumber, Request,
};
use pinfold_core::repo::{self, Sha};

pub const BASE: &str = "main";
const FIND: &str = "pinfold-find";
const PLAN: &str = "pinfold-plan";

/// Someone with write access, acting behind the driver's back.
pub trait Person {
    /// Whether their forge keeps a record of a merge. If not, the driver finds it in the base.
    fn records_merges(&self) -> bool {
        true
    }

    async fn file(&self, io: &Io, request: &Request, labels: &[String]) -> IssueNumber;
    async fn correct(&self, io: &Io, issue: IssueNumber, text: &str);
    /// Adds a commit to `branch`, which starts from the base if it is new.
    async fn push(&self, io: &Io, branch: &str) -> Sha;
    async fn base_has(&self, io: &Io, commit: &Sha) -> bool;
}

/// Makes a test of each clause. `$stage!(clause)` runs one on a fresh forge.
macro_rules! contract {
    ($stage:ident) => {
        $crate::forge::contract::contract!(#[cfg(test)] $stage);
    };
    (#[$attribute:meta] $stage:ident) => {
        $crate::forge::contract::contract!(#[$attribute] $stage:
            only_open_issues_with_a_wanted_label_are_listed,
            label_writes_can_be_repeated_and_touch_no_other_label,
            a_writers_text_is_admitted_unchanged,
            corrections_come_in_order_and_the_status_is_not_one,
            only_the_given_commit_is_merged,
            nothing_is_merged_over_a_base_that_has_moved
        );
    };
    (#[$attribute:meta] $stage:ident: $($clause:ident),*) => {$(
        #[test]
        #[$attribute]
        fn $clause() {
            $stage!($crate::forge::contract::$clause);
        }
    )*};
}
pub(crate) use contract;

fn names<C: FromIterator<String>>(labels: &[&str]) -> C {
    labels.iter().map(|&label| label.to_owned()).collect()
}

fn request() -> Request {
    Request { title: "Fix #1: \"naïve\" <b>".into(), body: "---\n@/a\r\n\n```\n  木".into() }
}

async fn file(io: &Io, forge: &impl Forge, person: &impl Person, labels: &[&str]) -> IssueNumber {
    forge.prepare(io, &[FIND.into(), PLAN.into()]).await.unwrap();
    person.file(io, &request(), &names::<Vec<_>>(labels)).await
}

async fn propose(io: &Io, forge: &impl Forge, person: &impl Person) -> (String, PullNumber, Sha) {
    let issue = file(io, forge, person, &[FIND]).await;
    let (branch, Request { title, body }) = (repo::branch(issue), request());
    let commit = person.push(io, &branch).await;
    let proposal = Proposal { issue, branch, title, body };
    let pull = forge.open_pull(io, &proposal).await.unwrap();
    assert_eq!(forge.open_pull(io, &proposal).await, Ok(pull));
    (proposal.branch, pull, commit)
}

pub async fn only_open_issues_with_a_wanted_label_are_listed(
    io: &Io,
    forge: &impl Forge,
    person: &impl Person,
) {
    let (mut numbers, mut issues) = (Vec::new(), Vec::new());
    for labels in [&[FIND][..], &[FIND, PLAN], &[PLAN], &["bug"]] {
        numbers.push(file(io, forge, person, labels).await);
    }
    // Only now, since each title refers to the first issue, which counts as a change to it.
    for number in numbers {
        issues.push(forge.get(io, number).await.unwrap().unwrap());
    }
    let closed = issues[2].number;
    for _ in 0..2 {
        forge.close(io, closed).await.unwrap();
    }
    let mut listed = forge.list(io, &[FIND.into(), PLAN.into()]).await.unwrap();
    listed.sort_by_key(|issue| issue.number);
    assert_eq!(listed, issues[..2]);
    assert!(!forge.get(io, closed).await.unwrap().unwrap().open);
    assert_eq!(forge.get(io, IssueNumber(999_999)).await, Ok(None));
}

pub async fn label_writes_can_be_repeated_and_touch_no_other_label(
    io: &Io,
    forge: &impl Forge,
    person: &impl Person,
) {
    let issue = file(io, forge, person, &[FIND, "bug"]).await;
    let before = forge.get(io, issue).await.unwrap().unwrap();
    for _ in 0..2 {
        assert_eq!(forge.add_label(io, issue, PLAN).await, Ok(names(&[FIND, PLAN, "bug"])));
    }
    for _ in 0..2 {
        forge.remove_label(io, issue, FIND).await.unwrap();
    }
    let after = forge.get(io, issue).await.unwrap().unwrap();
    assert_eq!(after.labels, names::<BTreeSet<_>>(&[PLAN, "bug"]));
    assert_ne!(after, before);
    assert!(forge.add_label(io, IssueNumber(999_999), PLAN).await.is_err());
}

pub async fn a_writers_text_is_admitted_unchanged(
    io: &Io,
    forge: &impl Forge,
    person: &impl Person,
) {
    let issue = file(io, forge, person, &[FIND]).await;
    assert_eq!(forge.admit(io, issue, FIND).await, Ok(Admission::Trusted(request())));
}

pub async fn corrections_come_in_order_and_the_status_is_not_one(
    io: &Io,
    forge: &impl Forge,
    person: &impl Person,
) {
    let issue = file(io, forge, person, &[FIND]).await;
    let status = forge.post_status(io, issue, None, "begun").await.unwrap();
    let before = forge.get(io, issue).await.unwrap().unwrap();
    for text in ["first\n---\nof two", "second"] {
        person.correct(io, issue, text).await;
    }
    for known in [None, Some(status)] {
        assert_eq!(forge.post_status(io, issue, known, "going on").await, Ok(status));
    }
    assert_eq!(forge.get(io, issue).await.unwrap().unwrap().comments, before.comments + 2);
    let all = forge.corrections(io, issue, CommentId::default()).await.unwrap();
    let texts: Vec<&str> = all.iter().map(|remark| &*remark.text).collect();
    assert_eq!(texts, ["first\n---\nof two", "second"]);
    assert_eq!(forge.corrections(io, issue, all[0].id).await.unwrap(), all[1..]);
}

pub async fn only_the_given_commit_is_merged(io: &Io, forge: &impl Forge, person: &impl Person) {
    let (branch, pull, reviewed) = propose(io, forge, person).await;
    forge.post_verdict(io, &reviewed, true).await.unwrap();
    assert_eq!(forge.checks(io, &reviewed).await, Ok(Checks::None));
    let later = person.push(io, &branch).await;
    assert_eq!(forge.merge(io, pull, &reviewed).await, Ok(Merging::NotYet));
    assert!(!person.base_has(io, &reviewed).await);
    assert_eq!(forge.pull(io, pull, CommentId::default()).await, Ok(Pull::Open(Vec::new())));
    for _ in 0..2 {
        assert_eq!(forge.merge(io, pull, &later).await, Ok(Merging::Merged));
    }
    assert!(person.base_has(io, &later).await);
    let shown = if person.records_merges() { Pull::Merged } else { Pull::Open(Vec::new()) };
    assert_eq!(forge.pull(io, pull, CommentId::default()).await, Ok(shown));
}

pub async fn nothing_is_merged_over_a_base_that_has_moved(
    io: &Io,
    forge: &impl Forge,
    person: &impl Person,
) {
    let (_, pull, reviewed) = propose(io, forge, person).await;
    let moved = person.push(io, BASE).await;
    assert_eq!(forge.merge(io, pull, &reviewed).await, Ok(Merging::NotYet));
    assert!(person.base_has(io, &moved).await && !person.base_has(io, &reviewed).await);
}
