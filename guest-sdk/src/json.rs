//! Reading JSON at the depths that the API server sends.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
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
    check_depth(json)?;
    read("the object", json)
}

pub fn check_depth(json: &[u8]) -> Result<()> {
    // Each level takes two bytes.
    if json.len() > 2 * MAX_TREE_DEPTH && depth(json) > MAX_TREE_DEPTH {
        return Err(format!("the object nests deeper than {MAX_TREE_DEPTH} levels").into());
    }
    Ok(())
}

/// Valid JSON without its null members, which to Kubernetes are absent ones.
pub fn without_nulls(json: &[u8]) -> Cow<'_, [u8]> {
    let mut out = Vec::new();
    let mut copied = 0;
    let mut at = 0;
    let mut key = 0;
    let next = |from: usize| json.len() - json[from..].trim_ascii_start().len();
    while let Some(byte) = json.get(at) {
        at += 1;
        if *byte == b'"' {
            key = at - 1;
            while json.get(at).is_some_and(|byte| *byte != b'"') {
                at += 1 + usize::from(json[at] == b'\\');
            }
            at += 1;
        } else if *byte == b':' && json[next(at)..].starts_with(b"null") {
            out.extend_from_slice(&json[copied..key]);
            at = next(next(at) + 4);
            // The member takes one comma with it: the one after, or else the one before.
            if json.get(at) == Some(&b',') {
                at += 1;
            } else {
                out.truncate(out.trim_ascii_end().len());
                out.pop_if(|last| *last == b',');
            }
            copied = at;
        }
    }
    if copied == 0 {
        return json.into();
    }
    out.extend_from_slice(&json[copied..]);
    out.into()
}

/// The text at `pointer`, whose keys need no escape. None if it is absent or null.
pub fn at<'a>(json: &'a [u8], pointer: &str) -> Option<&'a [u8]> {
    let member = |json: &'a [u8], key: &str| {
        let members: BTreeMap<String, &RawValue> = read("the object", json).ok()?;
        Some(members.get(key)?.get().as_bytes())
    };
    pointer.split('/').skip(1).try_fold(json, member).filter(|json| *json != b"null")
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
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut in_string = false;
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
