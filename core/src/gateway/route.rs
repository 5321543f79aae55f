//! The paths that are served, and the headers that cross the gateway.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Messages,
    /// The provider charges nothing for it.
    CountTokens,
}

impl Endpoint {
    /// `target` is a path with its query. It is matched as written, so it needs no normalizing.
    pub fn of(method: &str, target: &str) -> Option<Endpoint> {
        match (method, target.strip_suffix("?beta=true").unwrap_or(target)) {
            ("POST", "/v1/messages") => Some(Endpoint::Messages),
            ("POST", "/v1/messages/count_tokens") => Some(Endpoint::CountTokens),
            _ => None,
        }
    }
}

/// Whether a request's header, named in lower case, goes on to the provider.
pub fn is_forwarded(header: &str) -> bool {
    matches!(header, "accept" | "anthropic-beta" | "anthropic-version" | "user-agent" | "x-app")
}

/// Whether a reply's header goes back to the CLI. `location` does not, so no redirect is followed.
pub fn is_returned(header: &str) -> bool {
    matches!(
        header,
        "content-type" | "request-id" | "retry-after" | "retry-after-ms" | "x-should-retry"
    )
}
