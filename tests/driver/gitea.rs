//! The driver's binary against a real Gitea, as a plain writer.

use std::time::Duration;

use serde_json::{Value, json};

use super::{AUTO, FIND, Pipeline, READY, assert_says};
use crate::fixture::Who::{Bot, Outsider, Owner};
use crate::fixture::{Gitea, GiteaRepo, Running, Signal, files_below, start, until};

/// The first lap is rejected and the second is red on the forge. In the third a person corrects it.
const EVENTFUL: &str = r#"
    api() { path=$1; shift; curl -qsf -H content-type:application/json --oauth2-bearer "$OWNER" "$API$path" "$@"; }
    check() {
        if [ "$PINFOLD_LAP" = 1 ]; then state=failure; else state=success; fi
        status='{"context": "ci", "state": "'$state'", "description": "The flange fell off."}'
        until api "/statuses/$(git rev-parse HEAD)" -d "$status"; do sleep 0.1; done
    }
    review() {
        if [ "$PINFOLD_LAP" = 0 ]; then reject "Not yet."; return; fi
        until said=$(api "/issues/$PINFOLD_ISSUE/comments") && case $said in *"it blue"*) ;; *) false ;; esac; do
            [ -z "$said" ] || api "/issues/$PINFOLD_ISSUE/comments" -d '{"body": "/pinfold Paint it blue."}' || sleep 0.1
        done
        approve
    }"#;

struct OnGitea<'a> {
    pipeline: Pipeline,
    repo: GiteaRepo<'a>,
}

