//! Where the token is not to be found, when the real binary drives a hosted forge.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_core::effect::HttpResponse;
use pinfold_core::time::Timestamp;

use super::{SECRET, Server, reply, settings};
use crate::fixture::{Finished, PINFOLD, Sandbox, Signal, assert_has, files_below, finish, start};
use crate::github::fake::{GitHub, REPO, TOKEN};

const NOBODY: u32 = 65534;
/// Writes down what it can see of itself, its keeper, its runner and the driver.
const AGENT: &str = r#"
    pid=$$
    for who in agent keeper runner driver; do
        cat /proc/$pid/cmdline /proc/$pid/environ >"$SANDBOX/seen/$who" 2>&1
        pid=$(sed -n 's/^PPid:\s*//p' /proc/$pid/status)
    done
    echo looked >"$SANDBOX/events"
    echo '{"decision": "hitl", "summary": "ask"}' >"$LIONAGI_LEG_ARTIFACTS/result.json"
"#;

struct Project {
    sandbox: Sandbox,
    forge: Server,
}

impl Project {
    /// With `git_moved_to`, the forge redirects git there.
    fn new(token_setting: &str, git_moved_to: Option<String>) -> Project {
        let (sandbox, mut github) = (Sandbox::new(), None);
        sandbox.git_init("repo");
        sandbox.sh("mkdir seen; git -C repo branch -M main; git clone -q --bare repo bare");
        sandbox.sh(&format!("git -C bare update-server-info; cp {PINFOLD} pinfold"));
        let bare = sandbox.path("bare");
        let forge = Server::start(move |url, request| {
            if let Some(file) = request.path().strip_prefix(&format!("/{REPO}.git/")) {
                return Some(match (&git_moved_to, fs::read(bare.join(file))) {
                    (Some(other), _) => {
                        let location = format!("{other}{}", request.target);
                        HttpResponse {
                            headers: vec![("location".into(), location)],
                            ..reply(302, "")
                        }
                    }
                    (None, read) => read.map_or(reply(404, ""), |bytes| reply(200, bytes)),
                });
            }
            let mut request = request.clone();
            request.headers.values_mut().for_each(|value| *value = value.replace(SECRET, TOKEN));
            let github = github.get_or_insert_with(|| GitHub::new(url, Timestamp::now()));
            Some(github.handle(&request, Timestamp::now()))
        });
        let profile =
            format!("---\ncommand: [sh, {}]\n---\n", sandbox.write("a.sh", AGENT).display());
        sandbox.write("repo/.pinfold/agents/a.md", profile);
        let rest = format!("{token_setting}\n[phase.default]\nagent = 'a'\n");
        sandbox.write("repo/pinfold.toml", settings(&forge.url) + &rest);
        if rustix::process::geteuid().is_root() {
            sandbox.sh(&format!("chown -R {NOBODY} ."));
        }
        Project { sandbox, forge }
    }

