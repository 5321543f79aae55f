//! A scripted model on the loopback interface, so that real agent CLIs can run with no account.
//!
//! It speaks the wire formats of Anthropic, OpenAI and Google, and tells them apart by path.

mod http;
mod wire;

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use serde_json::Value;

pub use http::Request;
use http::Response;
use wire::Format;
pub use wire::{INPUT_TOKENS, OUTPUT_TOKENS};

/// For a client that stops in the middle of a request or a reply.
const PATIENCE: Duration = Duration::from_secs(60);

/// The reply to one request for a model's turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Say(String),
    /// For OpenAI, a string as `input` calls a custom tool.
    Call {
        tool: String,
        input: Value,
    },
    Refuse {
        status: u16,
        kind: String,
        message: String,
    },
}

/// Serves until it is dropped.
pub struct MockModel {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    script: VecDeque<Step>,
    requests: Vec<Request>,
    closed: bool,
}

impl MockModel {
    /// Each turn takes the next step, and the last step repeats.
    pub fn start(script: impl IntoIterator<Item = Step>) -> io::Result<MockModel> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let state =
            State { script: script.into_iter().collect(), requests: Vec::new(), closed: false };
        let model =
            MockModel { address: listener.local_addr()?, state: Arc::new(Mutex::new(state)) };
        let state = Arc::clone(&model.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !lock(&state).closed) {
                let state = Arc::clone(&state);
                // A CLI that is killed drops its connection, which is nobody's error.
                thread::spawn(move || serve(&client, &state).ok());
            }
        });
        Ok(model)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, in order. They hold headers, so give a CLI only a made-up key.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.state).requests.clone()
    }

    /// The bodies of those requests that asked a model for a turn.
    pub fn turns(&self) -> Vec<Value> {
        let turns = self.requests().into_iter().filter(|request| Format::of(request).is_some());
        turns.map(|request| request.body).collect()
    }
}

impl Drop for MockModel {
    fn drop(&mut self) {
        lock(&self.state).closed = true;
        // Wakes the listener, so that it sees that.
        let _ = TcpStream::connect(self.address);
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve(client: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    let request = Request::read(client)?;
    let response = lock(state).answer(request);
    response.write(client)
}

impl State {
    fn answer(&mut self, request: Request) -> Response {
        let reply = Format::of(&request).and_then(|format| {
            let step = self.script.front()?;
            Some(format.reply(step, &request.body, self.requests.len()))
        });
        if reply.is_some() && self.script.len() > 1 {
            self.script.pop_front();
        }
        self.requests.push(request);
        reply.unwrap_or_else(|| wire::refusal(404, "not_found_error", "the mock has no such reply"))
    }
}
