//! The driver's use of git, against the real one.

use pinfold_core::forge::IssueNumber;
use pinfold_core::repo::{Change, CheckedOut, Commit, Conflict, Merge, Repo, Sha};

use crate::fixture::{Checkout, run};

const ISSUE: IssueNumber = IssueNumber(1);
const WORKTREE: &str = "state/worktrees/1";
const BRANCH: &str = "pinfold/issue-1";

impl Checkout {
    fn base(&self) -> Sha {
        run(async |io| self.git.fetch(io, ISSUE).await).unwrap().base
    }

    fn check_out(&self, commit: &Sha) -> CheckedOut {
        run(async |io| self.git.check_out(io, ISSUE, commit).await).unwrap()
    }

    fn as_agent(&self, script: &str) -> String {
        self.sh(&format!("cd {WORKTREE}\n{script}"))
    }

    fn commit(&self, start: &Sha, conflict: Option<&Conflict>) -> Commit {
        run(async |io| self.git.commit(io, ISSUE, start, conflict, "--a message").await).unwrap()
    }

    /// Publishes what `script` makes of the base.
    fn implement(&self, script: &str) -> Sha {
        let base = self.base();
        self.check_out(&base);
        self.as_agent(script);
        self.publish(self.commit(&base, None))
    }

    fn publish(&self, commit: Commit) -> Sha {
        let Commit::Made(head) = commit else { panic!("{commit:?}") };
        run(async |io| self.git.publish(io, ISSUE, &head).await).unwrap();
        head
    }

    fn merge_base_into(&self, head: &Sha) -> Merge {
        let base = self.base();
        run(async |io| self.git.merge(io, head, &base, "Merge").await).unwrap()
    }

    fn change(&self, head: &Sha) -> Change {
        let base = self.base();
        self.check_out(head);
        run(async |io| self.git.change(io, ISSUE, &base, head).await).unwrap()
    }

    fn discard(&self, merged: Option<&Sha>) -> Option<String> {
        run(async |io| self.git.discard(io, ISSUE, merged).await).unwrap()
    }

    fn published_files(&self) -> Vec<String> {
        let listed =
            self.in_repo(&format!("git ls-tree -r '--format=%(objectmode) %(path)' {BRANCH}"));
        listed.lines().map(String::from).collect()
    }

    /// `place` is as the driver words it.
    fn saved(&self, place: Option<String>, file: &str) -> String {
        let place = place.unwrap();
        let (branch, repo) = place.strip_prefix("branch ").unwrap().split_once(" of ").unwrap();
        self.sh(&format!("git -C {repo} show {branch}:{file}"))
    }
}

#[test]
fn every_kind_of_file_is_committed_shown_and_checked_out_again() {
    let repo =
        Checkout::after("printf 'built\n.lionagi\n' >.gitignore; git add .; git commit -qm x");
    let head = repo.implement(
        r#"rm tracked.txt; echo new >new; echo true >tool; chmod +x tool; printf '\0\1' >binary
        ln -s /nowhere link; echo x >built; mkdir -p .lionagi/leg-artifacts-1; : >.lionagi/leg-artifacts-1/a
        for name in -rf ':(top)*' 'a "b' "$(printf 'c\nd')" "$(printf '\377')"; do echo odd >"./$name"; done"#,
    );
    let expected = [
        "100644 -rf",
        "100644 .gitignore",
        "100644 :(top)*",
        r#"100644 "a \"b""#,
        "100644 binary",
        r#"100644 "c\nd""#,
        "120000 link",
        "100644 new",
        "100755 tool",
        r#"100644 "\377""#,
    ];
    assert_eq!(repo.published_files(), expected);
    let Change { patch, whole_at: None } = repo.change(&head) else { panic!("it was cut short") };
    for shown in ["\n+new\n", "\n-tracked\n", "Binary files", "+/nowhere", "new file mode 100755"] {
        assert!(patch.contains(shown), "no {shown:?} in {patch}");
    }
    assert_eq!(repo.check_out(&repo.base()).saved_as, None);
    assert_eq!(repo.as_agent("git status --short; ls"), "built\ntracked.txt\n");
    repo.check_out(&head);
    assert_eq!(repo.as_agent("git status --short; ./tool; readlink link"), "/nowhere\n");
    assert_eq!(repo.commit(&head, None), Commit::Unchanged);
}

#[test]
fn a_long_change_is_cut_short_and_can_be_read_whole() {
    let repo = Checkout::after("");
    let Change { patch, whole_at } = repo.change(&repo.implement("seq 200000 >numbers"));
    assert!(!patch.contains("+200000"));
    assert!(crate::fixture::read(whole_at.unwrap()).ends_with("+200000\n"));
}

