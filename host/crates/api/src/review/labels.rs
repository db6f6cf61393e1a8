//! This module reads an object's labels from its JSON without building a tree of the whole object.

use std::collections::BTreeMap;

use crate::json;

#[derive(Clone, Debug, Default)]
pub struct Labels(pub BTreeMap<String, String>);

impl Labels {
    /// The label that the API server gives every namespace.
    pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

    /// None for an object without `metadata`, such as the options of an exec.
    pub fn of(object: &[u8]) -> Option<Self> {
        let metadata = json::member(object, "metadata")?;
        let labels: BTreeMap<String, serde_json::Value> = json::member(metadata, "labels")
            .and_then(|labels| serde_json::from_slice(labels).ok())
            .unwrap_or_default();
        // One label of the wrong type must not hide the others from a selector.
        let text = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        Some(Self(labels.into_iter().map(|(key, value)| (key, text(value))).collect()))
    }
}
