//! A `Record` keeps the last good version of a followed resource, for replicas that start later.
//!
//! It holds documents and not their translation, so that an exception that is deleted also stops
//! counting for a policy whose newest version is broken.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_api::digest::Digest;
use tollgate_api::json;

/// By [`Key`].
pub type Records = BTreeMap<Key, Arc<Record>>;

/// Names a resource, whichever version of its kind is served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Key {
    pub engine: String,
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// Replicas of different releases read it, so fields may only be added.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub key: Key,
    pub(super) uid: String,
    /// A digest of the newest version that its writer had seen. Until that is the version that
    /// fails, the record may lag behind what a replica knows itself.
    pub(super) seen: Digest,
    /// None if the resource has never loaded.
    pub(super) good: Option<Good>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Good {
    pub resource: Text,
    /// The template with which it loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Text>,
    /// By policy, its module in a registry, pinned by digest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, String>,
}

/// A document that is cheap to copy and to compare.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(from = "Value", into = "Value")]
pub(super) struct Text {
    pub value: Arc<Value>,
    pub digest: Digest,
}

impl From<Value> for Text {
    fn from(mut value: Value) -> Self {
        value.sort_all_objects();
        Self { digest: Digest::of(json::bytes(&value)), value: value.into() }
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Self {
        Arc::unwrap_or_clone(text.value)
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Good {
    /// Whatever its modules were pinned to.
    pub fn has_the_texts_of(&self, other: &Self) -> bool {
        self.resource == other.resource && self.template == other.template
    }
}

impl Record {
    /// Two short digests: one of which resource it is about, and one of all that it says.
    pub fn identity(&self) -> [String; 2] {
        let good = self.good.as_ref().map(|good| {
            (good.resource.digest, good.template.as_ref().map(|it| it.digest), &good.pins)
        });
        let content = json::bytes(&(&self.uid, self.seen, good));
        [json::bytes(&self.key), content].map(|bytes| Digest::of(bytes).short())
    }
}
