//! This module makes a test case about a subresource into the request that the API server sends.
//!
//! A subresource has one operation, and some have a kind of their own: a request to scale a
//! Deployment holds a Scale, and names `deployments` as its resource.

use bytes::Bytes;
use serde_json::{Value, json};
use tollgate_api::document::Document;
use tollgate_api::json::{self, TreeError};
use tollgate_api::kinds;
use tollgate_api::review::Operation;
use tollgate_kinds::Model;

use crate::routes::Routes;

/// The only operation that the API server sends for a subresource, if it is a known one.
pub(super) fn operation(sub_resource: &str) -> Option<Operation> {
    Some(match sub_resource {
        "approval" | "ephemeralcontainers" | "finalize" | "resize" | "scale" | "status" => {
            Operation::Update
        }
        "attach" | "exec" | "portforward" | "proxy" => Operation::Connect,
        "binding" | "eviction" | "token" => Operation::Create,
        _ => return None,
    })
}

/// The resource that a case about `scale` is for. A Scale does not say, so the policies' rules do.
pub(super) fn scaled(document: &Document, kinds: &Model, routes: &Routes) -> Value {
    let (group, version) = kinds::split(&document.api_version);
    if document.kind != "Scale" {
        let plural = kinds.resource(&document.api_version, &document.kind).plural;
        return json!({"group": group, "version": version, "resource": plural});
    }
    let named = routes.policies().flat_map(|policy| &policy.rules).find_map(|rule| {
        let mut parents = rule.resources.iter().filter_map(|it| it.strip_suffix("/scale"));
        Some((rule.api_groups.first().filter(|it| *it != "*"), parents.find(|it| *it != "*")?))
    });
    let (group, resource) = named.unwrap_or((None, "deployments"));
    json!({"group": group.map_or("apps", String::as_str), "version": "v1", "resource": resource})
}

/// The Scale that the API server makes of a workload. A Scale stays as it is.
pub(super) fn as_scale(document: &Document) -> Result<Document, TreeError> {
    if document.kind == "Scale" {
        return Ok(document.clone());
    }
    let workload: Value = json::tree(&document.json)?;
    let mut metadata = workload["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|key, _| ["name", "namespace", "uid"].contains(&key.as_str()));
    let replicas = |part: &str, default| workload[part]["replicas"].as_i64().unwrap_or(default);
    // Go leaves out a zero.
    let spec = match replicas("spec", 1) {
        0 => json!({}),
        replicas => json!({"replicas": replicas}),
    };
    let api_version = "autoscaling/v1".to_owned();
    let kind = "Scale".to_owned();
    let scale = json!({
        "apiVersion": api_version, "kind": kind, "metadata": metadata,
        "spec": spec, "status": {"replicas": replicas("status", 0)},
    });
    Ok(Document { json: Bytes::from(json::bytes(&scale)), line: document.line, api_version, kind })
}
