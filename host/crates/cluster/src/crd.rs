//! This module generates the CRDs from the types that parse the files, so the two agree.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use tollgate_api::config::{
    ExceptionSpec, ExceptionStatus, OverlaySpec, OverlayStatus, PolicySpec, PolicyStatus,
};

use super::resources::{EXCEPTION, OVERLAY, POLICY, TEAM_POLICY, api_resource};

/// The definitions of Policy, NamespacedPolicy, PolicyException and PolicyOverlay.
pub fn definitions() -> [Value; 4] {
    let column = |name: &str, kind: &str, path: &str, priority: u8| json!({"name": name, "type": kind, "jsonPath": path, "priority": priority});
    let state = [
        column("Ready", "string", ".status.conditions[?(@.type==\"Ready\")].status", 0),
        column("Reason", "string", ".status.conditions[?(@.type==\"Ready\")].reason", 0),
        column("Age", "date", ".metadata.creationTimestamp", 0),
    ];
    let mut spec = schema::<PolicySpec>();
    for module in ["/properties/module", "/properties/shadow/properties/module"] {
        if let Some(module) = spec.pointer_mut(module) {
            module["pattern"] = "^(std:|oci://)".into();
        }
    }
    let policy = json!({"spec": spec, "status": schema::<PolicyStatus>()});
    let policy_columns = [
        &[
            column("Module", "string", ".spec.module", 0),
            column("Phase", "string", ".spec.phase", 0),
            column("Mode", "string", ".spec.mode", 0),
        ][..],
        &state,
        &[
            column("Digest", "string", ".status.digest", 1),
            column("Error", "string", ".status.error", 1),
        ],
    ]
    .concat();
    let exception =
        json!({"spec": schema::<ExceptionSpec>(), "status": schema::<ExceptionStatus>()});
    let exception_columns = [
        &[
            column("Policies", "string", ".spec.policies", 0),
            column("Expires", "string", ".spec.expires", 0),
        ][..],
        &state,
    ]
    .concat();
    let overlay = json!({"spec": schema::<OverlaySpec>(), "status": schema::<OverlayStatus>()});
    let overlay_columns = [
        &[
            column("Policies", "string", ".spec.policies", 0),
            column("Mode", "string", ".spec.mode", 0),
        ][..],
        &state,
    ]
    .concat();
    [
        definition(POLICY, "tgp", &policy, &policy_columns),
        definition(TEAM_POLICY, "tgnp", &policy, &policy_columns),
        definition(EXCEPTION, "tgex", &exception, &exception_columns),
        definition(OVERLAY, "tgo", &overlay, &overlay_columns),
    ]
}

fn definition(kind: &str, short_name: &str, properties: &Value, columns: &[Value]) -> Value {
    let resource = api_resource(kind);
    // Helm and Flux take a resource with no status to be ready, but wait for one that is behind.
    let mut properties = properties.clone();
    properties["status"]["default"] = json!({"observedGeneration": -1});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", resource.plural, resource.group)},
        "spec": {
            "group": resource.group,
            "scope": if [POLICY, OVERLAY].contains(&kind) { "Cluster" } else { "Namespaced" },
            "names": {"kind": kind, "plural": resource.plural, "singular": kind.to_lowercase(), "shortNames": [short_name]},
            "versions": [{
                "name": resource.version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": properties}},
            }],
        },
    })
}

/// A structural schema, as the API server demands.
pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

fn make_structural(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.shift_remove("title");
    fields.shift_remove("nullable");
    // kubectl refuses unknown fields by itself, and the API server allows no `false` here.
    if fields.get("additionalProperties") == Some(&Value::Bool(false)) {
        fields.shift_remove("additionalProperties");
    }
    if !fields.contains_key("type") && !fields.contains_key("x-kubernetes-int-or-string") {
        fields.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(make_structural)
            }
            ("items" | "additionalProperties", value) => make_structural(value),
            _ => {}
        }
    }
}
