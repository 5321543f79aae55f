//! Issues on the status page, and the evidence report.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{AUTO, FIND, Pipeline, READY, assert_says};
use crate::fixture::{Page, Process, Signal, assert_has, finish, leg, until};

const HOSTILE: &str = "<img src=x onerror=window.pwned=1></a><script>window.pwned=1</script>";
/// The first review objects, which is enough to need a person.
const OBJECTION: &str =
    r#"review() { if once; then reject "<b>No flange</b>"; else approve; fi; }"#;

fn numbers(cards: &Value) -> Value {
    cards.as_array().unwrap().iter().map(|card| card["number"].clone()).collect()
}

#[test]
fn an_issue_that_waits_is_explained_and_a_correction_resumes_it() {
    let pipeline = Pipeline::new(&format!("{AUTO}\nmax_rejections = 1"), OBJECTION);
    pipeline.ask(&["issue", "new", HOSTILE, "--body", HOSTILE, "--label", FIND]);
    pipeline.drive_to(&["HITL_WAIT"]);
    let page = Page::start(&mut pipeline.cli(&["serve"]));
    let need = || page.data("/overview")["pipeline"]["needs_person"][0].take();
    assert_has!(need(), {"title": HOSTILE, "state": "HITL_WAIT", "is_answered": false});
    assert_says(need()["feedback"].as_str().unwrap(), "<b>No flange</b>");
    for path in ["/", "/issues", "/issues/1", "/issues/1/runs/last"] {
        let html = page.get(path);
        assert_says(&html, "&lt;script&gt;");
        assert!(!html.contains("<img") && !html.contains("<b>"), "{html}");
    }
    let (shown, timeline) = (page.data("/issues/1"), pipeline.ask(&["timeline", "1"]));
    crate::fixture::assert_members(&shown, &timeline);
    assert_eq!(shown["plan"], "Begin at the beginning.\n");

    let correct = |number: u32, body: &str| {
        page.ask(&format!("POST /api/issues/{number}/correct"), body).status
    };
    assert_eq!(
        [correct(1, r#"{"text": " "}"#), correct(1, "{}"), correct(9, r#"{"text": "t"}"#)],
        [400, 400, 404]
    );
    assert_eq!(correct(1, r#"{"text": "Bolt it on."}"#), 200);
    assert_eq!(need()["is_answered"], true);
    finish(&mut pipeline.cli(&["drive", "--until-idle"])).exits(0);
    pipeline.assert_told("hitl", "Bolt it on.");
    assert_eq!(page.data("/overview")["pipeline"]["lately_ended"][0]["state"], "MERGED");
    assert_says(&page.get("/issues/1/change"), "+hitl 0");

    pipeline.configure("merge = 'sometimes'");
    assert_says(&page.get("/"), "pipeline.merge");
    assert_eq!(numbers(&page.data("/issues?state=MERGED")["issues"]), json!([1]));
}

#[test]
fn a_driver_shows_its_slots_and_queue_and_its_page_dies_with_it() {
    let pipeline = Pipeline::new(AUTO, "implement() { ready; hold; change; }");
    for labels in [&[READY, "P1"][..], &[READY], &[READY, "P2"]] {
        pipeline.file(labels);
    }
    let page = Page::start(&mut pipeline.cli(&["drive"]));
    pipeline.hear("implement");
    let overview = page.data("/overview")["pipeline"].take();
    let lane = &overview["phases"][2];
    assert_eq!([numbers(&lane["running"]), numbers(&lane["queued"])], [json!([1]), json!([3, 2])]);
    let status: Value = page.get("/api/scheduling/status?limit=999").parse().unwrap();
    assert_has!(status["effective"], {"running": true, "director_attached": false, "drivers_in_flight": [1]});
    assert_has!(status["desired"], {"preset": "Deterministic controller", "restart_required": false});
    assert_says(&page.get("/metrics"), "\npinfold_jobs_queued{phase=\"implement\"} 2\n");
    pipeline.configure(&format!("{AUTO}\n[director]\nexecution_runtime = 'fable_director'"));
    assert_says(&page.get("/api/scheduling/status"), r#""restart_required":true"#);
    assert_says(&page.get("/director"), "when the driver is restarted");

    // Clients that never finish asking hold nothing of the driver's.
    let descriptors =
        || std::fs::read_dir(format!("/proc/{}/fd", page.process().pid)).into_iter().flatten();
    let stalled = [(); 100].map(|()| TcpStream::connect(&page.host).unwrap());
    stalled.iter().for_each(|mut client| client.write_all(b"GET / HT").unwrap());
    page.get("/");
    assert!(descriptors().count() < stalled.len());
    pipeline.release(1);
    pipeline.hear("implement");

    let left: Vec<Process> = pipeline.processes();
    page.process().kill();
    left.into_iter().for_each(Process::await_exit);
    until("the page to close", || TcpStream::connect(&page.host).is_err());
    let later = Page::start(&mut pipeline.cli(&["serve"]));
    assert_has!(later.data("/overview")["pipeline"], {"driver": null});
    assert_eq!(later.data("/overview")["pipeline"]["phases"][2]["running"], json!([]));
}

#[test]
fn the_evidence_counts_what_happened_and_calls_nothing_met_too_soon() {
    let story = r#"plan() { ready; hold; echo Go. >"$out/plan.md"; }"#;
    let pipeline = Pipeline::new(&format!("{AUTO}\nscheduling_model = 'phase_requeue'"), story);
    let line = |name: &str| {
        let bar = pipeline.ask(&["evidence"]);
        bar["lines"].as_array().unwrap().iter().find(|line| line["name"] == name).unwrap().clone()
    };
    assert_has!(line("duplicate_dispatches"), {"verdict": "not_enough_data", "value": null});
    pipeline.file(&[READY]);
    pipeline.drive_to(&["MERGED"]);

    pipeline.configure(AUTO);
    pipeline.file(&["pinfold-plan", "P0"]);
    let page = Page::start(&mut pipeline.cli(&["drive"]));
    pipeline.hear("plan");
    page.process().signal(Signal::TERM);
    until("the stop", || page.data("/overview")["pipeline"]["driver"]["is_stopping"] == true);
    pipeline.release(1);
    page.process().await_exit();
    pipeline.drive_to(&["MERGED", "MERGED"]);

    let bar = pipeline.ask(&["evidence"]);
    assert_has!(bar["baseline"], {"completed": 1, "merged": 1, "jobs": 3, "orphaned_jobs": 0});
    assert_has!(bar["window"], {"completed": 1, "jobs": 4, "is_full": false});
    assert!(
        bar["lines"].as_array().unwrap().iter().all(|line| line["verdict"] == "not_enough_data")
    );
    assert_has!(line("post_stop_spawns"), {"value": 0.0, "samples": 1});
    assert_has!(line("worst_p0_wait_seconds"), {"samples": 4, "limit": 4200.0});
    assert_eq!(pipeline.ask(&["evidence", "--since", "9000-01-01"])["window"]["issues"], 0);
}

#[test]
#[ignore = "needs Chromium: tests/real-tools.sh"]
fn a_browser_follows_an_issue_corrects_it_opens_an_artifact_and_kills_a_round() {
    let story = format!("{OBJECTION}\nimplement() {{ echo '{HOSTILE}'; hold; change; }}");
    let pipeline = Pipeline::new(&format!("{AUTO}\nmax_rejections = 1"), &story);
    pipeline.ask(&["issue", "new", HOSTILE, "--body", HOSTILE, "--label", FIND]);
    let writer = format!("echo '{HOSTILE}' >\"$out/<img src=x onerror=window.pwned=1>.html\"");
    let finished = pipeline.run(&[leg("writer", &writer)], 0);
    let running = pipeline.submit(&[leg("slow", "echo still at it; escape; hang")]);
    let page = Page::start(&mut pipeline.cli(&["drive"]));

    let script = std::env::var("PINFOLD_TEST_BROWSER").expect("tests/real-tools.sh sets it");
    let chromium = std::env::var("PINFOLD_TEST_CHROMIUM").unwrap();
    let address = format!("http://{}/?token={}", page.host, page.token);
    let args = [&*script, &chromium, &address, HOSTILE, &finished.id, &running.id];
    finish(&mut pipeline.command("node", &args)).exits(0);

    pipeline.assert_told("hitl", "Bolt it on,\nthen paint it.");
    drop(page);
    running.assert_ends("cancelled", "failed");
}
