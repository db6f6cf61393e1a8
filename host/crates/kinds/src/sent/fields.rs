//! Small edits to a JSON tree. Unlike assignment through an index, none of them panics on a value
//! of an unexpected type.

use serde_json::{Map, Value};

/// The API version and the kind.
pub fn type_of(object: &Value) -> (&str, &str) {
    (text(&object["apiVersion"]), text(&object["kind"]))
}

/// Empty for all but a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether Go's `omitempty` would leave the value out.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn items_mut<'a>(
    parent: &'a mut Value,
    key: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// The value at these keys. Each that is missing is added as a mapping.
pub fn reach<'a>(mut value: &'a mut Value, keys: &[&str]) -> &'a mut Value {
    for key in keys {
        if !value.is_object() {
            *value = Map::new().into();
        }
        value = &mut value[*key];
    }
    if value.is_null() {
        *value = Map::new().into();
    }
    value
}

pub fn set(parent: &mut Value, key: &str, value: impl Into<Value>) {
    if let Some(fields) = parent.as_object_mut() {
        fields.insert(key.to_owned(), value.into());
    }
}

/// Sets a field that has no value.
pub fn default(parent: &mut Value, key: &str, value: impl Into<Value>) {
    if parent[key].is_null() {
        set(parent, key, value);
    }
}

/// Gives a field the value that it has in `from`, or removes it if it has none there.
pub fn copy(parent: &mut Value, key: &str, from: &Value) {
    match from.get(key) {
        Some(value) => set(parent, key, value.clone()),
        None => drop(remove(parent, "", key)),
    }
}

/// Adds to the map in a field each entry of `from` whose key it lacks.
pub fn default_entries(parent: &mut Value, key: &str, from: &Value) {
    if is_zero(from) {
        return;
    }
    let map = reach(parent, &[key]);
    for (key, value) in entries(from) {
        default(map, key, value.clone());
    }
    map.sort_all_objects();
}

/// Removes a field of the mapping at a JSON Pointer.
pub fn remove(root: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    root.pointer_mut(pointer)?.as_object_mut()?.shift_remove(key)
}

pub fn push(parent: &mut Value, key: &str, item: impl Into<Value>) {
    match parent.get_mut(key).and_then(Value::as_array_mut) {
        Some(items) => items.push(item.into()),
        None => set(parent, key, vec![item.into()]),
    }
}
