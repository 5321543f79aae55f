use super::*;
use crate::ErrorKind;

fn parse(text: &str) -> Config {
    Config::parse("/p/pinfold.toml", text.as_bytes()).unwrap()
}

#[test]
fn an_empty_file_is_the_defaults_written_out() {
    let written = parse(
        r#"
        [forge]
        kind = "local"
        base = "main"
        poll_seconds = 1
        [pipeline]
        label_prefix = "pinfold-"
        merge = "manual"
        check = " "
        scheduling_model = "issue_controller"
        queue_strategy = "priority"
        max_in_flight = 12
        [budget]
        issue_usd = 20
        day_usd = 100.0
        [director]
        execution_runtime = "stage_subprocess"
        plan_canary_repo = ""
        "#,
    );
    assert_eq!(written, parse(""));
}

#[test]
fn a_hosted_forge_has_one_spelling_and_its_own_defaults() {
    let github = |more: &str| parse(&format!("[forge]\nkind = 'github'\nrepo = 'o/r'\n{more}"));
    let written = "url = 'HTTPS://GitHub.com:443/'\nmerge_method = 'squash'\npoll_seconds = 30\n\
                   checks_grace_seconds = 20\nsettle_seconds = 25";
    assert_eq!(github(written), github(""));
    let Hosting { remote, token } = github("url = 'https://corp.test'").forge.hosting.unwrap();
    assert_eq!(remote.api_url(), "https://corp.test/api/v3");
    assert_eq!(token, TokenSource::Gh { host: "corp.test".into() });
}

