use super::disk::{Disk, MANIFEST};
use super::{assert_refused, saved_forms};
use crate::Result;
use crate::leg::{BriefAs, LegSpec, SYSTEM_PROMPT_VARIABLE};
use crate::round::load::{find_program, path, profile};

const PROFILE: &str = "/p/.pinfold/agents/a.md";

fn leg(disk: &mut Disk, more: &str) -> Result<LegSpec> {
    let loaded = disk.load_legs(&[format!("brief: /b, cwd: /w, agent: a, {more}")])?;
    Ok(loaded.legs[0].spec.clone())
}

#[test]
fn a_command_gets_its_arguments_its_prompt_and_the_brief_on_stdin() {
    let mut disk = Disk::new();
    disk.program("/usr/bin/tool");
    let text = "---\ncommand: [tool, -n, 010]\nargs: [no]\ntimeout: 7\n---\n\nBe brief.\n---\né\n";
    for form in saved_forms(text).into_iter().chain([text.into()]) {
        disk.file(PROFILE, form);
        let spec = leg(&mut disk, "").unwrap();
        assert_eq!((&*spec.model, spec.agent.as_deref()), ("command", Some("a")));
        assert_eq!((&*spec.program, spec.brief_as), ("/usr/bin/tool", BriefAs::Stdin));
        assert_eq!(spec.args, ["-n", "010", "no"]);
        assert_eq!(spec.variables[SYSTEM_PROMPT_VARIABLE], "Be brief.\n---\né");
        assert_eq!(spec.timeout_seconds, 7);
    }
    assert_eq!(leg(&mut disk, "timeout: 9").unwrap().timeout_seconds, 9);
}

#[test]
fn a_profile_may_give_the_shell_options() {
    let mut disk = Disk::new();
    disk.file(PROFILE, "---\nmodel: sh\nargs: [-eu]\n---");
    let spec = leg(&mut disk, "").unwrap();
    assert_eq!((&*spec.model, spec.brief_as), ("sh", BriefAs::Script));
    assert_eq!((spec.args, spec.variables.len()), (vec!["-eu".to_owned()], 0));
}

#[test]
fn the_nearest_profile_wins_and_a_cwd_has_no_say() {
    let mut disk = Disk::new();
    let text = "---\ncommand: [./bin/tool]\n---\n";
    disk.file("/w/.pinfold/agents/a.md", text);
    disk.file("/here/.pinfold/agents/a.md", text);
    assert_refused(leg(&mut disk, ""), &format!("{MANIFEST}:3: legs[0].agent"), "no profile");
    for (root, agents) in [
        ("/home/u/.config/pinfold", "agents"),
        ("", ".pinfold/agents"),
        ("/p", ".pinfold/agents"),
        ("/p/rounds", ".pinfold/agents"),
    ] {
        disk.file(&format!("{root}/{agents}/a.md"), text);
        disk.program(&format!("{root}/bin/tool"));
        assert_eq!(leg(&mut disk, "").unwrap().program, format!("{root}/bin/tool"));
    }
    let escape = disk.load_legs(&["brief: /b, cwd: /w, agent: ../a"]);
    assert_refused(escape, &format!("{MANIFEST}:3: legs[0].agent"), "not a profile's name");
}

#[test]
fn a_profile_that_a_stranger_planted_above_the_manifest_is_refused() {
    let mut disk = Disk::new();
    disk.file("/.pinfold/agents/a.md", "---\nmodel: sh\n---\n").other_owner = Some(7);
    assert_refused(leg(&mut disk, ""), &format!("{MANIFEST}:3: legs[0].agent"), "another user");
    let folder = disk.file("/p/rounds", "");
    (folder.kind, folder.other_owner) = (crate::effect::FileKind::Dir, Some(7));
    assert_eq!(leg(&mut disk, "").unwrap().program, "/bin/sh");
}

