//! This module reads an object's labels from its JSON without building a tree of the whole object.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tollgate_kubernetes::names;

use crate::json;

#[derive(Clone, Debug, Default)]
pub struct Labels(pub BTreeMap<String, String>);

/// The labels of one object, read at most once however many selectors ask.
#[derive(Clone, Debug, Default)]
pub(super) struct Remembered(OnceLock<Arc<(Bytes, Option<Labels>)>>);

impl Remembered {
    /// Whether the object has `metadata`, and labels that pass `test`.
    pub fn pass(&self, object: &Bytes, test: impl FnOnce(&Labels) -> bool) -> bool {
        let (source, labels) =
            &**self.0.get_or_init(|| (object.clone(), Labels::of(object)).into());
        // A request's object can be replaced, and the labels of the old one must not answer then.
        if std::ptr::eq(&**source, &**object) {
            return labels.as_ref().is_some_and(test);
        }
        Labels::of(object).as_ref().is_some_and(test)
    }
}

impl Deref for Labels {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Labels {
    /// The label that the API server gives every namespace.
    pub const NAMESPACE_NAME: &str = names::NAMESPACE_NAME;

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
