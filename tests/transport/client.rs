//! Bounds, origins, redirects, proxies and TLS, against servers on loopback.

use std::time::Duration;

use pinfold::http::{Connector, Proxies, Tcp};
use pinfold::os::{Access, Os, Token};
use pinfold_core::effect::{HttpRequest, HttpResponse, Method, Tasks};

use super::{SECRET, Server, remote, reply};

fn os(forge: &str, variables: &[(&str, &str)]) -> Os {
    let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    let connector = Connector::new(Tcp, Proxies::from_variables(variable).unwrap());
    Os::with_access(Access::over(connector, &remote(forge), Token::new(SECRET).unwrap()))
}

fn request(url: &str, timeout: Duration) -> HttpRequest {
    let (url, headers, body) = (url.to_owned(), Vec::new(), Vec::new());
    HttpRequest { method: Method::Post, url, headers, body, timeout, max_reply_bytes: 100 }
}

fn post(os: &mut Os, url: &str) -> Result<HttpResponse, String> {
    os.run(async |io| io.http(request(url, Duration::from_secs(60))).await)
}

#[test]
fn the_token_goes_to_its_own_origin_and_follows_no_redirect() {
    let elsewhere = Server::start(|_, _| Some(reply(200, "")));
    let headers = vec![("location".to_owned(), format!("{}/x", elsewhere.url))];
    let moved = HttpResponse { headers, ..reply(307, format!("bad {SECRET}")) };
    let forge = Server::start(move |_, _| Some(moved.clone()));
    let mut os = os(&forge.url, &[]);
    let response = post(&mut os, &format!("{}/x", forge.url)).unwrap();
    assert_eq!((response.status, &*response.body), (307, &b"bad ***"[..]));
    assert_eq!(forge.requests()[0].headers["authorization"], format!("Bearer {SECRET}"));

    let disguised = elsewhere.url.replace("http://", &format!("{}@", forge.url));
    for origin in [&elsewhere.url, &disguised, &forge.url.replace("http", "https")] {
        assert!(post(&mut os, &format!("{origin}/x")).unwrap_err().contains("only for"));
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_connection_is_reused_and_a_reply_is_bounded() {
    let forge =
        Server::start(|_, it| Some(reply(200, vec![b'x'; it.target[1..].parse().unwrap()])));
    let mut os = os(&forge.url, &[]);
    for _ in 0..5 {
        assert_eq!(post(&mut os, &format!("{}/100", forge.url)).unwrap().body.len(), 100);
    }
    assert!(forge.heard.lock().unwrap()[4].0 < 4);
    assert!(post(&mut os, &format!("{}/101", forge.url)).unwrap_err().contains("than 100 bytes"));
}

#[test]
fn a_silent_server_holds_up_no_other_task_and_is_given_up_on() {
    let forge = Server::start(|_, _| None);
    let order = std::cell::RefCell::new(Vec::new());
    os(&forge.url, &[]).run(async |io| {
        let tasks = Tasks::default();
        tasks.spawn(async {
            io.sleep(Duration::from_millis(1)).await;
            order.borrow_mut().push("slept".to_owned());
        });
        let asking = async {
            let why = io.http(request(&format!("{}/", forge.url), Duration::from_secs(1))).await;
            order.borrow_mut().push(why.unwrap_err());
        };
        tasks.beside(io, asking).await;
    });
    assert_eq!(order.take(), ["slept", "it took longer than 1s"]);
}

#[test]
fn a_proxy_reads_plain_requests_but_is_only_asked_to_tunnel_the_others() {
    let proxy = Server::start(|_, it| Some(reply(if it.method == "POST" { 200 } else { 403 }, "")));
    let address = proxy.url.replace("//", "//me:pw@");
    for (scheme, name) in [("http", "HTTP_PROXY"), ("https", "https_proxy"), ("https", "ALL_PROXY")]
    {
        let forge = format!("{scheme}://forge.invalid");
        let outcome = post(&mut os(&forge, &[(name, &address)]), &format!("{forge}/x"));
        let seen = proxy.requests().pop().unwrap();
        assert_eq!(seen.headers["proxy-authorization"], "Basic bWU6cHc=");
        if scheme == "http" {
            assert_eq!((outcome.unwrap().status, &*seen.target), (200, "http://forge.invalid/x"));
        } else {
            assert_eq!((&*seen.method, &*seen.target), ("CONNECT", "forge.invalid:443"));
            assert!(!seen.headers.contains_key("authorization"));
            let why = outcome.unwrap_err();
            assert!(why.contains("CONNECT with 403") && !why.contains("pw"), "{why}");
        }
    }
    let near = Server::start(|_, _| Some(reply(201, "")));
    let direct = post(&mut os(&near.url, &[("ALL_PROXY", &address)]), &format!("{}/", near.url));
    assert_eq!((direct.unwrap().status, proxy.requests().len()), (201, 3));
}
