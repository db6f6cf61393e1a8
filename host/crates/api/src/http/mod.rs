//! The data of a policy's call to a service, which passes from its grant to the client that makes it.

mod url;

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::url::{Url, UrlError, UrlPattern};

/// The largest body of a call or of its response.
pub const MAX_BODY_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    Get,
    Post,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HttpCall {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// PEM certificates to trust in place of the system's.
    pub ca_bundle: Option<String>,
    pub timeout: Duration,
    /// Whether it goes to a provider of external data, which may be shown a client certificate.
    pub is_for_a_provider: bool,
}

/// The path, the headers and the body may hold credentials.
impl fmt::Debug for HttpCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.method, self.url.origin())
    }
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    #[serde(skip)]
    pub body: Bytes,
}

/// Why a call got no response. Anyone who can send a request may read this in a denial, so it says
/// nothing of the network.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, thiserror::Error)]
pub enum NoResponse {
    #[error("the service does not answer, and Tollgate's log says why")]
    Unreachable,
    #[error("the service's answer is over {} MiB", MAX_BODY_BYTES >> 20)]
    TooLarge,
}

pub type Reply = Result<HttpResponse, NoResponse>;

/// A reply as the bytes that a capability's answer is: a line of JSON, and then the body.
pub fn encode(reply: &Reply) -> Bytes {
    let body = reply.as_ref().map_or(&[][..], |response| &response.body);
    [&crate::json::bytes(reply)[..], b"\n", body].concat().into()
}

/// The reverse of [`encode`].
pub fn decode(answer: &Bytes) -> Option<Reply> {
    let end = answer.iter().position(|byte| *byte == b'\n')?;
    let reply: Reply = serde_json::from_slice(&answer[..end]).ok()?;
    Some(reply.map(|head| HttpResponse { body: answer.slice(end + 1..), ..head }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_survives_its_encoding() {
        let headers = vec![("a".into(), "b\nc".into())];
        let body = Bytes::from_static(b"\n\xff\n");
        for reply in [Ok(HttpResponse { status: 404, headers, body }), Err(NoResponse::TooLarge)] {
            assert_eq!(decode(&encode(&reply)), Some(reply));
        }
    }
}
