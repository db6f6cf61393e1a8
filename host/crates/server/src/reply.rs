//! These functions build the server's HTTP responses.

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::Full;

pub type Reply = Response<Full<Bytes>>;

pub fn with_type(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    with_header(reply, CONTENT_TYPE, content_type)
}

pub fn with_header(mut reply: Reply, name: HeaderName, value: &'static str) -> Reply {
    reply.headers_mut().insert(name, HeaderValue::from_static(value));
    reply
}

pub fn json(status: StatusCode, body: impl Into<Bytes>) -> Reply {
    with_type(status, "application/json", body)
}

pub fn text(status: StatusCode, line: impl std::fmt::Display) -> Reply {
    let reply = with_type(status, "text/plain; charset=utf-8", format!("{line}\n"));
    with_header(reply, X_CONTENT_TYPE_OPTIONS, "nosniff")
}

pub fn wrong_method(allowed: &'static str) -> Reply {
    with_header(text(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}")), ALLOW, allowed)
}

/// A 429 with `Retry-After`, without which the API server would not retry.
pub fn overloaded() -> Reply {
    with_header(text(StatusCode::TOO_MANY_REQUESTS, "Tollgate is overloaded"), RETRY_AFTER, "1")
}