#[test]
fn a_folder_that_a_path_backs_out_of_is_not_above_it() {
    assert_eq!(path::upward("/a/tree/../r/."), ["/a/tree/../r", "/a/tree/..", "/a/tree/../.."]);
    assert_eq!(path::upward("/"), ["/"]);
}

#[test]
fn a_declared_path_replaces_the_callers() {
    let mut disk = Disk::new();
    disk.file(PROFILE, "---\ncommand: [tool]\n---\n");
    for path in ["/bin/tool", "/own/tool", "/w/tool", "/here/tool"] {
        disk.program(path);
    }
    let leg_text = |more| format!("brief: /b, cwd: /w, agent: a, {more}");
    let legs = disk.load_legs(&["", "env: {PATH: '.:/own'}"].map(leg_text)).unwrap().legs;
    assert_eq!([&legs[0].spec.program, &legs[1].spec.program], ["/bin/tool", "/own/tool"]);
    assert_refused(leg(&mut disk, "env: {PATH: /x}"), &format!("{PROFILE}:2: command"), "`env`");
}

#[test]
fn programs_are_found_as_a_shell_would() {
    let mut disk = Disk::new();
    disk.caller.search_path = "/bin:rel::/usr/bin/".into();
    disk.file("/bin/a", "not executable");
    for path in ["/usr/bin/a", "/here/rel/b", "/here/c", "/usr/bin/c"] {
        disk.program(path);
    }
    for (name, expected) in [
        ("a", Some("/usr/bin/a")),
        ("b", Some("/here/rel/b")),
        ("c", Some("/here/c")),
        ("./rel/b", Some("/here/rel/b")),
        ("/usr/bin/c", Some("/usr/bin/c")),
        ("./a", None),
        ("", None),
    ] {
        let found = disk.run(async |io, caller| find_program(io, caller, name).await);
        assert_eq!(found.as_deref(), expected, "{name}");
    }
}

#[test]
fn a_bad_profile_is_refused_at_its_own_line() {
    let mut disk = Disk::new();
    let long = "x".repeat(128 << 10);
    for (text, place, words) in [
        ("Be brief.", "1", "no front matter"),
        ("---\nmodel: sh\n", "1", "never ends"),
        ("---\ntimeout: 5\n---", "2", "no `model` or `command`"),
        ("\n---\nmodle: sh\n---", "3: modle", "did you mean `model`"),
        ("---\nmodel: sh\ncommand: [x]\n---", "3: command", "keep either"),
        ("---\nmodel: other\n---", "2: model", "unknown model"),
        ("---\nmodel: sh\neffort: high\n---", "3: effort", "no levels of effort"),
        ("---\nmodel: sh\ntimeout: 0\n---", "3: timeout", "1 to 86400"),
        ("---\ncommand: tool -n\n---", "2: command", "expected a list"),
        ("---\ncommand: []\n---", "2: command", "no program"),
        ("---\ncommand: [tool]\n---", "2: command", "not on PATH"),
        ("---\ncommand: [tool -n]\n---", "2: command", "its own item"),
        ("---\ncommand: [/b]\n---", "2: command", "not an executable"),
        (&format!("---\nmodel: sh\nargs:\n- a\n- {long}\n---"), "5: args[1]", "128 KiB"),
        (&format!("---\nmodel: sh\n---\n\n{long}"), "5: system prompt", "128 KiB"),
    ] {
        disk.file(PROFILE, text);
        assert_refused(leg(&mut disk, ""), &format!("{PROFILE}:{place}"), words);
    }
    disk.file(PROFILE, "").size = profile::MAX_BYTES as u64 + 1;
    assert_refused(leg(&mut disk, ""), &format!("{MANIFEST}:3: legs[0].agent"), "larger than");
}

#[test]
fn no_profile_can_put_a_planner_before_a_leg() {
    let mut disk = Disk::new();
    disk.file(PROFILE, "---\nmodel: sh\nrole: orchestrator\n---\nPlan, then delegate.\n");
    assert_refused(leg(&mut disk, ""), &format!("{PROFILE}:3: role"), "configures a planner");
}
