//! Calls the URL in the object's field `url`, and denies with what came of it.

use std::time::Duration;

use tollgate_sdk::http::{self, Call};
use tollgate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Object {
    url: String,
    #[serde(default)]
    headers: Vec<(String, String)>,
    timeout_ms: Option<u64>,
}

#[policy(validate)]
fn calling(request: &Request) -> Result<Verdict> {
    let Some(Object { url, headers, timeout_ms }) = request.object()? else { return Ok(allow()) };
    let call = Call { headers, timeout: timeout_ms.map(Duration::from_millis), ..Call::get(url) };
    Ok(match http::send(&call) {
        Ok(response) => {
            deny!("got {} {}", response.status, String::from_utf8_lossy(&response.body))
        }
        Err(why) => deny!("got nothing: {why}"),
    })
}
