//! This module works out what a deletion in an audit log deleted.
//!
//! For most kinds the API server answers a DELETE with only a Status. The object is then taken from
//! an earlier line of the log, and failing that it is made up from its name.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::json;
use tollgate_api::json;
use tollgate_kinds::Model;

/// Past this, the objects seen so far are forgotten.
const MAX_BYTES: usize = 64 << 20;

/// What an audit event is about.
#[derive(Clone, Default, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ObjectRef {
    pub api_group: String,
    pub api_version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

/// An object from an audit event, or the AdmissionReview around it.
#[derive(Clone)]
pub struct Body {
    pub json: Bytes,
    /// Whether the object is from a request's body, and so may lack what the API server adds.
    pub is_manifest: bool,
}

impl Body {
    pub(super) fn stored(json: Bytes) -> Self {
        Self { json, is_manifest: false }
    }
}

/// The objects that a log has shown so far.
#[derive(Default)]
pub struct Sightings {
    objects: HashMap<ObjectRef, Body>,
    bytes: usize,
}

impl Sightings {
    pub(super) fn note(&mut self, target: &ObjectRef, object: &Body) {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        let earlier = self.objects.insert(target.clone(), object.clone());
        self.bytes =
            self.bytes + object.json.len() - earlier.map_or(0, |earlier| earlier.json.len());
    }

    pub(super) fn last(&self, target: &ObjectRef) -> Option<Body> {
        self.objects.get(target).cloned()
    }
}

impl ObjectRef {
    pub(super) fn group_version(&self) -> String {
        format!("{}/{}", self.api_group, self.api_version).trim_start_matches('/').to_owned()
    }

    /// An object with nothing but its kind and name.
    pub(super) fn outline(&self) -> Bytes {
        let mut metadata = json!({"name": self.name});
        if !self.namespace.is_empty() && self.resource != "namespaces" {
            metadata["namespace"] = self.namespace.as_str().into();
        }
        let outline =
            json!({"apiVersion": self.group_version(), "kind": self.kind(), "metadata": metadata});
        json::bytes(&outline).into()
    }

    /// For a resource that is not built in, the singular of its name.
    fn kind(&self) -> String {
        let model = Model::default();
        let mut served = model.resources_of(&self.api_group);
        if let Some(found) =
            served.find(|it| it.resource == self.resource && it.sub_resource.is_empty())
        {
            return found.kind.clone();
        }
        let mut letters = self.resource.chars();
        let capital: String =
            letters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(letters).collect();
        let endings = [("ies", "y"), ("sses", "ss"), ("s", "")];
        let singular =
            endings.iter().find_map(|(end, by)| Some(capital.strip_suffix(end)?.to_owned() + by));
        singular.unwrap_or(capital)
    }
}
