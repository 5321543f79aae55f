//! One request, from its connection to its reply.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use pinfold_core::gateway::{Endpoint, Meter, Refusal, screen};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Gateway;
use super::keys::{Denied, Pass};
use super::provider::API_KEY;
use super::relay::{Relay, SHOULD_RETRY, relay};
use crate::http::{BoxError, Dial, explain, is_unsent};

/// More wait in the listener's queue.
pub const MAX_CONNECTIONS: usize = 64;
pub const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a head, and for a body that is refused unread. A key's lifetime bounds everything else.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// An `accept` fails when descriptors have run out, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Where connections come from.
pub trait Listen {
    type Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static;

    fn accept(&self) -> impl Future<Output = io::Result<Self::Socket>>;
}

impl Listen for TcpListener {
    type Socket = TcpStream;

    async fn accept(&self) -> io::Result<TcpStream> {
        let (socket, _) = TcpListener::accept(self).await?;
        socket.set_nodelay(true).map(|()| socket)
    }
}

enum Failure {
    Denied(Denied),
    /// With the real key masked.
    Broken(String),
}

impl From<Denied> for Failure {
    fn from(denied: Denied) -> Failure {
        Failure::Denied(denied)
    }
}

impl<D: Dial> Gateway<D> {
    /// Dropping the future closes the listener and every connection.
    pub async fn serve(self: Arc<Self>, listener: impl Listen) -> Infallible {
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            match listener.accept().await {
                Ok(socket) => drop(connections.spawn(Arc::clone(&self).attend(socket))),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    /// A connection carries one request, and is dropped when that request's key lapses. That cuts
    /// it at whatever stage it is, even if the client has stopped reading.
    async fn attend(self: Arc<Self>, socket: impl AsyncRead + AsyncWrite + Unpin) {
        let (recognized, mut lapses) = mpsc::unbounded_channel();
        let service = service_fn(|request: Request<Incoming>| {
            let pass = presented_key(request.headers()).and_then(|key| self.keys.recognize(key));
            if let Some(pass) = &pass {
                let _ = recognized.send(pass.lapse());
            }
            async {
                Ok::<_, Infallible>(match self.forward(pass, request).await {
                    Ok(reply) => reply.map(Either::Left),
                    Err(failure) => failure.response().map(Either::Right),
                })
            }
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_HEAD_BYTES)
            .timer(TokioTimer::new())
            .header_read_timeout(READ_TIMEOUT)
            .serve_connection(TokioIo::new(socket), service);
        let lapse = async {
            if let Some(lapse) = lapses.recv().await {
                lapse.await;
            }
        };
        tokio::select! {
            biased;
            () = lapse => {}
            _ = connection => {}
        }
    }

    async fn forward(
        &self,
        pass: Option<Pass>,
        request: Request<Incoming>,
    ) -> Result<Response<Relay>, Failure> {
        let (head, mut body) = request.into_parts();
        let Some(mut pass) = pass else {
            drain(body).await;
            return Err(Denied::NoKey.into());
        };
        let terms = Arc::clone(&pass.terms);
        let broken =
            |error: BoxError| Failure::Broken(terms.provider.key.masked(&explain(&*error)));

        let body = match Limited::new(&mut body, MAX_REQUEST_BYTES).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                let denied = pass.refuse(Refusal::TooLarge);
                drain(body).await;
                return Err(denied.into());
            }
            Err(error) => return Err(broken(error)),
        };
        let target = head.uri.to_string();
        let endpoint = Endpoint::of(head.method.as_str(), &target)
            .ok_or_else(|| pass.refuse(Refusal::PathNotAllowed))?;
        screen(&terms.grant, &body).map_err(|refusal| pass.refuse(refusal))?;

        let meter = match endpoint {
            Endpoint::Messages => Meter::new(&terms.grant.model, body.len()),
            Endpoint::CountTokens => Meter::free(),
        };
        let request = terms.provider.request(&target, &head, body).map_err(broken)?;
        let tab = pass.open_tab(meter).await?;
        match self.client.stream(request).await {
            Ok(reply) => relay(reply, &terms.provider.key, tab).map_err(broken),
            Err(error) => {
                if is_unsent(&error) {
                    tab.meter(|meter| *meter = Meter::free())?;
                }
                Err(broken(error))
            }
        }
    }
}

/// Closing a socket with unread bytes resets it, and the refusal could be lost.
async fn drain(mut body: Incoming) {
    let reading = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = tokio::time::timeout(READ_TIMEOUT, reading).await;
}

fn presented_key(headers: &HeaderMap) -> Option<&[u8]> {
    let bearer = headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    bearer.or_else(|| Some(headers.get(API_KEY)?.as_bytes()))
}

impl Failure {
    /// As the API words an error. Of all refusals, only a 403 makes the CLI give up at once.
    fn response(self) -> Response<Full<Bytes>> {
        let refusal = |why: String| (StatusCode::FORBIDDEN, "permission_error", "false", why);
        let (status, kind, should_retry, why) = match self {
            Failure::Denied(Denied::NoKey) => refusal("the key is unknown or has ended".to_owned()),
            Failure::Denied(Denied::Refused(why)) => refusal(why.to_string()),
            Failure::Broken(why) => (StatusCode::BAD_GATEWAY, "api_error", "true", why),
        };
        let error = json!({"type": kind, "message": format!("pinfold's gateway: {why}")});
        Response::builder()
            .status(status)
            .header(CONTENT_TYPE, "application/json")
            .header(SHOULD_RETRY, should_retry)
            .body(json!({"type": "error", "error": error}).to_string().into())
            .expect("its headers are constants")
    }
}
