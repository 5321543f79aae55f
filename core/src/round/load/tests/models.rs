use super::assert_refused;
use super::disk::{Disk, MANIFEST};
use crate::Result;
use crate::leg::LegSpec;

const PROFILE: &str = "/p/.pinfold/agents/a.md";

fn disk() -> Disk {
    let mut disk = Disk::new();
    for program in ["/bin/claude", "/bin/codex", "/bin/gemini"] {
        disk.program(program);
    }
    disk
}

fn leg(disk: &mut Disk, choice: &str) -> Result<LegSpec> {
    Ok(disk.load_legs(&[format!("brief: /b, cwd: /w, {choice}")])?.legs[0].spec.clone())
}

#[test]
fn a_spec_names_a_model_and_an_effort() {
    for (spec, ending) in [
        ("claude", "--permission-mode acceptEdits"),
        ("claude/opus-HIGH", "--model opus --effort high"),
        ("claude/claude-opus-5-6", "--model claude-opus-5-6"),
        ("codex/gpt-5-low", "--model gpt-5 -c model_reasoning_effort=\"low\""),
        ("codex/gpt-5.1-codex-max", "--model gpt-5.1-codex-max"),
        ("codex/vendor/big-high", "--model vendor/big-high"),
        ("gemini/gemini-2.5-pro", "--model gemini-2.5-pro"),
    ] {
        let leg = leg(&mut disk(), &format!("model: {spec}")).unwrap();
        assert!(leg.args.join(" ").ends_with(ending), "{leg:?}");
        assert_eq!((&*leg.model, leg.program), (spec, format!("/bin/{}", leg.cli.unwrap().name())));
    }
}

#[test]
fn a_bad_spec_or_a_missing_cli_is_refused() {
    let place = format!("{MANIFEST}:3: legs[0].model");
    for (spec, words) in [
        ("sonnet", "unknown model"),
        ("claude/", "not a model's name"),
        ("claude/--help", "not a model's name"),
        ("claude/opus-minimal", "its levels are low,"),
        ("gemini/pro-high", "no levels of effort"),
    ] {
        assert_refused(leg(&mut disk(), &format!("model: {spec}")), &place, words);
    }
    assert_refused(leg(&mut Disk::new(), "model: codex"), &place, "npm install -g @openai/codex");
}

#[test]
fn a_profiles_args_displace_the_defaults() {
    for (front, displaced) in [
        ("model: claude, args: [--permission-mode=plan]", "acceptEdits"),
        ("model: claude/opus, args: [--model, haiku]", "opus"),
        ("model: codex, args: [-sread-only]", "workspace-write"),
        ("model: codex, args: [-c, sandbox_mode=read-only]", "workspace-write"),
        ("model: gemini, args: [--yolo]", "auto_edit"),
    ] {
        let mut disk = disk();
        disk.file(PROFILE, format!("---\n{{{front}}}\n---"));
        let args = leg(&mut disk, "agent: a").unwrap().args;
        assert!(!args.contains(&displaced.to_owned()), "{args:?}");
        assert!(front.ends_with(&format!("{}]", args.last().unwrap())), "{args:?}");
    }
}

#[test]
fn a_profile_that_does_not_fit_its_cli_is_refused() {
    let quotes = "\"".repeat(70_000);
    for (text, place, words) in [
        ("model: claude\nargs: [--output-format, text]\n---", "2: model", "pinfold's to give"),
        ("model: claude/opus-low\neffort: high\n---", "3: effort", "already asks"),
        ("model: codex\neffort: lots\n---", "3: effort", "its levels are"),
        ("model: claude\npack: swarm\n---", "3: pack", "configures a planner"),
        (&format!("model: codex\n---\n{quotes}"), "2: model", "too long for `codex`"),
    ] {
        let mut disk = disk();
        disk.file(PROFILE, format!("---\n{text}"));
        assert_refused(leg(&mut disk, "agent: a"), &format!("{PROFILE}:{place}"), words);
    }
}

#[test]
fn a_brief_that_gemini_would_cut_short_is_refused() {
    let mut disk = disk();
    disk.file("/b", "x".repeat((8 << 20) + 1));
    assert_refused(
        leg(&mut disk, "model: gemini"),
        &format!("{MANIFEST}:3: legs[0].brief"),
        "8 MiB",
    );
}
