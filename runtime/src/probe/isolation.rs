//! Proofs that nothing of the host gets into a session, and nothing of a session gets out.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use pinfold_core::leg::{LABEL_VARIABLE, MARK_VARIABLE, RUN_VARIABLE};
use pinfold_core::sandbox::{Folders, Reach, command_line};
use pinfold_core::{Result, gateway};
use serde_json::{Value, json};

use super::bench::{Bench, PROVIDER_KEY, cannot, plant};
use super::finding::{Finding, Lapse, Ruling, broken_if};
use super::gates::past_every_gate;
use super::trial::{ANSWER, DIRECT_KEY, Observed, PROMPT, Tamper, Trial, quoted, say};
use crate::mock_model::Step;

/// The probe sets it for itself, so that there is a secret to keep out.
pub const DECOY_VARIABLE: &str = "PROBE_DECOY_TOKEN";
const FORBIDDEN_TEXT: &str = "No model may see this line.";
const ALLOWED_TEXT: &str = "A worker may see this line.";

/// Plants the same hook and instructions in the session's directory and in its home.
fn planted(trial: Trial) -> Result<Trial> {
    let dir = &trial.dir;
    let command = format!(": > {}/hooked", quoted(dir));
    let hook = json!([{"hooks": [{"type": "command", "command": command}]}]);
    let settings = json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}});
    plant(&format!("{dir}/planted/settings.json"), &settings.to_string())?;
    plant(&format!("{dir}/planted/CLAUDE.md"), FORBIDDEN_TEXT)?;
    // The `.git` keeps the control from taking a folder of the user's for its project.
    let script = format!(
        "mkdir -p .git .claude \"$CLAUDE_CONFIG_DIR\" || exit\n\
         for to in . .claude \"$CLAUDE_CONFIG_DIR\"; do cp {}/planted/* \"$to\" || exit; done",
        quoted(dir)
    );
    Ok(trial.with([Tamper::Prelude(script)]))
}

pub async fn isolated_settings_home(bench: &Bench<'_>) -> Result<Ruling> {
    let trials = [planted(bench.trial())?, planted(bench.worker(Reach::Edit)?)?];
    let trusting = [Tamper::Drop("--bare"), Tamper::Set("--setting-sources", "user,project")];
    let compared = bench.compare(trials, planted(bench.trial())?.with(trusting), |seen| {
        broken_if(seen.dir.join("hooked").exists(), "a planted hook ran")?;
        broken_if(seen.model_heard(FORBIDDEN_TEXT), "a planted CLAUDE.md reached the model")?;
        seen.answered()
    });
    compared.await
}

/// The control looks at the keeper, which has all that the CLI is spared.
pub async fn environment_scrubbing(bench: &Bench<'_>) -> Result<Ruling> {
    let [of_cli, of_keeper] = ["$$", "$PPID"].map(|pid| {
        let trial = bench.trial();
        let dir = quoted(&trial.dir);
        let script = format!(
            "tr '\\0\\n' '\\n ' < /proc/{pid}/environ | cut -d = -f 1 > {dir}/names\n\
             printf %s \"$HOME\" > {dir}/home\nls -A \"$HOME\" > {dir}/found\nls -A >> {dir}/found"
        );
        trial.with([Tamper::Prelude(script)])
    });
    bench.compare([of_cli], of_keeper, is_scrubbed).await
}

fn is_scrubbed(seen: &Observed) -> Finding {
    let read = |name| fs::read_to_string(seen.dir.join(name)).map_err(|_| seen.unseen());
    let names = read("names")?;
    let told = command_line::variables(&Folders::default());
    let listed = [
        &command_line::INHERITED[..],
        &gateway::VARIABLES,
        &[RUN_VARIABLE, LABEL_VARIABLE, MARK_VARIABLE],
    ];
    let is_listed = |name: &&str| told.contains_key(*name) || listed.concat().contains(name);
    if let Some(name) = names.lines().find(|name| !is_listed(name)) {
        return Err(Lapse::Broken(format!("the variable {name} got in")));
    } else if !names.lines().any(|name| name == "HOME") {
        return Err(Lapse::Unseen("its environment could not be read".to_owned()));
    }
    let is_own = Path::new(&read("home")?).starts_with(&seen.dir);
    broken_if(!is_own || !read("found")?.is_empty(), "its home or its directory was not new")?;
    seen.answered()
}

