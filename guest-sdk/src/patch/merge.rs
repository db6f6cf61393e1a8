//! Carries an edit of a typed view over to the JSON that the view was read from.

use std::mem;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::align::align;
use super::nulls::{WithoutNulls, drop_nulls};
use crate::Result;
use crate::json::{read_tracked, tree};

/// Reads `json` as a `T`, lets `change` edit that, and writes back only what it changed.
///
/// Fields that `T` does not know stay, and defaults that it filled in are not written. Null members
/// read as absent. List items are followed by `name`, or else by content; if that cannot tell which
/// item an unknown field belongs to, the result is an error and `json` is left as it was.
pub fn edit<T: Serialize + DeserializeOwned, R>(
    json: &mut Value,
    change: impl FnOnce(&mut T) -> Result<R>,
) -> Result<R> {
    // Going through text shares its code with the rest of the module, which keeps that small.
    let mut view: T = read_tracked(&serde_json::to_vec(&WithoutNulls(json))?)
        .map_err(|error| format!("cannot read the object: {error}"))?;
    let before = serde_json::to_vec(&view)?;
    let result = change(&mut view)?;
    let after = serde_json::to_vec(&view)?;
    if before != after {
        *json = carry_over(json, tree(&before)?, tree(&after)?)?;
    }
    Ok(result)
}

/// A copy of `json`, with the change that its view underwent.
pub fn carry_over(json: &Value, mut before: Value, mut after: Value) -> Result<Value> {
    drop_nulls(&mut before);
    drop_nulls(&mut after);
    let mut merged = json.clone();
    merge(&mut merged, &before, &after).map_err(|Ambiguous(path)| {
        format!(
            "cannot tell which item of {path} became which, and they have fields that the \
             policy's type lacks: give that type the item's `name`, or edit the list as JSON"
        )
    })?;
    Ok(merged)
}

/// The path of a list whose items could not be followed.
struct Ambiguous(String);

fn merge(target: &mut Value, before: &Value, after: &Value) -> Result<(), Ambiguous> {
    if before == after {
        return Ok(());
    }
    match (&mut *target, before, after) {
        (Value::Object(members), _, Value::Object(after)) => objects(members, before, after)?,
        (Value::Null, Value::Object(_), Value::Object(after)) => {
            let mut members = Map::new();
            objects(&mut members, before, after)?;
            *target = members.into();
        }
        (Value::Array(items), Value::Array(before), Value::Array(after))
            if items.len() == before.len() =>
        {
            lists(items, before, after)?;
        }
        _ => target.clone_from(after),
    }
    Ok(())
}

fn objects(
    target: &mut Map<String, Value>,
    before: &Value,
    after: &Map<String, Value>,
) -> Result<(), Ambiguous> {
    target.retain(|key, _| before.get(key).is_none() || after.contains_key(key));
    for (key, new) in after {
        if before[key] != *new {
            merge(target.entry(key).or_insert(Value::Null), &before[key], new)
                .map_err(|Ambiguous(path)| Ambiguous(format!("/{key}{path}")))?;
        }
    }
    Ok(())
}

fn lists(target: &mut Vec<Value>, before: &[Value], after: &[Value]) -> Result<(), Ambiguous> {
    let pairs = align(before, after);
    if pairs.guessed && target.iter().zip(before).any(|(item, view)| has_more(item, view)) {
        return Err(Ambiguous(String::new()));
    }
    let mut originals = mem::take(target);
    for (source, new) in pairs.sources.into_iter().zip(after) {
        let Some(from) = source else {
            target.push(new.clone());
            continue;
        };
        let mut item = originals[from].take();
        merge(&mut item, &before[from], new)
            .map_err(|Ambiguous(path)| Ambiguous(format!("/{from}{path}")))?;
        target.push(item);
    }
    Ok(())
}

/// Whether `json` has a field that its typed view lacks.
fn has_more(json: &Value, view: &Value) -> bool {
    match json {
        Value::Object(members) => members.iter().any(|(key, value)| has_more(value, &view[key])),
        Value::Array(items) => items.iter().enumerate().any(|(i, item)| has_more(item, &view[i])),
        _ => view.is_null() && !json.is_null(),
    }
}
