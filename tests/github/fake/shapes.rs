//! Replies, with every member that GitHub's description of its API requires.

use pinfold_core::time::Timestamp;
use serde_json::{Value, json};

use super::issues::{Comment, Event};
use super::{CheckRun, Issue, REPO, Review, Status};

/// Nothing may follow a link in a reply.
const LINK: &str = "https://elsewhere.example.invalid/";
const LONG_AGO: &str = "2020-02-02T02:02:02Z";

/// In whole seconds.
pub fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

pub fn merged(mut object: Value, mut more: Value) -> Value {
    object.as_object_mut().unwrap().append(more.as_object_mut().unwrap());
    object
}

/// Adds the members that say nothing here, named with spaces between them.
fn padded(mut object: Value, links: &str, nulls: &str, zeros: &str) -> Value {
    links.split_whitespace().for_each(|name| object[format!("{name}_url")] = LINK.into());
    nulls.split_whitespace().for_each(|name| object[name] = Value::Null);
    zeros.split_whitespace().for_each(|name| object[name] = 0.into());
    object
}

fn node(id: u64, members: Value) -> Value {
    merged(json!({"id": id, "node_id": format!("node-{id}"), "url": LINK}), members)
}

fn dated(id: u64, members: Value) -> Value {
    merged(node(id, json!({"created_at": LONG_AGO, "updated_at": LONG_AGO})), members)
}

fn id_of(name: &str) -> u64 {
    name.bytes().fold(0_u32, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into())).into()
}

fn hrefs(names: &str) -> Value {
    names.split(' ').map(|name| (name, json!({"href": LINK}))).collect()
}

pub fn user(login: &str) -> Value {
    let kind = if login.ends_with("[bot]") { "Bot" } else { "User" };
    let links = "avatar events followers following gists html organizations received_events repos \
                 starred subscriptions";
    padded(
        node(id_of(login), json!({"login": login, "type": kind, "site_admin": false})),
        links,
        "gravatar_id",
        "",
    )
}

pub fn profile(login: &str) -> Value {
    let nulls = "bio blog company email hireable location name";
    padded(dated(0, user(login)), "", nulls, "followers following public_gists public_repos")
}

pub fn repository(id: u64, push: bool, archived: bool) -> Value {
    let (owner, name) = REPO.split_once('/').unwrap();
    let members = json!({
        "name": name, "full_name": REPO, "owner": user(owner), "default_branch": "main",
        "permissions": {"admin": false, "push": push, "pull": true}, "archived": archived,
        "private": false, "fork": id != 1, "disabled": false, "pushed_at": LONG_AGO, "has_issues": true,
        "has_projects": false, "has_wiki": false, "has_pages": false, "has_discussions": false,
        "has_downloads": false,
    });
    let links = "archive assignees blobs branches clone collaborators comments commits compare \
                 contents contributors deployments downloads events forks git git_commits git_refs \
                 git_tags hooks html issue_comment issue_events issues keys labels languages merges \
                 milestones notifications pulls releases ssh stargazers statuses subscribers \
                 subscription svn tags teams trees";
    let zeros = "forks forks_count network_count open_issues open_issues_count size \
                 stargazers_count subscribers_count watchers watchers_count";
    padded(dated(id, members), links, "description homepage language license mirror_url", zeros)
}

pub fn label(name: &str) -> Value {
    let members = json!({"name": name, "color": "ededed", "default": false, "description": ""});
    padded(node(id_of(name), members), "", "archived_at archived_by", "")
}

/// What an issue and a pull request have in common.
fn thread(number: u64, issue: &Issue) -> Value {
    let members = json!({
        "number": number, "title": issue.title, "user": user(&issue.author), "locked": false,
        "body": Some(&issue.body).filter(|body| !body.is_empty()),
        "state": if issue.closed { "closed" } else { "open" },
        "labels": issue.labels.iter().map(|name| label(name)).collect::<Value>(),
        "comments": issue.comments.len(), "updated_at": time(issue.updated_at),
        "closed_at": issue.closed.then(|| time(issue.updated_at)),
        // It is no permission, so everyone here has one that sounds like one.
        "author_association": "MEMBER",
    });
    padded(dated(number + 1000, members), "comments html", "assignee milestone", "")
}

pub fn issue(number: u64, issue: &Issue) -> Value {
    let mut shown = padded(thread(number, issue), "events labels repository", "", "");
    if issue.pull.is_some() {
        shown["pull_request"] = padded(json!({"url": LINK}), "diff html patch", "", "");
    }
    shown
}

