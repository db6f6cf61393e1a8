//! A field of another engine's document is either honoured or refused by name. Most are refused by
//! serde's `deny_unknown_fields`. This module does it for the parts that are not read into a struct.

use serde_json::Value;
use tollgate_kinds::nearest;

use crate::input::Input;
use crate::translated::Reason;

const OF_A_DOCUMENT: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
const OF_METADATA: [&str; 16] = [
    "annotations",
    "clusterName",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Refuses any other field of the object. `prefix` is the object's path, with a dot after it.
pub fn only(object: &Value, prefix: &str, known: &[&str]) -> Result<(), Reason> {
    let mut keys = object.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let Some(key) = keys.find(|key| !known.contains(key)) else { return Ok(()) };
    Err(Reason::Invalid(match nearest(key, known.iter().copied()) {
        Some(near) => format!("{prefix}{key}: unknown field `{key}`; did you mean {near}?"),
        None => {
            format!("{prefix}{key}: unknown field `{key}`, expected one of {}", known.join(", "))
        }
    }))
}

/// Checks all but the spec, since a slip in indentation can leave part of the spec beside it.
pub fn check_envelope(input: &Input) -> Result<(), Reason> {
    only(&input.value, "", &OF_A_DOCUMENT)?;
    only(&input.value["metadata"], "metadata.", &OF_METADATA)
}

/// The spec of a document whose envelope is sound.
pub fn spec<T: serde::de::DeserializeOwned>(input: &Input) -> Result<T, Reason> {
    check_envelope(input)?;
    Ok(input.spec()?)
}
