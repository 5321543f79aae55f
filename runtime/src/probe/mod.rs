//! Puts the installed Claude Code through the sandbox, against a scripted model on loopback.
//!
//! A proof is one check applied twice: to sessions in which the sandbox should hold, and to a
//! control in which a safeguard has been taken away. It passes only if the check tells them apart.

mod bench;
mod finding;
mod framing;
mod gates;
mod isolation;
mod lifetimes;
mod survey;
mod trial;

use std::path::Path;
use std::pin::Pin;
use std::{env, fs};

use pinfold_core::effect::{Errno, Io, Lock, Open, concurrently};
use pinfold_core::error::Context;
use pinfold_core::sandbox::evidence::{self, Evidence, Proof};
use pinfold_core::{Error, ErrorKind, Result, durable};

use crate::os::{Os, Token};
use crate::session;
use bench::{Bench, PROVIDER_KEY};
pub use finding::Ruling;

/// In the state directory, because the temporary one may not allow scripts to run.
const FOLDER: &str = "probe";
const PROOFS_AT_ONCE: usize = 4;

pub struct Probed {
    pub evidence: Evidence,
    /// In the order of the evidence's proofs.
    pub results: Vec<Tried>,
}

pub struct Tried {
    pub name: &'static str,
    pub claim: &'static str,
    pub ruling: Ruling,
}

type Trying<'a> = Pin<Box<dyn Future<Output = Result<Tried>> + 'a>>;

#[rustfmt::skip]
fn proofs<'a>(bench: &'a Bench<'_>) -> Vec<Trying<'a>> {
    macro_rules! proofs {
        ($($module:ident::$name:ident, $claim:literal;)*) => {
            vec![$(Box::pin(async {
                let ruling = match &bench.survey.obstacle {
                    Some(why) => Ruling::failed(format!("the CLI would not start: {why}")),
                    None => $module::$name(bench).await?,
                };
                Ok(Tried { name: stringify!($name), claim: $claim, ruling })
            }) as Trying<'a>),*]
        };
    }
    proofs! {
        framing::json_framing, "Every line is a frame, and a failed turn says so";
        framing::session_id_capture, "Even a failed turn names its session";
        framing::resume_loss, "A lost session fails, and asks no model";
        isolation::isolated_settings_home, "A planted hook or CLAUDE.md does nothing";
        isolation::environment_scrubbing, "Only listed variables reach the CLI";
        lifetimes::process_tree_teardown, "No process outlives its session";
        lifetimes::short_lived_key_expiry, "A key ends on time, or when it is revoked";
        isolation::no_ambient_tools_or_credentials, "A request carries no tool, and one key";
        gates::init_checked_before_prompt, "A CLI that shows a tool never gets the prompt";
        gates::gateway_refuses_tools, "A tool that the CLI hides stops at the gateway";
        gates::frames_checked_afterwards, "A tool that shows late voids the answer";
        gates::version_fence, "Another version never gets the prompt";
        isolation::file_mentions_inert, "`@/path` in a prompt reads nothing";
        isolation::worker_confinement, "A worker reaches nothing outside its copy";
    }
}

/// Replaces the evidence, whether or not it verifies the CLI. No other thread may have started.
#[expect(unsafe_code, reason = "the environment has no safe way to change")]
pub fn probe() -> Result<Probed> {
    // SAFETY: this process has one thread.
    unsafe { env::set_var(isolation::DECOY_VARIABLE, "made-up") };
    let key = Token::new(PROVIDER_KEY).expect("it is printable");
    Os::new().with_model_key(key).run(async |io| {
        let state = session::home()?.path;
        let dir = durable::ensure_dir(io, &state).await.doing(format_args!("create {state}"))?;
        let lock = io.with(dir, io.open(dir, format!("{FOLDER}.lock"), Open::Append)).await;
        let lock = lock.doing(format_args!("write in {state}"))?;
        io.with(lock, async {
            match io.lock(lock, Lock::Try).await {
                Err(Errno::WOULD_BLOCK) => {
                    Err(Error::new(ErrorKind::Conflict, "another probe is running")
                        .hint("wait for it to end"))
                }
                locked => locked.doing("lock the probe's folder"),
            }?;
            let folder = format!("{state}/{FOLDER}");
            clear(&folder)?;
            let probed = probe_in(io, &folder).await;
            let cleared = clear(&folder);
            probed.and_then(|probed| cleared.map(|()| probed))
        })
        .await
    })
}

async fn probe_in(io: &Io, folder: &str) -> Result<Probed> {
    let bench = Bench::new(io, folder).await?;
    let results = concurrently(PROOFS_AT_ONCE, proofs(&bench)).await;
    let results = results.into_iter().collect::<Result<Vec<_>>>()?;
    let proof = |it: &Tried| Proof { proof: it.name.to_owned(), verdict: it.ruling.verdict };
    let proofs = results.iter().map(proof).collect();
    let evidence = Evidence { proofs, ..bench.survey.evidence };
    evidence::write(io, &session::evidence_path()?, &evidence).await?;
    Ok(Probed { evidence, results })
}

fn clear(folder: &str) -> Result<()> {
    if !Path::new(folder).exists() {
        return Ok(());
    }
    fs::remove_dir_all(folder)
        .map_err(|error| Error::unavailable(format!("cannot remove {folder}: {error}")))
}
