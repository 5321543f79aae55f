//! The driver on the GitHub-shaped fake.

use std::cell::RefCell;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use pinfold_core::driver::{self, Audience, Mode, News, Project, Setting};
use pinfold_core::repo::{Git, Origin};
use pinfold_core::round::load::Caller;

use super::{AUTO, FIND, Pipeline, READY};
use crate::fixture::{Signal, read};
use crate::github::bench::Bench;
use crate::github::fake::{GitHub, REPO, Server, TOKEN, Throttle, WRITER};

struct OnGitHub {
    pipeline: Pipeline,
    server: Server,
}

impl OnGitHub {
    /// There is an issue for each label.
    fn new(settings: &str, story: &str, labels: &[&str]) -> OnGitHub {
        let pipeline = Pipeline::new("", story);
        pipeline.sh("git clone -q --bare repo hosted.git");
        let hosted = OnGitHub { server: Server::start(&pipeline.path("hosted.git")), pipeline };
        hosted.configure(settings, 600);
        let mut hub = hosted.hub();
        hub.labels = ["find", "plan", "ready", "review", "hitl"]
            .map(|stage| format!("pinfold-{stage}"))
            .into();
        for label in labels {
            let number = hub.file(WRITER, "Do the work", "All of it");
            hub.label(WRITER, number, label);
        }
        drop(hub);
        hosted
    }

    fn configure(&self, settings: &str, poll_seconds: u32) {
        let url = self.hub().url.clone();
        self.pipeline.configure(&format!(
            "{settings}\n[forge]\nkind = 'github'\nurl = '{url}'\nrepo = '{REPO}'\nchecks_grace_seconds = 0
            token_command = 'echo {TOKEN}'\npoll_seconds = {poll_seconds}"
        ));
    }

    fn hub(&self) -> MutexGuard<'_, GitHub> {
        self.server.hub.lock().unwrap()
    }

    /// Drives on in this process, for a time that is not real. No job can start. Gives the errors.
    fn drive_for(&self, bench: &Bench, time: Duration) -> Vec<String> {
        let text = |path: std::path::PathBuf| path.display().to_string();
        let (root, state_dir) = (text(self.pipeline.path("repo")), text(self.pipeline.state_dir()));
        let search_path = std::env::var("PATH").unwrap();
        let caller = Caller {
            cwd: root.clone(),
            search_path,
            config_dir: None,
            has_artifacts_variable: false,
        };
        self.pipeline.script(
            "git",
            "HOME=/nonexistent XDG_CONFIG_HOME= GIT_CONFIG_NOSYSTEM=1 exec git \"$@\"",
        );
        let origin = Origin::Checkout(text(self.pipeline.path("hosted.git")));
        let repo =
            &Git::new(text(self.pipeline.path("git")), state_dir.clone(), "main".into(), origin);
        let (project, errors) =
            (&Project { root, state_dir, evidence: String::new() }, Errors::default());
        let setting =
            Setting { project, caller: &caller, forge: &bench.forge, repo, audience: &errors };
        bench.stop_at.set(Some(bench.now().instant + time));
        bench.run(async |io| driver::drive(io, &setting, Mode::Forever).await).unwrap();
        let mut errors = errors.0.take();
        assert!(errors.pop().unwrap().starts_with("starting nothing more"));
        errors
    }

    fn assert_no_trouble(&self) {
        let timeline = read(self.pipeline.ledger_path(1).with_file_name("timeline.jsonl"));
        assert!(!timeline.contains("trouble"), "{timeline}");
    }
}

#[derive(Default)]
struct Errors(RefCell<Vec<String>>);

impl Audience for Errors {
    fn hear(&self, news: News<'_>) {
        if let News::Issue(_, error) | News::Driver(error) = news {
            self.0.borrow_mut().push(error.message.clone());
        }
    }
}

