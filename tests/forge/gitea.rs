//! A real Gitea: the contract, and the places where it differs from what one would expect.

use std::time::Duration;

use pinfold::os::{Access, Os, Token};
use pinfold_core::effect::{Io, concurrently};
use pinfold_core::forge::hosted::{Dialect, Hosted, MergeMethod, Remote};
use pinfold_core::forge::{
    Admission, Checks, CommentId, Forge, IssueNumber, Merging, Proposal, Pull, PullNumber, Request,
};
use pinfold_core::repo::Sha;
use serde_json::{Value, json};

use super::contract::{BASE, Person, contract};
use crate::fixture::Who::{Bot, Outsider, Owner};
use crate::fixture::{Gitea, GiteaRepo, until};

const FIND: &str = "pinfold-find";

impl GiteaRepo<'_> {
    fn as_driver<T>(&self, protocol: impl AsyncFnOnce(&Io, &Hosted) -> T) -> T {
        let remote = Remote {
            dialect: Dialect::Gitea,
            url: self.gitea.url.clone(),
            repo: self.name.clone(),
            base: BASE.into(),
            merge_method: MergeMethod::Merge,
            checks_grace: Duration::ZERO,
            settle_time: Duration::ZERO,
        };
        let access = Access::new(&remote, Token::new(self.gitea.token(Bot)).unwrap()).unwrap();
        Os::with_access(access).run(async |io| protocol(io, &Hosted::new(remote)).await)
    }

    fn admit(&self, issue: u64) -> Admission {
        self.as_driver(async |io, forge| forge.admit(io, IssueNumber(issue), FIND).await).unwrap()
    }

    fn corrections(&self, issue: u64) -> Vec<String> {
        let (issue, all) = (IssueNumber(issue), CommentId::default());
        let remarks = self.as_driver(async |io, forge| forge.corrections(io, issue, all).await);
        remarks.unwrap().into_iter().map(|remark| remark.text).collect()
    }

    fn propose(&self, branch: &str, text: &str) -> (PullNumber, Sha) {
        let commit = self.push(branch, branch).try_into().unwrap();
        let (issue, title, body) = (IssueNumber(1), text.into(), text.into());
        let proposal = Proposal { issue, branch: branch.into(), title, body };
        (self.as_driver(async |io, forge| forge.open_pull(io, &proposal).await).unwrap(), commit)
    }
}

impl Person for GiteaRepo<'_> {
    async fn file(&self, _: &Io, request: &Request, labels: &[String]) -> IssueNumber {
        let issue = self.file(Owner, &request.title, &request.body);
        labels.iter().for_each(|label| drop(self.label(issue, label)));
        IssueNumber(issue)
    }

    async fn correct(&self, _: &Io, issue: IssueNumber, text: &str) {
        self.comment(Owner, issue.0, &format!("/pinfold {text}"));
    }

    async fn push(&self, _: &Io, branch: &str) -> Sha {
        let commits = self.list("/branches").iter().map(Value::to_string).collect::<String>();
        self.push(branch, &blake3::hash(commits.as_bytes()).to_hex()).try_into().unwrap()
    }

    async fn base_has(&self, _: &Io, commit: &Sha) -> bool {
        self.list("/commits?stat=false").iter().any(|found| found["sha"] == commit.as_str())
    }
}

macro_rules! on_gitea {
    ($clause:path) => {
        let repo = Gitea::shared().repo(None);
        repo.as_driver(async |io, forge| $clause(io, forge, &repo).await)
    };
}

