//! The JSON Patch between two values.

use serde_json::{Map, Value, json};
use tollgate_kubernetes::pointer;

use super::align::align;

/// The operations that turn `before` into `after`. They restate nothing that stays.
pub fn diff(before: &Value, after: &Value) -> Vec<Value> {
    let mut patch = Vec::new();
    values("", before, after, &mut patch);
    patch
}

fn values(path: &str, before: &Value, after: &Value, patch: &mut Vec<Value>) {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => objects(path, before, after, patch),
        (Value::Array(before), Value::Array(after)) => lists(path, before, after, patch),
        _ if before == after => {}
        _ => patch.push(write("replace", path, after)),
    }
}

fn objects(
    path: &str,
    before: &Map<String, Value>,
    after: &Map<String, Value>,
    patch: &mut Vec<Value>,
) {
    let member = |key: &str| format!("{path}/{}", pointer::escape(key));
    patch.extend(
        before.keys().filter(|key| !after.contains_key(*key)).map(|key| remove(&member(key))),
    );
    for (key, new) in after {
        match before.get(key) {
            Some(old) if old == new => {}
            Some(old) => values(&member(key), old, new, patch),
            None => patch.push(write("add", &member(key), new)),
        }
    }
}

fn lists(path: &str, before: &[Value], after: &[Value], patch: &mut Vec<Value>) {
    let item = |index: usize| format!("{path}/{index}");
    let pairs = align(before, after);

    // Edits and removals go first, and removals from the end, so that the old indices hold.
    for (source, new) in pairs.sources.iter().zip(after) {
        if let Some(from) = source.filter(|&from| before[from] != *new) {
            values(&item(from), &before[from], new, patch);
        }
    }
    patch.extend((0..before.len()).rev().filter(|&i| !pairs.kept[i]).map(|i| remove(&item(i))));

    // `list` follows the patched list, and `next` is the place after the last item put in order.
    let mut list: Vec<_> = (0..before.len()).filter(|&i| pairs.kept[i]).map(Some).collect();
    let in_order = longest_ascending(pairs.sources.iter().flatten().copied(), before.len());
    let mut next = 0;
    for (&source, new) in pairs.sources.iter().zip(after) {
        match source {
            None => {
                patch.push(write("add", &item(next), new));
                list.insert(next, None);
            }
            Some(from) if in_order[from] => {
                next += list[next..].iter().take_while(|other| **other != source).count();
            }
            Some(_) => {
                let at = list.iter().take_while(|other| **other != source).count();
                next -= usize::from(at < next);
                patch.push(relocate(&item(at), &item(next)));
                list.remove(at);
                list.insert(next, source);
            }
        }
        next += 1;
    }
}

/// Marks a longest ascending subsequence of distinct indices: the items that need not move.
fn longest_ascending(indices: impl Iterator<Item = usize>, length: usize) -> Vec<bool> {
    let mut ends = Vec::new();
    let mut previous = vec![None; length];
    for index in indices {
        let run = ends.partition_point(|&end| end < index);
        previous[index] = ends[..run].last().copied();
        match ends.get_mut(run) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let mut marked = vec![false; length];
    for index in std::iter::successors(ends.last().copied(), |&index| previous[index]) {
        marked[index] = true;
    }
    marked
}

fn write(op: &str, path: &str, value: &Value) -> Value {
    let mut operation = json!({"op": op, "path": path});
    operation["value"] = value.clone();
    operation
}

fn remove(path: &str) -> Value {
    json!({"op": "remove", "path": path})
}

fn relocate(from: &str, path: &str) -> Value {
    json!({"op": "move", "from": from, "path": path})
}
