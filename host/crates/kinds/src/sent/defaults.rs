//! This module fills in the defaults that depend on other fields, or on where a type is used. The
//! constant ones are in the table of `go_types.rs`.

use serde_json::{Value, json};
use tollgate_api::review::Labels;
use tollgate_kubernetes::image::Reference;

use super::fields::{
    default, default_entries, entries, is_zero, items, items_mut, reach, remove, set, text,
};
use super::{go_types, pod_resources};

/// `value` is of the Go type of this name. All within it has its defaults already.
pub fn fill_in(name: &str, value: &mut Value) {
    match go_types::short_name(name) {
        "Container" | "EphemeralContainer" => {
            default(value, "imagePullPolicy", pull_policy(&value["image"]));
        }
        "ImageVolumeSource" => default(value, "pullPolicy", pull_policy(&value["reference"])),
        "Volume" if entries(value).all(|(key, _)| key == "name") => {
            set(value, "emptyDir", json!({}))
        }
        "Pod" => pod(reach(value, &["spec"])),
        "ReplicationController" => {
            let labels = value["spec"]["template"]["metadata"]["labels"].clone();
            if !labels.is_null() {
                default(reach(value, &["spec"]), "selector", labels.clone());
                default(reach(value, &["metadata"]), "labels", labels);
            }
        }
        "DeploymentStrategy" => {
            rolling_update(value, json!({"maxUnavailable": "25%", "maxSurge": "25%"}))
        }
        "DaemonSetUpdateStrategy" => {
            rolling_update(value, json!({"maxUnavailable": 1, "maxSurge": 0}))
        }
        // One that names its type gets no `rollingUpdate` that it does not have.
        "StatefulSetUpdateStrategy"
            if value["type"].is_null() || value["rollingUpdate"].is_object() =>
        {
            default(value, "type", "RollingUpdate");
            rolling_update(value, json!({"partition": 0}));
        }
        "Job" => job(value),
        "HorizontalPodAutoscalerBehavior" => scaling_behavior(value),
        "ServiceSpec" => service(value),
        "NetworkPolicySpec" => {
            let types =
                if is_zero(&value["egress"]) { &["Ingress"][..] } else { &["Ingress", "Egress"] };
            default(value, "policyTypes", types);
        }
        "Namespace" => {
            if let Some(name) = value["metadata"].get("name").cloned() {
                let labels = reach(value, &["metadata", "labels"]);
                set(labels, Labels::NAMESPACE_NAME, name);
                labels.sort_all_objects();
            }
        }
        "NodeStatus" => {
            default(value, "allocatable", value["capacity"].clone());
            drop_if_empty(value, "allocatable");
        }
        "LimitRangeItem" if value["type"] == "Container" => {
            for (to, from) in
                [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")]
            {
                default_entries(value, to, &value[from].clone());
            }
        }
        "PersistentVolume" => {
            let spec = reach(value, &["spec"]);
            default(spec, "persistentVolumeReclaimPolicy", "Retain");
            default(spec, "volumeMode", "Filesystem");
        }
        "Service" if value["spec"]["type"] == "LoadBalancer" => {
            let balancer = reach(value, &["status", "loadBalancer"]);
            for ingress in items_mut(balancer, "ingress").filter(|it| !it["ip"].is_null()) {
                default(ingress, "ipMode", "VIP");
            }
        }
        "Subject"
            if name.contains(".rbac.") && matches!(text(&value["kind"]), "User" | "Group") =>
        {
            default(value, "apiGroup", "rbac.authorization.k8s.io");
        }
        "DeviceRequest" if name.contains(".v1beta1.") && !is_zero(&value["deviceClassName"]) => {
            device_count(value);
        }
        "ExactDeviceRequest" | "DeviceSubRequest" => device_count(value),
        "CustomResourceDefinition" => custom_resource_definition(value),
        _ => {}
    }
}

fn pull_policy(image: &Value) -> &'static str {
    let is_latest = Reference::parse(text(image)).is_ok_and(|image| image.is_latest());
    if is_latest { "Always" } else { "IfNotPresent" }
}

