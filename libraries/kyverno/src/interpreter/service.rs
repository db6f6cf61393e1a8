//! An `apiCall` to a service other than the API server.

use tollgate_cel::Value;
use tollgate_sdk::http::{self, Call};

use super::cluster::Cluster;
use super::error::{Result, invalid};
use super::json::{self, Json};

/// `service` has a `url`, a map of `headers` and a `caBundle`. With a body, the call is a POST.
///
/// No error quotes the URL, a header or the answer, since any of them may hold a secret.
pub fn call<'a>(cluster: Cluster<'a>, service: Value, body: Option<Value>) -> Result<Value<'a>> {
    let url = service.at("url").text();
    let call = request(url, service.at("headers"), service.at("caBundle").text(), body)?;
    let response = cluster.host.send(&call).map_err(invalid)?;
    if !(200..300).contains(&response.status) {
        return Err(invalid(format!("the service answered {}", response.status)));
    }
    let answer = json::read_copy(&response.body, cluster.arena);
    answer.map_err(|_| invalid("the service's answer is not JSON"))
}

/// With a body, it is a POST.
pub fn request(url: &str, headers: Value, ca_bundle: &str, body: Option<Value>) -> Result<Call> {
    let mut call = Call::get(url);
    for (name, value) in headers.members() {
        call.headers.push((name.into(), json::printed(value)?.into()));
    }
    call.ca_bundle = Some(ca_bundle.to_owned()).filter(|pem| !pem.is_empty());
    if let Some(body) = body {
        call.method = http::Method::Post;
        call.body = json::marshaled(body)?.into();
    }
    Ok(call)
}
