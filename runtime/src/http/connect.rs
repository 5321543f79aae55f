//! From a URL to a byte stream: a socket, perhaps a tunnel through a proxy, perhaps TLS.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::{Request, Uri};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tower_service::Service;

use super::{BoxError, Proxies, explain};

/// The network.
pub trait Dial: Send + Sync + 'static {
    type Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static;

    /// `host` is as in a URL, so an IPv6 address has its brackets.
    fn dial(&self, host: &str, port: u16) -> impl Future<Output = io::Result<Self::Socket>> + Send;
}

pub struct Tcp;

impl Dial for Tcp {
    type Socket = TcpStream;

    async fn dial(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        // It races IPv4 against IPv6, so a dead route to one does not use up the deadline.
        let mut racer = HttpConnector::new();
        racer.set_nodelay(true);
        let address = format!("http://{host}:{port}").parse().map_err(io::Error::other)?;
        racer.call(address).await.map(TokioIo::into_inner).map_err(io::Error::other)
    }
}

pub struct Connector<D = Tcp>(Arc<Shared<D>>);

struct Shared<D> {
    network: D,
    proxies: Proxies,
    /// Reading the system's roots takes a while, and plain HTTP needs none.
    tls: OnceLock<Result<TlsConnector, String>>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl<D> Clone for Connector<D> {
    fn clone(&self) -> Self {
        Connector(Arc::clone(&self.0))
    }
}

impl<D: Dial> Connector<D> {
    pub fn new(network: D, proxies: Proxies) -> Self {
        Connector(Arc::new(Shared { network, proxies, tls: OnceLock::new() }))
    }

    /// For a request that the proxy reads. Inside a tunnel, it would reach the far end.
    pub(super) fn login_for_proxy(&self, url: &Uri) -> Option<HeaderValue> {
        self.0.proxies.before(url).filter(|_| !is_https(url))?.basic_auth().cloned()
    }

    async fn connect(self, url: Uri) -> Result<Link, BoxError> {
        let Some(proxy) = self.0.proxies.before(&url) else {
            return Ok(Link { stream: TokioIo::new(self.open(&url).await?), is_proxy: false });
        };
        let blame = |error: BoxError| format!("the proxy {}: {}", proxy.uri(), explain(&*error));
        let mut stream = self.open(proxy.uri()).await.map_err(blame)?;
        if is_https(&url) {
            let tunnel = tunnel(stream, &url, proxy.basic_auth()).await.map_err(blame)?;
            stream = self.secure(tunnel, &url).await?;
        }
        Ok(Link { stream: TokioIo::new(stream), is_proxy: !is_https(&url) })
    }

    async fn open(&self, url: &Uri) -> Result<Box<dyn Stream>, BoxError> {
        if !matches!(url.scheme_str(), Some("http" | "https")) {
            return Err("only http and https are spoken".into());
        }
        let socket = self.0.network.dial(url.host().unwrap_or_default(), port(url)).await?;
        if is_https(url) { self.secure(socket, url).await } else { Ok(Box::new(socket)) }
    }

    async fn secure(
        &self,
        stream: impl Stream + 'static,
        url: &Uri,
    ) -> Result<Box<dyn Stream>, BoxError> {
        let tls = self.0.tls.get_or_init(trusting_the_system).clone()?;
        Ok(Box::new(tls.connect(bare_host(url).to_owned().try_into()?, stream).await?))
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds quickly")]
fn trusting_the_system() -> Result<TlsConnector, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err("there are no root certificates; install them, or set SSL_CERT_FILE".to_owned());
    }
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
}

async fn tunnel(
    proxy: Box<dyn Stream>,
    url: &Uri,
    login: Option<&HeaderValue>,
) -> Result<impl Stream + use<>, BoxError> {
    let (mut sender, serving) = hyper::client::conn::http1::handshake(TokioIo::new(proxy)).await?;
    tokio::spawn(serving.with_upgrades());
    let target = format!("{}:{}", url.host().unwrap_or_default(), port(url));
    let mut request = Request::connect(&target).header(HOST, &target).body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("it answered CONNECT with {}", response.status()).into());
    }
    Ok(TokioIo::new(hyper::upgrade::on(response).await?))
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

fn port(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(if is_https(url) { 443 } else { 80 })
}

fn bare_host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn is_loopback(url: &Uri) -> bool {
    let host = bare_host(url);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl<D: Dial> Service<Uri> for Connector<D> {
    type Response = Link;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Link, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        Box::pin(self.clone().connect(url))
    }
}

pub struct Link {
    stream: TokioIo<Box<dyn Stream>>,
    /// Then a request names its whole URL.
    is_proxy: bool,
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_proxy)
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl Read for Link {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, to: ReadBufCursor) -> Polled<()> {
        Pin::new(&mut self.stream).poll_read(cx, to)
    }
}

impl Write for Link {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