    /// Never as root, who may read any process.
    fn command(&self, args: &[&str]) -> Command {
        let mut command =
            self.sandbox.command(self.sandbox.path("pinfold").to_str().unwrap(), args);
        command.current_dir(self.sandbox.path("repo")).env("GH_TOKEN", "another-made-up-token");
        command.env("MINE", SECRET).env("COPY", format!("https://x:{SECRET}@forge.invalid"));
        command.env("GIT_TRACE_CURL", self.sandbox.path("trace")).env("GIT_TRACE_REDACT", "0");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn pinfold(&self, args: &[&str]) -> Finished {
        let finished = finish(&mut self.command(args));
        assert!(!holds_token(&format!("{}{}", finished.stdout, finished.stderr)));
        finished
    }
}

fn basic() -> String {
    BASE64_STANDARD.encode(format!("x-access-token:{SECRET}"))
}

fn holds_token(text: &str) -> bool {
    [SECRET, &basic(), "another-made-up-token"].iter().any(|secret| text.contains(secret))
}

#[test]
fn the_token_is_in_no_process_of_a_job_and_in_no_file() {
    let project = Project::new("token_env = 'MINE'", None);
    project.pinfold(&["issue", "new", "One", "--label", "pinfold-find"]).exits(0);
    let before = project.forge.requests().len();
    assert!(project.pinfold(&["doctor"]).exits(0).stdout.contains("will create pinfold-plan"));
    assert!(project.pinfold(&["drive", "--dry-run"]).exits(0).stdout.contains("run triage"));
    assert!(project.forge.requests()[before..].iter().all(|request| request.method == "GET"));
    assert!(!project.sandbox.home().exists());

    project.pinfold(&["drive", "--until-idle"]).exits(0);
    assert!(project.pinfold(&["issue", "show", "1"]).exits(0).stdout.contains("`/pinfold TEXT`"));
    for who in ["agent", "keeper", "runner"] {
        assert!(project.sandbox.read(&format!("seen/{who}")).contains("PINFOLD_HOME="), "{who}");
    }
    let driver = project.sandbox.read("seen/driver");
    assert!(driver.contains("--until-idle") && driver.contains("Permission denied"), "{driver}");
    let is_text = |path: &std::path::PathBuf| path.is_file() && !path.ends_with("pinfold");
    for path in files_below(&project.sandbox.root).into_iter().filter(is_text) {
        assert!(!holds_token(&String::from_utf8_lossy(&fs::read(&path).unwrap())), "{path:?}");
    }
    let by_git = project.forge.requests().into_iter().find(|it| it.target.contains(".git/"));
    assert_eq!(by_git.unwrap().headers["authorization"], format!("Basic {}", basic()));
}

#[test]
fn two_clones_share_one_lock_and_the_http_thread_takes_no_signal() {
    let project = Project::new("token_env = 'MINE'", None);
    project.pinfold(&["issue", "new", "One", "--label", "pinfold-find"]).exits(0);
    project.sandbox.sh("cp -a repo clone");
    let driver = start(&mut project.command(&["drive"]));
    project.sandbox.hear("looked");
    let mut second = project.command(&["drive", "--until-idle"]);
    let second = finish(second.current_dir(project.sandbox.path("clone")));
    driver.process().signal(Signal::TERM);
    driver.finish().exits(0);
    assert!(second.exits(2).stderr.contains("another driver"));
}

#[test]
fn an_issue_is_steered_from_the_command_line() {
    let project = Project::new("token_env = 'MINE'", None);
    let issue = |args: &[&str]| project.pinfold(&[&["--json", "issue"], args].concat());
    issue(&["new", "One", "--body", "Text", "--label", "a"]).exits(0);
    issue(&["label", "1", "--add", "b", "--remove", "a"]).exits(0);
    issue(&["correct", "1", "Be brief"]).exits(0);
    assert_eq!(issue(&["close", "1"]).exits(0).data()["open"], false);
    issue(&["reopen", "1"]).exits(0);
    assert_has!(issue(&["show", "1"]).exits(0).data(), {
        "open": true, "body": "Text", "labels": ["b"], "corrections": ["Be brief"],
    });
    issue(&["close", "2"]).exits(2);
}

#[test]
fn git_follows_no_redirect() {
    let elsewhere = Server::start(|_, _| Some(reply(404, "")));
    let project = Project::new("token_command = 'printenv MINE'", Some(elsewhere.url.clone()));
    assert!(project.pinfold(&["doctor"]).exits(1).stdout.contains("302"));
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_source_that_gives_no_token_is_named_and_never_quoted() {
    for (setting, said) in [
        ("token_env = 'UNSET'", "UNSET is not set"),
        ("token_command = 'printenv MINE COPY'", "more than a token"),
        ("token_command = 'sh -c \"echo $MINE; echo $MINE >&2; exit 3\"'", "exit status: 3"),
        ("token_command = 'yes'", "8192 bytes"),
    ] {
        let project = Project::new(setting, None);
        let stderr = project.pinfold(&["issue", "list"]).exits(2).stderr;
        assert!(stderr.contains(said) && project.forge.requests().is_empty(), "{stderr}");
    }
}
