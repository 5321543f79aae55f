//! A provider's reply on its way back: bounded, masked and metered, a chunk at a time.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body_util::Limited;
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use pinfold_core::gateway::is_returned;

use super::keys::Tab;
use super::mask::Mask;
use crate::http::BoxError;
use crate::os::Token;

pub const SHOULD_RETRY: &str = "x-should-retry";
const MAX_REPLY_BYTES: usize = 64 << 20;
const REVOKED: &str = "the key was revoked";

pub struct Relay {
    /// `None` once it has ended.
    upstream: Option<Limited<Incoming>>,
    mask: Mask,
    tab: Tab,
}

pub fn relay(
    reply: Response<Incoming>,
    real_key: &Token,
    tab: Tab,
) -> Result<Response<Relay>, BoxError> {
    let (head, body) = reply.into_parts();
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    tab.meter(|meter| meter.handle_head(head.status.as_u16(), content_type.unwrap_or_default()))
        .map_err(|_| REVOKED)?;
    if head.headers.get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        return Err("the reply is compressed, so it cannot be metered".into());
    }
    let upstream = Some(Limited::new(body, MAX_REPLY_BYTES));
    let mut response = Response::new(Relay { upstream, mask: Mask::new(real_key.clone()), tab });
    *response.status_mut() = head.status;
    for (name, value) in head.headers.iter().filter(|(name, _)| is_returned(name.as_str())) {
        if value.to_str().is_ok_and(|text| !real_key.is_in(text)) {
            response.headers_mut().append(name, value.clone());
        }
    }
    // The CLI would retry for minutes, and the real key would be the same each time.
    if head.status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    Ok(response)
}

impl Body for Relay {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Relay { upstream, mask, tab } = self.get_mut();
        let Some(body) = upstream else { return Poll::Ready(None) };
        let safe = match ready!(Pin::new(body).poll_frame(cx)).transpose()? {
            // Trailers are dropped.
            Some(frame) => mask.feed(&frame.into_data().unwrap_or_default()),
            None => {
                *upstream = None;
                mask.finish()
            }
        };
        tab.meter(|meter| meter.handle_body(&safe)).map_err(|_| REVOKED)?;
        Poll::Ready(Some(Ok(Frame::data(safe.into()))))
    }
}
