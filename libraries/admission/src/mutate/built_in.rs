//! How the fields of Kubernetes 1.34's own kinds merge.
//!
//! A field's name nearly always settles it, so a few dozen names stand in for megabytes of schemas.
//! The price is that nothing here knows a field's type, or whether a kind has that field at all.

use serde_json::Value as Json;

const GROUPS: &str = "admissionregistration apiextensions apiregistration authentication authorization \
    certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking \
    node rbac.authorization resource scheduling storage storagemigration";

/// The maps and structs that can only be replaced whole, and the lists whose items are such.
const ATOMIC: &str = "configMapKeyRef controllerExpandSecretRef controllerPublishSecretRef dataSource \
    fieldRef fileKeyRef imagePullSecrets involvedObject labelSelector matchConstraints matchResources \
    namespaceSelector nodeExpandSecretRef nodePublishSecretRef nodeSelector nodeStageSecretRef \
    nodeTopology objectSelector ownerReferences paramKind paramRef podSelector port regarding related \
    required requiredDuringSchedulingIgnoredDuringExecution resource resourceFieldRef roleRef \
    scopeSelector secretKeyRef secretRef secrets selector target variables";

/// Groups that only look like Kubernetes' own, such as the Gateway API's, are defined by CRDs.
pub fn has_group(group: &str) -> bool {
    let is_listed = |name| GROUPS.split(' ').any(|known| known == name);
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(is_listed)
}

pub fn is_atomic(kind: &str, field: &str) -> bool {
    ATOMIC.split(' ').any(|name| name == field) && !kind.ends_with("AccessReview")
}

/// The fields that identify an item of a list. A set has none, and an atomic list gives `None`.
pub fn list_keys(kind: &str, parent: &str, field: &str) -> Option<&'static [&'static str]> {
    Some(match (kind, parent, field) {
        ("Job", _, "conditions")
        | ("ServiceAccount", _, "imagePullSecrets")
        | ("MutatingAdmissionPolicy", _, "variables") => return None,
        (_, "metadata", "finalizers")
        | (
            _,
            _,
            "failed" | "podCIDRs" | "succeeded" | "validationActions" | "volumeLifecycleModes",
        ) => &[],
        (_, "containers" | "initContainers" | "ephemeralContainers", "ports") => {
            &["containerPort", "protocol"]
        }
        ("Service", "spec", "ports") => &["port", "protocol"],
        ("ResourceClaim", "status", "devices") => &["driver", "device", "pool", "shareID"],
        (_, _, "addresses" | "conditions") => &["type"],
        (_, _, "hostAliases" | "podIPs") => &["ip"],
        (_, _, "ownerReferences" | "reservedFor") => &["uid"],
        (_, _, "topologySpreadConstraints") => &["topologyKey", "whenUnsatisfiable"],
        (_, _, "volumeDevices") => &["devicePath"],
        (_, _, "volumeMounts") => &["mountPath"],
        (_, _, "containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes")
        | (_, _, "claims" | "resourceClaims" | "resourceClaimStatuses" | "schedulingGates")
        | (_, _, "imagePullSecrets" | "secrets" | "drivers")
        | (_, _, "matchConditions" | "variables" | "webhooks") => &["name"],
        _ => return None,
    })
}

/// What a key is taken to be in an item that omits it.
pub fn key_default(key: &str) -> Option<Json> {
    match key {
        "protocol" => Some("TCP".into()),
        "containerPort" | "port" => Some(0.into()),
        "shareID" => None,
        _ => Some("".into()),
    }
}
