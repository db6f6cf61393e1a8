//! This module makes the changes that the API server makes to a new pod between the two phases.

use serde_json::{Value, json};

use super::fields::{is_zero, items, items_mut, push, reach, set, text};
use super::pod_resources;

const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

pub fn status(spec: &Value, now: &Value) -> Value {
    let mut status = json!({"phase": "Pending", "qosClass": pod_resources::qos_class(spec)});
    if !is_zero(&spec["schedulingGates"]) {
        let gated = json!({
            "type": "PodScheduled",
            "status": "False",
            "lastProbeTime": null,
            "lastTransitionTime": now,
            "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates",
        });
        push(&mut status, "conditions", gated);
    }
    status
}

pub fn complete_spec(pod: &mut Value) {
    let metadata = pod["metadata"].clone();
    let labels = &metadata["labels"];
    let spec = reach(pod, &["spec"]);
    for pointer in ["/affinity/podAffinity", "/affinity/podAntiAffinity"] {
        let Some(affinity) = spec.pointer_mut(pointer) else { continue };
        let preferred = items_mut(affinity, "preferredDuringSchedulingIgnoredDuringExecution");
        for term in preferred.filter_map(|weighted| weighted.get_mut("podAffinityTerm")) {
            select_by_own_labels(term, labels);
        }
        for term in items_mut(affinity, "requiredDuringSchedulingIgnoredDuringExecution") {
            select_by_own_labels(term, labels);
        }
    }
    for constraint in items_mut(spec, "topologySpreadConstraints") {
        select_by_own_labels(constraint, labels);
    }
    if metadata["annotations"].is_object() && spec["os"]["name"] != "windows" {
        copy_apparmor_annotations(spec, &metadata["annotations"]);
    }
}

/// `matchLabelKeys` and `mismatchLabelKeys` become requirements of the selector beside them.
fn select_by_own_labels(term: &mut Value, labels: &Value) {
    for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        for key in items(&term[field].clone()) {
            if let Some(value) = labels.get(text(key))
                && let Some(selector) = term.get_mut("labelSelector")
            {
                let requirement = json!({"key": key, "operator": operator, "values": [value]});
                push(selector, "matchExpressions", requirement);
            }
        }
    }
}

fn copy_apparmor_annotations(spec: &mut Value, annotations: &Value) {
    let of_pod = spec["securityContext"]["appArmorProfile"].clone();
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        for container in items_mut(spec, list) {
            let key = format!("{APPARMOR_ANNOTATION}{}", text(&container["name"]));
            let profile = match text(&annotations[key]) {
                "unconfined" => json!({"type": "Unconfined"}),
                "runtime/default" => json!({"type": "RuntimeDefault"}),
                other => match other.strip_prefix("localhost/") {
                    Some(name) if !name.is_empty() && name == name.trim() => {
                        json!({"type": "Localhost", "localhostProfile": name})
                    }
                    _ => continue,
                },
            };
            if profile != of_pod && container["securityContext"]["appArmorProfile"].is_null() {
                set(reach(container, &["securityContext"]), "appArmorProfile", profile);
            }
        }
    }
}
