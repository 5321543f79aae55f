//! Everything that is done with the forge's token.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use pinfold_core::Result;
use pinfold_core::effect::{HttpRequest, HttpResponse};
use pinfold_core::forge::hosted::Remote;
use rustix::fs::{MemfdFlags, memfd_create};

use super::Token;
use crate::http::{Client, Connector, Dial, Proxies, Tcp, is_loopback};

/// Where the forges' own tools look for a token. Any of them may be as good as ours.
const USUAL_VARIABLES: [&str; 5] =
    ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITEA_TOKEN"];

/// A token, and the one forge that it is for.
pub struct Access<D = Tcp> {
    remote: Remote,
    token: Token,
    client: Client<D>,
}

impl Access {
    /// Through the proxies that the environment names.
    pub fn new(remote: &Remote, token: Token) -> Result<Access> {
        Ok(Access::over(Connector::new(Tcp, Proxies::from_env()?), remote, token))
    }
}

impl<D: Dial> Access<D> {
    pub fn over(connector: Connector<D>, remote: &Remote, token: Token) -> Self {
        Access { remote: remote.clone(), token, client: Client::new(connector) }
    }

    /// Does what `Effect::Http` says.
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, String> {
        // With the slash, a prefix fixes the scheme, the host and the port.
        let is_below = |root: &String| request.url.starts_with(&format!("{root}/"));
        if ![self.remote.url.clone(), self.remote.api_url()].iter().any(is_below) {
            return Err(format!("the token is only for {}", self.remote.url));
        }
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", self.token.0))
            .expect("a token is printable ASCII");
        bearer.set_sensitive(true);
        // A server may quote the token that it refuses, and a person may paste it into an issue.
        let mut response = self.client.exchange(request, bearer).await?;
        response.headers.iter_mut().for_each(|(_, value)| *value = self.token.masked(value));
        response.body = self.token.masked(&String::from_utf8_lossy(&response.body)).into_bytes();
        Ok(response)
    }

    /// Whether a variable of ours must be kept from every child.
    pub(super) fn withholds(&self, name: &OsStr, value: &OsStr) -> bool {
        USUAL_VARIABLES.iter().any(|usual| name == *usual)
            || self.token.is_in(&value.to_string_lossy())
    }

    /// Does what `Effect::OpenGitCredential` says.
    pub(super) fn git_credential(&self) -> io::Result<OwnedFd> {
        let url = self.remote.git_url();
        let login = BASE64_STANDARD.encode(format!("x-access-token:{}", self.token.0));
        let header = format!("Authorization: Basic {login}");
        // No other setting is more specific than the whole URL. An empty value clears a list.
        let mut settings = vec![
            (format!("http.{url}.extraHeader"), ""),
            (format!("http.{url}.extraHeader"), &header),
            (format!("http.{url}.followRedirects"), "false"),
            ("credential.helper".to_owned(), ""),
        ];
        if url.parse().is_ok_and(|url| is_loopback(&url)) {
            settings.push((format!("http.{url}.proxy"), ""));
        }
        let entries = settings.iter().enumerate().map(|(index, (key, value))| {
            format!("GIT_CONFIG_KEY_{index}={key}\0GIT_CONFIG_VALUE_{index}={value}\0")
        });
        let text = format!("GIT_CONFIG_COUNT={}\0{}", settings.len(), String::from_iter(entries));
        let file = File::from(memfd_create(c"git-credential", MemfdFlags::CLOEXEC)?);
        file.write_all_at(text.as_bytes(), 0)?;
        Ok(file.into())
    }
}
