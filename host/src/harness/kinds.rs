//! What the API server knows of a kind without being told: its plural and its scope.

const CLUSTER_SCOPED: [(&str, &[&str]); 14] = [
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
];

const CLUSTER_SCOPED_GROUPS: [&str; 4] = [
    "admissionregistration.k8s.io",
    "authentication.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "tollgate.dev",
];

#[derive(Clone, Debug)]
pub struct Resource {
    pub plural: String,
    pub namespaced: bool,
}

/// Exact for the built-in kinds; a guess for a custom one.
pub fn resource(group: &str, kind: &str) -> Resource {
    let cluster_scoped = CLUSTER_SCOPED_GROUPS.contains(&group)
        || CLUSTER_SCOPED.iter().any(|(known, kinds)| *known == group && kinds.contains(&kind));
    Resource { plural: plural(&kind.to_lowercase()), namespaced: !cluster_scoped }
}

/// The resource whose subresource an object of this kind is sent for, and that subresource.
pub fn parent(group: &str, kind: &str) -> Option<(&'static str, &'static str)> {
    Some(match (group, kind) {
        ("", "PodExecOptions") => ("pods", "exec"),
        ("", "PodAttachOptions") => ("pods", "attach"),
        ("", "PodPortForwardOptions") => ("pods", "portforward"),
        ("", "PodProxyOptions") => ("pods", "proxy"),
        ("", "NodeProxyOptions") => ("nodes", "proxy"),
        ("", "ServiceProxyOptions") => ("services", "proxy"),
        ("policy", "Eviction") => ("pods", "eviction"),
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
