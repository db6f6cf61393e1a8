//! Applies a JSON Patch as the API server does.
//!
//! The `json-patch` crate keeps to RFC 6902. The API server's library does not: `replace` adds a
//! key that is missing, a missing key tests equal to null, and an index may count from the end.

use serde_json::Value as Json;
use tollgate_kubernetes::pointer;

const MAX_NESTING: usize = 127;
/// Each `copy` can double the object, so the bytes that a patch copies are limited.
const MAX_COPIED_BYTES: usize = 3 << 20;

/// The patched object, or `None` if a `test` failed.
pub fn apply(mut object: Json, operations: Vec<Json>) -> Result<Option<Json>, String> {
    let mut copied = 0;
    for mut operation in operations {
        let value = operation["value"].take();
        let [op, path, from] =
            ["op", "path", "from"].map(|it| operation[it].as_str().unwrap_or_default());
        let root = &mut object;
        match op {
            "add" => Place::find(root, op, path, "path")?.add(value)?,
            "remove" => drop(Place::find(root, op, path, "path")?.remove()?),
            "replace" if path.is_empty() && value.is_object() => *root = value,
            "replace" => Place::find(root, op, path, "path")?.replace(value)?,
            "move" => {
                let value = Place::find(root, op, from, "from path")?.remove()?;
                Place::find(root, op, path, "destination path")?.add(value)?;
            }
            "copy" => {
                let value = Place::find(root, op, from, "from path")?.get()?.clone();
                copied += value.to_string().len();
                if copied > MAX_COPIED_BYTES {
                    return Err("the patch copies more than 3 MiB".into());
                }
                Place::find(root, op, path, "destination path")?.add(value)?;
            }
            "test" if path.is_empty() && *root == value => {}
            "test" if path.is_empty() || *Place::find(root, op, path, "path")?.get()? != value => {
                return Ok(None);
            }
            "test" => {}
            _ => return Err(format!("Unexpected kind: {op}")),
        }
    }
    Ok(Some(object))
}

/// A key of a map or an index of a list, which need not hold anything.
struct Place<'j> {
    container: &'j mut Json,
    key: String,
    op: &'j str,
    path: &'j str,
}

impl<'j> Place<'j> {
    /// `role` is what an error calls the path.
    fn find(root: &'j mut Json, op: &'j str, path: &'j str, role: &str) -> Result<Self, String> {
        let found = path.rsplit_once('/').and_then(|(parent, key)| {
            let container = parent.split('/').skip(1).try_fold(root, |value, key| match value {
                Json::Array(items) => index(key, items.len()).map(|index| &mut items[index]),
                _ => value.get_mut(pointer::unescape(key)),
            })?;
            (container.is_object() || container.is_array())
                .then(|| (container, pointer::unescape(key)))
        });
        let (container, key) = found.ok_or_else(|| match op {
            "add" | "remove" => format!(
                "{op} operation does not apply: doc is missing path: \"{path}\": missing value"
            ),
            "test" => {
                format!("test operation does not apply: is missing path: {path}: missing value")
            }
            _ => format!(
                "{op} operation does not apply: doc is missing {role}: {path}: missing value"
            ),
        })?;
        Ok(Self { container, key, op, path })
    }

    fn error(&self, why: &str) -> String {
        let place = if self.op == "move" { &self.key } else { self.path };
        format!("error in {} for path: '{place}': {why}", self.op)
    }

    /// The index into a list, which may be `spare` past its last item.
    fn index(&self, spare: usize) -> Result<usize, String> {
        let length = self.container.as_array().map_or(0, Vec::len) + spare;
        let why =
            || format!("Unable to access invalid index: {}: invalid index referenced", self.key);
        index(&self.key, length).ok_or_else(|| self.error(&why()))
    }

    fn get(&self) -> Result<&Json, String> {
        Ok(if self.container.is_array() {
            &self.container[self.index(0)?]
        } else {
            &self.container[&self.key]
        })
    }

    fn add(self, value: Json) -> Result<(), String> {
        if self.path.matches('/').count() + nesting(&value) > MAX_NESTING {
            return Err(self.error("the object would nest too deeply"));
        }
        let index = self.index(1);
        match self.container {
            Json::Array(items) if self.key == "-" => items.push(value),
            Json::Array(items) => items.insert(index?, value),
            map => map[self.key] = value,
        }
        Ok(())
    }

    fn replace(mut self, value: Json) -> Result<(), String> {
        if self.container.is_array() && self.remove().is_err() {
            let path = self.path;
            return Err(format!(
                "replace operation does not apply: doc is missing key: {path}: missing value"
            ));
        }
        self.add(value)
    }

    fn remove(&mut self) -> Result<Json, String> {
        let index = self.index(0);
        let removed = match self.container {
            Json::Array(items) => Some(items.remove(index?)),
            ref mut map => map.as_object_mut().and_then(|map| map.remove(&self.key)),
        };
        removed.ok_or_else(|| {
            self.error(&format!("Unable to remove nonexistent key: {}: missing value", self.key))
        })
    }
}

fn index(key: &str, length: usize) -> Option<usize> {
    let index: isize = key.parse().ok()?;
    if index < 0 {
        length.checked_add_signed(index)
    } else {
        Some(index as usize).filter(|it| *it < length)
    }
}

fn nesting(value: &Json) -> usize {
    match value {
        Json::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Json::Object(fields) => 1 + fields.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}
