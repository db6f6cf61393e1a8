//! This module prunes OpenAPI v3, from an API server or a CRD, to named schemas.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tollgate_kubernetes::{OBJECT_META, Schema, Type};

const REFERENCE_PREFIX: &str = "#/components/schemas/";
const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";

/// Adds `node` to `schemas` under `name`, and each object within it under a name of its own.
/// `is_resource` says that it is a whole object of some kind.
pub fn define(name: &str, node: &Value, is_resource: bool, schemas: &mut BTreeMap<String, Schema>) {
    let mut schema = prune(name, node, schemas);
    if is_resource || schema.embedded_resource {
        add_type_and_metadata(&mut schema);
    }
    if name == QUANTITY {
        schema.kind = Some(Type::String);
        schema.format = Some("quantity".into());
    }
    schemas.insert(name.to_owned(), schema);
}

/// A CRD need not declare these, and cannot change them.
fn add_type_and_metadata(schema: &mut Schema) {
    for field in ["apiVersion", "kind"] {
        let text = Schema { kind: Some(Type::String), ..Schema::default() };
        schema.properties.insert(field.into(), text);
    }
    let metadata = Schema { reference: Some(OBJECT_META.into()), ..Schema::default() };
    schema.properties.insert("metadata".into(), metadata);
}

fn prune(name: &str, node: &Value, schemas: &mut BTreeMap<String, Schema>) -> Schema {
    let mut inner = |step: &str, node: &Value| field(&format!("{name}/{step}"), node, schemas);
    let properties = node["properties"].as_object().into_iter().flatten();
    let properties = properties.map(|(key, node)| (key.clone(), inner(key, node))).collect();
    let additional_properties = match &node["additionalProperties"] {
        Value::Null | Value::Bool(false) => None,
        values => Some(Box::new(inner("*", values))),
    };
    let items = node.get("items").map(|items| Box::new(inner("*", items)));
    let reference = node.get("$ref").unwrap_or(&node["allOf"][0]["$ref"]).as_str();
    Schema {
        kind: member(node, "type"),
        format: member(node, "format"),
        reference: reference.and_then(|it| it.strip_prefix(REFERENCE_PREFIX)).map(String::from),
        properties,
        additional_properties,
        items,
        default: node.get("default").filter(|it| !it.is_null()).cloned(),
        nullable: node["nullable"] == true,
        int_or_string: node["x-kubernetes-int-or-string"] == true
            || node["format"] == "int-or-string",
        preserves_unknown_fields: node["x-kubernetes-preserve-unknown-fields"] == true,
        embedded_resource: node["x-kubernetes-embedded-resource"] == true,
        list_type: member(node, "x-kubernetes-list-type"),
        list_map_keys: member(node, "x-kubernetes-list-map-keys").unwrap_or_default(),
        map_type: member(node, "x-kubernetes-map-type"),
        patch_strategy: member(node, "x-kubernetes-patch-strategy"),
        patch_merge_key: member(node, "x-kubernetes-patch-merge-key"),
    }
}

/// The node for a field or an item. An object with properties is defined as `name`.
fn field(name: &str, node: &Value, schemas: &mut BTreeMap<String, Schema>) -> Schema {
    if !node["properties"].is_object() && node["x-kubernetes-embedded-resource"] != true {
        return prune(name, node, schemas);
    }
    define(name, node, false, schemas);
    let defined = &schemas[name];
    Schema {
        reference: Some(name.to_owned()),
        default: defined.default.clone(),
        nullable: defined.nullable,
        map_type: defined.map_type,
        ..Schema::default()
    }
}

fn member<T: DeserializeOwned>(node: &Value, key: &str) -> Option<T> {
    T::deserialize(node.get(key)?).ok()
}
