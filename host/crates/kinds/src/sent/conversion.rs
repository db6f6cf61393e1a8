//! This module makes the changes that come of converting an object to the API server's internal
//! type and back, as happens to all that it is sent.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::fields::{default, entries, is_zero, items_mut, reach, remove, set, text};
use super::go_types;

/// A DaemonSet's internal type has a field that its external one keeps in this annotation.
pub const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// These once held init containers, and are dropped so that no old kubelet runs them unchecked.
const INIT_CONTAINER_ANNOTATIONS: [&str; 4] = [
    "pod.alpha.kubernetes.io/init-containers",
    "pod.alpha.kubernetes.io/init-container-statuses",
    "pod.beta.kubernetes.io/init-containers",
    "pod.beta.kubernetes.io/init-container-statuses",
];

pub const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";

/// Where `autoscaling/v1` keeps what only `v2` has fields for.
const AUTOSCALER_ANNOTATIONS: [&str; 4] = [
    "autoscaling.alpha.kubernetes.io/behavior",
    "autoscaling.alpha.kubernetes.io/conditions",
    CURRENT_METRICS,
    "autoscaling.alpha.kubernetes.io/metrics",
];

/// `value` is of the Go type of this name.
pub fn round_trip(name: &str, value: &mut Value) {
    match name.strip_prefix("io.k8s.api.").map_or(name, go_types::short_name) {
        "Secret" => {
            let plain = remove(value, "", "stringData").unwrap_or_default();
            for (key, plain) in entries(&plain) {
                set(reach(value, &["data"]), key, BASE64_STANDARD.encode(text(plain)));
            }
            if let Some(data) = value.get_mut("data") {
                data.sort_all_objects();
            }
        }
        "PodSpec" => {
            if let Some(account) =
                value.get("serviceAccountName").or(value.get("serviceAccount")).cloned()
            {
                set(value, "serviceAccountName", account.clone());
                set(value, "serviceAccount", account);
            }
        }
        "Pod" => {
            drop_annotations(value, &INIT_CONTAINER_ANNOTATIONS);
            if value["spec"]["terminationGracePeriodSeconds"].as_i64().is_some_and(i64::is_negative)
            {
                set(reach(value, &["spec"]), "terminationGracePeriodSeconds", 1);
            }
        }
        "PodTemplateSpec" => drop_annotations(value, &INIT_CONTAINER_ANNOTATIONS),
        "PodStatus" => first_of(value, "podIP", "podIPs", "/ip", |ip| json!({"ip": ip})),
        "NodeSpec" => first_of(value, "podCIDR", "podCIDRs", "", Value::clone),
        "DaemonSet" => {
            let annotations = reach(value, &["metadata", "annotations"]);
            default(annotations, TEMPLATE_GENERATION, "0");
            annotations.sort_all_objects();
        }
        "StatefulSetSpec" => {
            for claim in items_mut(value, "volumeClaimTemplates") {
                set(claim, "apiVersion", "v1");
                set(claim, "kind", "PersistentVolumeClaim");
            }
        }
        "HorizontalPodAutoscaler" if name.contains(".v2.") => {
            drop_annotations(value, &AUTOSCALER_ANNOTATIONS);
        }
        "HorizontalPodAutoscaler" => {
            if let Some(percent) = value["status"].get("currentCPUUtilizationPercentage") {
                let cpu = json!({"name": "cpu", "currentAverageUtilization": percent, "currentAverageValue": "0"});
                let metrics = json!([{"type": "Resource", "resource": cpu}]).to_string();
                default(reach(value, &["metadata", "annotations"]), CURRENT_METRICS, metrics);
            }
        }
        _ => {}
    }
}

pub fn drop_annotations(object: &mut Value, keys: &[&str]) {
    if object["metadata"]["annotations"].is_null() {
        return;
    }
    for key in keys {
        remove(object, "/metadata/annotations", key);
    }
    if is_zero(&object["metadata"]["annotations"]) {
        remove(object, "/metadata", "annotations");
    }
}

/// Makes an older field the same as the first item of the list that replaced it. The older field
/// wins. `within` is the JSON Pointer to the value in an item.
fn first_of(parent: &mut Value, one: &str, list: &str, within: &str, item: fn(&Value) -> Value) {
    let first = parent[list][0].pointer(within).filter(|first| !is_zero(first)).cloned();
    match (parent.get(one), first) {
        (Some(older), first) if Some(older) != first.as_ref() => set(parent, list, [item(older)]),
        (None, Some(first)) => set(parent, one, first),
        _ => {}
    }
}
