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

/// The built-in kinds whose name is not their plural's first word with a capital.
const COMPOUND_KINDS: [&str; 26] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "ControllerRevision",
    "CronJob",
    "CustomResourceDefinition",
    "DaemonSet",
    "EndpointSlice",
    "Endpoints",
    "HorizontalPodAutoscaler",
    "IngressClass",
    "LimitRange",
    "NetworkPolicy",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "PodDisruptionBudget",
    "PriorityClass",
    "ReplicaSet",
    "ResourceQuota",
    "RoleBinding",
    "StatefulSet",
    "StorageClass",
];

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

/// The objects that a log has shown so far.
#[derive(Default)]
pub struct Sightings {
    objects: HashMap<ObjectRef, Bytes>,
    bytes: usize,
}

impl Sightings {
    pub(super) fn note(&mut self, target: &ObjectRef, object: &[u8]) {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        let earlier = self.objects.insert(target.clone(), Bytes::copy_from_slice(object));
        self.bytes = self.bytes + object.len() - earlier.map_or(0, |earlier| earlier.len());
    }

    pub(super) fn last(&self, target: &ObjectRef) -> Option<Bytes> {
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

    fn kind(&self) -> String {
        let (plural, api_version) = (self.resource.as_str(), self.group_version());
        let mut letters = plural.chars();
        let capital: String =
            letters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(letters).collect();
        let singulars = [("ies", "y"), ("sses", "ss"), ("s", "")];
        let singulars = singulars
            .iter()
            .filter_map(|(end, by)| Some(capital.strip_suffix(end)?.to_owned() + by));
        let mut candidates = COMPOUND_KINDS.into_iter().map(String::from).chain(singulars);
        let found =
            candidates.find(|kind| Model::default().resource(&api_version, kind).plural == plural);
        found.unwrap_or_else(|| capital.clone())
    }
}
