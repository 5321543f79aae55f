//! docs/examples, run as the README runs it.

use crate::fixture::{PINFOLD, Round, Sandbox, repository};

const REPORTS: [&str; 4] =
    ["big-files/report.md", "dependencies/report.md", "hot-spots/report.md", "leftovers/report.md"];

/// A repository that holds the examples, and something for each of them to find.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.git_init("project");
    sandbox.write("project/data/big één.bin", vec![0; 3 << 20]);
    sandbox.write("project/Cargo.lock", "[[package]]\nname = \"twice\"\nversion = \"1.0.0\"\n");
    sandbox.sh(&format!(
        r#"cd project; mkdir docs; cp -r '{}/docs/examples' docs; git add -A; git commit -qm second
           printf '\n[[package]]\nname = "twice"\nversion = "2.0.0"\n' >>Cargo.lock
           for n in 1 2 3; do printf "FIX%s\n" ME >>tracked.txt; git commit -qam "$n"; done"#,
        repository().display()
    ));
    sandbox
}

fn check_up<'a>(sandbox: &'a Sandbox, dir: &str) -> Round<'a> {
    let status = || sandbox.sh(&format!("git -C {dir} status --porcelain --ignored"));
    let before = status();
    sandbox.sh(&format!("cd {dir}; '{PINFOLD}' new docs/examples/checkup/*.sh --model sh --run"));
    assert_eq!(status(), before);
    let round = sandbox.round(&sandbox.json(&["status", "last"]).data());
    assert_eq!(round.artifacts(), REPORTS);
    round
}

#[test]
fn the_checkup_finds_what_is_there() {
    let sandbox = project();
    let round = check_up(&sandbox, "project");

    let findings =
        ["3072 KiB  data/big één.bin", "twice 1.0.0 2.0.0", "4  tracked.txt", "tracked.txt:4:"];
    for (report, finding) in REPORTS.iter().zip(findings) {
        let report = round.artifact(report);
        assert!(report.contains(finding), "{report}");
    }
}

#[test]
fn the_checkup_runs_in_a_shallow_clone() {
    let sandbox = project();
    sandbox.sh(r#"git clone -q --depth 1 "file://$SANDBOX/project" shallow"#);

    assert!(check_up(&sandbox, "shallow").artifact("hot-spots/report.md").contains("shallow"));
}

#[test]
fn the_checkup_runs_before_the_first_commit() {
    let sandbox = project();
    sandbox.sh("git init -q empty; cp -r project/docs empty");

    check_up(&sandbox, "empty");
}

#[test]
fn the_example_issues_are_merged_and_two_are_sent_back_first() {
    let sandbox = Sandbox::new();
    let (bin, demo) = (PINFOLD.trim_end_matches("/pinfold"), repository().join("docs/examples"));
    let run = format!("PATH='{bin}':$PATH TMPDIR=$SANDBOX '{}/issues/demo.sh'", demo.display());
    let said = sandbox.sh(&format!("{run} 2>&1"));

    for issue in [1, 2] {
        assert!(said.contains(&format!("#{issue} sent back from review to ready")), "{said}");
    }
    assert_eq!(said.matches(" MERGED: ").count(), 3 + 1, "each issue, then one's timeline: {said}");
    let tools = sandbox.sh("cd pinfold-demo.*/toolbox; sh greet.sh; sh count.sh; sh version.sh");
    assert_eq!(tools, "Hello, world!\n1\n2\n3\n1.1\n");
    assert!(!sandbox.home().exists());
}
