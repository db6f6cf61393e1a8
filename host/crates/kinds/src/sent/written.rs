//! This module carries what mutators changed in the object that they were sent back to the manifest,
//! which lacks the defaults and has its own spellings.

use serde_json::{Map, Value};

use super::fields::{entries, is_zero, remove, type_of};

/// How far from its place an item of a list is looked for. It bounds the work on long lists.
const MAX_SHIFT: usize = 64;

/// `manifest`, with all by which `mutated` differs from `sent`.
pub fn with_changes(mut manifest: Value, sent: &Value, mutated: &Value) -> Value {
    if type_of(sent) == ("v1", "Secret") && !is_zero(&manifest["stringData"]) {
        // `stringData` would override a change to the same key of `data`.
        for (key, _) in entries(&sent["data"]).filter(|(key, old)| mutated["data"][key] != **old) {
            remove(&mut manifest, "/stringData", key);
        }
    }
    carry(&mut manifest, sent, mutated);
    manifest
}

fn carry(written: &mut Value, sent: &Value, mutated: &Value) {
    match (&mut *written, sent, mutated) {
        _ if sent == mutated => {}
        (Value::Object(fields), Value::Object(sent), Value::Object(mutated)) => {
            fields.retain(|key, _| mutated.contains_key(key) || !sent.contains_key(key));
            for (key, new) in mutated.iter().filter(|(key, new)| sent.get(*key) != Some(new)) {
                let field = fields.entry(key).or_insert(Value::Null);
                match sent.get(key) {
                    Some(old) => carry(field, old, new),
                    None => field.clone_from(new),
                }
            }
        }
        (_, Value::Object(_), Value::Object(_)) => {
            *written = Map::new().into();
            carry(written, sent, mutated);
        }
        (Value::Array(items), Value::Array(sent), Value::Array(mutated))
            if items.len() == sent.len() =>
        {
            let carried = mutated.iter().zip(origins(sent, mutated)).map(|(new, origin)| {
                let Some(origin) = origin else { return new.clone() };
                let mut item = items[origin].take();
                carry(&mut item, &sent[origin], new);
                item
            });
            *written = Value::Array(carried.collect());
        }
        _ => written.clone_from(mutated),
    }
}

/// For each item of `mutated`, the index of the item of `sent` that it came from: an equal one, or
/// else one of its name, or else the one in its place.
fn origins(sent: &[Value], mutated: &[Value]) -> Vec<Option<usize>> {
    let mut origins = vec![None; mutated.len()];
    let mut is_taken = vec![false; sent.len()];
    type IsSame = fn(&Value, &Value) -> bool;
    let tests: [(usize, IsSame); 4] = [
        (0, |old, new| old == new),
        (MAX_SHIFT, |old, new| old == new),
        (MAX_SHIFT, |old, new| old["name"].is_string() && old["name"] == new["name"]),
        (0, |old, new| old["name"] == new["name"]),
    ];
    for (shift, is_same) in tests {
        for (index, origin) in origins.iter_mut().enumerate().filter(|(_, it)| it.is_none()) {
            let mut near = index.saturating_sub(shift)..sent.len().min(index + shift + 1);
            *origin = near.find(|old| !is_taken[*old] && is_same(&sent[*old], &mutated[index]));
            if let Some(old) = *origin {
                is_taken[old] = true;
            }
        }
    }
    origins
}
