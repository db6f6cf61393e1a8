//! A schema is the part of OpenAPI v3 that says what shape a value has and how it merges.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The name of the schema of every object's `metadata`.
pub const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";

/// A node with neither `kind` nor `reference` takes any value.
///
/// An object with `properties` is always a named schema, and a field refers to it. So a reader pays
/// only for the path that it follows. The referring node keeps what belongs to the field, such as
/// its default.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Schema {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<Type>,
    /// Such as `int32`, `date-time` or `byte`. A Quantity is a string of format `quantity`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// The name of the schema that gives this node its shape.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, Schema>,
    /// The values of a map.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_properties: Option<Box<Schema>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Box<Schema>>,
    /// In a built-in kind this is mostly Go's zero value, for a field that is never left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "is_false")]
    pub nullable: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub int_or_string: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub preserves_unknown_fields: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub embedded_resource: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list_type: Option<ListType>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub list_map_keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map_type: Option<MapType>,
    /// How a strategic merge patch treats a list, such as `merge` or `merge,retainKeys`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_strategy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_merge_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ListType {
    Atomic,
    Set,
    Map,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MapType {
    Atomic,
    Granular,
}

fn is_false(flag: &bool) -> bool {
    !flag
}
