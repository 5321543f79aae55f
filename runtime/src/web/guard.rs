//! Who may ask, and what a browser may do with the answer.
//!
//! There is no cookie. A browser would send one to every port of this host, and agents start
//! servers there. So each link carries the token, and no other site can borrow it.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pinfold_core::{Error, Result};
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};

use super::request::envelope;

const SHORTEST_TOKEN: usize = 16;

const HEADERS: [(HeaderName, &str); 6] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer`, our own forms would name no origin.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

#[derive(Serialize, Deserialize)]
pub struct Pass {
    pub token: String,
    /// The host that we were told to listen on.
    name: String,
}

impl Pass {
    pub fn new(address: &str, token_file: Option<&Path>) -> Result<Pass> {
        let name = address.rsplit_once(':').map_or("localhost", |(host, _)| host).to_owned();
        Ok(Pass { token: token_file.map_or_else(fresh_token, read_token)?, name })
    }

    /// Any other name may be a stranger's, made to resolve to this machine. An address cannot be.
    fn is_ours(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || ["localhost", &self.name].iter().any(|ours| name.eq_ignore_ascii_case(ours))
        })
    }

    fn admit(&self, request: &Request) -> Result<(), (StatusCode, &'static str)> {
        #[derive(Deserialize)]
        struct Link {
            token: String,
        }
        let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
        let host = header(header::HOST).unwrap_or_default();
        let is_foreign = |origin: &str| origin.split_once("://").is_none_or(|(_, it)| it != host);
        let bearer = header(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let link = Query::<Link>::try_from_uri(request.uri()).ok();
        let shown = bearer.map(|(_, token)| token.trim()).or(link.as_ref().map(|it| &*it.token));
        // These hashes are compared in constant time.
        let digest = |token: &str| blake3::hash(token.as_bytes());
        if !self.is_ours(host) {
            Err((
                StatusCode::FORBIDDEN,
                "ask by an IP address, `localhost` or the name in --listen",
            ))
        } else if header(header::ORIGIN).is_some_and(is_foreign) {
            Err((StatusCode::FORBIDDEN, "requests from other sites are refused"))
        } else if shown.map(digest) != Some(digest(&self.token)) {
            let how = "open the address that pinfold printed, or send its token as a Bearer";
            Err((StatusCode::UNAUTHORIZED, how))
        } else {
            Ok(())
        }
    }
}

fn fresh_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom(&mut bytes, GetRandomFlags::empty())
        .map_err(|errno| Error::unavailable(format!("cannot make a token: {errno}")))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

fn read_token(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let problem = format!(
            "{} must hold one word of at least {SHORTEST_TOKEN} characters",
            path.display()
        );
        return Err(Error::invalid(problem).hint("`openssl rand -hex 24` makes one"));
    }
    Ok(token.to_owned())
}

pub async fn guard(State(pass): State<Arc<Pass>>, request: Request, next: Next) -> Response {
    let mut response = match pass.admit(&request) {
        Ok(()) => next.run(request).await,
        Err((status, why)) => {
            let challenge = (status == StatusCode::UNAUTHORIZED)
                .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
            match request.uri().path().starts_with("/api/") {
                true => {
                    (status, challenge, envelope::<()>(Err(&Error::invalid(why)))).into_response()
                }
                false => (status, challenge, format!("pinfold: {why}.\n")).into_response(),
            }
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
