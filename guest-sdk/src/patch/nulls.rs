//! To Kubernetes a null member is an absent one. Serialising `None` makes them, and so does
//! indexing a `Value` mutably.

use serde_json::Value;

use super::align::align;

/// Removes the null members of `edited` that were not null in `original`.
pub fn drop_new_nulls(original: &Value, edited: &mut Value) {
    if original == edited {
        return;
    }
    match edited {
        Value::Object(members) => members.retain(|key, value| {
            drop_new_nulls(&original[key], value);
            !value.is_null() || original.get(key).is_some_and(Value::is_null)
        }),
        Value::Array(items) => {
            let originals = original.as_array().map_or(&[][..], Vec::as_slice);
            for (source, item) in align(originals, items).sources.into_iter().zip(items) {
                drop_new_nulls(source.map_or(&Value::Null, |from| &originals[from]), item);
            }
        }
        _ => {}
    }
}

/// A copy with no null members.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}
