//! The fake on loopback, with git over HTTP beside its API.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_core::effect::HttpResponse;
use pinfold_core::time::Timestamp;

use super::commits::Bare;
use super::{GitHub, REPO, Request, TOKEN};

pub struct Server {
    pub hub: Arc<Mutex<GitHub>>,
    statuses: mpsc::Receiver<u16>,
}

impl Server {
    /// It serves for as long as the tests run.
    pub fn start(bare: &Path) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut hub =
            GitHub::new(&format!("http://{}", listener.local_addr().unwrap()), Timestamp::now());
        let bare = Bare(bare.to_owned());
        hub.commits = Box::new(bare.clone());
        let (hub, (told, statuses)) = (Arc::new(Mutex::new(hub)), mpsc::channel());
        let server = Server { hub: Arc::clone(&hub), statuses };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(request) = read(&client) else { continue };
                let response = match request.path().strip_prefix(&format!("/{REPO}.git")) {
                    Some(below) => serve_git(&bare, &request, below),
                    None => hub.lock().unwrap().handle(&request, Timestamp::now()),
                };
                write(&client, &response);
                let _ = told.send(response.status);
            }
        });
        server
    }

    /// Waits until it has sent a reply with this status.
    pub fn await_reply(&self, status: u16) {
        while self.statuses.recv_timeout(Duration::from_secs(60)).unwrap() != status {}
    }
}

fn read_headers(from: &mut impl BufRead) -> BTreeMap<String, String> {
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    from.lines().map_while(|line| header(line.ok()?)).collect()
}

fn read(client: &TcpStream) -> Option<Request> {
    let mut client = BufReader::new(client);
    let first = client.by_ref().lines().next()?.ok()?;
    let mut words = first.split(' ').map(str::to_owned);
    let (method, target, headers) = (words.next()?, words.next()?, read_headers(&mut client));
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    client.read_exact(&mut body).ok()?;
    Some(Request { method, target, headers, body })
}

fn write(mut client: &TcpStream, HttpResponse { status, headers, body }: &HttpResponse) {
    let lines: Vec<String> =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let (lines, length) = (lines.concat(), body.len());
    let head = format!(
        "HTTP/1.1 {status} \r\n{lines}content-length: {length}\r\nconnection: close\r\n\r\n"
    );
    let _ = client.write_all(&[head.as_bytes(), body].concat());
}

fn serve_git(bare: &Bare, request: &Request, below: &str) -> HttpResponse {
    let header = |name| request.headers.get(name).map_or("", String::as_str);
    if header("authorization")
        != format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}")))
    {
        return HttpResponse { status: 401, headers: Vec::new(), body: Vec::new() };
    }
    let mut backend = bare.command(&["http-backend"]);
    backend.env("GIT_PROJECT_ROOT", &bare.0).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "driver"),
        ("REQUEST_METHOD", &request.method),
        ("PATH_INFO", below),
        ("QUERY_STRING", request.target.split_once('?').unwrap_or_default().1),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
    ]);
    let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    backend.stdin.take().unwrap().write_all(&request.body).unwrap();
    let output = backend.wait_with_output().unwrap().stdout;
    let mut rest = &output[..];
    let mut headers = read_headers(&mut rest);
    let status = headers.remove("status").map_or(200, |status| status[..3].parse().unwrap());
    HttpResponse { status, headers: headers.into_iter().collect(), body: rest.to_vec() }
}
