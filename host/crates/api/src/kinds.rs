//! This module gives the plural and scope of a kind without asking an API server.
//!
//! It knows the built-in kinds and any CRD that it is shown, and guesses for the rest.

use std::collections::HashMap;

use serde_json::Value;

use crate::document::Document;
use crate::json;

const CLUSTER_SCOPED: [(&str, &[&str]); 15] = [
    ("", &["ComponentStatus", "Namespace", "Node", "PersistentVolume"]),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    (
        "authorization.k8s.io",
        &["SelfSubjectAccessReview", "SelfSubjectRulesReview", "SubjectAccessReview"],
    ),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("internal.apiserver.k8s.io", &["StorageVersion"]),
    ("networking.k8s.io", &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("policy", &["PodSecurityPolicy"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "DeviceTaintRule", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    (
        "storage.k8s.io",
        &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"],
    ),
    ("storagemigration.k8s.io", &["StorageVersionMigration"]),
    ("tollgate.dev", &["Policy"]),
];

const CLUSTER_SCOPED_GROUPS: [&str; 3] =
    ["admissionregistration.k8s.io", "authentication.k8s.io", "flowcontrol.apiserver.k8s.io"];

#[derive(Clone, Debug)]
pub struct Resource {
    pub plural: String,
    pub namespaced: bool,
}

/// The plurals and scopes of custom kinds, learnt from CRDs or from discovery.
#[derive(Default)]
pub struct Kinds(HashMap<(String, String), Resource>);

impl Kinds {
    pub fn learn(&mut self, document: &Document) {
        if document.kind == "CustomResourceDefinition" {
            self.learn_definition(&json::tree(&document.json).unwrap_or_default());
        }
    }

    pub fn learn_definition(&mut self, definition: &Value) {
        let text = |pointer| definition.pointer(pointer)?.as_str().map(str::to_owned);
        let namespaced = definition["spec"]["scope"] != "Cluster";
        let resource = text("/spec/names/plural").map(|plural| Resource { plural, namespaced });
        self.0.extend(text("/spec/group").zip(text("/spec/names/kind")).zip(resource));
    }

    /// Whether this kind has been learnt, so that its plural is not a guess.
    pub fn has(&self, group: &str, kind: &str) -> bool {
        self.0.contains_key(&(group.to_owned(), kind.to_owned()))
    }

    pub fn insert(&mut self, api_version: &str, kind: &str, resource: Resource) {
        self.0.insert((split(api_version).0.to_owned(), kind.to_owned()), resource);
    }

    pub fn resource(&self, api_version: &str, kind: &str) -> Resource {
        let (group, _) = split(api_version);
        let custom = self.0.get(&(group.to_owned(), kind.to_owned()));
        custom.cloned().unwrap_or_else(|| guess(group, kind))
    }
}

/// The group and the version.
pub fn split(api_version: &str) -> (&str, &str) {
    api_version.rsplit_once('/').unwrap_or(("", api_version))
}

/// Whether no API server could have this kind. A policy would ignore such an object as an unknown
/// kind, and so allow it.
pub fn is_misspelt(api_version: &str, kind: &str) -> bool {
    let group = split(api_version).0;
    let is_built_in = !group.contains('.') || group == "admission.k8s.io";
    let is_camel_case = kind.starts_with(char::is_uppercase) && kind.contains(char::is_lowercase);
    !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') || (is_built_in && !is_camel_case)
}

/// Uses English plurals and the tables above, which is exact for the built-in kinds.
fn guess(group: &str, kind: &str) -> Resource {
    let cluster_scoped = CLUSTER_SCOPED_GROUPS.contains(&group)
        || CLUSTER_SCOPED.iter().any(|(known, kinds)| *known == group && kinds.contains(&kind));
    Resource { plural: plural(&kind.to_lowercase()), namespaced: !cluster_scoped }
}

/// For a kind that is sent only to a subresource, the resource and that subresource.
pub fn parent(group: &str, kind: &str) -> Option<(&'static str, &'static str)> {
    Some(match (group, kind) {
        ("", "PodExecOptions") => ("pods", "exec"),
        ("", "PodAttachOptions") => ("pods", "attach"),
        ("", "PodPortForwardOptions") => ("pods", "portforward"),
        ("", "PodProxyOptions") => ("pods", "proxy"),
        ("", "NodeProxyOptions") => ("nodes", "proxy"),
        ("", "ServiceProxyOptions") => ("services", "proxy"),
        ("policy", "Eviction") => ("pods", "eviction"),
        ("", "Binding") => ("pods", "binding"),
        ("authentication.k8s.io", "TokenRequest") => ("serviceaccounts", "token"),
        _ => return None,
    })
}

fn plural(singular: &str) -> String {
    let before_y =
        singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u']));
    match before_y {
        Some(stem) => format!("{stem}ies"),
        None if singular == "endpoints" => singular.to_owned(),
        None if ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => {
            format!("{singular}es")
        }
        None => format!("{singular}s"),
    }
}
