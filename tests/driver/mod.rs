//! The issue driver as its binary runs it: the local forge, real git and scripted agents.

mod crashes;
mod director;
mod gitea;
mod github;
mod limits;
mod merging;
mod page;
mod people;
mod phases;
mod real_agent;
mod sandbox;
mod soak;

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::fixture::{Finished, PINFOLD, Running, Sandbox, files_below, finish, read, start};

const AUTO: &str = "merge = 'auto'";
const FIND: &str = "pinfold-find";
const READY: &str = "pinfold-ready";

/// A checkout, `repo`, whose every phase and check is `agent.sh`.
struct Pipeline(Sandbox);

impl Deref for Pipeline {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Pipeline {
    /// `settings` start inside `[pipeline]`. `story` redefines functions of `agent.sh`.
    fn new(settings: &str, story: &str) -> Pipeline {
        let pipeline = Pipeline(Sandbox::new());
        pipeline.git_init("repo");
        pipeline.in_repo("git branch -M main");
        let parts = [include_str!("../fixture/prelude.sh"), include_str!("agent.sh"), story, "act"];
        let agent = pipeline.write("agent.sh", parts.join("\n"));
        let profile = format!("---\ncommand: [sh, {}]\n---\n", agent.display());
        pipeline.write("repo/.pinfold/agents/scripted.md", profile);
        pipeline.configure(settings);
        pipeline
    }

    fn configure(&self, settings: &str) {
        let common =
            "[phase.default]\nagent = 'scripted'\n[pipeline]\ncheck = 'sh $SANDBOX/agent.sh'";
        self.write("repo/pinfold.toml", format!("{common}\n{settings}\n"));
    }

    fn cli(&self, args: &[&str]) -> Command {
        let mut command = self.command(PINFOLD, args);
        command.current_dir(self.path("repo"));
        command
    }

    #[track_caller]
    fn ask(&self, args: &[&str]) -> Value {
        finish(self.cli(args).arg("--json")).exits(0).data()
    }

    fn file(&self, labels: &[&str]) {
        let labels = labels.iter().flat_map(|label| ["--label", label]);
        self.ask(&["issue", "new", "Do the work"].into_iter().chain(labels).collect::<Vec<_>>());
    }

    fn start(&self) -> Running {
        start(&mut self.cli(&["drive", "--until-idle"]))
    }

    /// Drives until every issue has ended or waits, and checks where they then stand.
    #[track_caller]
    fn drive_to(&self, states: &[&str]) -> Finished {
        self.finish_at(self.start(), states)
    }

    #[track_caller]
    fn finish_at(&self, driver: Running, states: &[&str]) -> Finished {
        let finished = driver.finish();
        assert_eq!(self.column("state"), states, "\n{}{}", finished.stdout, finished.stderr);
        self.assert_quiet();
        finished.exits(0)
    }

    fn column(&self, name: &str) -> Vec<Value> {
        let listed = self.ask(&["issue", "list"]);
        listed["issues"].as_array().unwrap().iter().map(|issue| issue[name].clone()).collect()
    }

    /// Each job that has started, as `ISSUE PHASE`.
    fn calls(&self) -> Vec<String> {
        self.read("calls").lines().map(String::from).collect()
    }

    fn phases_of(&self, issue: u32) -> String {
        let (calls, prefix) = (self.calls(), format!("{issue} "));
        calls.iter().filter_map(|call| call.strip_prefix(&prefix)).collect::<Vec<_>>().join(" ")
    }

    /// Of issue 1's latest job in that phase.
    #[track_caller]
    fn assert_told(&self, phase: &str, text: &str) {
        assert_says(&self.read(&format!("prompt-1-{phase}")), text);
    }

    #[track_caller]
    fn assert_status_says(&self, text: &str) {
        assert_says(&self.read("repo/.pinfold/issues/1.status.md"), text);
    }

    fn state_dir(&self) -> PathBuf {
        let epoch = files_below(&self.home()).into_iter().find(|path| path.ends_with("epoch.json"));
        epoch.unwrap().parent().unwrap().to_owned()
    }

    fn worktree(&self, issue: u32) -> PathBuf {
        self.state_dir().join(format!("worktrees/{issue}"))
    }

    fn ledger_path(&self, issue: u32) -> PathBuf {
        self.state_dir().join(format!("issues/{issue}/ledger.json"))
    }

    fn ledger(&self, issue: u32) -> Value {
        read(self.ledger_path(issue)).parse().unwrap()
    }

    /// How each of the issue's jobs came out, in order.
    fn results(&self, issue: u32) -> Vec<String> {
        let stored = read(self.ledger_path(issue).with_file_name("timeline.jsonl"));
        let entries = pinfold_core::driver::timeline::parse(stored.as_bytes(), &[]);
        let events = entries.iter().map(|entry| serde_json::to_value(&entry.event).unwrap());
        events.filter_map(|event| Some(event["finished"]["result"].as_str()?.to_owned())).collect()
    }
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
