//! The API model: findings, the object offline, and what must not pass in silence.

mod findings;
mod guesses;
mod mutate;
mod sent;
mod silent;
mod sources;
mod table;
mod types;

use serde_json::{Map, Value, json};

/// A CRD in `example.com` whose spec has these integers.
fn definition(kind: &str, plural: &str, scope: &str, fields: &[&str]) -> Value {
    let fields: Map<_, _> =
        fields.iter().map(|field| (field.to_string(), json!({"type": "integer"}))).collect();
    let spec = json!({"type": "object", "properties": fields});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com", "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
            }],
        },
    })
}
