//! Keys for the gateway, which starts with the first of them and stops with this process's `Os`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{env, io};

use pinfold_core::effect::Fd;
use pinfold_core::gateway::{Grant, Metered, Upstream, VARIABLES};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior};
use tokio::task::AbortHandle;

use super::{Os, Token, bad_fd};
use crate::gateway::{Gateway, KeyHash, Provider};
use crate::http::{self, Connector, Proxies, Tcp};

const ANTHROPIC: &str = "https://api.anthropic.com";
const URL_VARIABLE: &str = "ANTHROPIC_BASE_URL";
const KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];

#[derive(Default)]
pub struct Mint {
    /// Stands in for the environment's.
    given_key: Option<Token>,
    running: Option<Running>,
    /// By its `env_file`, each key and the real one behind it.
    minted: BTreeMap<Fd, (KeyHash, Token)>,
}

struct Running {
    gateway: Arc<Gateway>,
    address: SocketAddr,
    server: AbortHandle,
}

impl Os {
    /// One whose gateway sends `key` upstream, as `x-api-key`, and takes none from the environment.
    pub fn with_model_key(mut self, key: Token) -> Os {
        self.mint.given_key = Some(key);
        self
    }

    pub(super) fn mint(&mut self, grant: Grant) -> io::Result<Fd> {
        let (provider, real_key) = self.mint.provider(&grant.upstream)?;
        let running = match &self.mint.running {
            Some(running) => running,
            None => self.mint.running.insert(Running::start()?),
        };
        let file = File::from(memfd_create(c"gateway-key", MemfdFlags::CLOEXEC)?);
        let (key, hash) = running.gateway.mint(grant, provider)?;
        let [url_variable, key_variable] = VARIABLES;
        let text = format!("{url_variable}=http://{}\0{key_variable}={key}\0", running.address);
        file.write_all_at(text.as_bytes(), 0)
            .inspect_err(|_| drop(running.gateway.revoke(hash)))?;
        let fd = self.keep(file.into());
        self.mint.minted.insert(fd, (hash, real_key));
        Ok(fd)
    }

    pub(super) fn revoke(&mut self, key: Fd) -> io::Result<Metered> {
        let metered = self.mint.end(key).ok_or_else(bad_fd)?;
        self.take(key).map(|_| metered)
    }
}

impl Mint {
    /// `None` unless `fd` is a key's.
    pub fn end(&mut self, fd: Fd) -> Option<Metered> {
        let (hash, _) = self.minted.remove(&fd)?;
        self.running.as_ref()?.gateway.revoke(hash)
    }

    /// Whether a variable of ours must be kept from a child that is given `env_file`.
    pub fn withholds(&self, env_file: Option<Fd>, name: &OsStr, value: &OsStr) -> bool {
        env_file.and_then(|fd| self.minted.get(&fd)).is_some_and(|(_, real_key)| {
            KEY_VARIABLES.iter().any(|usual| name == *usual)
                || real_key.is_in(&value.to_string_lossy())
        })
    }

    fn provider(&self, upstream: &Upstream) -> io::Result<(Provider, Token)> {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.trim().is_empty());
        let (key, is_bearer) = match &self.given_key {
            Some(key) => (key.clone(), false),
            None => {
                let named = upstream.key_variable.as_deref().map(|name| vec![name]);
                let mut names = named.unwrap_or(KEY_VARIABLES.into()).into_iter();
                let found = names.find_map(|name| Some((name, variable(name)?)));
                let (name, text) = found.ok_or(Errno::NOKEY)?;
                // Or a child could read the key from this process's memory or environment.
                process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
                (Token::new(&text).map_err(|_| Errno::NOKEY)?, name.ends_with("_TOKEN"))
            }
        };
        let url = upstream.url.clone().or_else(|| variable(URL_VARIABLE));
        let provider = Provider::new(url.as_deref().unwrap_or(ANTHROPIC).trim(), key.clone());
        let provider = provider.ok_or(Errno::INVAL)?;
        Ok((if is_bearer { provider.with_bearer() } else { provider }, key))
    }
}

impl Running {
    fn start() -> io::Result<Running> {
        let proxies = Proxies::from_env().map_err(|_| Errno::INVAL)?;
        let gateway = Gateway::new(Connector::new(Tcp, proxies));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, runtime) = (listener.local_addr()?, http::background()?);
        let _entered = runtime.enter();
        let serving = Arc::clone(&gateway).serve(tokio::net::TcpListener::from_std(listener)?);
        Ok(Running { gateway, address, server: runtime.spawn(serving).abort_handle() })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.server.abort();
    }
}
