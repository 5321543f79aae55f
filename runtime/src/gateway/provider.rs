//! Where requests go, and with which real key.

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Uri};
use pinfold_core::gateway::is_forwarded;

use crate::http::BoxError;
use crate::os::Token;

pub(super) const API_KEY: HeaderName = HeaderName::from_static("x-api-key");

pub struct Provider {
    url: String,
    pub(super) key: Token,
    is_bearer: bool,
}

impl Provider {
    /// `None` unless `url` is an http or https address with no login, query or fragment. The key
    /// is sent as `x-api-key`.
    pub fn new(url: &str, key: Token) -> Option<Provider> {
        let parsed: Uri = url.parse().ok()?;
        let is_plain = matches!(parsed.scheme_str()?, "http" | "https")
            && !parsed.authority()?.as_str().contains('@')
            && !url.contains(['?', '#']);
        let url = url.trim_end_matches('/').to_owned();
        is_plain.then_some(Provider { url, key, is_bearer: false })
    }

    /// One that takes its key as a bearer token.
    pub fn with_bearer(self) -> Provider {
        Provider { is_bearer: true, ..self }
    }

    /// What is sent in place of a request that has passed the screen.
    pub(super) fn request(
        &self,
        target: &str,
        head: &Parts,
        body: Bytes,
    ) -> Result<Request<Full<Bytes>>, BoxError> {
        let (name, prefix) =
            if self.is_bearer { (AUTHORIZATION, "Bearer ") } else { (API_KEY, "") };
        let mut key = HeaderValue::try_from(format!("{prefix}{}", self.key.0))?;
        key.set_sensitive(true);
        let request = Request::post(format!("{}{target}", self.url))
            .header(name, key)
            // The body is to be read as the screen read it, and the reply has to be metered.
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT_ENCODING, "identity");
        let forwarded = head.headers.iter().filter(|(name, _)| is_forwarded(name.as_str()));
        let request = forwarded.fold(request, |request, (name, text)| request.header(name, text));
        Ok(request.body(Full::new(body))?)
    }
}
