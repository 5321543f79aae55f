//! An HTTP/1.1 client that follows no redirect and never repeats a request that may have been sent.

mod background;
mod connect;
mod proxy;

use std::error::Error;
use std::time::Duration;

pub use background::background;
pub use connect::{Connector, Dial, Tcp, is_loopback};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{AUTHORIZATION, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Response};
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use pinfold_core::effect::{HttpRequest, HttpResponse};
pub use proxy::Proxies;

pub type BoxError = Box<dyn Error + Send + Sync>;

/// Under the minute after which many servers close an idle connection, perhaps as we write to it.
const IDLE: Duration = Duration::from_secs(50);

/// Its clones share their connections. `B` is the body of its requests.
pub struct Client<D = Tcp, B = Full<Bytes>> {
    pool: legacy::Client<Connector<D>, B>,
    connector: Connector<D>,
}

impl<D: Dial, B> Clone for Client<D, B> {
    fn clone(&self) -> Self {
        Client { pool: self.pool.clone(), connector: self.connector.clone() }
    }
}

impl<D: Dial, B> Client<D, B>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    pub fn new(connector: Connector<D>) -> Self {
        // The pool tries another connection only for a request of which it has written nothing.
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_idle_timeout(IDLE)
            .pool_timer(TokioTimer::new())
            .build(connector.clone());
        Client { pool, connector }
    }

    /// Returns once the head has come. Time and size are the caller's to bound, and dropping the
    /// future or an unfinished body closes the connection.
    pub async fn stream(&self, mut request: Request<B>) -> Result<Response<Incoming>, BoxError> {
        if let Some(login) = self.connector.login_for_proxy(request.uri()) {
            request.headers_mut().insert(PROXY_AUTHORIZATION, login);
        }
        Ok(self.pool.request(request).await?)
    }
}

impl<D: Dial> Client<D> {
    /// The whole reply, within the request's bounds.
    pub async fn exchange(
        &self,
        request: HttpRequest,
        authorization: HeaderValue,
    ) -> Result<HttpResponse, String> {
        let HttpRequest { method, url, headers, body, timeout, max_reply_bytes } = request;
        let exchange = async {
            let head = Request::builder().method(&*method.to_string()).uri(url);
            let head = headers.into_iter().fold(head, |head, (name, text)| head.header(name, text));
            let request = head.header(AUTHORIZATION, authorization).body(Full::from(body))?;
            let (head, body) = self.stream(request).await?.into_parts();
            let body = Limited::new(body, max_reply_bytes).collect().await?.to_bytes().into();
            let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
            let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value)));
            let status = head.status.as_u16();
            Ok::<_, BoxError>(HttpResponse { status, headers: headers.collect(), body })
        };
        match tokio::time::timeout(timeout, exchange).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                Err(format!("the reply is longer than {max_reply_bytes} bytes"))
            }
            Ok(Err(error)) => Err(explain(&*error)),
            Err(_) => Err(format!("it took longer than {timeout:?}")),
        }
    }
}

/// Whether the request failed before any of it was sent.
pub fn is_unsent(error: &BoxError) -> bool {
    error.downcast_ref().is_some_and(legacy::Error::is_connect)
}

/// An error with its causes, less the pool's own wrapper, which names only a stage.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let telling = chain.filter(|error| !error.is::<legacy::Error>() || error.source().is_none());
    telling.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
