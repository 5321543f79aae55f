//! The status page, its JSON API and its metrics. They read what the CLI reads, with the same code.

mod guard;
mod html;
mod metrics;
mod pages;
mod request;
mod routes;
mod scheduling;

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::thread;

use clap::Args;
use pinfold_core::{Error, Result};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use self::guard::Pass;
use crate::cli::report::say;
use crate::text::inert;

/// Requests that are read from disk at once. The rest wait.
const READERS: usize = 4;

#[derive(Args)]
pub struct Serve {
    /// HOST:PORT, or a port of 127.0.0.1. Port 0 is any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7463")]
    listen: String,
    /// Take the access token from this file, instead of making a new one
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// See [`Beside`].
    #[arg(long, hide = true)]
    beside_driver: bool,
}

pub fn serve(args: &Serve) -> Result<Infallible> {
    hide()?;
    let (listener, pass) = match args.beside_driver {
        true => inherit().map_err(|error| failed(&error))?,
        false => listen(&args.listen, args.token_file.as_deref())?,
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let serving = async {
        listener.set_nonblocking(true)?;
        axum::serve(tokio::net::TcpListener::from_std(listener)?, routes::app(pass)).await
    };
    let runtime = runtime.max_blocking_threads(READERS).enable_all().build();
    runtime.and_then(|runtime| runtime.block_on(serving)).map_err(|error| failed(&error))?;
    unreachable!("the server stops only with its process")
}

fn failed(error: &io::Error) -> Error {
    Error::unavailable(format!("cannot serve the page: {error}"))
}

/// Agents run as this user too, and with the token they could correct their own issues.
fn hide() -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(|errno| failed(&errno.into()))
}

fn listen(address: &str, token_file: Option<&Path>) -> Result<(TcpListener, Pass)> {
    let pass = Pass::new(address, token_file)?;
    let bound = match address.parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(address),
    };
    let (listener, mut at) =
        bound.and_then(|it| it.local_addr().map(|at| (it, at))).map_err(|error| {
            let problem = format!("cannot listen on {address}: {error}");
            let is_typo = error.kind() == io::ErrorKind::InvalidInput;
            if is_typo { Error::invalid(problem) } else { Error::unavailable(problem) }
                .hint("give --listen HOST:PORT, such as 127.0.0.1:0 for any free port")
        })?;
    if !at.ip().is_loopback() {
        say(&format!("Other machines can reach {}, and it is not encrypted.", inert(address)));
    }
    if at.ip().is_unspecified() {
        at.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    // A lasting token does not belong in a service's log.
    let token = if token_file.is_some() { "TOKEN" } else { &pass.token };
    say(&format!("The status page: http://{at}/?token={token}"));
    Ok((listener, pass))
}

/// The page of a driver, in a process of its own, so that no client can take the driver's time,
/// memory or descriptors. That process gets the socket as its standard output and the [`Pass`] on
/// its standard input, whose end tells it that the driver is gone.
pub struct Beside(Child);

impl Beside {
    pub fn start(address: &str, token_file: Option<&Path>) -> Result<Beside> {
        hide()?;
        let (listener, pass) = listen(address, token_file)?;
        let mut command = Command::new("/proc/self/exe");
        // In a group of its own, it shows the driver's last jobs finish after a Ctrl-C.
        command.arg0("pinfold").args(["serve", "--beside-driver"]).process_group(0);
        let started = command.stdin(Stdio::piped()).stdout(OwnedFd::from(listener)).spawn();
        let page = Beside(started.map_err(|error| failed(&error))?);
        let mut lifeline = page.0.stdin.as_ref().expect("it was piped");
        lifeline
            .write_all(&pinfold_core::durable::encode_line(&pass))
            .map_err(|error| failed(&error))?;
        Ok(page)
    }
}

impl Drop for Beside {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.0.wait();
    }
}

fn inherit() -> io::Result<(TcpListener, Pass)> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let pass = serde_json::from_str(&line)?;
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0)
    })?;
    Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), pass))
}
