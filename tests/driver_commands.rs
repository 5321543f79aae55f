//! `init`, `doctor`, `issue`, `drive` and `timeline`, as an operator meets them.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{Finished, PINFOLD, Sandbox, assert_has, files_below, finish, read, start};

const SETTINGS: &str = "[pipeline]\nmerge = 'auto'\ncheck = 'true'\n[phase.default]\nagent = 'a'\n";
/// Changes one file, and approves whatever it is shown.
const AGENT: &str = r#"
    echo "working on $PINFOLD_PHASE"
    [ "$PINFOLD_PHASE" = review ] || echo changed >"issue-$PINFOLD_ISSUE"
    echo '{"recommended": "approve"}' >"$LIONAGI_LEG_ARTIFACTS/result.json"
"#;

struct Operator {
    sandbox: Sandbox,
}

impl Operator {
    fn without_settings() -> Operator {
        let sandbox = Sandbox::new();
        sandbox.git_init("repo");
        sandbox.sh("git -C repo branch -M main");
        Operator { sandbox }
    }

    fn with_agent(script: &str) -> Operator {
        let operator = Operator::without_settings();
        let path = operator.sandbox.write("agent.sh", script);
        let profile = format!("---\ncommand: [sh, {}]\n---\n", path.display());
        operator.sandbox.write("repo/.pinfold/agents/a.md", profile);
        operator.sandbox.write("repo/pinfold.toml", SETTINGS);
        operator
    }

    fn command(&self, dir: &str, args: &[&str]) -> std::process::Command {
        let mut command = self.sandbox.command(PINFOLD, args);
        command.current_dir(self.sandbox.path(dir));
        command
    }

    fn text(&self, args: &[&str]) -> Finished {
        finish(&mut self.command("repo", args))
    }

    fn json(&self, args: &[&str]) -> Finished {
        finish(self.command("repo", args).arg("--json"))
    }

    fn file_issue(&self, title: &str, label: &str) -> Value {
        self.json(&["issue", "new", title, "--label", label]).exits(0).data()["number"].clone()
    }

    fn drive(&self) -> Finished {
        self.text(&["drive", "--until-idle"])
    }

