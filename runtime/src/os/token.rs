//! A secret, and how the forge's is come by. No message here repeats what was read.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use pinfold_core::driver::config::TokenSource;
use pinfold_core::{Error, Result};
use rustix::process::{self, DumpableBehavior, Pid, PidfdFlags, Signal};

use super::clock;

const MAX_BYTES: usize = 8192;
const DISTINCTIVE_BYTES: usize = 16;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// Printable ASCII with no space. It cannot be formatted.
#[derive(Clone)]
pub struct Token(pub(crate) String);

impl Token {
    pub(crate) const MASK: &str = "***";

    /// White space around it is dropped.
    pub fn new(text: &str) -> Result<Token, &'static str> {
        match text.trim() {
            "" => Err("is empty"),
            text if text.len() > MAX_BYTES => Err("is too long to be a token"),
            text if text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Token(text.to_owned())),
            _ => Err("is more than a token: it has a space, a second line or a stray character"),
        }
    }

    /// Whether no other text could hold it by chance. Real tokens are that long.
    pub(crate) fn is_distinctive(&self) -> bool {
        self.0.len() >= DISTINCTIVE_BYTES
    }

    /// Whether a variable with this value would give it away.
    pub(crate) fn is_in(&self, value: &str) -> bool {
        value.trim() == self.0 || self.is_distinctive() && value.contains(&self.0)
    }

    pub(crate) fn masked(&self, text: &str) -> String {
        if self.is_distinctive() { text.replace(&self.0, Token::MASK) } else { text.to_owned() }
    }

    /// From here on this process leaves no core file, and others of its user cannot read its
    /// memory, its environment or its descriptors. A command is run in `cwd`.
    pub fn obtain(source: &TokenSource, cwd: &str) -> Result<Token> {
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .map_err(|errno| Error::unavailable(format!("cannot hide the token: {errno}")))?;
        let otherwise = "or set `token_env` or `token_command` under [forge]";
        let (what, text, hint) = match source {
            TokenSource::Variable(name) => (
                format!("the variable {name}"),
                std::env::var_os(name)
                    .map(|value| value.to_string_lossy().into_owned())
                    .ok_or("is not set".to_owned()),
                format!("put the token in it, {otherwise}"),
            ),
            TokenSource::Command(words) => (
                "the output of `token_command`".to_owned(),
                output_of(words, cwd),
                "run the command yourself to see why; it gets no shell and no input".to_owned(),
            ),
            TokenSource::Gh { host } => (
                "the output of `gh auth token`".to_owned(),
                output_of(&["gh", "auth", "token", "--hostname", host].map(str::to_owned), cwd),
                format!("run `gh auth login --hostname {host}`, {otherwise}"),
            ),
        };
        text.and_then(|text| Ok(Token::new(&text)?))
            .map_err(|why| Error::unavailable(format!("no token: {what} {why}")).hint(hint))
    }
}

/// What it says on its standard error is dropped, since that may hold the token too.
fn output_of(words: &[String], cwd: &str) -> Result<String, String> {
    let failed = |error: io::Error| format!("is missing, as the command could not be run: {error}");
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(cwd).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(failed)?;
    let output = read_until_exit(&mut child);
    if !matches!(output, Ok(Some(_))) {
        // Our unreaped child leads this group, so the number is still its own.
        let _ = process::kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.kill();
    }
    match (child.wait().map_err(failed)?, output.map_err(failed)?) {
        (_, None) => Err(format!("ran past {COMMAND_TIMEOUT:?} or {MAX_BYTES} bytes")),
        (status, Some(output)) if status.success() => Ok(String::from_utf8_lossy(&output).into()),
        (status, _) => Err(format!("is missing, as the command ended with {status}")),
    }
}

/// `None` past either bound. An agent that it leaves running may keep the pipe open.
fn read_until_exit(child: &mut Child) -> io::Result<Option<Vec<u8>>> {
    let exited = process::pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
    let mut pipe = child.stdout.take().expect("it was given a pipe");
    let deadline = Some(clock::now().instant + COMMAND_TIMEOUT);
    let (mut output, mut chunk) = (Vec::new(), [0; 1024]);
    while output.len() <= MAX_BYTES {
        clock::wait(&[pipe.as_fd(), exited.as_fd()], deadline)?;
        let has_data = !clock::wait(&[pipe.as_fd()], Some(clock::now().instant))?.is_empty();
        match if has_data { pipe.read(&mut chunk)? } else { 0 } {
            0 => return Ok(clock::wait(&[exited.as_fd()], deadline)?.first().map(|_| output)),
            count => output.extend(&chunk[..count]),
        }
    }
    Ok(None)
}
