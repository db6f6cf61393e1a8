//! Reading JSON at the depths that the API server sends.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Deserializer, Value};

use crate::Result;

const MAX_TREE_DEPTH: usize = 512;

/// Reads `T`. Whatever `T` does not name is skimmed without recursion, so at any depth.
pub fn read<'a, T: Deserialize<'a>>(what: &str, json: &'a [u8]) -> Result<T> {
    let mut deserializer = Deserializer::from_slice(json);
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer).map_err(|error| format!("cannot read {what}: {error}").into())
}

/// Reads a whole object, refusing one too deep to walk by recursion.
pub fn tree(json: &[u8]) -> Result<Value> {
    if depth(json) > MAX_TREE_DEPTH {
        return Err(format!("the object nests deeper than {MAX_TREE_DEPTH} levels").into());
    }
    read("the object", json)
}

/// Reads settings, naming the field at fault.
pub fn settings<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).or_else(|_| {
        // Tracking the path is slow, so only a second attempt does. It reads a tree because lines
        // and columns of this JSON would mean nothing to whoever wrote the YAML.
        Ok(serde_path_to_error::deserialize(serde_json::from_slice::<Value>(json)?)?)
    })
}

fn depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}
