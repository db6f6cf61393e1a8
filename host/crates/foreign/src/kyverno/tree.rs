//! Small walks over a rule's JSON.

use serde_json::Value;

use crate::{Reason, unsupported};

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}

pub fn take(object: &mut Value, field: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.shift_remove(field)).unwrap_or_default()
}

pub fn items_mut<'a>(object: &'a mut Value, field: &str) -> &'a mut [Value] {
    object.get_mut(field).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// The `resources` of each filter in a `match` or an `exclude`.
pub fn descriptions(block: &Value) -> impl Iterator<Item = &Value> {
    let filters = items(&block["any"]).iter().chain(items(&block["all"])).chain([block]);
    filters
        .filter_map(|filter| filter.get("resources"))
        .filter(|it| it.as_object().is_some_and(|it| !it.is_empty()))
}

/// Visits the `kinds` of each filter in a holder's `match` and `exclude`.
pub fn each_kinds(holder: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    for (field, inner) in holder.as_object_mut().into_iter().flatten() {
        match (field.as_str(), inner) {
            ("kinds", kinds) => visit(kinds),
            ("match" | "exclude" | "resources", inner) => each_kinds(inner, visit),
            ("any" | "all" | "exceptions", Value::Array(all)) => {
                all.iter_mut().for_each(|it| each_kinds(it, visit))
            }
            _ => {}
        }
    }
}

/// Every entry of every `context` in a rule.
pub fn entries(holder: &Value) -> Vec<&Value> {
    let inner =
        items(&holder["foreach"]).iter().chain(holder.get("validate")).chain(holder.get("mutate"));
    items(&holder["context"]).iter().chain(inner.flat_map(entries)).collect()
}

/// Replaces text throughout, as Kyverno's autogen does.
pub fn replaced(value: &Value, pairs: &[(String, String)]) -> Value {
    let text = pairs.iter().fold(value.to_string(), |text, (from, to)| text.replace(from, to));
    serde_json::from_str(&text).unwrap_or_default()
}

/// Refuses a field that is not among `known`, which are parted by spaces.
pub fn only(object: &Value, known: &str) -> Result<(), Reason> {
    let Some(fields) = object.as_object() else { return unsupported("its spec must be a map") };
    let unknown = fields
        .iter()
        .find(|(key, value)| !value.is_null() && !known.split(' ').any(|it| it == *key));
    unknown.map_or(Ok(()), |(key, _)| unsupported(format!("its field {key} is not understood")))
}
