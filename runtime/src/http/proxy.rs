//! Which proxy, if any, stands before a URL.

use std::env;

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use pinfold_core::{Error, Result};

use super::is_loopback;

#[derive(Debug)]
pub struct Proxies(Matcher);

impl Proxies {
    pub fn none() -> Proxies {
        Proxies(Matcher::builder().build_lossy())
    }

    pub fn from_env() -> Result<Proxies> {
        Proxies::from_variables(|name| env::var(name).ok())
    }

    /// The name in lower case comes first, as it does for git.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Proxies> {
        let read = |name: &str| {
            let set = |name: &str| variable(name).filter(|value| !value.is_empty());
            set(name).or_else(|| set(&name.to_uppercase())).unwrap_or_default()
        };
        let matcher = Matcher::builder()
            .all(read("all_proxy"))
            .http(read("http_proxy"))
            .https(read("https_proxy"))
            .no(read("no_proxy"));
        // The value is not repeated, since it may hold a password.
        matcher.build_strict().map(Proxies).map_err(|_| {
            Error::invalid("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a proxy's URL")
                .hint("write it as http://HOST:PORT, or unset it")
        })
    }

    /// A proxy's loopback is not ours, so ours is always reached directly.
    pub(super) fn before(&self, url: &Uri) -> Option<Intercept> {
        self.0.intercept(url).filter(|_| !is_loopback(url))
    }
}