#[test]
fn what_an_agent_does_to_its_own_repository_changes_only_the_files() {
    let repo = Checkout::after("");
    let head =
        repo.implement("git checkout -qb mine; echo a >a; git add a; git commit -qm a; rm -r .git");
    assert_eq!(repo.published_files(), ["100644 a", "100644 tracked.txt"]);
    assert_eq!(repo.sha(&format!("{head}^")), repo.base());
    repo.check_out(&head);
    assert_eq!(repo.as_agent("git diff --name-only main; git remote"), "a\n");
}

#[test]
fn a_moved_base_is_merged_and_a_merge_or_a_squash_is_recognized() {
    for merging in ["git merge -q --no-edit", "git merge -q --squash"] {
        let repo = Checkout::after("");
        let head = repo.implement("echo a >a");
        assert_eq!(repo.merge_base_into(&head), Merge::UpToDate);
        repo.in_repo("echo b >b; git add b; git commit -qm b");
        let Merge::Clean(merged) = repo.merge_base_into(&head) else { panic!("it conflicts") };
        repo.check_out(&merged);
        assert_eq!(repo.as_agent("cat a b"), "a\nb\n");
        repo.in_repo(&format!("{merging} {BRANCH}; git commit --allow-empty -qm merged"));
        assert_eq!(repo.merge_base_into(&head), Merge::Contained);
    }
}

#[test]
fn a_conflict_is_committed_only_without_its_markers() {
    let repo = Checkout::after("");
    let head = repo.implement("echo ours >'a: é'");
    repo.in_repo("echo theirs >'a: é'; git add .; git commit -qm theirs");
    let Merge::Conflict(conflict) = repo.merge_base_into(&head) else { panic!("no conflict") };
    assert_eq!(conflict.files, ["a: é"]);
    repo.check_out(&conflict.marked);
    let commit = || repo.commit(&conflict.marked, Some(&conflict));
    assert_eq!(commit(), Commit::Unresolved(conflict.files.clone()));
    repo.as_agent("echo both >'a: é'");
    let resolved = repo.publish(commit());
    assert_eq!([1, 2].map(|n| repo.sha(&format!("{resolved}^{n}"))), [repo.base(), head]);
}

#[test]
fn a_shallow_origin_will_do() {
    let repo = Checkout::after(
        "git commit --allow-empty -qm second; cd ..; mv repo deep; git clone -q --depth 1 file://$PWD/deep repo",
    );
    let head = repo.implement("git log >/dev/null; echo a >a");
    repo.in_repo("git commit --allow-empty -qm third");
    assert!(matches!(repo.merge_base_into(&head), Merge::Clean(_)));
}

#[test]
fn a_repository_that_an_agent_nests_is_committed_as_its_files() {
    let repo = Checkout::after("");
    repo.implement(
        "git init -q empty; git init -q fresh; echo a >fresh/a; git init -q fresh/inner; echo b >fresh/inner/b
        git init -q used; cd used; echo c >c; git add c; git commit -qm c",
    );
    let expected =
        ["100644 fresh/a", "100644 fresh/inner/b", "100644 tracked.txt", "100644 used/c"];
    assert_eq!(repo.published_files(), expected);
    assert_eq!(repo.discard(None), None);
}

#[test]
fn a_submodule_of_the_base_is_left_as_it_is() {
    let repo = Checkout::after(
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module; git commit -qm x",
    );
    repo.implement("echo a >a; cd module; git init -q; git commit --allow-empty -qm other");
    assert_eq!(repo.in_repo(&format!("git diff --name-only main {BRANCH}")), "a\n");
}

#[test]
fn the_locks_of_a_git_that_was_killed_cost_one_try() {
    for lock in ["index-1.lock", "refs/matched/1.lock"] {
        let checkout = Checkout::after("");
        let head = checkout.implement("echo one >file");
        checkout.write(&format!("state/repo.git/{lock}"), "");
        let base = checkout.base();
        let refused = run(async |io| checkout.git.check_out(io, ISSUE, &base).await).unwrap_err();
        assert!(refused.message.contains(lock), "{refused}");
        checkout.check_out(&head);
    }
}

#[test]
fn a_git_that_was_killed_while_packing_refs_costs_one_try() {
    let checkout = Checkout::after("");
    checkout.implement("echo one >file");
    checkout.sh("git -C state/repo.git pack-refs --all; touch state/repo.git/packed-refs.new");
    let discard = || run(async |io| checkout.git.discard(io, ISSUE, None).await);
    assert!(discard().unwrap_err().message.contains("packed-refs.new"));
    discard().unwrap();
}

