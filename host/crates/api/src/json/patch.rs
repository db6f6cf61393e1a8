//! This module applies an untrusted JSON Patch within bounds on depth and size.

use json_patch::{PatchErrorKind, PatchOperation};
use serde_json::Value;

use super::MAX_DEPTH;

const MAX_OPERATIONS: usize = 100_000;
/// Each `copy` can double the object, so a short patch could otherwise fill memory.
const MAX_RELOCATED_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("operation {index} on {path:?}: {kind}")]
    Operation { index: usize, path: String, kind: PatchErrorKind },
    #[error("it has more than {MAX_OPERATIONS} operations")]
    TooLong,
    #[error("it copies or moves more than {} MiB", MAX_RELOCATED_BYTES >> 20)]
    TooLarge,
    #[error("it nests the object deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("it changes the object's apiVersion or kind")]
    ChangesType,
}

/// Returns the patched copy of a Kubernetes object.
pub fn apply(object: &Value, patch: &[PatchOperation]) -> Result<Value, PatchError> {
    let patched = bounded(object, patch)?;
    let same = |key| object.get(key).is_none_or(|stated| patched.get(key) == Some(stated));
    if !(patched.is_object() && same("apiVersion") && same("kind")) {
        return Err(PatchError::ChangesType);
    }
    Ok(patched)
}

/// Returns the patched copy of any value.
pub fn bounded(object: &Value, patch: &[PatchOperation]) -> Result<Value, PatchError> {
    if patch.len() > MAX_OPERATIONS {
        return Err(PatchError::TooLong);
    }
    let mut patched = object.clone();
    let mut relocated = 0;
    for (index, operation) in patch.iter().enumerate() {
        let placed = match operation {
            PatchOperation::Add(add) => measure(&add.value),
            PatchOperation::Replace(replace) => measure(&replace.value),
            PatchOperation::Copy(json_patch::CopyOperation { from, .. })
            | PatchOperation::Move(json_patch::MoveOperation { from, .. }) => {
                let extent = patched.pointer(from.as_str()).map(measure).unwrap_or_default();
                relocated += extent.bytes;
                extent
            }
            PatchOperation::Remove(_) | PatchOperation::Test(_) => Extent::default(),
        };
        if relocated > MAX_RELOCATED_BYTES {
            return Err(PatchError::TooLarge);
        }
        if operation.path().count() + placed.depth > MAX_DEPTH {
            return Err(PatchError::TooDeep);
        }
        json_patch::patch_unsafe(&mut patched, std::slice::from_ref(operation)).map_err(
            |error| PatchError::Operation { index, path: error.path.to_string(), kind: error.kind },
        )?;
    }
    Ok(patched)
}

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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn applied(operations: Vec<Value>) -> Result<Value, PatchError> {
        let patch: Vec<PatchOperation> = serde_json::from_value(operations.into()).unwrap();
        apply(&json!({"kind": "Pod", "a": [1]}), &patch)
    }

    #[test]
    fn refuses_a_patch_that_doubles_the_object_again_and_again() {
        let double = json!({"op": "copy", "from": "/a", "path": "/a/-"});
        assert!(applied(vec![double.clone(); 3]).is_ok());
        assert!(matches!(applied(vec![double; 60]), Err(PatchError::TooLarge)));
    }

    #[test]
    fn refuses_a_patch_that_deepens_the_object_step_by_step() {
        let wrap = [
            json!({"op": "add", "path": "/b", "value": []}),
            json!({"op": "move", "from": "/a", "path": "/b/0"}),
            json!({"op": "move", "from": "/b", "path": "/a"}),
        ];
        let steps = |count: usize| wrap.iter().cycle().take(3 * count).cloned().collect();
        assert!(applied(steps(100)).is_ok());
        assert!(matches!(applied(steps(600)), Err(PatchError::TooDeep | PatchError::TooLarge)));
    }

    #[test]
    fn refuses_another_kind() {
        let patch = json!({"op": "replace", "path": "/kind", "value": "Secret"});
        assert!(matches!(applied(vec![patch]), Err(PatchError::ChangesType)));
    }
}
