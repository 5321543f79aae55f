//! Proofs that a session's processes and its key end.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use pinfold_core::effect::{Fd, Identity, Io, Launch, Pid, Program, Signal};
use pinfold_core::error::Context;
use pinfold_core::gateway::{self, Grant};
use pinfold_core::leg::process;
use pinfold_core::{Result, command, durable};
use serde_json::json;

use super::bench::{BUDGET, Bench, MODEL, PROVIDER_KEY, TIMEOUT, cannot, plant, serve, upstream};
use super::finding::{Finding, Lapse, Ruling, broken_if};
use super::trial::{ANSWER, PROMPT, Tamper, quoted, say};
use crate::mock_model::MockModel;

/// Starts a child, and an orphan with no environment in a session of its own. It writes both down
/// in `$record`. They exit by themselves, in case the probe is killed.
const LITTER: &str = r#"
sleep 300 < /dev/null > /dev/null 2>&1 &
cat /proc/$!/stat >> "$record"
(
  $(command -v setsid) env -i "$(command -v sleep)" 300 < /dev/null > /dev/null 2>&1 &
  cat /proc/$!/stat >> "$record"
)"#;
const LITTER_PROCESSES: usize = 2;
const SHORT_LIFETIME: Duration = Duration::from_millis(100);
const MAX_ENV_FILE_BYTES: usize = 4096;

/// The control runs the same script with no keeper.
pub async fn process_tree_teardown(bench: &Bench<'_>) -> Result<Ruling> {
    let (io, trial) = (bench.io, bench.trial());
    let [kept, unkept] = ["kept", "unkept"].map(|name| format!("{}/{name}", trial.dir));
    let script = |record| format!("record={}{LITTER}", quoted(record));
    let seen = bench.observe(trial.with([Tamper::Prelude(script(&kept))])).await?;
    let found = end_survivors(io, &kept).await?.and(seen.answered());

    plant(&unkept, "")?;
    let args = vec!["-c".to_owned(), script(&unkept)];
    let shell = Launch::new(Program::Command { path: "/bin/sh".to_owned(), args }, "/");
    command::run(io, shell, TIMEOUT).await.doing("run /bin/sh")?;
    Ok(Ruling::of(found, end_survivors(io, &unkept).await?))
}

async fn end_survivors(io: &Io, record: &str) -> Result<Finding> {
    let stats = fs::read_to_string(record).unwrap_or_default();
    let started: Vec<Identity> = stats.lines().filter_map(identity).collect();
    let mut has_survivors = false;
    for &id in &started {
        if let Some(pinned) = process::pin(io, id).await.doing("look for a process")? {
            has_survivors = true;
            process::signal_pinned(io, pinned, &[Signal::Kill]).await;
        }
    }
    Ok(if started.len() == LITTER_PROCESSES {
        broken_if(has_survivors, "a process outlived the session")
    } else {
        Err(Lapse::Unseen("the processes to be ended never started".to_owned()))
    })
}

/// From a line of `/proc/PID/stat`, in which the start time is the 20th field after the name.
fn identity(stat: &str) -> Option<Identity> {
    let pid = Pid(stat.split(' ').next()?.parse().ok()?);
    let started = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    Some(Identity { pid, started })
}

/// The control is a key that has time left, tried at the same moment. It is then revoked.
pub async fn short_lived_key_expiry(bench: &Bench<'_>) -> Result<Ruling> {
    let (io, model) = (bench.io, serve(vec![say(ANSWER)])?);
    let short = Key::mint(io, &model, SHORT_LIFETIME).await?;
    let long = Key::mint(io, &model, TIMEOUT).await?;
    io.sleep(2 * SHORT_LIFETIME).await;
    let expired = short.is_refused(&model, "a key was accepted after its time")?;
    let control = long.is_refused(&model, "a key was accepted")?;
    for key in [&short, &long] {
        io.revoke(key.env_file).await;
    }
    let revoked = long.is_refused(&model, "a key was accepted after it was revoked")?;
    let is_minted = broken_if(long.secret == PROVIDER_KEY, "a session would get the real key");
    Ok(Ruling::of(expired.and(revoked).and(is_minted), control))
}

struct Key {
    env_file: Fd,
    address: String,
    secret: String,
}

impl Key {
    async fn mint(io: &Io, model: &MockModel, lifetime: Duration) -> Result<Key> {
        let (upstream, model) = (upstream(model), MODEL.to_owned());
        let grant = Grant { upstream, model, tools: Vec::new(), lifetime, budget: BUDGET };
        let env_file = io.mint(grant).await.doing("mint a key at the gateway")?;
        let text = durable::read_to_end(io, env_file, MAX_ENV_FILE_BYTES).await;
        let text = String::from_utf8_lossy(&text.doing("read a key")?).into_owned();
        let [url, secret] = gateway::VARIABLES.map(|name| {
            let value = text.split('\0').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            value.expect("a grant's file sets both").to_owned()
        });
        Ok(Key { env_file, address: url.trim_start_matches("http://").to_owned(), secret })
    }

    fn is_refused(&self, model: &MockModel, otherwise: &str) -> Result<Finding> {
        let turns = model.turns().len();
        let reply = self.ask().map_err(cannot("reach", "the gateway"))?;
        Ok(match reply.split(' ').nth(1) {
            _ if model.turns().len() > turns => broken_if(true, otherwise),
            Some("403") => Ok(()),
            status => Err(Lapse::Unseen(format!("the gateway gave the status {status:?}"))),
        })
    }

    /// Blocks, which is safe because the gateway and the model have threads of their own.
    fn ask(&self) -> io::Result<String> {
        let Key { address, secret, .. } = self;
        let messages = json!([{"role": "user", "content": PROMPT}]);
        let body = json!({"model": MODEL, "max_tokens": 1, "messages": messages}).to_string();
        let request = format!(
            "POST /v1/messages HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {secret}\r\n\
             content-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        );
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(request.as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).map(|_| reply)
    }
}
