//! This module measures a tree, for bounds on what is built from it.

use serde_json::Value;

/// How deep a value nests, and about how much memory it takes.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub depth: usize,
    pub bytes: usize,
}

pub fn measure(value: &Value) -> Extent {
    let container = Extent { depth: 1, bytes: size_of::<Value>() };
    let add = |total: Extent, key: &str, child: &Value| {
        let child = measure(child);
        Extent {
            depth: total.depth.max(child.depth + 1),
            bytes: total.bytes + key.len() + child.bytes,
        }
    };
    match value {
        Value::Array(items) => items.iter().fold(container, |total, item| add(total, "", item)),
        Value::Object(map) => map.iter().fold(container, |total, (k, v)| add(total, k, v)),
        scalar => Extent { depth: 0, bytes: container.bytes + scalar.as_str().map_or(0, str::len) },
    }
}
