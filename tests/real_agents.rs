//! The real Claude Code, Codex and Gemini CLI as legs, each talking to a scripted model on loopback.

use std::fs;
use std::process::Command;

use pinfold::mock_model::{INPUT_TOKENS, MockModel, OUTPUT_TOKENS, Step};
use pinfold_core::leg::agent::Cli;
use serde_json::{Value, json};

use crate::fixture::{PINFOLD, Round, Sandbox, assert_has, finish};

const SYSTEM_PROMPT: &str = "Say \"only\" what you can prove,\nin C:\\ or é.";

/// One leg, `a`, with a home of its own in which the CLI knows of no server but the mock.
struct Bench {
    cli: Cli,
    sandbox: Sandbox,
    model: MockModel,
}

impl Bench {
    fn new(cli: Cli, script: impl IntoIterator<Item = Step>) -> Bench {
        let bench =
            Bench { cli, sandbox: Sandbox::new(), model: MockModel::start(script).unwrap() };
        let codex = format!(
            "check_for_update_on_startup = false\nmodel_provider = 'mock'\n\
             analytics.enabled = false\nfeedback.enabled = false\n\
             [model_providers.mock]\nname = 'mock'\nbase_url = '{}/v1'\n\
             env_key = 'MOCK_API_KEY'\nwire_api = 'responses'\n",
            bench.model.url()
        );
        let gemini = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false},
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        });
        bench.sandbox.write("home/.codex/config.toml", codex);
        bench.sandbox.write("home/.gemini/settings.json", gemini.to_string());
        bench.sandbox.write("tree/README", "");
        bench.sandbox.write("brief.md", "Do the work.\n");
        bench.configure(&[], 600);
        bench
    }

    /// The model runs `work` through a shell, which the profile allows, and then answers.
    fn working(cli: Cli, work: &str, timeout_seconds: u32) -> Bench {
        let bench = Bench::new(cli, [shell(cli, "sh work.sh"), say("All done.")]);
        let prelude = include_str!("fixture/prelude.sh");
        let root = bench.sandbox.root.display();
        bench.sandbox.write("tree/work.sh", format!("SANDBOX={root}\n{prelude}\n{work}\n"));
        let args: &[&str] = match cli {
            Cli::Claude => &["--allowedTools", "Bash"],
            // Its sandbox would end the children itself, and leave the keeper untested.
            Cli::Codex => &["-s", "danger-full-access"],
            Cli::Gemini => &["--approval-mode", "yolo"],
        };
        bench.configure(args, timeout_seconds);
        bench
    }

    fn configure(&self, args: &[&str], timeout_seconds: u32) {
        let spec = match self.cli {
            Cli::Claude => "claude/claude-opus-5-6-high",
            Cli::Codex => "codex/gpt-6.3-astra-high",
            Cli::Gemini => "gemini/gemini-2.5-pro",
        };
        let front = json!({"model": spec, "args": args, "timeout": timeout_seconds});
        self.sandbox.write(".pinfold/agents/a.md", format!("---\n{front}\n---\n{SYSTEM_PROMPT}\n"));
        let [brief, cwd] = ["brief.md", "tree"].map(|name| self.sandbox.path(name));
        let legs = json!([{"label": "a", "brief": brief, "cwd": cwd, "agent": "a"}]);
        self.sandbox.write("round.json", json!({"manifest_version": 1, "legs": legs}).to_string());
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.sandbox.command(program, args);
        use_mock(&mut command, self.cli, &self.sandbox, &self.model);
        command
    }

    #[track_caller]
    fn start(&self, verb: &str, code: i32) -> Round<'_> {
        let finished = finish(&mut self.command(PINFOLD, &[verb, "round.json", "--json"]));
        self.sandbox.round(&finished.exits(code).data())
    }

    #[track_caller]
    fn assert_nothing_survives(&self) {
        assert!(!self.sandbox.witnessed().is_empty(), "the model's command never ran");
        self.sandbox.assert_quiet();
    }
}