#[test]
fn no_other_branch_is_taken_for_the_issues() {
    let checkout = Checkout::after(&format!("git branch {BRANCH}0; git branch {BRANCH}/x"));
    assert_eq!(run(async |io| checkout.git.fetch(io, ISSUE).await).unwrap().branch, None);
    run(async |io| checkout.git.discard(io, ISSUE, None).await).unwrap();
}

#[test]
fn a_branch_that_is_checked_out_is_not_moved_and_the_error_says_what_to_do() {
    let checkout = Checkout::after("");
    checkout.implement("echo one >file");
    checkout.in_repo(&format!("git switch -q {BRANCH}"));
    let base = checkout.base();
    checkout.in_repo(&format!("git reset -q --hard {base}"));
    checkout.check_out(&base);
    checkout.sh("echo two >state/worktrees/1/file");
    let Commit::Made(next) = checkout.commit(&base, None) else { panic!("nothing was committed") };
    let refused = run(async |io| checkout.git.publish(io, ISSUE, &next).await).unwrap_err();
    assert_eq!(refused.detail.hint.unwrap(), "switch that checkout to another branch");
}

#[test]
fn a_worktree_that_was_deleted_by_hand_comes_back() {
    let repo = Checkout::after("");
    let head = repo.implement("echo a >a");
    repo.sh("rm -r state/worktrees");
    assert_eq!(repo.commit(&head, None), Commit::Unchanged);
    assert!(repo.check_out(&head).is_new);
    assert_eq!(repo.as_agent("ls"), "a\ntracked.txt\n");
    repo.sh("rm -r state/worktrees");
    assert_eq!(repo.discard(None), None);
}

#[test]
fn uncommitted_work_is_saved_before_it_is_cleared_away() {
    let repo = Checkout::after("");
    let head = repo.implement("echo a >a");
    repo.as_agent("echo draft >draft; echo edited >a");
    assert_eq!(repo.saved(repo.check_out(&head).saved_as, "draft"), "draft\n");
    assert_eq!(repo.as_agent("ls; cat a"), "a\ntracked.txt\na\n");
    repo.as_agent("git init -q nested; echo last >nested/last; chmod a-w nested");
    assert_eq!(repo.saved(repo.discard(None), "nested/last"), "last\n");
    assert!(!repo.path(WORKTREE).exists());
    assert_eq!(repo.sha(BRANCH), head);
}

#[test]
fn a_branch_that_a_person_has_moved_is_neither_overwritten_nor_deleted() {
    let repo = Checkout::after("");
    let head = repo.implement("echo a >a");
    repo.in_repo(&format!(
        "git switch -q {BRANCH}; git commit --allow-empty -qm mine; git switch -q main"
    ));
    let theirs = repo.sha(BRANCH);
    assert!(run(async |io| repo.git.publish(io, ISSUE, &head).await).is_err());
    repo.discard(Some(&head));
    assert_eq!(
        run(async |io| repo.git.fetch(io, ISSUE).await).unwrap().branch,
        Some(theirs.clone())
    );
    repo.discard(Some(&theirs));
    assert_eq!(repo.in_repo("git branch"), "* main\n");
}

#[test]
fn no_hook_filter_or_setting_that_an_agent_wrote_has_any_effect() {
    let repo = Checkout::after("");
    repo.script("trap", &format!("echo \"$0\" >>{}/sprung; exit 1", repo.root.display()));
    let head = repo.implement(
        r#"echo visible >a; git init -q nested; echo b >nested/b
        mkdir "$SANDBOX/hooks"; mkdir -p ~/.config/git
        for hook in pre-commit post-checkout post-index-change pre-push pre-receive reference-transaction; do
          ln -s ../trap "$SANDBOX/hooks/$hook"
        done
        for file in .git/config nested/.git/config ~/.gitconfig ~/.config/git/config; do
          for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external merge.x.driver; do
            git config -f "$file" $key "$SANDBOX/trap"
          done
          git config -f "$file" core.hooksPath "$SANDBOX/hooks"
        done
        printf '* filter=x diff=x merge=x\na -diff\n' | tee .gitattributes >~/.config/git/attributes"#,
    );
    assert!(repo.change(&head).patch.contains("+visible"));
    assert_eq!(repo.merge_base_into(&head), Merge::UpToDate);
    repo.discard(Some(&head));
    assert!(!repo.path("sprung").exists(), "{}", repo.read("sprung"));
    repo.in_repo("git status || true");
    assert!(repo.path("sprung").exists(), "the trap does not work");
}
