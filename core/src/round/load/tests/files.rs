use std::rc::Rc;

use super::disk::{Disk, MANIFEST};
use super::{assert_refused, saved_forms};
use crate::effect::{Effect, FileKind};
use crate::leg::{BriefAs, LegSpec};
use crate::round::load::{MAX_BRIEF_BYTES, manifest};

const LEG: &str = "brief: /b, cwd: /w, model: sh";

fn at(key: &str) -> String {
    format!("{MANIFEST}:3: legs[0]{key}")
}

#[test]
fn a_shell_leg_loads() {
    let loaded = Disk::new().load_legs(&[format!("{LEG}, env: {{Z: z, A: a}}")]).unwrap();
    let leg = &loaded.legs[0];
    let expected = LegSpec {
        label: "l0".to_owned().try_into().unwrap(),
        cwd: "/w".into(),
        model: "sh".into(),
        agent: None,
        cli: None,
        program: "/bin/sh".into(),
        args: Vec::new(),
        brief_as: BriefAs::Script,
        brief_hash: blake3::hash(b"echo hi\n").to_string(),
        timeout_seconds: 86_400,
        env_keys: vec!["A".into(), "Z".into()],
        variables: [].into(),
        confinement: None,
    };
    assert_eq!(leg.spec, expected);
    assert_eq!((&*leg.brief, &leg.cleaned_script), (&b"echo hi\n"[..], &None));
    assert_eq!(leg.env["Z"], "z");
    assert!(loaded.source.starts_with(b"manifest_version"));
}

#[test]
fn a_script_runs_alike_however_it_was_saved() {
    let mut disk = Disk::new();
    for form in saved_forms("echo é\ntrue\n") {
        disk.file("/b", form.clone());
        let leg = disk.load_legs(&[LEG]).unwrap().legs.remove(0);
        assert_eq!(leg.cleaned_script.unwrap(), "echo é\ntrue\n".as_bytes());
        assert_eq!((&*leg.brief, leg.spec.brief_hash), (&*form, blake3::hash(&form).to_string()));
    }
    disk.file("/b", b"echo caf\xe9\n");
    assert_eq!(disk.load_legs(&[LEG]).unwrap().legs[0].cleaned_script, None);
    disk.file("/b", b"\xff\xfea");
    assert_refused(disk.load_legs(&[LEG]), "/b:1", "not valid UTF-16");
}

#[test]
fn a_bad_manifest_file_is_refused() {
    let mut disk = Disk::new();
    disk.file("/fifo", "").kind = FileKind::Special;
    disk.file("/big", "").size = manifest::MAX_BYTES as u64 + 1;
    disk.file("/grows", vec![b'#'; manifest::MAX_BYTES + 1]).size = 0;
    for (path, words) in [
        ("m.yaml", "write /here/m.yaml"),
        ("/none", "does not exist"),
        ("/w", "is a directory"),
        ("/fifo", "not a regular file"),
        ("/big", "larger than 1 MiB"),
        ("/grows", "larger than 1 MiB"),
    ] {
        assert_refused(disk.load(path), path, words);
    }
}

#[test]
fn a_bad_brief_or_cwd_is_refused() {
    let mut disk = Disk::new();
    disk.file("/fifo", "").kind = FileKind::Special;
    disk.file("/big", "").size = MAX_BRIEF_BYTES as u64 + 1;
    for (path, words) in [
        ("/none", "does not exist"),
        ("/w", "is a directory"),
        ("/fifo", "not a regular file"),
        ("/big", "larger than 16 MiB"),
    ] {
        assert_refused(disk.load_legs(&[LEG.replace("/b", path)]), &at(".brief"), words);
    }
    for (path, words) in [("/none", "does not exist"), ("/b", "not a directory")] {
        assert_refused(disk.load_legs(&[LEG.replace("/w", path)]), &at(".cwd"), words);
    }
    for blank in saved_forms(" \t\u{a0}\n").into_iter().chain([Vec::new()]) {
        disk.file("/b", blank);
        assert_refused(disk.load_legs(&[LEG]), &at(".brief"), "is empty");
    }
}

#[test]
fn a_leg_that_could_not_start_is_refused() {
    let mut disk = Disk::new();
    assert_refused(disk.load_legs(&["brief: /b, cwd: /w"]), &at(""), "add `model: SPEC`");
    for spec in ["bash", "''"] {
        assert_refused(disk.load_legs(&[LEG.replace("sh", spec)]), &at(".model"), "unknown model");
    }
    let copies: String = (0..9).map(|n| format!(", B{n}: *v")).collect();
    let huge = format!("{LEG}, env: {{A: &v {}{copies}}}", "v".repeat(120 << 10));
    assert_refused(disk.load_legs(&[huge]), &at(""), "more than 1 MiB");

    disk.caller.has_artifacts_variable = true;
    let hint = disk.load_legs(&[LEG]).err().unwrap().detail.hint.unwrap();
    assert!(hint.contains("env -u LIONAGI_LEG_ARTIFACTS"));
}

#[test]
fn two_names_for_one_file_share_one_snapshot() {
    let mut disk = Disk::new();
    disk.link("/alias", "/b");
    let legs = disk.load_legs(&[LEG, &LEG.replace("/b", "/alias")]).unwrap().legs;
    assert!(Rc::ptr_eq(&legs[0].brief, &legs[1].brief));
    let reads = disk.effects.iter().filter(|effect| matches!(effect, Effect::Read { .. }));
    assert_eq!(reads.count(), 4, "the manifest and the brief, each to its end");
}

#[test]
fn legs_that_name_the_same_things_cost_no_more_effects() {
    let mut disk = Disk::new();
    disk.file("/p/.pinfold/agents/a.md", "---\ncommand: [tool]\n---\n");
    disk.program("/usr/bin/tool");
    let mut effects = |legs| {
        disk.load_legs(&vec!["brief: /b, cwd: /w, agent: a"; legs]).unwrap();
        disk.effects.len()
    };
    assert_eq!(effects(1), effects(64));
}
