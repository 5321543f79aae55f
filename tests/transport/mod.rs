//! The real HTTP client and the gateway, and the secrets that they carry.

mod client;
mod gateway;
mod partitions;
mod secrecy;

use std::sync::{Arc, Mutex};

use pinfold::http::background;
use pinfold_core::driver::config::Config;
use pinfold_core::effect::HttpResponse;
use pinfold_core::forge::hosted::Remote;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::github::fake::{REPO, Request};

const SECRET: &str = "made-up-0123456789-abcdefghij";

fn settings(url: &str) -> String {
    format!("[forge]\nkind = 'github'\nurl = '{url}'\nrepo = '{REPO}'\n")
}

fn remote(url: &str) -> Remote {
    Config::parse("/f", settings(url).as_bytes()).unwrap().forge.hosting.unwrap().remote
}

/// `None` once the connection has ended.
async fn read_request(socket: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Request> {
    let mut lines = (&mut *socket).lines();
    let first = lines.next_line().await.ok()??;
    let [method, target] = [0, 1].map(|n| first.split(' ').nth(n).unwrap().to_owned());
    let mut request = Request { method, target, headers: [].into(), body: Vec::new() };
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        request.headers.insert(name.to_lowercase(), value.to_owned());
    }
    request.body = vec![0; request.headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
    socket.read_exact(&mut request.body).await.ok()?;
    Some(request)
}

fn encoded(HttpResponse { status, headers, body }: &HttpResponse) -> Vec<u8> {
    let headers: String = headers.iter().map(|(name, it)| format!("{name}: {it}\r\n")).collect();
    let body = if *status == 204 { &[][..] } else { body };
    let head = format!("HTTP/1.1 {status} -\r\n{headers}content-length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

fn reply(status: u16, body: impl Into<Vec<u8>>) -> HttpResponse {
    HttpResponse { status, headers: Vec::new(), body: body.into() }
}

/// On loopback.
struct Server {
    url: String,
    /// Each with the number of its connection.
    heard: Arc<Mutex<Vec<(usize, Request)>>>,
}

impl Server {
    /// `answer` is given the server's own URL too. With `None` it stays silent.
    fn start(
        answer: impl FnMut(&str, &Request) -> Option<HttpResponse> + Send + 'static,
    ) -> Server {
        let runtime = background().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Server { url: url.clone(), heard: Arc::default() };
        let shared = Arc::new((url, Arc::clone(&server.heard), Mutex::new(answer)));
        runtime.spawn(async move {
            for connection in 0.. {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let shared = Arc::clone(&shared);
                tokio::spawn(async move {
                    let (url, heard, answer) = &*shared;
                    while let Some(request) = read_request(&mut socket).await {
                        heard.lock().unwrap().push((connection, request.clone()));
                        let response = answer.lock().unwrap()(url, &request);
                        let bytes = response.as_ref().map(encoded).unwrap_or_default();
                        let _ = socket.write_all(&bytes).await;
                    }
                });
            }
        });
        server
    }

    fn requests(&self) -> Vec<Request> {
        self.heard.lock().unwrap().iter().map(|(_, request)| request.clone()).collect()
    }
}
