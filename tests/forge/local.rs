//! The local forge: the contract, files that people edit, and merges into a checkout in use.

use pinfold_core::effect::{Answer, Effect, Io, concurrently};
use pinfold_core::forge::{Forge, IssueNumber, Local, Merging, PullNumber, Request, local};
use pinfold_core::repo::Sha;
use pinfold_core::time::{Instant, Now, Timestamp};

use super::contract::{BASE, Person, contract};
use crate::fixture::{Checkout, Next, run, step};

const FIRST: IssueNumber = IssueNumber(1);
const FIRST_FILE: &str = "repo/.pinfold/issues/1.md";

impl Checkout {
    fn forge(&self) -> Local<'_> {
        Local::new(self.path("repo").to_str().unwrap(), &self.git)
    }

    fn with_issues(count: usize) -> Checkout {
        let repo = Checkout::after("");
        for _ in 0..count {
            run(async |io| repo.forge().create(io, "One", "", &["a".into()], FIRST).await).unwrap();
        }
        repo
    }

    /// A branch that changes `tracked.txt` and adds `new`, and then whatever the operator does.
    fn merge_after(script: &str) -> (Checkout, Merging) {
        let repo = Checkout::after(
            "echo other >other; git add .; git commit -qm other; git switch -qc pinfold/issue-1
            echo changed | tee new >tracked.txt; git add .; git commit -qm change; git switch -q main",
        );
        repo.in_repo(script);
        let commit = repo.sha("pinfold/issue-1");
        let merging = run(async |io| repo.forge().merge(io, PullNumber(1), &commit).await).unwrap();
        assert_eq!(repo.sha(BASE) == commit, merging == Merging::Merged);
        (repo, merging)
    }
}

impl Person for Checkout {
    fn records_merges(&self) -> bool {
        false
    }

    async fn file(&self, io: &Io, request: &Request, labels: &[String]) -> IssueNumber {
        self.forge().create(io, &request.title, &request.body, labels, FIRST).await.unwrap()
    }

    async fn correct(&self, io: &Io, issue: IssueNumber, text: &str) {
        self.forge().correct(io, issue, text).await.unwrap();
    }

    async fn push(&self, _: &Io, branch: &str) -> Sha {
        self.in_repo(&format!(
            "git switch -q {branch} || git switch -qc {branch}
            echo {branch} >>tracked.txt; git commit -qam more; git switch -q {BASE}"
        ));
        self.sha(branch)
    }

    async fn base_has(&self, _: &Io, commit: &Sha) -> bool {
        self.in_repo(&format!("git rev-list {BASE}")).contains(commit.as_str())
    }
}

macro_rules! on_a_checkout {
    ($clause:path) => {
        let repo = Checkout::after("");
        run(async |io| $clause(io, &repo.forge(), &repo).await)
    };
}

contract!(on_a_checkout);

#[test]
fn an_issue_is_a_readable_file_that_git_ignores() {
    let repo = Checkout::with_issues(1);
    assert_eq!(repo.read(FIRST_FILE), "---\ntitle: \"One\"\nstate: open\nlabels: [\"a\"]\n---\n\n");
    assert_eq!(repo.in_repo("git status --short"), "");
}

#[test]
fn a_label_change_keeps_what_a_person_wrote_around_it() {
    let repo = Checkout::with_issues(1);
    let typed = "---\n# A note\ntitle: Two # kept\nlabels:\n  - a\n\n# Said twice\ncorrections:\n  1: |\n    No.\n---\nBody";
    repo.write(FIRST_FILE, typed);
    run(async |io| repo.forge().add_label(io, FIRST, "b").await).unwrap();
    assert_eq!(repo.read(FIRST_FILE), typed.replace("labels:\n  - a", "labels: [\"a\", \"b\"]"));
}

#[test]
fn neither_a_number_nor_a_corrections_id_is_used_twice() {
    let repo = Checkout::with_issues(2);
    let forge = repo.forge();
    let create = |at_least| run(async |io| forge.create(io, "x", "", &[], at_least).await);
    assert_eq!([FIRST, IssueNumber(7)].map(create), [3, 7].map(|n| Ok(IssueNumber(n))));
    let ids = [(); 2].map(|()| run(async |io| forge.correct(io, FIRST, "x").await).unwrap());
    assert!(ids[0] < ids[1]);
}

#[test]
fn blank_and_oversized_text_is_refused() {
    let repo = Checkout::with_issues(1);
    let (forge, before) = (repo.forge(), repo.read(FIRST_FILE));
    let long = "x".repeat(local::MAX_BODY_BYTES + 1);
    let refusals = run(async |io| {
        [
            forge.create(io, " \n", "", &[], FIRST).await.map(drop),
            forge.create(io, "x", &long, &[], FIRST).await.map(drop),
            forge.correct(io, FIRST, "\t").await.map(drop),
            forge.add_label(io, FIRST, "a\0").await.map(drop),
            forge.set_open(io, IssueNumber(2), false).await,
        ]
    });
    let expected = [
        "the title is blank",
        "the body is longer than 1048576 bytes",
        "the correction is blank",
        "a label holds a NUL character",
        "there is no issue 2",
    ];
    assert_eq!(refusals.map(|refusal| refusal.unwrap_err().message), expected);
    assert_eq!(repo.read(FIRST_FILE), before);
}

