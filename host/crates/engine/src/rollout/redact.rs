//! This module removes the values of Secrets and tokens from requests before they go to disk.

use bytes::Bytes;
use json_patch::PatchOperation;
use serde_json::{Value, json};
use tollgate_api::json;
use tollgate_api::review::{Attributes, Request};

const REDACTED: &str = "REDACTED";
const REDACTED_BASE64: &str = "UkVEQUNURUQ=";

pub fn is_needed(request: &Attributes) -> bool {
    request.is_core("secrets")
        || matches!(&*request.kind.kind, "Secret" | "TokenReview" | "TokenRequest")
}

pub fn request(request: &Request) -> Request {
    let redacted = |object: &Bytes| {
        let mut tree: Value = json::tree(object).unwrap_or_else(|_| json!({}));
        redact(&mut tree);
        Bytes::from(json::bytes(&tree))
    };
    let [object, old] = [&request.object, &request.old_object].map(|it| it.as_ref().map(redacted));
    request.clone().with_objects(object, old)
}

/// Redacts each operation's value as if it were in the object, at the operation's path.
pub fn patch(operations: &mut [PatchOperation]) {
    for operation in operations {
        let (path, value) = match operation {
            PatchOperation::Add(add) => (&add.path, &mut add.value),
            PatchOperation::Replace(replace) => (&replace.path, &mut replace.value),
            PatchOperation::Test(test) => (&test.path, &mut test.value),
            PatchOperation::Remove(_) | PatchOperation::Move(_) | PatchOperation::Copy(_) => {
                continue;
            }
        };
        let keys: Vec<_> = path.tokens().map(|token| token.decoded().into_owned()).collect();
        let mut placed = keys.iter().rev().fold(value.take(), |inner, key| json!({key: inner}));
        redact(&mut placed);
        *value = placed.pointer_mut(path.as_str()).map_or(REDACTED.into(), Value::take);
    }
}

fn redact(object: &mut Value) {
    for (field, replacement) in [("data", REDACTED_BASE64), ("stringData", REDACTED)] {
        match object.get_mut(field) {
            Some(Value::Object(values)) => {
                values.values_mut().for_each(|value| *value = replacement.into())
            }
            None | Some(Value::Null) => {}
            Some(other) => *other = replacement.into(),
        }
    }
    for token in ["/spec/token", "/status/token"] {
        if let Some(token) = object.pointer_mut(token) {
            *token = REDACTED.into();
        }
    }
    // kubectl keeps a copy of the whole object in an annotation, and so do other tools.
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for (key, value) in annotations.into_iter().flatten() {
        match value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok()) {
            Some(mut copy @ Value::Object(_)) => {
                let original = copy.clone();
                redact(&mut copy);
                if copy != original {
                    *value = copy.to_string().into();
                }
            }
            _ if key.contains("last-applied") || key.ends_with("token-secret.value") => {
                *value = REDACTED.into()
            }
            _ => {}
        }
    }
}
