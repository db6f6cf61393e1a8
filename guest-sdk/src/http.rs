//! Calling a service.
//!
//! The Policy needs `capabilities: {urls: [URL]}`, and any other URL ends the evaluation as a fault.
//! Dry runs and audits call too, so a call must change nothing. A native test has no network, so
//! cover it with an `HttpFixture` in a PolicyTest.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::{Result, json};

/// The methods that a policy may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in HTTP")]
pub enum Method {
    #[default]
    Get,
    Post,
}

/// A request to a service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    /// GET by default.
    pub method: Method,
    /// With no userinfo, dot segment or fragment.
    pub url: String,
    /// Tollgate adds no credentials and no Content-Type.
    pub headers: Vec<(String, String)>,
    /// Up to 4 MiB.
    pub body: Vec<u8>,
    /// PEM certificates to trust in place of the system's.
    pub ca_bundle: Option<String>,
    /// 10 s by default, and at most 25 s.
    pub timeout: Option<Duration>,
}

/// What a service answered, with any status. A redirect is not followed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// Up to 4 MiB.
    pub body: Vec<u8>,
}

impl Call {
    /// A GET with no headers.
    pub fn get(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// A POST with no headers.
    pub fn post(url: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
        Self { method: Method::Post, body: body.into(), ..Self::get(url) }
    }
}

impl Response {
    /// Reads the body. A status outside 200 to 299 is an error.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !(200..300).contains(&self.status) {
            return Err(format!("the service answered {}", self.status).into());
        }
        json::read_tracked(&self.body)
    }
}

/// Fails if no response comes. The error is safe to put in a denial, and Tollgate's log has the cause.
#[cfg(target_arch = "wasm32")]
pub fn send(call: &Call) -> Result<Response> {
    use self::bindings::tollgate::policy::http;

    let http::Response { status, headers, body } = http::send(&http::Call {
        method: match call.method {
            Method::Get => http::Method::Get,
            Method::Post => http::Method::Post,
        },
        url: call.url.clone(),
        headers: call.headers.clone(),
        body: call.body.clone(),
        ca_bundle: call.ca_bundle.clone(),
        timeout_ms: call.timeout.map(|it| it.as_millis().try_into().unwrap_or(u32::MAX)),
    })?;
    Ok(Response { status, headers, body })
}

/// Always fails, since a native test has no network.
#[cfg(not(target_arch = "wasm32"))]
pub fn send(_: &Call) -> Result<Response> {
    Err("a native test has no network; give an HttpFixture in a PolicyTest".into())
}

#[cfg(target_arch = "wasm32")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-http; world calling { import tollgate:policy/http@1.0.0; }",
        world: "tollgate:sdk-http/calling",
        generate_all,
    });
}
