//! The `urls` capability calls services at the granted URLs, in plain HTTP calls or as Gatekeeper's
//! providers of external data.
//!
//! Unlike the other capabilities, it tells the guest when a service does not answer, since Kyverno's
//! and Gatekeeper's policies choose for themselves what that means.

mod external_data;
mod fixtures;
mod interface;

use std::time::Duration;

use bytes::Bytes;
pub use external_data::{KeysQuestion, ProviderCache};
pub(super) use fixtures::{items_from, reply_from};
pub(super) use interface::{external_data, http};
use tollgate_api::http::{HttpCall, MAX_BODY_BYTES, Method, Reply, Url, decode};
use tollgate_api::review::Fault;

use super::{Granted, Question, Terms};

const NAME: &str = "urls";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server waits 30 s at most.
const MAX_TIMEOUT: Duration = Duration::from_secs(25);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Room for all of a system's roots.
const MAX_CA_BYTES: usize = 512 << 10;
/// These say where a request goes or where it ends, so they could lead out of a grant.
const RESERVED_HEADERS: [&str; 12] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-host",
    "x-original-url",
    "x-rewrite-url",
];

pub(super) fn terms() -> Terms {
    // The call has a limit of its own, which the guest hears of. This one must not come first.
    let timeout = MAX_TIMEOUT + Duration::from_secs(5);
    Terms { is_for_the_api_server: false, timeout, ..Terms::of(NAME).never_kept() }
}

/// Where a guest wants to call, as it wrote that.
pub(crate) struct Destination {
    pub url: String,
    pub ca_bundle: Option<String>,
    pub timeout_ms: Option<u32>,
}

impl Granted<'_> {
    async fn send(
        self,
        destination: Destination,
        method: Method,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    ) -> Result<Reply, Fault> {
        check_headers(&headers)?;
        if body.len() > MAX_BODY_BYTES {
            return Err(Fault::Output("the body of a call is over 4 MiB".into()));
        }
        let call = HttpCall { method, headers, body: body.into(), ..self.call_to(destination)? };
        let origin = call.url.origin().to_owned();
        let answer = self.ask_service(&origin, Question::Http(call)).await?;
        decode(&answer).ok_or_else(|| Fault::Unavailable(format!("{origin} gave no reply")))
    }

    pub async fn ask_provider(
        self,
        destination: Destination,
        keys: Vec<String>,
        is_cached: bool,
    ) -> Result<Bytes, Fault> {
        let call = self.call_to(destination)?;
        let origin = call.url.origin().to_owned();
        let question = KeysQuestion::new(call, keys, is_cached)?;
        self.ask_service(&origin, Question::Keys(question)).await
    }

    /// A bare GET. Every call starts here, so even a cached answer needs the grant.
    fn call_to(self, destination: Destination) -> Result<HttpCall, Fault> {
        let Destination { url, ca_bundle, timeout_ms } = destination;
        let malformed = |error| Fault::Error(format!("a URL cannot be called: {error}"));
        let url: Url = url.parse().map_err(malformed)?;
        if !self.capabilities.may_call(&url) {
            return Err(Fault::Error(format!(
                "a URL at {} is not granted; add it to spec.capabilities.urls",
                url.origin()
            )));
        } else if ca_bundle.as_ref().is_some_and(|pem| pem.len() > MAX_CA_BYTES) {
            return Err(Fault::Output("a CA bundle is over 512 KiB".into()));
        }
        let timeout = timeout_ms.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.into()));
        Ok(HttpCall {
            method: Method::Get,
            url,
            headers: Vec::new(),
            body: Bytes::new(),
            ca_bundle,
            timeout: timeout.min(MAX_TIMEOUT),
            is_for_a_provider: false,
        })
    }

    async fn ask_service(self, origin: &str, question: Question) -> Result<Bytes, Fault> {
        let answer = self.ask(&question, false).await;
        answer
            .and_then(|answer| answer.ok_or_else(|| "there is no answer".into()))
            .map_err(|why| Fault::Unavailable(format!("cannot call {origin}: {why}")))
    }
}

/// No error quotes a value, which may be a credential.
fn check_headers(headers: &[(String, String)]) -> Result<(), Fault> {
    let size: usize = headers.iter().map(|(name, value)| name.len() + value.len() + 32).sum();
    if size > MAX_HEADER_BYTES {
        return Err(Fault::Output("the headers of a call are over 64 KiB".into()));
    }
    for (name, value) in headers {
        let is_in_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        if name.is_empty() || !name.chars().all(is_in_token) {
            return Err(Fault::Output("a header's name is malformed".into()));
        }
        let name = name.to_ascii_lowercase();
        if RESERVED_HEADERS.contains(&name.as_str()) || name.starts_with("proxy-") {
            return Err(Fault::Output(format!("a call cannot set the header {name}")));
        } else if value.contains(|c: char| c.is_control() && c != '\t') {
            return Err(Fault::Output(format!("the header {name} holds a control character")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_cannot_steer_or_split_a_request() {
        for (name, value, is_allowed) in [
            ("Authorization", "Bearer hunter2", true),
            ("HOST", "hunter2", false),
            ("Transfer-Encoding", "hunter2", false),
            ("Proxy-Authorization", "hunter2", false),
            ("a: hunter2", "b", false),
            ("a", "hunter2\r\nHost: b", false),
        ] {
            let checked = check_headers(&[(name.into(), value.into())]);
            assert_eq!(checked.is_ok(), is_allowed, "{name}");
            assert!(!format!("{checked:?}").contains("hunter2"));
        }
    }
}
