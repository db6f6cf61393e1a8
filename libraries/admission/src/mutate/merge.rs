//! Merges an apply configuration as server-side apply does, with no owners and no deletion.
//!
//! A configuration may hold nothing atomic, since that would silently drop what the object had.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::schema::Schema;

const BAD_PATCH: &str = "failed to convert patch object to typed object";
const BAD_OBJECT: &str = "failed to convert original object to typed object";

pub fn apply(object: Json, patch: Json, schema: Schema) -> Result<Json, String> {
    check(&patch, schema, "", true).map_err(|why| format!("{BAD_PATCH}: {why}"))?;
    let mut atomic = Vec::new();
    find_atomic(&patch, schema, "", &mut atomic);
    if !atomic.is_empty() {
        let paths = atomic.join(", ");
        return Err(format!(
            "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {paths}"
        ));
    }
    check(&object, schema, "", false).map_err(|why| format!("{BAD_OBJECT}: {why}"))?;
    Ok(merge(object, patch, schema))
}

/// What tells an item from the others, as Kubernetes prints it: `[name="app"]`.
fn identity(item: &Json, keys: &[&str], list: Schema) -> Option<String> {
    if keys.is_empty() {
        return Some(format!("[={item}]"));
    }
    let field = |key: &&str| {
        Some(format!("{key}={}", item.get(key).cloned().or_else(|| list.key_default(key))?))
    };
    let fields: BTreeSet<_> = keys.iter().filter_map(field).collect();
    (!fields.is_empty()).then(|| format!("[{}]", Vec::from_iter(fields).join(",")))
}

/// Every item of a keyed list must have an identity of its own.
fn check(value: &Json, schema: Schema, path: &str, is_patch: bool) -> Result<(), String> {
    // Null never fits, since nothing may be deleted.
    if is_patch && (value.is_null() || !schema.admits(value)) {
        return Err(format!("{path}: {value} is not of this field's type"));
    }
    match value {
        Json::Object(fields) => fields
            .iter()
            .filter(|(_, value)| is_patch || value.is_object() || value.is_array())
            .try_for_each(|(name, value)| {
                check(value, schema.field(name), &format!("{path}.{name}"), is_patch)
            }),
        Json::Array(items) => {
            let Some(keys) = schema.list_keys() else { return Ok(()) };
            let mut seen = BTreeSet::new();
            for (index, item) in items.iter().enumerate() {
                let identity = identity(item, &keys, schema).ok_or_else(|| {
                    format!(
                        "{path}: element {index}: associative list with keys has an element that omits \
                         all key fields {keys:?} (and doesn't have default values for any key fields)"
                    )
                })?;
                check(item, schema.item(), &format!("{path}{identity}"), is_patch)?;
                if let Some(repeated) = seen.replace(identity) {
                    return Err(format!("{path}: duplicate entries for key {repeated}"));
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn find_atomic(value: &Json, schema: Schema, path: &str, found: &mut Vec<String>) {
    match value {
        Json::Object(fields) => {
            found.extend(schema.is_atomic().then(|| path.into()));
            for (name, value) in fields.iter().filter(|(name, _)| schema.declares(name)) {
                find_atomic(value, schema.field(name), &format!("{path}.{name}"), found);
            }
        }
        Json::Array(_) if schema.list_keys().is_none() => found.push(path.into()),
        Json::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_atomic(item, schema.item(), &format!("{path}[{index}]"), found);
            }
        }
        _ => {}
    }
}

/// What the object lacks is null.
fn merge(object: Json, patch: Json, schema: Schema) -> Json {
    match (object, patch) {
        (Json::Object(mut fields), Json::Object(changes)) if !schema.is_atomic() => {
            for (name, change) in changes {
                let field = fields.entry(&name).or_insert(Json::Null);
                *field = merge(field.take(), change, schema.field(&name));
            }
            fields.into()
        }
        (Json::Array(items), Json::Array(changes)) => match schema.list_keys() {
            Some(keys) => merge_items(items, changes, &keys, schema).into(),
            None => changes.into(),
        },
        (_, patch) => patch,
    }
}

/// Items that only the object has keep their place, and the patch's items keep the patch's order.
fn merge_items(items: Vec<Json>, changes: Vec<Json>, keys: &[&str], list: Schema) -> Vec<Json> {
    let identities = |of: &[Json]| -> Vec<_> {
        of.iter().map(|it| identity(it, keys, list).unwrap_or_default()).collect()
    };
    let (own, changed) = (identities(&items), identities(&changes));
    let is_changed: BTreeSet<_> = changed.iter().collect();
    let mut items: BTreeMap<_, _> = own.iter().zip(items).collect();
    let shared: Vec<_> = changed.iter().filter(|it| items.contains_key(it)).collect();

    let (mut merged, mut shared, mut ahead) =
        (Vec::new(), shared.into_iter().peekable(), own.iter().peekable());
    for (identity, change) in changed.iter().zip(changes) {
        // First comes all that precedes the next item that both have, or all if there is none.
        while let Some(passed) = ahead.next_if(|it| Some(it) != shared.peek()) {
            if !is_changed.contains(passed) {
                merged.extend(items.remove(passed));
            }
        }
        shared.next_if_eq(&identity);
        let item = items.remove(identity).unwrap_or_default();
        merged.push(merge(item, change, list.item()));
    }
    merged.extend(ahead.filter_map(|identity| items.remove(identity)));
    merged
}
