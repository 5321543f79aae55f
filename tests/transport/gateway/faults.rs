//! The gateway on a simulated network and clock, between a CLI and a provider that streams slowly.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::Incoming;
use pinfold::gateway::{Gateway, KeyHash, Listen, MAX_CONNECTIONS, Provider};
use pinfold::http::{BoxError, Client, Connector, Proxies};
use pinfold::os::Token;
use pinfold_core::gateway::Metered;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};
use turmoil::net::{TcpListener, TcpStream};

use super::{MODEL, PRICE, grant, request, turn};
use crate::transport::partitions::Simulated;
use crate::transport::{SECRET, read_request};

const PROVIDER: &str = "http://provider";
const MINUTE: Duration = Duration::from_secs(60);
/// Of the first half of a reply: 1000 tokens in, one counted out, and ten estimated.
const HALF_PRICE: u64 = 4000 + 11 * 20;

/// What the provider does with a request.
#[derive(Clone, Copy, Default, PartialEq)]
enum Habit {
    #[default]
    Answer,
    DropRequest,
    CutHalfway,
    /// Until it is told to go on, or the gateway hangs up.
    PauseHalfway,
}

#[derive(Default)]
struct Site {
    habit: Cell<Habit>,
    requests: Cell<usize>,
    go_on: Notify,
    hung_up_on: Notify,
}

fn chunk(events: &[Value]) -> String {
    let text: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    format!("{:x}\r\n{text}\r\n", text.len())
}

async fn provide(site: Rc<Site>, socket: TcpStream) -> Option<()> {
    let mut socket = BufReader::new(socket);
    let message = json!({"model": MODEL, "usage": {"input_tokens": 1000, "output_tokens": 1}});
    let first = chunk(&[
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_delta", "delta": {"text": "x".repeat(30)}}),
    ]);
    let head = "HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
    let last = chunk(&[json!({"type": "message_delta", "usage": {"output_tokens": 100}})]);
    loop {
        read_request(&mut socket).await?;
        site.requests.set(site.requests.get() + 1);
        let habit = Some(site.habit.take()).filter(|habit| *habit != Habit::DropRequest)?;
        socket.write_all(format!("{head}\r\n\r\n{first}").as_bytes()).await.ok()?;
        if habit != Habit::Answer {
            tokio::select! {
                () = site.go_on.notified() => {}
                _ = socket.read_u8() => site.hung_up_on.notify_one(),
            }
        }
        if habit == Habit::CutHalfway {
            return None;
        }
        socket.write_all(format!("{last}{}", chunk(&[])).as_bytes()).await.ok()?;
    }
}

struct Door(TcpListener);

impl Listen for Door {
    type Socket = TcpStream;

    async fn accept(&self) -> io::Result<TcpStream> {
        Ok(self.0.accept().await?.0)
    }
}

/// The CLI and the gateway share the host `driver`.
struct Scene {
    site: Rc<Site>,
    gateway: Arc<Gateway<Simulated>>,
    key: (String, KeyHash),
}

impl Scene {
    async fn ask(&self, habit: Habit) -> Result<Response<Incoming>, BoxError> {
        self.site.habit.set(habit);
        let client = Client::new(Connector::new(Simulated, Proxies::none()));
        client.stream(request("http://127.0.0.1/v1/messages", &self.key.0, &turn())).await
    }

    /// Returns once the first half has come, which is before the provider has sent the second.
    async fn halfway(&self, habit: Habit) -> Incoming {
        let mut body = self.ask(habit).await.unwrap().into_body();
        let half = body.frame().await.unwrap().unwrap().into_data().unwrap();
        assert!(String::from_utf8_lossy(&half).contains("content_block_delta"));
        body
    }

    async fn is_served(&self) -> bool {
        let reply = self.ask(Habit::Answer).await.unwrap();
        reply.status() == 200 && reply.collect().await.is_ok()
    }

    fn revoke(&self) -> Metered {
        self.gateway.revoke(self.key.1).unwrap()
    }
}