pub fn comment(comment: &Comment) -> Value {
    let members = json!({"user": user(&comment.author), "body": comment.body});
    padded(dated(comment.id, members), "html issue", "", "")
}

pub fn event(event: &Event) -> Value {
    let members =
        json!({"event": event.kind, "actor": user(&event.actor), "created_at": time(event.at)});
    let subject = match event.kind {
        "renamed" => json!({"rename": {"from": "", "to": event.subject}}),
        _ => json!({"label": {"name": event.subject, "color": "ededed"}}),
    };
    padded(
        node(event.id, merged(members, subject)),
        "",
        "commit_id commit_url performed_via_github_app",
        "",
    )
}

pub fn pull(
    number: u64,
    issue: &Issue,
    [head, base]: &[String; 2],
    mergeable: Option<bool>,
) -> Value {
    let pull = issue.pull.as_ref().unwrap();
    let end = |branch: &str, sha: &str, is_fork: bool| {
        let owner = if is_fork { &issue.author } else { REPO.split('/').next().unwrap() };
        let repo = repository(1 + u64::from(is_fork), false, false);
        json!({"label": format!("{owner}:{branch}"), "ref": branch, "sha": sha, "user": user(owner), "repo": repo})
    };
    let members = json!({
        "head": end(&pull.head, pull.merged.as_ref().unwrap_or(head), pull.from_fork),
        "base": end(&pull.base, base, false),
        "merged": pull.merged.is_some(), "merged_at": pull.merged.as_ref().map(|_| time(issue.updated_at)),
        "mergeable": mergeable, "maintainer_can_modify": false,
        "mergeable_state": mergeable.map_or("unknown", |clean| if clean { "clean" } else { "dirty" }),
        "_links": hrefs("comments commits html issue review_comment review_comments self statuses"),
    });
    let links = "commits diff issue patch review_comment review_comments statuses";
    let zeros = "additions changed_files commits deletions review_comments";
    padded(
        merged(thread(number, issue), members),
        links,
        "auto_merge merge_commit_sha merged_by",
        zeros,
    )
}

/// A list leaves out whatever takes work to find.
pub fn listed_pull(mut pull: Value) -> Value {
    pull.as_object_mut()
        .unwrap()
        .retain(|name, _| name != "merged" && !name.starts_with("mergeable"));
    pull
}

fn remark(review: &Review, body: &str) -> Value {
    let members = json!({
        "user": user(&review.author), "body": body, "commit_id": "", "author_association": "MEMBER",
        "_links": hrefs("html pull_request self"),
    });
    padded(dated(review.id, members), "html pull_request", "", "")
}

pub fn review(review: &Review) -> Value {
    merged(
        remark(review, &review.body),
        json!({"state": review.state, "submitted_at": time(review.submitted_at)}),
    )
}

pub fn line_comments(review: &Review) -> impl Iterator<Item = Value> {
    review.on_lines.iter().map(|(path, body)| {
        let place = json!({"path": path, "diff_hunk": "", "original_commit_id": "", "pull_request_review_id": review.id});
        padded(merged(remark(review, body), place), "", "position", "original_position")
    })
}

pub fn status(status: &Status) -> Value {
    let members = json!({"context": status.context, "state": status.state});
    padded(dated(status.id, members), "avatar target", "creator description", "")
}

pub fn check_run(run: &CheckRun) -> Value {
    let output = json!({"summary": format!("The summary of {}", run.name)});
    let members = json!({
        "name": run.name, "head_sha": run.commit, "conclusion": run.conclusion, "pull_requests": [],
        "status": if run.conclusion.is_some() { "completed" } else { "in_progress" },
        "output": padded(output, "annotations", "text title", "annotations_count"),
    });
    let nulls = "app check_suite completed_at external_id started_at";
    padded(node(id_of(&run.name), members), "details html", nulls, "")
}

pub fn comparison(base: &str, ahead: usize, behind: usize) -> Value {
    let contents = json!({"url": LINK, "message": "", "tree": {"sha": base, "url": LINK}});
    let contents = padded(contents, "", "author committer", "comment_count");
    let commit = node(0, json!({"sha": base, "commit": contents, "parents": []}));
    let commit = padded(commit, "comments html", "author committer", "");
    let status = [["identical", "behind"], ["ahead", "diverged"]][ahead.min(1)][behind.min(1)];
    let members = json!({
        "url": LINK, "status": status, "ahead_by": ahead, "behind_by": behind, "total_commits": ahead,
        "base_commit": commit, "merge_base_commit": commit, "commits": [],
    });
    padded(members, "diff html patch permalink", "", "")
}
