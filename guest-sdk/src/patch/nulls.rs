//! To Kubernetes a null member is an absent one. Serialising `None` makes them, and so does
//! indexing a `Value` mutably.

use serde::{Serialize, Serializer};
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

/// Serialises as the value would if it had no null members.
pub struct WithoutNulls<'a>(pub &'a Value);

impl Serialize for WithoutNulls<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(members) => {
                let present = members.iter().filter(|(_, value)| !value.is_null());
                serializer.collect_map(present.map(|(key, value)| (key, Self(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            scalar => scalar.serialize(serializer),
        }
    }
}

pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => members.retain(|_, value| {
            drop_nulls(value);
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
