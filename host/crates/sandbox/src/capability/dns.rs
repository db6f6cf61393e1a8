//! The `dns` capability looks up a host's addresses. Only Kubewarden's modules have that call, so it
//! has no WIT interface.

use bytes::Bytes;
use serde_json::Value;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::review::Fault;

use super::{Answer, Granted, Question, Terms};

pub(super) const TERMS: Terms = Terms { is_for_the_api_server: false, ..Terms::of("dns") };
const MAX_HOST_BYTES: usize = 253;

impl Granted<'_> {
    /// A JSON list, or None if the host has no address.
    pub async fn addresses(self, host: String) -> Result<Option<Bytes>, Fault> {
        if !self.capabilities.dns {
            let fix = "set spec.capabilities.dns to true";
            return Err(Fault::Error(format!("looking up hosts is not granted; {fix}")));
        }
        if host.len() > MAX_HOST_BYTES {
            return Ok(None);
        }
        self.ask(&Question::Addresses(host), false).await.map_err(Fault::Unavailable)
    }
}

/// The last `HostFixture` for the host answers, so that a case's context wins over its test's.
pub(super) fn answer_from(documents: &[Document], host: &str) -> Answer {
    let fixtures = documents.iter().rev().filter(|it| it.kind == "HostFixture");
    let mut fixtures = fixtures.filter_map(|it| json::tree::<Value>(&it.json).ok());
    let Some(fixture) = fixtures.find(|it| it["host"] == host) else {
        return Err(format!(
            "in the test's context, give a HostFixture with `host: {host}` and its `addresses`"
        ));
    };
    let addresses = &fixture["addresses"];
    Ok(addresses.get(0).map(|_| json::bytes(addresses).into()))
}