#[test]
fn a_phase_falls_back_to_the_default_and_hitl_then_to_implement() {
    let agent = |name: &str| Choice::Agent(name.into());
    let config = parse("[phase.implement]\nagent = 'coder'\ncap = 3\ntimeout = 9");
    assert_eq!(config.phase(Phase::Hitl).choice, agent("coder"));
    assert_eq!(config.phase(Phase::Hitl).timeout_seconds, None);
    assert!(!config.phase(Phase::Review).is_chosen);
    assert_eq!((config.policy.caps, config.policy.max_in_flight), ([1, 1, 3, 1, 1, 1], 16));

    let config = parse(
        "pipeline.max_in_flight = 2\n[phase.default]\nagent = 'all'\ncap = 2\n\
         [phase.plan]\nmodel = 'codex'\ncap = 1",
    );
    assert_eq!(config.phase(Phase::Hitl).choice, agent("all"));
    assert_eq!(config.phase(Phase::Plan).choice, Choice::Model("codex".into()));
    assert_eq!((config.policy.caps, config.policy.max_in_flight), ([2, 1, 2, 2, 2, 2], 11));
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let clean = "[pipeline]\ncheck = '''\nmake é\nmake test\n'''\n[phase.plan]\nmodel = 'codex'\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [windows.as_bytes(), &utf16] {
        assert_eq!(Config::parse("/p/pinfold.toml", saved).unwrap(), parse(clean));
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_its_key_and_a_fix() {
    let long_prefix = format!("[pipeline]\nlabel_prefix = '{}'", "x".repeat(45));
    let mistakes = [
        ("[pipline]", "pipline", "did you mean `pipeline`?"),
        ("[pipeline]\nchek = 'x'", "pipeline.chek", "did you mean `check`?"),
        ("[forge]\ncheck = 'x'", "forge.check", "move it under [pipeline]"),
        ("[phase]\nmodel = 'codex'", "phase.model", "move it under [phase.default]"),
        ("[phase.implment]", "phase.implment", "did you mean `implement`?"),
        ("[[forge]]", "forge", "`[forge]`"),
        ("[pipeline]\nmerge = true", "pipeline.merge", "\"manual\" or \"auto\""),
        ("[pipeline]\nmerge = auto", "merge", "text in quotes"),
        ("[pipeline]\nmerge = “auto”", "merge", "straight quotes"),
        ("[pipeline]\nmerge = 'auto'\nmerge = 'auto'", "merge", "keep one"),
        ("[pipeline]\ncheck = ['make']", "pipeline.check", "check = \"...\""),
        ("[pipeline]\ncheck = \"\\u0000\"", "pipeline.check", "remove it"),
        ("[pipeline]\nlabel_prefix = 'a,b'", "pipeline.label_prefix", "no comma"),
        (&long_prefix, "pipeline.label_prefix", "44 characters"),
        ("[phase.plan]\ncap = 0", "phase.plan.cap", "digits"),
        ("[phase.plan]\ntimeout = '5m'", "phase.plan.timeout", "no quotes or unit"),
        ("[phase.plan]\nmodel = 'opus'", "phase.plan.model", "`claude`"),
        ("[phase.plan]\nmodel = 'sh'", "phase.plan.model", "`agent`"),
        ("[phase.plan]\nmodel = 'codex'\nagent = 'a'", "phase.plan.agent", "keep either"),
        ("[budget]\nday_usd = nan", "budget.day_usd", "12.50"),
        ("[budget]\nday_usd = -1", "budget.day_usd", "12.50"),
        ("[forge]\nurl = 'x'", "forge.url", "remove it"),
        ("[forge]\nkind = 'gitea'\nurl = 'forge.test'", "forge.url", "https://"),
        ("[forge]\nkind = 'gitea'\nurl = 'https://me:pw@forge.test'", "forge.url", "password"),
        ("[forge]\nkind = 'gitea'\nurl = 'https://forge.test/?a'", "forge.url", "only a host"),
        ("[forge]\nkind = 'github'\nurl = 'https://github.com/o/r'", "forge.url", "`repo`"),
        ("[forge]\nkind = 'github'\nrepo = 'o/..'", "forge.repo", "just those two"),
        ("[forge]\nkind = 'github'\ntoken_env = 'ghp_x'", "forge.token_env", "never the token"),
        ("[director]\nplan_canary_repo = 'a/b'", "director.plan_canary_repo", "under [forge]"),
        ("[director]\nreview_canary_repo = 'a'", "director.review_canary_repo", "disarm"),
        ("[director]\nenabled = 'false'", "director.enabled", "no quotes"),
        (
            "[pipeline]\nscheduling_model = 'phase_requeue'\n[director]\nexecution_runtime = 'fable_director'",
            "director.execution_runtime",
            "issue_controller",
        ),
    ];
    for (text, key, fix) in mistakes {
        let error = Config::parse("/p/pinfold.toml", text.as_bytes()).unwrap_err();
        let line = text.lines().count();
        assert_eq!(error.kind, ErrorKind::InvalidInput);
        assert!(error.message.starts_with(&format!("/p/pinfold.toml:{line}: {key}: ")), "{error}");
        assert!(error.detail.hint.as_ref().unwrap().contains(fix), "{error:?}");
    }
}

#[test]
fn a_file_that_is_not_toml_as_saved_says_why() {
    for (text, fix) in [("[forge]\rbase = 'x'\r", "line ends"), ("```toml\n```", "Markdown fence")]
    {
        let error = Config::parse("/f", text.as_bytes()).unwrap_err();
        assert!(error.detail.line == Some(1) && error.detail.hint.unwrap().contains(fix));
    }
}

#[test]
fn a_base_is_a_name_that_no_refspec_or_option_can_hide_in() {
    let loads = |base| Config::parse("/f", format!("forge.base = '{base}'").as_bytes()).is_ok();
    for base in ["main", "release/1.2", "größe", "a+b"] {
        assert!(loads(base), "{base}");
    }
    for base in ["", "-f", "+a", "a:b", "a*", "a..b", "a b", "a/", "a/.b", "a.lock", "HEAD", "a^"] {
        assert!(!loads(base), "{base}");
    }
}