#[test]
fn a_broken_file_is_one_issues_error_and_is_never_written_to() {
    let repo = Checkout::with_issues(2);
    let (forge, broken) = (repo.forge(), "---\ntitle: One\nstate: shut\n---\nMy words\n");
    repo.write(FIRST_FILE, broken);
    run(async |io| {
        let error = forge.get(io, FIRST).await.unwrap_err();
        assert!(error.message.ends_with("1.md:3: state: unknown state"), "{error}");
        assert_eq!(forge.add_label(io, FIRST, "b").await, Err(error.clone()));
        let (issues, errors) = forge.all(io).await.unwrap();
        assert_eq!((issues.len(), errors), (1, vec![error]));
        assert_eq!(forge.list(io, &["a".into()]).await.unwrap().len(), 2);
    });
    assert_eq!(repo.read(FIRST_FILE), broken);
}

#[test]
fn writers_in_one_machine_and_in_several_lose_nothing() {
    let repo = Checkout::with_issues(1);
    let root = repo.path("repo").display().to_string();
    let write = |writer: usize| {
        let origin = pinfold_core::repo::Origin::Checkout(root.clone());
        let git = pinfold_core::repo::Git::new("git".into(), root.clone(), BASE.into(), origin);
        let forge = Local::new(&root, &git);
        let labels: Vec<String> = (0..5).map(|task| format!("{writer}-{task}")).collect();
        run(async |io| {
            concurrently(5, labels.iter().map(|label| forge.add_label(io, FIRST, label))).await
        })
    };
    std::thread::scope(|scope| (0..4).for_each(|writer| drop(scope.spawn(move || write(writer)))));
    assert_eq!(run(async |io| repo.forge().read(io, FIRST).await).unwrap().issue.labels.len(), 21);
}

#[test]
fn a_list_reads_only_the_files_that_may_have_changed() {
    let repo = Checkout::with_issues(3);
    let forge = repo.forge();
    let list_at = |wall: Timestamp| {
        let mut reads = 0;
        let listed = step(
            async |io| forge.list(io, &["a".into()]).await.unwrap(),
            |effect| {
                reads += usize::from(matches!(effect, Effect::Describe(_)));
                match effect {
                    Effect::Now => {
                        Next::Answer(Ok(Answer::Time(Now { wall, instant: Instant(0) })))
                    }
                    _ => Next::Perform,
                }
            },
        );
        (listed.unwrap().len(), reads)
    };
    // A file that has only just changed could change again under the same time.
    assert_eq!([Timestamp::MIN; 2].map(list_at), [(3, 3), (3, 3)]);
    assert_eq!([Timestamp::MAX; 2].map(list_at), [(3, 3), (3, 0)]);
    // In place, at the same size, and once the file system's clock has moved.
    repo.sh(&format!(
        "old=$(stat -c %z {FIRST_FILE}); text=$(sed 's/\"a\"/\"b\"/' {FIRST_FILE})
        while [ \"$old\" = \"$(stat -c %z {FIRST_FILE})\" ]; do printf '%s\\n\\n' \"$text\" >{FIRST_FILE}; done"
    ));
    assert_eq!(list_at(Timestamp::MAX), (2, 1));
}

#[test]
fn a_merge_keeps_the_work_in_progress_beside_it() {
    let (repo, merging) =
        Checkout::merge_after("echo staged >other; git add other; echo more >>other; echo a >mine");
    assert_eq!(merging, Merging::Merged);
    let expected = "MM other\n?? mine\nchanged\nstaged\nmore\n";
    assert_eq!(repo.in_repo("git status --short; cat new other"), expected);
}

#[test]
fn a_merge_that_would_overwrite_work_is_refused_with_the_files_name() {
    for (script, file) in [
        ("echo mine >tracked.txt", "tracked.txt"),
        ("echo mine >tracked.txt; git config merge.autoStash true", "tracked.txt"),
        ("echo mine >new", "new"),
        ("echo mine >new; git add new", "new"),
        ("echo mine >new; echo new >.gitignore", "new"),
        ("mkdir new; echo mine >new/inside; echo new >.gitignore", "new/inside"),
    ] {
        let (repo, merging) = Checkout::merge_after(script);
        let name = file.split('/').next().unwrap();
        assert!(matches!(&merging, Merging::Refused(why) if why.contains(name)), "{merging:?}");
        assert_eq!(repo.read(&format!("repo/{file}")), "mine\n");
    }
}

#[test]
fn the_base_is_merged_wherever_it_is_checked_out_or_if_it_is_not() {
    let (repo, _) =
        Checkout::merge_after("git switch -qc aside; git worktree add -q '../a b' main");
    assert_eq!(
        [repo.read("a b/tracked.txt"), repo.read("repo/tracked.txt")],
        ["changed\n", "tracked\n"]
    );
    let (repo, merging) = Checkout::merge_after("git switch -qc aside; echo mine >new");
    assert_eq!((merging, &*repo.read("repo/new")), (Merging::Merged, "mine\n"));
}
