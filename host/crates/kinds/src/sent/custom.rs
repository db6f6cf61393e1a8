//! This module decodes a custom resource by its CRD's schema: it prunes unknown fields and nulls,
//! and fills in defaults.
//!
//! Types are not checked, since the API server checks them only after mutation.

use serde_json::Value;
use tollgate_kubernetes::{OBJECT_META, Schema};

use super::decode::Decoder;
use super::error::SentError;
use super::scalar;

/// Of a kind with no schema, only the metadata can be decoded.
pub fn decode(decoder: &Decoder, object: &mut Value, name: Option<&str>) -> Result<(), SentError> {
    let anything = Schema { preserves_unknown_fields: true, ..Schema::default() };
    let schema = name.and_then(|name| decoder.model.schema(name));
    walk(decoder, object, schema.as_deref().unwrap_or(&anything), Place::Root)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Field,
    /// An item of a list that preserves unknown fields, and so does too.
    PreservedItem,
}

fn walk(
    decoder: &Decoder,
    value: &mut Value,
    node: &Schema,
    place: Place,
) -> Result<(), SentError> {
    let named = node.reference.as_ref().and_then(|name| decoder.model.schema(name));
    let node = named.as_deref().unwrap_or(node);
    let preserves = node.preserves_unknown_fields || place == Place::PreservedItem;
    match value {
        Value::Object(fields) => {
            let is_resource = place == Place::Root || node.embedded_resource;
            let node_of =
                |key: &str| node.properties.get(key).or(node.additional_properties.as_deref());
            for (key, field) in &node.properties {
                if let Some(default) = field.default.as_ref().filter(|_| !fields.contains_key(key))
                {
                    fields.insert(key.clone(), default.clone());
                }
            }
            fields.retain(|key, value| match node_of(key) {
                Some(field) => fill_null(value, field),
                None => {
                    preserves || is_resource && ["apiVersion", "kind", "metadata"].contains(&&**key)
                }
            });
            for (key, value) in fields.iter_mut() {
                let decoded = match node_of(key) {
                    _ if is_resource && key == "metadata" => decoder.named(value, OBJECT_META),
                    Some(field) => walk(decoder, value, field, Place::Field),
                    None => {
                        rewrite(value);
                        Ok(())
                    }
                };
                decoded.map_err(|error| error.at_key(key))?;
            }
            fields.sort_keys();
        }
        Value::Array(items) if let Some(node) = &node.items => {
            let place = if preserves { Place::PreservedItem } else { Place::Field };
            for (index, item) in items.iter_mut().enumerate() {
                // A list keeps a null that has no default.
                fill_null(item, node);
                walk(decoder, item, node, place).map_err(|error| error.at_index(index))?;
            }
        }
        _ => rewrite(value),
    }
    Ok(())
}

/// Gives a null that may not be null its default. Returns false if it has none.
fn fill_null(value: &mut Value, node: &Schema) -> bool {
    if value.is_null() && !node.nullable {
        let Some(default) = &node.default else { return false };
        value.clone_from(default);
    }
    true
}

/// Changes a value with no schema as reading and writing it in Go does.
fn rewrite(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(rewrite);
            fields.sort_keys();
        }
        Value::Array(items) => items.iter_mut().for_each(rewrite),
        _ => scalar::drop_point(value),
    }
}