/// These apply to a pod, and not to a template of one.
fn pod(spec: &mut Value) {
    default(spec, "enableServiceLinks", true);
    pod_resources::fill_in(spec);
    if spec["hostNetwork"] != true {
        return;
    }
    for list in ["containers", "initContainers"] {
        let ports = items_mut(spec, list).flat_map(|container| items_mut(container, "ports"));
        for port in ports.filter(|port| !is_zero(&port["containerPort"])) {
            default(port, "hostPort", port["containerPort"].clone());
        }
    }
}

fn rolling_update(strategy: &mut Value, defaults: Value) {
    if strategy["type"] == "RollingUpdate" {
        default_entries(strategy, "rollingUpdate", &defaults);
    }
}

/// These apply to a Job, and not to a CronJob's template of one.
pub fn job(job: &mut Value) {
    if let Some(labels) = job["spec"]["template"]["metadata"].get("labels").cloned() {
        default(reach(job, &["metadata"]), "labels", labels);
    }
    let spec = reach(job, &["spec"]);
    if spec["parallelism"].is_null() {
        default(spec, "completions", 1);
        set(spec, "parallelism", 1);
    }
    let retries = if spec["backoffLimitPerIndex"].is_null() { 6 } else { i32::MAX };
    default(spec, "backoffLimit", retries);
    default(spec, "completionMode", "NonIndexed");
    default(spec, "suspend", false);
    default(spec, "manualSelector", false);
    let replaced =
        if spec["podFailurePolicy"].is_null() { "TerminatingOrFailed" } else { "Failed" };
    default(spec, "podReplacementPolicy", replaced);
}

fn scaling_behavior(behavior: &mut Value) {
    let every_15s = |kind, value| json!({"type": kind, "value": value, "periodSeconds": 15});
    let up = reach(behavior, &["scaleUp"]);
    default(up, "stabilizationWindowSeconds", 0);
    default(up, "policies", [every_15s("Pods", 4), every_15s("Percent", 100)]);
    default(reach(behavior, &["scaleDown"]), "policies", [every_15s("Percent", 100)]);
    for direction in ["scaleUp", "scaleDown"] {
        drop_if_empty(reach(behavior, &[direction]), "policies");
    }
}

fn drop_if_empty(parent: &mut Value, key: &str) {
    if is_zero(&parent[key]) {
        remove(parent, "", key);
    }
}

fn service(spec: &mut Value) {
    match text(&spec["sessionAffinity"]) {
        "None" => drop(remove(spec, "", "sessionAffinityConfig")),
        "ClientIP" => {
            let client = reach(spec, &["sessionAffinityConfig", "clientIP"]);
            default(client, "timeoutSeconds", 3 * 60 * 60);
        }
        _ => {}
    }
    for port in items_mut(spec, "ports").filter(|port| is_zero(&port["targetPort"])) {
        set(port, "targetPort", port["port"].clone());
    }
    let is_external = match text(&spec["type"]) {
        "LoadBalancer" | "NodePort" => true,
        "ClusterIP" => !is_zero(&spec["externalIPs"]),
        _ => return,
    };
    if is_external {
        default(spec, "externalTrafficPolicy", "Cluster");
    }
    default(spec, "internalTrafficPolicy", "Cluster");
    if spec["type"] == "LoadBalancer" {
        default(spec, "allocateLoadBalancerNodePorts", true);
    }
}

fn device_count(request: &mut Value) {
    default(request, "allocationMode", "ExactCount");
    if request["allocationMode"] == "ExactCount" {
        default(request, "count", 1);
    }
}

pub fn custom_resource_definition(definition: &mut Value) {
    let names = reach(definition, &["spec", "names"]);
    let kind = text(&names["kind"]).to_owned();
    if !kind.is_empty() {
        default(names, "singular", kind.to_lowercase());
        default(names, "listKind", kind + "List");
    }
    let stored = items(&definition["spec"]["versions"]).iter().find(|it| it["storage"] == true);
    if let Some(name) = stored.map(|version| version["name"].clone())
        && is_zero(&definition["status"]["storedVersions"])
    {
        set(reach(definition, &["status"]), "storedVersions", [name]);
    }
}