contract!(
    #[ignore = "needs tests/real-tools.sh"]
    on_gitea
);

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn an_outsiders_edit_is_noticed_within_the_second_and_their_comment_is_not_one() {
    let repo = Gitea::shared().repo(None);
    let mut issue = 0;
    until("a label and an edit in the same second", || {
        issue = repo.file(Outsider, "Title", "Before");
        repo.label(issue, FIND);
        let edited = repo.edit(Outsider, issue, &json!({"body": "After"}));
        assert!(matches!(repo.admit(issue), Admission::Edited(_)));
        edited["updated_at"] == repo.list(&format!("/issues/{issue}/timeline"))[0]["created_at"]
    });

    let request = Request { title: "Title".into(), body: "After".into() };
    until("a label set in a later second", || {
        let label = repo.label(issue, FIND);
        repo.call(Owner, "DELETE", &format!("/issues/{issue}/labels/{label}"), &Value::Null);
        repo.label(issue, FIND);
        repo.admit(issue) == Admission::Trusted(request.clone())
    });
    let updated = || repo.get(&format!("/issues/{issue}"))["updated_at"].take();
    let labelled = updated();
    until("a comment in a later second", || {
        repo.comment(Outsider, issue, "Any news?");
        updated() != labelled
    });
    assert_eq!(repo.admit(issue), Admission::Trusted(request));
    repo.edit(Outsider, issue, &json!({"title": "Another"}));
    assert!(matches!(repo.admit(issue), Admission::Edited(_)));
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn a_private_repository_hides_its_edits_so_only_writers_issues_start() {
    let repo = Gitea::shared().repo(None);
    repo.call(Owner, "PATCH", "", &json!({"private": true}));
    repo.call(Owner, "PUT", "/collaborators/outsider", &json!({"permission": "read"}));
    let [readers, writers] = [Outsider, Owner].map(|who| repo.file(who, "Title", "Body"));
    [readers, writers].iter().for_each(|&issue| drop(repo.label(issue, FIND)));
    assert!(matches!(repo.admit(readers), Admission::Edited(why) if why.contains("file it again")));
    assert!(matches!(repo.admit(writers), Admission::Trusted(_)));
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn a_team_that_only_reads_can_be_assigned_but_is_not_obeyed() {
    let gitea = Gitea::shared();
    gitea.call(Owner, "POST", "/orgs", &json!({"username": "guild"}));
    let repo = gitea.repo(Some("guild"));
    let enrol = |access: &str, members: &[&str]| {
        let units = json!({"repo.code": access, "repo.issues": access, "repo.pulls": access});
        let team = json!({"name": access, "includes_all_repositories": true, "units_map": units});
        let id = gitea.call(Owner, "POST", "/orgs/guild/teams", &team)["id"].take();
        for member in members {
            gitea.call(Owner, "PUT", &format!("/teams/{id}/members/{member}"), &Value::Null);
        }
    };
    let issue = repo.file(Owner, "Title", "Body");
    repo.comment(Outsider, issue, "/pinfold member");
    repo.comment(Owner, issue, "/pinfold owner");
    enrol("read", &["outsider"]);
    assert!(repo.list("/assignees").iter().any(|user| user["login"] == "outsider"));
    assert_eq!(repo.corrections(issue), ["owner"]);
    enrol("write", &["outsider", "bot"]);
    assert_eq!(repo.corrections(issue), ["member", "owner"]);
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn what_giteas_own_page_hides_is_not_admitted() {
    let repo = Gitea::shared().repo(None);
    for body in [
        "seen <!-- HIDDEN -->",
        "---\r\ngitea: none\r\nx: HIDDEN\r\n---\r\nseen",
        "|a|\n|-|\n|seen|HIDDEN|",
        "```a HIDDEN\nseen\n```",
        "seen <title>HIDDEN</title> <noscript>HIDDEN</noscript> <iframe>\n\nHIDDEN",
        "seen <![CDATA[ HIDDEN ]]>",
        "seen\n\n[^1]: HIDDEN in a footnote",
    ] {
        let page = json!({"Mode": "comment", "Text": body});
        let page = repo.gitea.call(Owner, "POST", "/markdown", &page).to_string();
        let issue = repo.file(Outsider, "Title", body);
        repo.label(issue, FIND);
        let Admission::Trusted(request) = repo.admit(issue) else { panic!("{body} was refused") };
        for text in [page, request.body] {
            assert!(text.contains("seen") && !text.contains("HIDDEN"), "{text}");
        }
    }
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn every_page_of_issues_and_of_statuses_is_read() {
    let repo = Gitea::shared().repo(None);
    let label = repo.label(repo.file(Owner, "First", ""), FIND);
    let commit = repo.get("/branches/main")["commit"]["id"].as_str().unwrap().to_owned();
    repo.set_status(&commit, "first", "failure");
    for n in 0..51 {
        repo.call(Owner, "POST", "/issues", &json!({"title": "More", "labels": [label]}));
        repo.set_status(&commit, &n.to_string(), "success");
    }
    repo.set_status(&commit, "last", "error");
    let sha = commit.clone().try_into().unwrap();
    repo.as_driver(async |io, forge| {
        assert_eq!(forge.list(io, &[FIND.into()]).await.unwrap().len(), 52);
        assert_eq!(forge.list(io, &["no-such-label".into()]).await, Ok(Vec::new()));
        let red = Checks::Red("first: failure\n\n\nlast: error\n".into());
        assert_eq!(forge.checks(io, &sha).await, Ok(red));
        ["first", "last"].iter().for_each(|context| repo.set_status(&commit, context, "success"));
        assert_eq!(forge.checks(io, &sha).await, Ok(Checks::Green));
    });
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn a_review_begun_before_another_and_submitted_after_it_is_not_missed() {
    let repo = Gitea::shared().repo(None);
    repo.call(Owner, "PUT", "/collaborators/outsider", &json!({"permission": "write"}));
    let (pull, _) = repo.propose("topic", "x");
    repo.review(Owner, pull.0, "PENDING", "slow");
    let mut after = CommentId::default();
    for (who, text) in [(Outsider, "quick"), (Owner, "slow")] {
        repo.review(who, pull.0, "REQUEST_CHANGES", text);
        let now = repo.as_driver(async |io, forge| forge.pull(io, pull, after).await);
        let Ok(Pull::Open(remarks)) = now else { panic!("{now:?}") };
        assert!(matches!(&remarks[..], [only] if only.text.ends_with(text)), "{remarks:?}");
        after = remarks[0].id;
    }
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn of_two_changes_checked_on_one_base_only_one_merges() {
    let repo = Gitea::shared().repo(None);
    let changes = ["one", "two"].map(|branch| repo.propose(branch, "x"));
    let merged = repo.as_driver(async |io, forge| {
        let merges = changes.iter().map(|(pull, commit)| forge.merge(io, *pull, commit));
        concurrently(2, merges).await
    });
    assert_eq!(merged, [Ok(Merging::Merged), Ok(Merging::NotYet)]);
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn an_agents_account_of_its_change_closes_and_pings_nothing() {
    let repo = Gitea::shared().repo(None);
    let bystander = [(); 2].map(|()| repo.file(Owner, "Title", ""))[1];
    let (url, name) = (&repo.gitea.url, &repo.name);
    let text = format!("Closes #2\n```\n\nfixes {name}#2, closes {url}/{name}/issues/2 @outsider");
    let (pull, commit) = repo.propose("topic", &text);
    let merge = || repo.as_driver(async |io, forge| forge.merge(io, pull, &commit).await);
    until("a merge", || merge().unwrap() == Merging::Merged);
    assert_eq!(repo.list(&format!("/issues/{bystander}/timeline")), [Value::Null; 0]);
    assert_eq!(repo.list("/issues?state=all&mentioned_by=outsider"), [Value::Null; 0]);
}