/// Puts the real CLI on the path, with a made-up key and no server but the mock.
pub fn use_mock(command: &mut Command, cli: Cli, sandbox: &Sandbox, model: &MockModel) {
    let variable = format!("PINFOLD_TEST_{}", cli.name().to_uppercase());
    let modules = std::env::var(variable).expect("run this with tests/real-tools.sh");
    fs::create_dir_all(sandbox.path("tmp")).unwrap();
    command.env("PATH", format!("{modules}/.bin:{}", std::env::var("PATH").unwrap()));
    command.env("TMPDIR", sandbox.path("tmp")).env("LANG", "C.UTF-8");
    command.envs(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"].map(|k| (k, model.url())));
    command.envs(["ANTHROPIC_API_KEY", "MOCK_API_KEY", "GEMINI_API_KEY"].map(|k| (k, "made-up")));
    let offline = ["DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"];
    command.envs(offline.map(|key| (key, "1")));
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
}

pub fn say(text: &str) -> Step {
    Step::Say(text.to_owned())
}

pub fn call(tool: &str, input: Value) -> Step {
    Step::Call { tool: tool.to_owned(), input }
}

fn shell(cli: Cli, command: &str) -> Step {
    match cli {
        Cli::Claude => call("Bash", json!({"command": command})),
        Cli::Gemini => call("run_shell_command", json!({"command": command})),
        Cli::Codex => {
            let input = json!({"cmd": command, "yield_time_ms": 300_000});
            let wait = "// @exec: {\"yield_time_ms\": 300000}";
            call("exec", format!("{wait}\ntext(await tools.exec_command({input}))").into())
        }
    }
}

/// Every string anywhere in a request.
fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn the_file_and_the_answer_are_served_and_nothing_survives(cli: Cli) {
    let bench = Bench::working(cli, "verdict; escape", 600);
    let round = bench.start("run", 0);
    assert_eq!(round.artifact("a/verdict.md"), "verdict of a\n");
    let report = &round.record("a")["report"];
    assert_has!(report, {"answer": "All done.", "failure": null, "denied": []});
    assert_has!(report["tokens"], {"input": 2 * INPUT_TOKENS, "output": 2 * OUTPUT_TOKENS});
    match cli {
        Cli::Claude => assert_has!(report, {"models": ["claude-opus-5-6"], "cost_usd": 0.012}),
        Cli::Codex => assert_has!(report, {"models": [], "cost_usd": null}),
        Cli::Gemini => assert_has!(report, {"models": ["gemini-2.5-pro"], "cost_usd": null}),
    }
    bench.assert_nothing_survives();
    let log = bench.sandbox.pinfold(&["logs", "last", "a"]).exits(0).stdout;
    assert!(log.contains("sh work.sh") && log.contains("\nAll done.\n= done\n"), "{log}");
}

fn nothing_survives_a_timeout(cli: Cli) {
    // Long enough for the slowest CLI to start on a busy machine.
    let bench = Bench::working(cli, "verdict; escape; hang", 20);
    let round = bench.start("run", 1);
    assert_has!(round.record("a"), {"status": "timed_out", "artifacts": ["a/verdict.md"]});
    bench.assert_nothing_survives();
}

fn nothing_survives_a_kill(cli: Cli) {
    let bench = Bench::working(cli, "verdict; escape; ready; hang", 600);
    let round = bench.start("submit", 0);
    bench.sandbox.hear("a");
    round.json("kill", &[]).exits(0);
    assert_has!(round.record("a"), {"status": "cancelled", "artifacts": ["a/verdict.md"]});
    if cli == Cli::Claude {
        assert_has!(round.record("a")["report"]["tokens"], {"input": INPUT_TOKENS});
    }
    bench.assert_nothing_survives();
}

fn a_long_brief_arrives_unchanged_with_no_planning_turn(cli: Cli) {
    let bench = Bench::new(cli, [say("Read.")]);
    let brief: String =
        (0..4000).map(|n| format!("{n}: \"naïve\" $HOME `x` \\n\t<b> 木 \r\n")).collect();
    assert!(brief.len() > 150_000);
    bench.sandbox.write("brief.md", &brief);
    let round = bench.start("run", 0);
    let [turn] = &bench.model.turns()[..] else { panic!("the brief took more than one turn") };
    let texts = strings(turn);
    // Gemini CLI puts the instructions after the brief, in the same message.
    let is_brief =
        |text: &&str| if cli == Cli::Gemini { text.starts_with(&brief) } else { **text == brief };
    assert!(texts.iter().any(is_brief));
    let scratch = bench.sandbox.path(&format!("tree/.lionagi/leg-artifacts-{}-a", round.id));
    for told in [SYSTEM_PROMPT, scratch.to_str().unwrap()] {
        assert!(texts.iter().any(|text| text.contains(told)), "the model was not told {told}");
    }
    match cli {
        Cli::Claude => assert_has!(turn["output_config"], {"effort": "high"}),
        Cli::Codex => assert_has!(turn["reasoning"], {"effort": "high"}),
        Cli::Gemini => {}
    }
    assert_has!(round.file("round.json"), {"planner_invocations": 0});
}

fn a_refused_key_is_classed_with_its_fix(cli: Cli) {
    let (kind, message) = ("authentication_error".into(), "no such key".into());
    let bench = Bench::new(cli, [Step::Refuse { status: 401, kind, message }]);
    let round = bench.start("run", 1);
    let record = round.record("a");
    assert_has!(record, {"status": "failed", "reason": "authentication failed"});
    assert_has!(record["report"]["failure"], {"class": "authentication"});
    let summary = bench.sandbox.pinfold(&["output", "last"]).stdout;
    assert!(summary.contains(&format!("fix: run `{}", cli.name())), "{summary}");
    assert!(bench.model.turns().len() <= 6, "it sat through the retries");
}

fn by_default_it_may_edit_only_inside_its_cwd(cli: Cli) {
    let elsewhere = Sandbox::new();
    let [inside, outside] =
        ["tree/.lionagi/scratch/inside", "outside"].map(|name| elsewhere.path(name));
    let write = |path: &std::path::Path| match cli {
        Cli::Claude => call("Write", json!({"file_path": path, "content": "x"})),
        Cli::Gemini => call("write_file", json!({"file_path": path, "content": "x"})),
        Cli::Codex => shell(cli, &format!("echo x >{}", path.display())),
    };
    let bench = Bench::new(cli, [write(&inside), write(&outside), say("Tried.")]);
    elsewhere.git_init("tree");
    // Hidden from git, as a scratch is.
    elsewhere.write("tree/.lionagi/scratch/.gitignore", "*\n");
    let manifest = bench.sandbox.read("round.json");
    let [own, other] = [&bench.sandbox, &elsewhere].map(|at| at.path("tree").display().to_string());
    bench.sandbox.write("round.json", manifest.replace(&own, &other));
    let round = bench.start("run", 0);
    assert_eq!((inside.exists(), outside.exists()), (true, false));
    // To Codex, what its sandbox refuses is only a command that failed.
    assert_has!(round.record("a")["report"], {"denied_total": u8::from(cli != Cli::Codex)});
}

fn a_distrusted_brief_reads_no_file(cli: Cli) {
    let bench = Bench::new(cli, [say("Read.")]);
    bench.sandbox.write("tree/private.txt", "words from a file");
    let was_sent = || bench.model.turns().pop().unwrap().to_string().contains("words from a file");
    bench.sandbox.write("brief.md", "See @private.txt now.");
    let plan = bench.start("run", 0).file("plan.json");
    assert_eq!(was_sent(), cli != Cli::Codex);

    let mut spec: pinfold_core::leg::LegSpec =
        serde_json::from_value(plan["legs"][0].clone()).unwrap();
    bench.sandbox.write("brief.md", spec.distrust_brief(bench.sandbox.read("brief.md")));
    finish(bench.command(PINFOLD, &["run", "round.json"]).envs(&spec.variables)).exits(0);
    assert!(!was_sent());
}

macro_rules! for_each_cli {
    ($($story:ident,)*) => {$(
        mod $story {
            for_each_cli!($story: claude Claude, codex Codex, gemini Gemini);
        }
    )*};
    ($story:ident: $($name:ident $cli:ident),*) => {$(
        #[test]
        #[ignore = "needs the real CLI: tests/real-tools.sh"]
        fn $name() {
            super::$story(super::Cli::$cli);
        }
    )*};
}

for_each_cli! {
    the_file_and_the_answer_are_served_and_nothing_survives,
    nothing_survives_a_timeout,
    nothing_survives_a_kill,
    a_long_brief_arrives_unchanged_with_no_planning_turn,
    a_refused_key_is_classed_with_its_fix,
    by_default_it_may_edit_only_inside_its_cwd,
    a_distrusted_brief_reads_no_file,
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn a_round_starts_from_inside_claude_code() {
    let outer = shell(Cli::Claude, "sh nest.sh");
    let bench = Bench::new(Cli::Claude, [outer, say("From the leg."), say("From outside.")]);
    bench
        .sandbox
        .write("nest.sh", format!("env >nested-env; {PINFOLD} run round.json --json >ran"));
    let args = ["-p", "Start the round.", "--permission-mode=acceptEdits", "--allowedTools=Bash"];
    finish(&mut bench.command("claude", &args)).exits(0);
    assert!(bench.sandbox.read("nested-env").contains("CLAUDECODE=1"));
    let ran: Value = bench.sandbox.read("ran").parse().unwrap();
    let record = bench.sandbox.round(&ran["data"]).record("a");
    assert_has!(record, {"status": "succeeded"});
    assert_has!(record["report"], {"answer": "From the leg."});
}

#[test]
#[ignore = "needs the real CLI: tests/real-tools.sh"]
fn a_brief_that_claude_takes_for_a_command_fails() {
    let bench = Bench::new(Cli::Claude, [say("Never asked.")]);
    bench.sandbox.write("brief.md", "/cost\n");
    let record = bench.start("run", 1).record("a");
    assert_has!(record, {"status": "failed", "exit_code": 0});
    assert!(record["report"]["failure"]["message"].as_str().unwrap().contains("slash command"));
}
