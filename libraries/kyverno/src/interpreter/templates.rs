//! The pods within a custom workload, for a policy whose autogen names that workload.
//!
//! Nothing says where such a workload keeps its pod templates, so they are found by their shape.

use serde_json::json;
use tollgate_cel::{Arena, Value};

use super::error::Result;
use super::json::{self, Json, push_index, push_key};

/// Each with the pointer to its template. `envelope` gives the name and namespace that one lacks.
pub fn pods<'a>(
    workload: Value<'a>,
    envelope: Value<'a>,
    arena: &'a Arena,
) -> Vec<(String, Value<'a>)> {
    let mut found = Vec::new();
    search(workload.at("spec"), &mut "/spec".into(), &mut found);
    for (_, template) in &mut found {
        let own = template.at("metadata");
        let lacking = ["name", "namespace"].into_iter().filter(|it| own.at(it).text().is_empty());
        let inherited = lacking.map(|field| (field, Value::String(envelope.at(field).text())));
        let members = [
            ("apiVersion", Value::String("v1")),
            ("kind", Value::String("Pod")),
            ("metadata", json::map(own.members().chain(inherited), arena)),
            ("spec", template.at("spec")),
        ];
        *template = json::map(members, arena);
    }
    found
}

/// The envelope as it would be for a pod.
pub fn envelope<'a>(envelope: Value<'a>, arena: &'a Arena) -> Result<Value<'a>> {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    let changes = json!({"kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource});
    Ok(json::merged(envelope, json::from_tree(&changes, arena)?, arena))
}

fn search<'a>(value: Value<'a>, at: &mut String, found: &mut Vec<(String, Value<'a>)>) {
    if is_template(value) {
        return found.push((at.clone(), value));
    }
    let length = at.len();
    for (key, member) in value.members() {
        push_key(at, key);
        search(member, at, found);
        at.truncate(length);
    }
    for (index, item) in value.items().iter().enumerate() {
        push_index(at, index);
        search(*item, at, found);
        at.truncate(length);
    }
}

fn is_template(value: Value) -> bool {
    let containers = value.at("spec").at("containers").items();
    let is_container =
        |it: &Value| !it.at("name").text().is_empty() && it.at("image").as_text().is_some();
    value.field("metadata").is_none_or(|metadata| metadata.as_map().is_some())
        && !containers.is_empty()
        && containers.iter().all(is_container)
}