#[test]
fn an_issue_is_merged_and_going_from_plan_to_ready_costs_five_calls() {
    let story = "plan() { echo Begin. >\"$out/plan.md\"; echo plan >\"$SANDBOX/events\"; hold; }
        implement() { change; echo implement >\"$SANDBOX/events\"; hold; }";
    let hosted = OnGitHub::new(AUTO, story, &[FIND]);
    let (pipeline, driver) = (&hosted.pipeline, hosted.pipeline.start());
    let [from, to] = ["plan", "implement"].map(|phase| {
        pipeline.hear(phase);
        let calls = hosted.hub().log.len();
        pipeline.release(1);
        calls
    });
    pipeline.finish_at(driver, &["MERGED"]);
    assert_eq!(pipeline.phases_of(1), "triage plan implement check review");
    assert!(pipeline.sh("git -C hosted.git show main:work-1").starts_with("implement"));
    let hub = hosted.hub();
    let calls: Vec<_> = hub.log[from..to].iter().map(|call| &call.request.target).collect();
    assert!(calls.len() <= 5, "{calls:#?}");
    let issue = &hub.issues[&1];
    assert!(issue.closed && issue.labels.is_empty());
    assert_eq!((issue.comments.len(), hub.issues.len()), (1, 2));
}

#[test]
fn a_rate_limit_is_one_pause_in_which_an_agent_is_still_seen_to_its_end() {
    let hosted = OnGitHub::new("", "implement() { change; ready; hold; }", &[READY]);
    hosted.configure("", 1);
    let (pipeline, driver) = (&hosted.pipeline, hosted.pipeline.start());
    pipeline.hear("implement");
    let until_second = hosted.hub().now.as_second() + 1800;
    hosted.hub().throttle = Some(Throttle { until_second, says_how_long: true });
    hosted.server.await_reply(429);
    pipeline.release(1);
    driver.process().signal(Signal::TERM);
    driver.finish();
    let ledger = pipeline.ledger(1);
    assert!(ledger["running"].is_null() && ledger["work"]["head"].is_string(), "{ledger:#}");
    // The poll that met the limit, and the table of issues that the command prints as it leaves.
    let mut refused = std::mem::take(&mut hosted.hub().log);
    refused.retain(|call| call.response.status == 429);
    let lists: Vec<bool> =
        refused.iter().map(|call| call.request.path().ends_with("/issues")).collect();
    assert_eq!(lists, [true; 2]);
    assert!(
        !refused[1].request.headers.contains_key("if-none-match"),
        "the driver itself asked again"
    );
    hosted.hub().throttle = None;
    pipeline.drive_to(&["PARKED"]);
    assert_eq!(pipeline.phases_of(1), "implement check review");
    hosted.assert_no_trouble();
}

#[test]
fn an_idle_hour_is_free_and_a_spent_quota_is_sat_out() {
    let hosted = OnGitHub::new("", "", &[READY, "pinfold-hitl", "pinfold-hitl"]);
    hosted.pipeline.drive_to(&["PARKED", "HITL_WAIT", "HITL_WAIT"]);
    hosted.configure("", 30);
    let (bench, hour) = (Bench::on(Arc::clone(&hosted.server.hub)), Duration::from_secs(3600));
    // The first read of anything has no ETag to offer.
    assert_eq!(hosted.drive_for(&bench, hour / 60), [""; 0]);
    let statuses = bench.statuses_of(|| assert_eq!(hosted.drive_for(&bench, hour), [""; 0]));
    assert!(statuses.len() > 500, "{} calls", statuses.len());
    assert!(statuses.iter().all(|&status| status == 304), "{statuses:?}");

    // Enough to start, and then to read one thing that has changed.
    bench.hub().quota = 1;
    bench.hub().comment(WRITER, 2, "Any news?");
    let statuses = bench.statuses_of(|| drop(hosted.drive_for(&bench, hour + hour / 60)));
    assert_eq!(statuses.iter().filter(|&&status| status == 403).count(), 1);
    assert_eq!(statuses.last(), Some(&304));
    hosted.assert_no_trouble();
}
