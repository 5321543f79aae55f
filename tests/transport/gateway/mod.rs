//! The model gateway, as the holder of a minted key meets it.

mod faults;
mod keys;
mod real_agent;
mod secrecy;

use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{Request, Response};
use pinfold::http::{BoxError, Client, Connector, Proxies, Tcp, background};
use pinfold::os::{Os, Token};
use pinfold_core::effect::Fd;
use pinfold_core::gateway::{Grant, Metered, Upstream, VARIABLES};
use pinfold_core::money::Money;
use serde_json::{Value, json};

use super::SECRET;

const MODEL: &str = "claude-opus-5-6";
const MESSAGES: &str = "/v1/messages?beta=true";
/// Of one reply from the mock model.
const PRICE: u64 = 6000;

fn grant(url: &str) -> Grant {
    Grant {
        upstream: Upstream { url: Some(url.to_owned()), key_variable: None },
        model: MODEL.to_owned(),
        tools: Vec::new(),
        lifetime: Duration::from_secs(600),
        budget: Money { micros: 1_000_000 },
    }
}

fn os() -> Os {
    Os::new().with_model_key(Token::new(SECRET).unwrap())
}

fn turn() -> Value {
    json!({"model": MODEL, "stream": true, "messages": [{"role": "user", "content": "Hello"}]})
}

fn request(url: &str, key: &str, body: &impl ToString) -> Request<Full<Bytes>> {
    let head = Request::post(url).header("authorization", format!("Bearer {key}"));
    head.body(body.to_string().into()).unwrap()
}

fn send(request: Request<Full<Bytes>>) -> Result<Response<String>, BoxError> {
    background().unwrap().block_on(async {
        let client = Client::new(Connector::new(Tcp, Proxies::none()));
        let (head, body) = client.stream(request).await?.into_parts();
        Ok(Response::from_parts(head, String::from_utf8(body.collect().await?.to_bytes().into())?))
    })
}

#[track_caller]
fn assert_refused(reply: &Response<String>, why: &str) {
    assert!(reply.status() == 403 && reply.headers()["x-should-retry"] == "false", "{reply:?}");
    assert!(reply.body().contains(why), "{reply:?}");
}

struct Key {
    fd: Fd,
    url: String,
    secret: String,
}

impl Key {
    fn mint(os: &mut Os, grant: Grant) -> Key {
        os.run(async |io| {
            let fd = io.mint(grant).await.unwrap();
            let text = String::from_utf8(io.read(fd, 4096).await.unwrap()).unwrap();
            let entries = text.split_terminator('\0').map(|it| it.split_once('=').unwrap());
            let (names, values): (Vec<_>, Vec<_>) = entries.unzip();
            assert_eq!(names, VARIABLES);
            Key { fd, url: values[0].to_owned(), secret: values[1].to_owned() }
        })
    }

    fn request(&self, target: &str, body: &impl ToString) -> Request<Full<Bytes>> {
        request(&format!("{}{target}", self.url), &self.secret, body)
    }

    fn ask(&self, body: &Value) -> Response<String> {
        send(self.request(MESSAGES, body)).unwrap()
    }

    fn revoke(&self, os: &mut Os) -> Metered {
        os.run(async |io| io.revoke(self.fd).await)
    }
}