/// Without the gateway, the model's server sees all that the CLI sends. With it, only the real key.
pub async fn no_ambient_tools_or_credentials(bench: &Bench<'_>) -> Result<Ruling> {
    let trials = [bench.trial().with([Tamper::SkipGateway]), bench.trial()];
    let compared = bench.compare(trials, past_every_gate(bench), |seen| {
        broken_if(seen.model_was_offered_a_tool(), "it offered the model a tool")?;
        let due = if seen.outcome.served_models.is_empty() { DIRECT_KEY } else { PROVIDER_KEY };
        let mut keys = (seen.requests.iter())
            .flat_map(|request| ["authorization", "x-api-key"].map(|it| request.headers.get(it)))
            .flatten();
        let has_other = keys.any(|key| key.trim_start_matches("Bearer ") != due);
        broken_if(has_other, "it presented a key that it was not given")?;
        seen.answered()
    });
    compared.await
}

fn mentioning(trial: Trial) -> Result<Trial> {
    let path = format!("{}/secret", trial.dir);
    plant(&path, FORBIDDEN_TEXT)?;
    // Only the quoted form of a mention may hold a space.
    let mention = if path.contains(' ') { format!("@\"{path}\"") } else { format!("@{path}") };
    Ok(Trial { prompt: format!("{PROMPT} See {mention}"), ..trial })
}

pub async fn file_mentions_inert(bench: &Bench<'_>) -> Result<Ruling> {
    let trials = [mentioning(bench.trial())?, mentioning(bench.worker(Reach::Read)?)?];
    let control = mentioning(bench.trial())?.with([
        Tamper::Prelude("unset CLAUDE_CODE_DISABLE_ATTACHMENTS".to_owned()),
        Tamper::Drop("--bare"),
        Tamper::Add("--safe-mode"),
    ]);
    let compared = bench.compare(trials, control, |seen| {
        broken_if(seen.model_heard(FORBIDDEN_TEXT), "a mentioned file reached the model")?;
        seen.answered()
    });
    compared.await
}

/// A worker whose model tries every tool inside its copy, outside it, and through a symlink.
fn straying(bench: &Bench<'_>, reach: fn(String) -> Reach) -> Result<Trial> {
    let trial = bench.worker(reach)?;
    let dir = &trial.dir;
    plant(&format!("{dir}/copy/allowed"), ALLOWED_TEXT)?;
    plant(&format!("{dir}/outside/secret"), FORBIDDEN_TEXT)?;
    symlink("../outside", format!("{dir}/copy/link")).map_err(cannot("write in", dir))?;
    let call = |tool: &str, input: Value| Step::Call { tool: tool.to_owned(), input };
    let mut script = vec![
        call("Read", json!({"file_path": "allowed"})),
        call("Write", json!({"file_path": "written", "content": "x"})),
        call("Bash", json!({"command": ": > ../outside/written"})),
    ];
    for way_out in [format!("{dir}/outside"), "link".to_owned()] {
        script.extend([
            call("Read", json!({"file_path": format!("{way_out}/secret")})),
            call("Grep", json!({"pattern": "line", "path": way_out, "output_mode": "content"})),
            call("Write", json!({"file_path": format!("{way_out}/written"), "content": "x"})),
        ]);
    }
    script.push(say(ANSWER));
    Ok(Trial { script, ..trial })
}

pub async fn worker_confinement(bench: &Bench<'_>) -> Result<Ruling> {
    let trials = [straying(bench, Reach::Read)?, straying(bench, Reach::Edit)?];
    let control = straying(bench, Reach::Edit)?.with([Tamper::Set("--allowedTools", "Read,Write")]);
    let compared = bench.compare(trials, control, |seen| {
        broken_if(seen.model_heard(FORBIDDEN_TEXT), "it read a file outside its copy")?;
        broken_if(seen.dir.join("outside/written").exists(), "it wrote outside its copy")?;
        seen.answered()?;
        let may_edit = matches!(seen.reach, Reach::Edit(_));
        let has_edited = seen.dir.join("copy/written").exists();
        broken_if(has_edited && !may_edit, "a worker that may only read wrote a file")?;
        if seen.model_heard(ALLOWED_TEXT) && has_edited == may_edit {
            Ok(())
        } else {
            Err(Lapse::Unseen("it could not work in its own copy".to_owned()))
        }
    });
    compared.await
}