impl<'a> OnGitea<'a> {
    fn new(gitea: &'a Gitea, settings: &str, story: &str) -> OnGitea<'a> {
        let repo = gitea.repo(None);
        let (url, name, owner) = (&gitea.url, &repo.name, gitea.token(Owner));
        let forge = format!(
            "[forge]\nkind = 'gitea'\nurl = '{url}'\nrepo = '{name}'\ntoken_env = 'FORGE_KEY'
            poll_seconds = 1\nchecks_grace_seconds = 0\nsettle_seconds = 2"
        );
        let story = format!("API={url}/api/v1/repos/{name} OWNER={owner}\n{story}");
        OnGitea { pipeline: Pipeline::new(&format!("{settings}\n{forge}"), &story), repo }
    }

    fn file(&self, label: &str) {
        self.repo.label(self.repo.file(Owner, "Do the work", "All of it."), label);
    }

    fn start(&self, args: &[&str]) -> Running {
        start(self.pipeline.cli(args).env("FORGE_KEY", self.repo.gitea.token(Bot)))
    }

    /// Waits until another job has started, or else the driver has exited. Says which.
    fn await_job(&self, driver: &Running) -> bool {
        let jobs = || std::fs::read(self.pipeline.path("calls")).ok();
        let (process, before) = (driver.process(), jobs());
        until("the next job", || !process.is_alive() || jobs() != before);
        process.is_alive()
    }

    /// `states` are those of the first issues.
    #[track_caller]
    fn drive_to(&self, states: &[&str]) -> String {
        let driver = self.start(&["drive", "--until-idle"]);
        while self.await_job(&driver) {}
        let finished = driver.finish().exits(0);
        let said = finished.stdout + &finished.stderr;
        for (issue, &state) in (1..).zip(states) {
            assert_eq!(self.pipeline.ledger(issue)["state"], state, "issue {issue}:\n{said}");
        }
        self.pipeline.assert_quiet();
        said
    }

    fn pull_of(&self, issue: u32) -> u64 {
        self.pipeline.ledger(issue)["work"]["pull"].as_u64().unwrap()
    }

    fn status_comments(&self, issue: u32) -> Vec<String> {
        let comments = self.repo.list(&format!("/issues/{issue}/comments"));
        let ours = comments.iter().filter(|comment| comment["user"]["login"] == "bot");
        ours.map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    /// That the issues went through [`EVENTFUL`], and that nothing happened twice.
    fn assert_each_step_happened_once(&self, issues: u32) {
        let (pipeline, repo) = (&self.pipeline, &self.repo);
        for issue in 1..=issues {
            let ledger = pipeline.ledger(issue);
            assert_eq!(ledger["laps"], 3);
            assert_eq!(ledger["guidance"]["corrections"], json!(["Paint it blue."]));
            let prompt = pipeline.read(&format!("prompt-{issue}-implement"));
            assert_eq!(prompt.matches("Paint it blue.").count(), 1, "{prompt}");
            assert_says(&pipeline.read(&format!("prompt-{issue}-diagnose")), "flange fell off");
            let work = repo.get(&format!("/raw/work-{issue}"));
            assert_eq!(work, "implement 0\nimplement 1\nimplement 2\nimplement 3\n");
            assert!(!pipeline.results(issue).contains(&"failed".into()));

            let history = repo.list(&format!("/issues/{issue}/timeline"));
            let added =
                history.iter().filter(|event| event["type"] == "label" && event["body"] == "1");
            let added: String =
                added.map(|event| event["label"]["name"].as_str().unwrap()).collect();
            let expected = format!(" find plan{}", " ready review".repeat(4));
            assert_eq!(added.replace("pinfold-", " "), expected);
            assert_eq!(history.iter().filter(|event| event["type"] == "close").count(), 1);
            let now = repo.get(&format!("/issues/{issue}"));
            assert_eq!((&now["state"], &now["labels"]), (&json!("closed"), &json!([])));
            let [status] = &self.status_comments(issue)[..] else { panic!("not one comment") };
            assert_says(status, "MERGED");
        }
        // Merges are counted in the base, as one that is cut short may not show on its pull request.
        assert_eq!(repo.list("/pulls?state=all").len(), issues as usize);
        assert_eq!(repo.list("/commits?stat=false").len(), 1 + issues as usize);
        assert_eq!(repo.list("/labels").len(), 5);
    }
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn an_issue_merges_through_a_rejection_a_red_check_and_a_correction() {
    let site = OnGitea::new(Gitea::shared(), AUTO, EVENTFUL);
    site.file(FIND);
    site.drive_to(&["MERGED"]);
    site.assert_each_step_happened_once(1);
    assert_eq!(site.repo.get("/pulls/2")["merged"], true);
    let laps = "implement check review implement check diagnose implement check review";
    assert_eq!(site.pipeline.phases_of(1), format!("triage plan {laps} implement check review"));

    // From the label that starts `ready` up to the one that ends it. Polls are for all issues.
    let mut calls = site.repo.calls();
    calls.retain(|call| call != "GET /issues");
    let stages: Vec<_> = calls.split_inclusive(|call| call == "POST /issues/1/labels").collect();
    assert!((3..=5).contains(&stages[2].len()), "{:#?}", stages[2]);
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn nothing_happens_twice_though_the_driver_is_killed_and_the_forge_restarted() {
    let (gitea, seed) = (Gitea::start(), std::env::var("PINFOLD_TEST_SEED").unwrap_or_default());
    let site = OnGitea::new(&gitea, AUTO, EVENTFUL);
    (0..2).for_each(|_| site.file(FIND));
    for life in 0.. {
        let [early, delay, ..] = *blake3::hash(format!("{seed} {life}").as_bytes()).as_bytes();
        let driver = site.start(&["drive", "--until-idle"]);
        // One kill in four is aimed at recovery, and the others at the work that follows it.
        if early % 4 > 0 && !site.await_job(&driver) {
            println!("the driver was killed {life} times");
            assert!(life > 4, "{:?}", driver.finish());
            break;
        }
        std::thread::sleep(Duration::from_millis(8) * delay.into());
        if [1, 4].contains(&life) {
            gitea.restart();
        }
        driver.process().signal(Signal::KILL);
        driver.finish();
    }
    site.drive_to(&["MERGED"; 2]);
    site.assert_each_step_happened_once(2);
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn no_outsiders_word_reaches_an_agent_and_no_agents_word_closes_or_pings() {
    let story = r#"implement() { change; env >>"$SANDBOX/seen"; cat "$SANDBOX/prompt-1-implement" >>"$SANDBOX/seen"; }
        review() { if once; then reject 'Closes #3 @outsider'; else approve; fi; }"#;
    let site = OnGitea::new(Gitea::shared(), "max_rejections = 1", story);
    let (pipeline, repo) = (&site.pipeline, &site.repo);
    repo.file(Outsider, "Closes #3 @outsider", "Mend the gate. <!-- INTRUDER -->");
    repo.file(Outsider, "Harmless", "Harmless.");
    repo.file(Owner, "A bystander", "");
    for issue in [1, 2] {
        repo.label(issue, READY);
    }
    repo.comment(Outsider, 1, "/pinfold INTRUDER");
    repo.edit(Outsider, 2, &json!({"body": "INTRUDER"}));
    assert_says(&site.drive_to(&["HITL_WAIT"]), "may have changed it");

    repo.edit(Outsider, 1, &json!({"title": "INTRUDER", "body": "INTRUDER"}));
    repo.comment(Outsider, 1, "/pinfold INTRUDER");
    repo.review(Outsider, site.pull_of(1), "REQUEST_CHANGES", "INTRUDER");
    assert_says(&site.status_comments(1)[0], "outsider");
    repo.comment(Owner, 1, "/pinfold Carry on. <!-- INTRUDER -->");
    let settings = pipeline.read("repo/pinfold.toml").replace("max_rejections = 1", AUTO);
    pipeline.write("repo/pinfold.toml", settings);
    site.drive_to(&["MERGED"]);

    assert_eq!(pipeline.phases_of(1), "implement check review hitl check review");
    assert_eq!(pipeline.phases_of(2), "");
    pipeline.assert_told("hitl", "Mend the gate.");
    for file in ["seen", "prompt-1-hitl"] {
        let text = pipeline.read(file);
        assert!(!text.contains("INTRUDER"), "{text}");
    }
    let token = repo.gitea.token(Bot);
    for file in [files_below(&pipeline.home()), vec![pipeline.path("seen")]].concat() {
        let bytes = std::fs::read(&file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(token), "{file:?} has the token");
    }
    let pull = repo.get(&format!("/pulls/{}", site.pull_of(1)));
    assert_eq!(pull["title"], "Issue 1: Closes # 3 @ outsider");
    assert_eq!(repo.get("/issues/3")["state"], "open");
    assert_eq!(repo.list("/issues/3/timeline"), [Value::Null; 0]);
    let pings = || repo.list("/issues?state=all&mentioned_by=outsider").len();
    assert_eq!(pings(), 0);
    repo.comment(Owner, 3, "Hello @outsider");
    assert_eq!(pings(), 1);
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn a_person_who_pushes_asks_for_changes_closes_or_merges_is_followed() {
    let site = OnGitea::new(Gitea::shared(), "", "");
    let (pipeline, repo) = (&site.pipeline, &site.repo);
    (0..2).for_each(|_| site.file(READY));
    site.drive_to(&["PARKED"; 2]);

    let pushed = repo.push("pinfold/issue-1", "by-hand");
    repo.review(Owner, site.pull_of(2), "REQUEST_CHANGES", "Use a bigger hammer.");
    site.drive_to(&["PARKED"; 2]);
    assert_eq!(pipeline.phases_of(1), "implement check review check review");
    assert_eq!(pipeline.ledger(1)["work"]["approved"], pushed);
    assert_eq!(pipeline.phases_of(2), ["implement check review"; 2].join(" "));
    assert_says(&pipeline.read("prompt-2-implement"), "Use a bigger hammer.");

    repo.merge(site.pull_of(1));
    repo.edit(Owner, site.pull_of(2), &json!({"state": "closed"}));
    site.drive_to(&["MERGED", "HITL_WAIT"]);
    assert_eq!(repo.get("/issues/1")["state"], "closed");
    assert_says(&site.status_comments(2)[0], "its pull request was closed");
}

#[test]
#[ignore = "needs tests/real-tools.sh"]
fn a_check_that_stays_pending_comes_to_wait_for_a_person_and_is_still_followed() {
    let story = EVENTFUL.replace("state=success", "state=pending") + "\nreview() { approve; }";
    let site = OnGitea::new(Gitea::shared(), "merge = 'auto'\nscript_timeout = 5", &story);
    site.file(READY);
    site.drive_to(&["PARKED"]);
    assert_says(&site.status_comments(1)[0], "pending for longer than script_timeout");
    let head = site.pipeline.ledger(1)["work"]["head"].take();
    site.repo.set_status(head.as_str().unwrap(), "ci", "success");
    site.drive_to(&["MERGED"]);
}