    fn column(&self, args: &[&str], name: &str) -> Value {
        let data = self.json(args).exits(0).data();
        data["issues"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
    }

    fn states(&self) -> Value {
        self.column(&["issue", "list"], "state")
    }

    fn problems(&self) -> Vec<String> {
        let data = self.json(&["doctor"]).exits(1).data();
        let failed = data["checks"].as_array().unwrap().iter().filter(|it| it["ok"] == false);
        let name = |check: &Value| {
            assert!(check["fix"].is_string(), "{check}");
            check["name"].as_str().unwrap().to_owned()
        };
        failed.map(name).collect()
    }

    fn ledger(&self, number: u64) -> std::path::PathBuf {
        let name = format!("issues/{number}/ledger.json");
        files_below(&self.sandbox.home()).into_iter().find(|path| path.ends_with(&name)).unwrap()
    }
}

#[test]
fn init_fits_the_repository_and_never_overwrites() {
    let operator = Operator::without_settings();
    operator.sandbox.sh("cd repo; git branch -M master; git checkout -qb topic; touch Cargo.toml");
    operator.sandbox.write("repo/src/lib.rs", "");

    let written = finish(&mut operator.command("repo/src", &["init", "--json"])).exits(0).data();
    assert_has!(written, {"base": "master", "check": "cargo test", "setup": null});
    assert_eq!(operator.states(), json!([]));

    operator.sandbox.write("repo/pinfold.toml", "# mine\n");
    assert_has!(operator.json(&["init"]).exits(2).error(), {"kind": "conflict"});
    assert_eq!(operator.sandbox.read("repo/pinfold.toml"), "# mine\n");
}

#[test]
fn every_command_refuses_a_mistake_in_the_settings_with_its_line() {
    let operator = Operator::without_settings();
    assert_has!(operator.json(&["issue", "list"]).exits(2).error(), {"kind": "not_found"});

    let path = operator.sandbox.write("repo/pinfold.toml", "[pipeline]\r\n\r\nmerg = 'auto'\r\n");
    for args in [&["drive", "--until-idle"][..], &["issue", "new", "x"], &["timeline", "1"]] {
        let error = operator.json(args).exits(2).error();
        assert_has!(error["detail"], {
            "file": path, "line": 3, "key": "pipeline.merg", "hint": "did you mean `merge`?",
        });
    }
    operator.sandbox.write("repo/pinfold.toml", "\n[phase.review]\nagent = 'absent'\n");
    let error = operator.json(&["drive", "--until-idle"]).exits(2).error();
    assert_has!(error["detail"], {"line": 3, "key": "phase.review.agent"});
    assert!(!operator.sandbox.home().exists());
}

#[test]
fn doctor_names_every_problem_with_its_fix() {
    let operator = Operator::with_agent(AGENT);
    assert_has!(operator.json(&["doctor"]).exits(0).data(), {"problems": 0});

    let settings = SETTINGS.replace("check = 'true'", "");
    let settings = format!("{settings}[forge]\nbase = 'gone'\n[phase.plan]\nagent = 'absent'");
    operator.sandbox.write("repo/pinfold.toml", settings);
    operator.sandbox.write("repo/.pinfold/issues/1.md", "no front matter");
    assert_eq!(operator.problems(), ["base", "check", "plan", "issues"]);

    operator.sandbox.write("repo/pinfold.toml", SETTINGS);
    operator.sandbox.sh("rm -r repo/.git repo/.pinfold/issues");
    assert_eq!(operator.problems(), ["repository"]);
}

#[test]
fn an_old_git_is_refused_before_any_work() {
    let operator = Operator::with_agent(AGENT);
    operator.sandbox.write("old/git", "#!/bin/sh\necho git version 2.9.5\n");
    operator.sandbox.sh("chmod +x old/git");

    let mut drive = operator.command("repo", &["drive", "--until-idle"]);
    let refused = finish(drive.env("PATH", operator.sandbox.path("old"))).exits(2);
    assert!(refused.stderr.contains("git 2.38 or later"), "{refused:?}");
}

#[test]
fn an_issue_waits_for_its_label() {
    let operator = Operator::with_agent(AGENT);
    let said = operator.text(&["issue", "new", "Title", "--body", "- a list"]).exits(0).stdout;
    assert!(said.contains("pinfold issue label 1 --add pinfold-find"), "{said}");
    operator.drive().exits(0);
    assert_eq!(operator.states(), json!([null]));

    let said = operator.text(&["issue", "label", "1", "--add", "pinfold-redy"]).exits(0).stdout;
    assert!(said.contains("`pinfold-redy` is not one of the pipeline's labels"), "{said}");
    operator.json(&["issue", "label", "1", "--add", "pinfold-ready", "--remove", "pinfold-redy"]);
    assert_has!(operator.json(&["issue", "show", "#1"]).data(), {
        "state": "READY", "labels": ["pinfold-ready"], "laps": 0, "body": "- a list",
    });
    for (verb, state) in [("close", "CLOSED"), ("reopen", "READY")] {
        operator.json(&["issue", verb, "1"]).exits(0);
        assert_eq!(operator.states(), json!([state]));
    }
    for args in [["issue", "show", "2"], ["issue", "close", "2"], ["timeline", "--", "2"]] {
        let missing = finish(operator.command("repo", &["--json"]).args(args));
        assert_has!(missing.exits(2).error(), {"kind": "not_found"});
    }
}

#[test]
fn a_project_is_the_same_from_a_subfolder_or_through_a_symlink() {
    let operator = Operator::with_agent(AGENT);
    operator.file_issue("Title", "pinfold-ready");
    operator.sandbox.sh("mkdir repo/deep; ln -s repo link");

    finish(&mut operator.command("link/deep", &["drive", "--until-idle"])).exits(0);
    assert_eq!(operator.states(), json!(["MERGED"]));
}

#[test]
fn a_deleted_issue_keeps_its_history_and_its_number() {
    let operator = Operator::with_agent(AGENT);
    operator.file_issue("First", "pinfold-ready");
    operator.drive().exits(0);
    fs::remove_file(operator.sandbox.path("repo/.pinfold/issues/1.md")).unwrap();

    assert_eq!(operator.file_issue("Second", "pinfold-plan"), 2);
    assert_eq!(operator.states(), json!(["MERGED", "PLAN"]));
    assert_has!(operator.json(&["timeline", "1"]).exits(0).data(), {"title": "First", "open": null});
}

#[test]
fn damage_spoils_no_other_row_and_fails_the_drive() {
    let operator = Operator::with_agent(AGENT);
    operator.file_issue("Damaged", "pinfold-hitl");
    operator.drive().exits(0);
    fs::write(operator.ledger(1), "{").unwrap();
    operator.file_issue("Sound", "pinfold-ready");

    assert_has!(operator.json(&["drive", "--until-idle"]).exits(1).data(), {"failing": [1]});
    operator.sandbox.write("repo/.pinfold/issues/3.md", "---\ntitel: x\n---\n");
    assert_eq!(operator.states(), json!([null, "MERGED"]));
    let listed = operator.text(&["issue", "list"]).exits(0).stdout;
    assert!(listed.contains("ledger.json, is damaged") && listed.contains("3.md:2"), "{listed}");
    assert_has!(operator.json(&["timeline", "1"]).exits(2).error(), {"kind": "invalid_input"});
    assert_eq!(operator.problems(), ["issues", "issues"]);
    assert_eq!(read(operator.ledger(1)), "{");
}

#[test]
fn a_dry_run_says_what_comes_next_and_writes_nothing() {
    let operator = Operator::with_agent(AGENT);
    for title in ["waits", "corrected", "moved", "closed"] {
        operator.file_issue(title, "pinfold-hitl");
    }
    let rehearse = || {
        let changes = || operator.sandbox.sh("find . -printf '%p %C@\\n' | sort");
        let (before, would) = (changes(), operator.column(&["drive", "--dry-run"], "would"));
        assert_eq!(changes(), before);
        would
    };
    assert_eq!(rehearse(), json!(vec!["wait_for_person"; 4]));
    operator.drive().exits(0);
    operator.json(&["issue", "correct", "2", "do it"]).exits(0);
    operator.json(&["issue", "label", "3", "--add", "pinfold-plan"]).exits(0);
    operator.json(&["issue", "close", "4"]).exits(0);
    operator.file_issue("new", "pinfold-find");
    operator.file_issue("not ours", "bug");

    let run = |phase| json!({ "run": phase });
    let expected = json!(["wait_for_person", run("hitl"), run("plan"), "wind_up", run("triage")]);
    assert_eq!(rehearse(), expected);
}

#[test]
fn a_dry_run_promises_no_job_for_a_correction_that_has_had_its_attempts() {
    let operator = Operator::with_agent("exit 3");
    operator.file_issue("Title", "pinfold-hitl");
    operator.json(&["issue", "correct", "1", "do it"]).exits(0);
    operator.drive().exits(0);
    assert_eq!(operator.column(&["drive", "--dry-run"], "would"), json!(["wait_for_person"]));
}

#[test]
fn a_timeline_leads_to_each_prompt_log_and_answer() {
    let operator = Operator::with_agent(AGENT);
    operator.file_issue("A telling title", "pinfold-ready");
    operator.drive().exits(0);

    let history = operator.json(&["timeline", "1"]).exits(0).data();
    let [implement, check, review] = history["jobs"].as_array().unwrap().as_slice() else {
        panic!("{history:#}")
    };
    let file = |job: &Value, name: &str| read(job[name].as_str().unwrap());
    assert!(file(implement, "prompt").contains("A telling title"));
    assert!(file(review, "answer").contains("approve"));
    assert_has!(check, {"job": "check", "lap": 0, "result": "answered", "stdout": null});
    let run = implement["run_id"].as_str().unwrap();
    assert!(operator.text(&["timeline", "1"]).stdout.contains(run));
    for (run, log) in [(run, "working on implement\n"), ("last", "working on review\n")] {
        assert_eq!(operator.text(&["timeline", "1", "--log", run]).exits(0).stdout, log);
    }
}

#[test]
fn a_stop_says_how_to_go_on_and_no_text_reaches_the_terminal_live() {
    let operator = Operator::with_agent(r"printf 'gave \033]0;x\007up\n'; exit 3");
    operator.file_issue("Title \x1b[2J\nsecond line", "pinfold-ready");
    operator.json(&["issue", "correct", "1", "\x1b[31m\u{202e}"]).exits(0);

    let driven = operator.drive().exits(0);
    assert!(driven.stderr.lines().all(|line| line.contains("Z #1 ")), "{driven:?}");
    assert!(driven.stdout.contains("HITL_WAIT"), "{driven:?}");
    let shown = operator.text(&["issue", "show", "1"]).exits(0);
    for part in ["implement failed 3 times", "pinfold issue correct 1 TEXT"] {
        assert!(shown.stdout.contains(part), "{shown:?}");
    }
    let others = [&["timeline", "1"][..], &["issue", "list"], &["drive", "--dry-run"]];
    for output in others.map(|args| operator.text(args)).into_iter().chain([driven, shown]) {
        let all = output.stdout + &output.stderr;
        assert!(!all.contains(['\x1b', '\x07', '\u{202e}']), "{all:?}");
    }
}

#[test]
fn a_job_does_not_inherit_the_operators_repository() {
    let operator = Operator::with_agent(&format!("git rev-parse --absolute-git-dir\n{AGENT}"));
    operator.file_issue("Title", "pinfold-ready");

    let mut drive = operator.command("repo", &["drive", "--until-idle"]);
    finish(drive.env("GIT_DIR", operator.sandbox.path("repo/.git"))).exits(0);
    let log = operator.text(&["timeline", "1", "--log", "last"]).stdout;
    assert!(log.contains("/worktrees/1/.git\n"), "{log}");
}

#[test]
fn a_second_driver_is_refused_while_readers_are_not() {
    let held = r#"[ "$PINFOLD_PHASE" = review ] ||
        { echo started >"$SANDBOX/events"; read -r _ <"$SANDBOX/gate"; }"#;
    let operator = Operator::with_agent(&format!("{held}\n{AGENT}"));
    operator.file_issue("Title", "pinfold-ready");
    let first = start(&mut operator.command("repo", &["drive", "--until-idle"]));
    operator.sandbox.hear("started");

    assert_has!(operator.json(&["drive", "--until-idle"]).exits(2).error(), {"kind": "conflict"});
    assert_eq!(operator.column(&["issue", "list"], "job"), json!(["implement"]));
    operator.sandbox.release(1);
    first.finish().exits(0);
}

#[test]
fn a_spent_day_holds_work_up_and_fails_the_drive() {
    let operator = Operator::without_settings();
    let result =
        json!({"type": "result", "subtype": "success", "is_error": false, "total_cost_usd": 1.5});
    operator.sandbox.write("bin/claude", format!("#!/bin/sh\n{AGENT}\necho '{result}'\n"));
    operator.sandbox.sh("chmod +x bin/claude");
    operator.sandbox.write("repo/pinfold.toml", "[budget]\nday_usd = 1\n");
    operator.file_issue("Title", "pinfold-ready");

    let mut drive = operator.command("repo", &["drive", "--until-idle", "--json"]);
    let path = operator.sandbox.sh(r#"printf %s "$SANDBOX/bin:$PATH""#);
    let data = finish(drive.env("PATH", path)).exits(1).data();
    assert!(data["held_up"].as_str().unwrap().contains("budget.day_usd"), "{data}");
    assert_has!(data["issues"][0], {"state": "REVIEW", "usd": 1.5, "agent_runs": 1});
}
