//! Offline, `HttpFixture` and `ProviderFixture` documents say what services answer.
//!
//! The last fixture that fits answers, so that a case's context wins over its test's.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_api::document::Document;
use tollgate_api::http::{HttpCall, HttpResponse, Method, NoResponse, Url, UrlPattern, encode};
use tollgate_api::json;

use super::external_data::{KeysQuestion, Response};
use crate::capability::Answer;
use crate::capability::authorizer::includes;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HttpFixture {
    url: String,
    method: Option<Method>,
    /// Any part of the call's body, which is then JSON.
    request: Option<Value>,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// A string is sent as it is, and anything else as JSON.
    body: Option<Value>,
    #[serde(default)]
    unreachable: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ProviderFixture {
    url: String,
    #[serde(default)]
    values: BTreeMap<String, Value>,
    #[serde(default)]
    errors: BTreeMap<String, String>,
    system_error: Option<String>,
    idempotent: Option<bool>,
}

/// Gives `Ok(None)` if no fixture fits.
pub(in crate::capability) fn reply_from(documents: &[Document], call: &HttpCall) -> Answer {
    let sent: Value = json::tree(&call.body).unwrap_or_default();
    for fixture in specs::<HttpFixture>(documents, "HttpFixture") {
        let fixture = fixture?;
        if !covers(&fixture.url, &call.url)?
            || fixture.method.is_some_and(|method| method != call.method)
            || fixture.request.is_some_and(|part| !includes(&sent, &part))
        {
            continue;
        }
        let body = match fixture.body {
            None => Vec::new(),
            Some(Value::String(text)) => text.into(),
            Some(other) => json::bytes(&other),
        };
        let headers = fixture.headers.into_iter().map(|(name, it)| (name.to_lowercase(), it));
        let status = fixture.status.unwrap_or(200);
        let response = HttpResponse { status, headers: headers.collect(), body: body.into() };
        let reply = if fixture.unreachable { Err(NoResponse::Unreachable) } else { Ok(response) };
        return Ok(Some(encode(&reply)));
    }
    Ok(None)
}

/// Gives `Ok(None)` if no fixture is for the provider. A key that none of its fixtures has is an
/// error, since most templates would take a missing item for a good one.
pub(in crate::capability) fn items_from(documents: &[Document], question: &KeysQuestion) -> Answer {
    let mut fixtures = Vec::new();
    for fixture in specs::<ProviderFixture>(documents, "ProviderFixture") {
        let fixture = fixture?;
        if covers(&fixture.url, &question.call.url)? {
            fixtures.push(fixture);
        }
    }
    let Some(last) = fixtures.first() else { return Ok(None) };
    if let Some(error) = &last.system_error {
        return Ok(Some(json::bytes(&Response::failure(error.clone())).into()));
    }
    let item = |key: &String| {
        let found = fixtures.iter().find_map(|it| {
            let error = it.errors.get(key).map(|error| json!({"key": key, "error": error}));
            error.or_else(|| Some(json!({"key": key, "value": it.values.get(key)?})))
        });
        found.ok_or_else(|| format!("its ProviderFixture has no value or error for {key:?}"))
    };
    let items = question.keys.iter().map(item).collect::<Result<Vec<_>, _>>()?;
    let idempotent = last.idempotent.unwrap_or(true);
    let response = json!({"statusCode": 200, "idempotent": idempotent, "items": items});
    Ok(Some(json::bytes(&response).into()))
}

/// The last first.
fn specs<T: DeserializeOwned>(
    documents: &[Document],
    kind: &'static str,
) -> impl Iterator<Item = Result<T, String>> {
    documents.iter().rev().filter(move |it| it.kind == kind).map(move |document| {
        let invalid =
            |cause: &dyn ToString| format!("one {kind} is invalid: {}", cause.to_string());
        let value: Value = json::tree(&document.json).map_err(|error| invalid(&error))?;
        json::typed(&value["spec"]).map_err(|error| invalid(&error))
    })
}

fn covers(pattern: &str, url: &Url) -> Result<bool, String> {
    let pattern = pattern.parse::<UrlPattern>();
    Ok(pattern.map_err(|error| format!("a fixture's url is invalid: {error}"))?.covers(url))
}
