//! State that a release wrote, which must open for ever, and state from a later one, which must not.
//!
//! The fixture is never regenerated. It has a round whose leg `bad` failed, an issue that was merged
//! under a director, and one that waits for a person.
//! Git's files, recordings and the director's logs are left out.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{
    Finished, PINFOLD, Sandbox, assert_has, files_below, finish, read, repository,
};

struct Upgraded {
    sandbox: Sandbox,
}

impl Upgraded {
    fn new() -> Upgraded {
        let (sandbox, fixture) = (Sandbox::new(), repository().join("tests/fixture/state-0.1.0"));
        sandbox.git_init("repo");
        sandbox.sh(&format!(
            "git -C repo branch -M main; cp -r '{0}/home' state; mkdir -p repo/.pinfold state/projects
             cp -r '{0}/issues' repo/.pinfold",
            fixture.display()
        ));
        let approve = r#"echo $$ >>work; echo '{"recommended": "approve"}' >$LIONAGI_LEG_ARTIFACTS/result.json"#;
        sandbox.write(
            "repo/.pinfold/agents/a.md",
            format!("---\n{}\n---\n", json!({"command": ["sh", "-c", approve]})),
        );
        sandbox.write("repo/pinfold.toml", "[phase.default]\nagent = 'a'\n");
        // A project's folder is named after its checkout's path.
        let digest = blake3::hash(sandbox.path("repo").as_os_str().as_encoded_bytes()).to_hex();
        let project = sandbox.home().join(format!("projects/repo-{}", &digest[..8]));
        fs::rename(sandbox.home().join("project"), project).unwrap();
        Upgraded { sandbox }
    }

    fn pinfold(&self, args: &[&str]) -> Finished {
        let mut command = self.sandbox.command(PINFOLD, args);
        finish(command.arg("--json").current_dir(self.sandbox.path("repo")))
    }

    #[track_caller]
    fn ask(&self, args: &[&str]) -> Value {
        self.pinfold(args).exits(0).data()
    }
}

#[test]
fn a_released_round_opens_whole() {
    let upgraded = Upgraded::new();
    let output = upgraded.ask(&["output", "last"]);
    assert_has!(output, {"status": "partial", "artifacts": ["good/verdict.md"], "artifacts_state": "ok"});
    assert_has!(output["round"]["value"]["leg_records"][0]["value"], {"status": "failed", "exit_code": 3});
    assert_eq!(upgraded.ask(&["logs", "last", "bad"])["stdout"], "giving up\n");
    assert_eq!(upgraded.ask(&["reap"]), json!({"reaped": [], "failed": []}));
}

#[test]
fn a_released_project_opens_whole_and_goes_on() {
    let upgraded = Upgraded::new();
    let merged = upgraded.ask(&["timeline", "1"]);
    assert_has!(merged, {"state": "MERGED", "agent_runs": 2});
    let worker = &merged["director"]["observations"][1]["dispatches"][0];
    assert_has!(worker["receipt"], {"status": "accepted", "served_model": "claude-sonnet-5-6"});
    let answer =
        upgraded.ask(&["timeline", "1", "--answer", worker["spawn"]["id"].as_str().unwrap()]);
    assert!(answer["text"].as_str().unwrap().contains("approve"));
    let bar = upgraded.ask(&["evidence"]);
    assert_eq!((&bar["unreadable"], &bar["window"]["jobs"]), (&json!([]), &json!(4)));
    let evidence = upgraded.sandbox.home().join("director-evidence.json").display().to_string();
    crate::fixture::run(async |io| pinfold_core::sandbox::evidence::read(io, &evidence).await)
        .unwrap();

    upgraded.ask(&["issue", "correct", "2", "Do it anyway."]);
    assert_eq!(upgraded.ask(&["drive", "--until-idle"])["issues"][1]["state"], "PARKED");
    assert_eq!(upgraded.ask(&["timeline", "2"])["jobs"][0]["job"], "triage");
}

#[test]
fn no_lost_record_passes_for_an_empty_one() {
    for damage in
        ["rm director/1/record.json", "echo >issues/1/timeline.jsonl", "echo junk >stops.jsonl"]
    {
        let upgraded = Upgraded::new();
        upgraded.sandbox.sh(&format!("cd state/projects/*; {damage}"));
        assert_ne!(upgraded.ask(&["evidence"])["unreadable"], json!([]), "{damage}");
    }
}

#[test]
fn a_newer_format_is_refused_and_left_as_it_is() {
    let cases: [(&str, &[&str]); 4] = [
        ("job.json", &["output", "last"]),
        ("epoch.json", &["drive", "--until-idle"]),
        ("ledger.json", &["timeline", "2"]),
        ("record.json", &["evidence"]),
    ];
    for (name, command) in cases {
        let upgraded = Upgraded::new();
        let files = files_below(&upgraded.sandbox.home());
        for path in files.iter().filter(|path| path.ends_with(name)) {
            let mut record: Value = read(path).parse().unwrap();
            record["format"] = 2.into();
            fs::write(path, record.to_string()).unwrap();
        }
        let contents = || Vec::from_iter(files.iter().map(|path| fs::read(path).unwrap()));
        let before = contents();
        let said = upgraded.pinfold(command).stdout;
        assert!(said.contains("has format 2, and this pinfold reads"), "{name}: {said}");
        assert!(contents() == before, "{name}");
    }
}
