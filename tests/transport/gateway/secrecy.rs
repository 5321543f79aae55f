//! Where the real key goes, and where it does not.

use std::env;
use std::time::Duration;

use pinfold::os::Os;
use pinfold_core::command;
use pinfold_core::effect::{HttpResponse, Launch, Program};
use pinfold_core::gateway::{Grant, Upstream};
use rustix::process::{DumpableBehavior, dumpable_behavior};

use super::{Key, MESSAGES, grant, os, send, turn};
use crate::fixture::{Sandbox, finish};
use crate::transport::{SECRET, Server, reply};

fn provider(status: u16, headers: &[(&str, &str)], body: &str) -> Server {
    let headers = headers.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
    let response = HttpResponse { headers, ..reply(status, body) };
    Server::start(move |_, _| Some(response.clone()))
}

#[test]
fn only_listed_headers_cross_and_a_quoted_key_is_masked() {
    let headers = [("request-id", SECRET), ("set-cookie", "a"), ("retry-after", "7")];
    let (provider, mut os) = (provider(401, &headers, &format!("bad key {SECRET}.")), os());
    let key = Key::mint(&mut os, grant(&provider.url));
    let mut request = key.request(MESSAGES, &turn());
    for name in ["anthropic-version", "x-api-key", "cookie", "accept-encoding", "content-type"] {
        request.headers_mut().insert(name, "ours".parse().unwrap());
    }
    let reply = send(request).unwrap();
    assert_eq!((reply.status().as_u16(), &**reply.body()), (401, "bad key ***."));
    let returned = headers.map(|(name, _)| reply.headers().contains_key(name));
    assert_eq!(returned, [false, false, true]);
    assert_eq!(reply.headers()["x-should-retry"], "false");

    let mut sent = provider.requests().remove(0).headers;
    sent.retain(|name, _| name != "host" && name != "content-length");
    let expected = [
        ("accept-encoding", "identity"),
        ("anthropic-version", "ours"),
        ("content-type", "application/json"),
        ("x-api-key", SECRET),
    ];
    assert_eq!(sent, expected.map(|(name, text)| (name.to_owned(), text.to_owned())).into());
}

#[test]
fn no_redirect_is_followed_and_no_compressed_reply_is_passed_on() {
    let (elsewhere, mut os) = (provider(200, &[], ""), os());
    let moved = provider(307, &[("location", &elsewhere.url)], "");
    let reply = Key::mint(&mut os, grant(&moved.url)).ask(&turn());
    assert!(reply.status() == 307 && !reply.headers().contains_key("location"));
    assert!(elsewhere.requests().is_empty());

    let zipping = provider(200, &[("content-encoding", "gzip")], "-");
    let reply = Key::mint(&mut os, grant(&zipping.url)).ask(&turn());
    assert!(reply.status() == 502 && reply.body().contains("compressed"));
}

/// It runs itself again, to have an environment of its own.
#[test]
fn a_key_from_the_environment_goes_upstream_and_not_to_the_child() {
    if env::var_os("SANDBOX_MODEL_KEY").is_some() {
        return mint_from_the_environment();
    }
    let (sandbox, provider) = (Sandbox::new(), provider(200, &[], ""));
    let (program, thread) = (env::current_exe().unwrap(), std::thread::current());
    let mut again =
        sandbox.command(program.to_str().unwrap(), &["--exact", thread.name().unwrap()]);
    again.env("ANTHROPIC_BASE_URL", format!("{}/", provider.url)).env("ANTHROPIC_API_KEY", "");
    again.env("ANTHROPIC_AUTH_TOKEN", "another-made-up-key").env("SANDBOX_MODEL_KEY", SECRET);
    finish(again.env("COPY", format!("key={SECRET}"))).exits(0);
    let [usual, named] = provider.requests().try_into().ok().unwrap();
    assert_eq!(usual.headers["authorization"], "Bearer another-made-up-key");
    assert_eq!((&*named.headers["x-api-key"], &*named.target), (SECRET, MESSAGES));
}

fn mint_from_the_environment() {
    let mut os = Os::new();
    let [usual, named] = [None, Some("SANDBOX_MODEL_KEY".to_owned())]
        .map(|key_variable| Grant { upstream: Upstream { url: None, key_variable }, ..grant("") });
    for grant in [usual, named.clone()] {
        assert_eq!(Key::mint(&mut os, grant).ask(&turn()).status(), 200);
    }
    assert_eq!(dumpable_behavior(), Ok(DumpableBehavior::NotDumpable));
    let finished = os.run(async |io| {
        let program = Program::Command { path: "/usr/bin/env".into(), args: Vec::new() };
        let env_file = Some(io.mint(named).await.unwrap());
        let launch = Launch { env_file, ..Launch::new(program, "/") };
        command::run(io, launch, Duration::from_secs(60)).await.unwrap()
    });
    let seen = String::from_utf8_lossy(&finished.outputs[0]);
    assert!(seen.contains("ANTHROPIC_AUTH_TOKEN=pinfold-") && seen.contains("PATH="), "{seen}");
    assert!(!seen.contains("made-up") && !seen.contains("ANTHROPIC_API_KEY"), "{seen}");
}
