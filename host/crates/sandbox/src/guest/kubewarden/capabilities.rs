//! This module answers the calls that a Kubewarden module makes to its host.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tollgate_api::json;
use tollgate_api::review::Fault;
use tracing::Level;

use super::selectors::Selectors;
use crate::guest::annotation::CAPABILITIES;
use crate::guest::linear;
use crate::lookup::Grants;
use crate::runtime::Output;

enum Failure {
    /// An error that is returned to the guest.
    Told(String),
    /// A look-up that cannot be answered. It ends the evaluation, or a guest could take it for "not
    /// found".
    Fatal(Fault),
}

impl From<crate::lookup::LookupError> for Failure {
    fn from(error: crate::lookup::LookupError) -> Self {
        Self::Fatal(error.into())
    }
}

/// The payload of a look-up. Its field masks only save memory, so they are ignored.
#[derive(Deserialize)]
struct Query {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    #[serde(default)]
    name: String,
    label_selector: Option<String>,
    field_selector: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    level: String,
}

/// `spans` are the address and length of the binding, namespace, operation and payload.
pub fn call(
    memory: &[u8],
    spans: [(u32, u32); 4],
    grants: &Grants,
    output: &Output,
) -> Result<Result<Vec<u8>, String>, Fault> {
    let [binding, namespace, operation, payload] =
        spans.map(|(address, length)| linear::slice(memory, address, length));
    let (binding, namespace, operation, payload) = (binding?, namespace?, operation?, payload?);
    let answer = match (binding, namespace, operation) {
        (b"kubewarden", b"tracing", b"log") => log(payload, output),
        (b"kubewarden", b"kubernetes", b"get_resource") => get(payload, grants),
        (b"kubewarden", b"kubernetes", b"list_resources_all" | b"list_resources_by_namespace") => {
            list(payload, grants)
        }
        _ => {
            let error = format!(
                "Tollgate has no host capability {:.100}/{:.100}; it has {}",
                String::from_utf8_lossy(namespace),
                String::from_utf8_lossy(operation),
                CAPABILITIES.join(", ")
            );
            output.log(Level::WARN, error.as_bytes());
            Err(Failure::Told(error))
        }
    };
    match answer {
        Ok(reply) => Ok(Ok(reply)),
        Err(Failure::Told(error)) => Ok(Err(error)),
        Err(Failure::Fatal(fault)) => Err(fault),
    }
}

fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(payload).map_err(|error| Failure::Told(format!("bad payload: {error}")))
}

fn log(payload: &[u8], output: &Output) -> Result<Vec<u8>, Failure> {
    let level = match parse::<Event>(payload)?.level.as_str() {
        "error" => Level::ERROR,
        "warning" => Level::WARN,
        "trace" | "debug" => Level::DEBUG,
        _ => Level::INFO,
    };
    output.log(level, payload);
    Ok(Vec::new())
}

fn get(payload: &[u8], grants: &Grants) -> Result<Vec<u8>, Failure> {
    let Query { api_version, kind, namespace, name, .. } = parse(payload)?;
    // Kubewarden ignores a namespace given for a cluster-scoped kind.
    let found = match grants.get(&api_version, &kind, namespace.as_deref(), &name)? {
        None => grants.get(&api_version, &kind, None, &name)?,
        found => found,
    };
    // Policies tell "not found" from other errors by these words.
    found.map(Vec::from).ok_or_else(|| {
        Failure::Told(format!(
            "Cannot find {api_version}/{kind} named '{name}' inside of namespace '{namespace:?}'"
        ))
    })
}

fn list(payload: &[u8], grants: &Grants) -> Result<Vec<u8>, Failure> {
    let query: Query = parse(payload)?;
    let selection = Selectors::parse(
        query.label_selector.as_deref().unwrap_or_default(),
        query.field_selector.as_deref().unwrap_or_default(),
    )
    .map_err(|error| Failure::Told(error.to_string()))?;
    let objects = grants.list(&query.api_version, &query.kind, query.namespace.as_deref())?;
    let size = objects.iter().map(|object| object.len()).sum();
    Ok(crate::sized_work(size, || {
        let items: Vec<&[u8]> =
            objects.iter().map(|object| &**object).filter(|each| selection.holds(each)).collect();
        [
            &br#"{"apiVersion":"#[..],
            &json::bytes(&query.api_version),
            br#","kind":"#,
            &json::bytes(&format!("{}List", query.kind)),
            br#","metadata":{},"items":["#,
            &items.join(&b','),
            b"]}",
        ]
        .concat()
    }))
}
