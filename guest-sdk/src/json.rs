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

/// Reads `T` more slowly than [`read`], to name the field at fault.
pub fn read_tracked<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let mut deserializer = Deserializer::from_slice(json);
    deserializer.disable_recursion_limit();
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        // A line and column in this JSON would mean nothing to whoever wrote the YAML.
        let position =
            format!(" at line {} column {}", error.inner().line(), error.inner().column());
        let message = error.to_string();
        message.strip_suffix(&position).unwrap_or(&message).into()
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
