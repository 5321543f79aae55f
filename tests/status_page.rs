//! The page's guards, and its rounds. Its issues are in `driver/page.rs`.

use std::os::unix::fs::symlink;

use crate::fixture::{PINFOLD, Page, Sandbox, assert_has, leg};

fn serve(sandbox: &Sandbox) -> Page {
    Page::start(&mut sandbox.command(PINFOLD, &["serve"]))
}

#[test]
fn nothing_is_served_without_the_token_or_to_another_name_or_site() {
    let sandbox = Sandbox::new();
    let page = serve(&sandbox);
    assert!(page.host.starts_with("127.0.0.1:"));
    let (host, bearer) =
        (format!("Host: {}", page.host), format!("Authorization: Bearer {}", page.token));
    for path in
        ["/", "/api/rounds", "/metrics", "/page.js", "/nowhere", "/?token=", "/?token=guess"]
    {
        assert_eq!(page.send(&format!("GET {path}"), &[&host], "").status, 401, "{path}");
    }
    let status = |headers: &[&str]| page.send("POST /api/rounds/last/kill", headers, "").status;
    assert_eq!(status(&[&host, "Authorization: Bearer guess"]), 401);
    assert_eq!(status(&["Host: rebound.example", &bearer]), 403);
    assert_eq!(status(&["Host: 127.0.0.1.example", &bearer]), 403);
    for origin in ["null", "http://127.0.0.1:1", "https://other.example"] {
        assert_eq!(status(&[&host, &bearer, &format!("Origin: {origin}")]), 403, "{origin}");
    }
    // These get as far as finding that there is no round.
    assert_eq!(status(&[&host, &bearer, &format!("Origin: http://{}", page.host)]), 404);
    assert_eq!(status(&["Host: localhost:9", &bearer]), 404);

    let front = page.send(&format!("GET /?token={}", page.token), &[&host], "");
    assert!(front.status == 200 && front.head.contains("default-src 'none'; script-src 'self'"));
    assert!(!front.head.contains("unsafe") && !front.head.contains("cookie"), "{front:?}");
}

#[test]
fn a_token_from_a_file_is_used_and_not_printed_and_a_weak_one_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("token", "\u{feff}a+long/enough&token=\r\n");
    let mut page = Page::start(&mut sandbox.command(PINFOLD, &["serve", "--token-file", "token"]));
    assert_eq!(std::mem::replace(&mut page.token, "a+long/enough&token=".into()), "TOKEN");
    assert!(page.get("/").contains("/page.js?token=a%2Blong/enough%26token%3D"));

    let refusal = |args: &[&str]| sandbox.pinfold(&[&["serve"], args].concat()).exits(2).stderr;
    sandbox.write("token", "short\n");
    assert!(refusal(&["--token-file", "token"]).contains("at least 16"));
    assert!(refusal(&["--listen", &page.host]).contains("in use"));
}

#[test]
fn only_harvested_copies_are_served_and_never_as_a_page() {
    let sandbox = Sandbox::new();
    let script = r#"echo '<script>1</script>' >"$out/<b>\"?#.html"; echo mine >"$out/swapped""#;
    let round = sandbox.run(&[leg("a", script)], 0);
    let (page, here) = (serve(&sandbox), format!("/rounds/{}", round.id));
    let name = "a/%3Cb%3E%22%3F%23.html";
    let listing = page.get(&here);
    assert!(
        listing.contains(&format!("{here}/files/{name}?")) && !listing.contains("<b>"),
        "{listing}"
    );
    assert!(page.get(&format!("{here}/files/{name}")).contains("&lt;script&gt;1"));
    let raw = page.ask(&format!("GET {here}/raw/{name}"), "");
    assert_eq!(raw.body, "<script>1</script>\n");
    for header in
        ["type: application/octet-stream", "disposition: attachment", "sandbox", "nosniff"]
    {
        assert!(raw.head.contains(header), "{raw:?}");
    }

    let swapped = round.dir.join("artifacts/a/swapped");
    std::fs::remove_file(&swapped).unwrap();
    symlink(sandbox.write("private", "private"), swapped).unwrap();
    std::fs::write(round.dir.join("artifacts/a/unlisted"), "private").unwrap();
    for path in
        ["a/swapped", "a/unlisted", "../job.json", "a/%2e%2e/%2e%2e/job.json", "%2fetc%2fpasswd"]
    {
        for view in ["raw", "files"] {
            let reply = page.ask(&format!("GET {here}/{view}/{path}"), "");
            assert!(reply.status >= 400 && !reply.body.contains("private"), "{path}: {reply:?}");
        }
    }
}

#[test]
fn a_round_is_watched_and_killed() {
    let sandbox = Sandbox::new();
    let round = sandbox.submit(&[leg("slow", "verdict; escape; ready; hang")]);
    sandbox.hear("slow");
    let (page, here) = (serve(&sandbox), format!("/rounds/{}", round.id));
    assert_eq!(page.data("/overview")["running_rounds"][0]["run_id"], *round.id);
    assert!(page.get("/metrics").contains("\npinfold_rounds_running 1\n"));
    assert_has!(page.data(&format!("{here}/legs/slow")), {"status": null, "model": "sh"});
    assert_eq!(page.ask(&format!("GET {here}/raw/slow/verdict.md"), "").status, 404);
    assert_eq!(page.ask(&format!("GET {here}/kill"), "").status, 405);

    assert_eq!(page.ask(&format!("POST {here}/kill"), "").status, 303);
    round.json("wait", &[]).exits(1);
    let mut shown = page.data(&here);
    assert_eq!(shown.as_object_mut().unwrap().remove("legs").unwrap()[0]["status"], "cancelled");
    assert_eq!(shown, round.json("output", &[]).data());
    assert_eq!(page.get(&format!("{here}/raw/slow/verdict.md")), "verdict of slow\n");
    drop(page);
    round.assert_ends("cancelled", "failed");
}
