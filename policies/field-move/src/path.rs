//! A field's place in an object.

use tollgate_kubernetes::pointer::unescape;
use tollgate_sdk::prelude::*;

/// A JSON Pointer that leads through objects only.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Path {
    pub pointer: String,
    pub keys: Vec<String>,
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(pointer: String) -> Result<Self, String> {
        let segments: Vec<_> = pointer.split('/').skip(1).collect();
        let escaped = pointer.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
        if !pointer.starts_with('/')
            || !escaped
            || segments.iter().any(|key| matches!(*key, "" | "*"))
        {
            return Err(format!(
                "{pointer:?} is not a JSON Pointer to a field, such as /spec/size"
            ));
        }
        if matches!(segments[0], "apiVersion" | "kind" | "metadata") {
            return Err(format!("{pointer} is the same in every version"));
        }
        let keys = segments.iter().map(|key| unescape(key)).collect();
        Ok(Self { pointer, keys })
    }
}

/// Removes a field, and the objects that held nothing else.
pub fn take(object: &mut Value, keys: &[impl AsRef<str>]) -> Option<Value> {
    let members = object.as_object_mut()?;
    let (key, rest) = keys.split_first()?;
    let key = key.as_ref();
    if rest.is_empty() {
        return members.remove(key);
    }
    let child = members.get_mut(key)?;
    let value = take(child, rest)?;
    if *child == json!({}) {
        members.remove(key);
    }
    Some(value)
}

/// Adds a field, and the objects that hold it. False if that would overwrite something.
#[must_use]
pub fn put(object: &mut Value, keys: &[impl AsRef<str>], value: Value) -> bool {
    let (Some(members), Some((key, rest))) = (object.as_object_mut(), keys.split_first()) else {
        return false;
    };
    let key = key.as_ref();
    if rest.is_empty() {
        return !members.contains_key(key) && members.insert(key.into(), value).is_none();
    }
    put(members.entry(key).or_insert_with(|| json!({})), rest, value)
}