fn story(tell: impl AsyncFnOnce(Scene) + 'static) {
    let mut sim = turmoil::Builder::new()
        .rng_seed(0)
        .tick_duration(Duration::from_millis(50))
        .simulation_duration(15 * MINUTE)
        .tcp_capacity(2 * MAX_CONNECTIONS)
        .build();
    let site = Rc::new(Site::default());
    let served = Rc::clone(&site);
    sim.host("provider", move || {
        let site = Rc::clone(&served);
        async move {
            let listener = TcpListener::bind("0.0.0.0:80").await?;
            loop {
                spawn_local(provide(Rc::clone(&site), listener.accept().await?.0));
            }
        }
    });
    sim.client("driver", async move {
        let gateway = Gateway::new(Connector::new(Simulated, Proxies::none()));
        spawn_local(Arc::clone(&gateway).serve(Door(TcpListener::bind("127.0.0.1:80").await?)));
        let provider = Provider::new(PROVIDER, Token::new(SECRET)?).unwrap();
        let key = gateway.mint(grant(PROVIDER), provider)?;
        tell(Scene { site, gateway, key }).await;
        Ok(())
    });
    sim.run().unwrap();
}

#[test]
fn a_provider_out_of_reach_costs_nothing_and_can_be_tried_again() {
    story(async |scene| {
        turmoil::partition("driver", "provider");
        let reply = scene.ask(Habit::Answer).await.unwrap();
        assert!(reply.status() == 502 && reply.headers()["x-should-retry"] == "true");
        turmoil::repair("driver", "provider");
        assert!(scene.is_served().await);
        assert_eq!(scene.revoke().cost.micros, PRICE);
    });
}

#[test]
fn a_request_with_no_reply_is_charged_and_not_repeated() {
    story(async |scene| {
        // It leaves a connection in the pool, which is where a client would retry.
        assert!(scene.is_served().await);
        assert_eq!(scene.ask(Habit::DropRequest).await.unwrap().status(), 502);
        let estimate = 4 * turn().to_string().len().div_ceil(3) as u64;
        assert_eq!((scene.revoke().cost.micros, scene.site.requests.get()), (PRICE + estimate, 2));
    });
}

#[test]
fn a_cut_reply_arrives_cut_and_is_charged_as_far_as_it_went() {
    story(async |scene| {
        let rest = scene.halfway(Habit::CutHalfway).await;
        scene.site.go_on.notify_one();
        assert!(rest.collect().await.is_err());
        let metered = scene.revoke();
        assert_eq!((metered.served_models, metered.cost.micros), (vec![MODEL.into()], HALF_PRICE));
    });
}

#[test]
fn a_held_reply_is_waited_for() {
    story(async |scene| {
        let mut rest = scene.halfway(Habit::PauseHalfway).await;
        turmoil::hold("driver", "provider");
        scene.site.go_on.notify_one();
        assert!(timeout(5 * MINUTE, rest.frame()).await.is_err());
        turmoil::release("driver", "provider");
        assert!(rest.collect().await.is_ok());
        assert_eq!(scene.revoke().cost.micros, PRICE);
    });
}

#[test]
fn a_partition_in_a_reply_lasts_no_longer_than_the_key() {
    story(async |scene| {
        let minted = Instant::now();
        let rest = scene.halfway(Habit::PauseHalfway).await;
        turmoil::partition("driver", "provider");
        scene.site.go_on.notify_one();
        assert!(rest.collect().await.is_err());
        assert_eq!(minted.elapsed().as_secs(), grant(PROVIDER).lifetime.as_secs());
        assert_eq!(scene.ask(Habit::Answer).await.unwrap().status(), 403);
        assert_eq!(scene.revoke().cost.micros, HALF_PRICE);
    });
}

#[test]
fn revoking_cuts_a_live_reply_at_both_ends() {
    story(async |scene| {
        let rest = scene.halfway(Habit::PauseHalfway).await;
        assert_eq!(scene.revoke().cost.micros, HALF_PRICE);
        assert!(timeout(MINUTE, rest.collect()).await.unwrap().is_err());
        timeout(MINUTE, scene.site.hung_up_on.notified()).await.unwrap();
    });
}

#[test]
fn a_cli_that_hangs_up_ends_its_reply_and_may_ask_again() {
    story(async |scene| {
        drop(scene.halfway(Habit::PauseHalfway).await);
        timeout(MINUTE, scene.site.hung_up_on.notified()).await.unwrap();
        assert!(scene.is_served().await);
        assert_eq!(scene.revoke().cost.micros, HALF_PRICE + PRICE);
    });
}

#[test]
fn silent_connections_are_bounded_and_then_dropped() {
    story(async |scene| {
        let mut silent = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            silent.push(TcpStream::connect("127.0.0.1:80").await.unwrap());
        }
        let asking = spawn_local(async move { scene.is_served().await });
        sleep(Duration::from_secs(2)).await;
        assert!(!asking.is_finished());
        assert!(timeout(MINUTE, asking).await.unwrap().unwrap());
    });
}
