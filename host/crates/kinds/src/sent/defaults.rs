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
    if let Some(rule) = rule(name) {
        rule(value);
    }
}

/// Whether what [`fill_in`] does to the type of this name may depend on the place at `path` in it.
///
/// That is assumed of every place in a type that has a rule, except in the parts of a pod, which
/// mutators change the most.
pub fn depends_on(name: &str, path: &[&str]) -> bool {
    const CONTAINERS: [&str; 2] = ["containers", "initContainers"];
    match (go_types::short_name(name), path) {
        ("Container" | "EphemeralContainer", [field, ..]) => {
            matches!(*field, "image" | "imagePullPolicy")
        }
        ("Volume", [_, _, ..]) => false,
        ("Pod", ["spec", list, _, field, ..]) if CONTAINERS.contains(list) => {
            matches!(*field, "ports" | "resources" | "restartPolicy")
        }
        ("Pod", ["spec", field, ..]) => {
            CONTAINERS.contains(field)
                || matches!(*field, "enableServiceLinks" | "hostNetwork" | "resources")
        }
        ("Pod", ["metadata", ..]) => false,
        _ => rule(name).is_some(),
    }
}

/// What fills in the defaults of the type of this name, if it has any such.
fn rule(name: &str) -> Option<fn(&mut Value)> {
    Some(match go_types::short_name(name) {
        "Container" | "EphemeralContainer" => {
            |value| default(value, "imagePullPolicy", pull_policy(&value["image"]))
        }
        "ImageVolumeSource" => {
            |value| default(value, "pullPolicy", pull_policy(&value["reference"]))
        }
        "Volume" => volume,
        "Pod" => |value| pod(reach(value, &["spec"])),
        "ReplicationController" => replication_controller,
        "DeploymentStrategy" => {
            |value| rolling_update(value, json!({"maxUnavailable": "25%", "maxSurge": "25%"}))
        }
        "DaemonSetUpdateStrategy" => {
            |value| rolling_update(value, json!({"maxUnavailable": 1, "maxSurge": 0}))
        }
        "StatefulSetUpdateStrategy" => stateful_set_strategy,
        "Job" => job,
        "HorizontalPodAutoscalerBehavior" => scaling_behavior,
        "ServiceSpec" => service,
        "NetworkPolicySpec" => network_policy,
        "Namespace" => namespace,
        "NodeStatus" => node_status,
        "LimitRangeItem" => limit_range_item,
        "PersistentVolume" => persistent_volume,
        "Service" => load_balancer_status,
        "Subject" if name.contains(".rbac.") => rbac_subject,
        "DeviceRequest" if name.contains(".v1beta1.") => device_request,
        "ExactDeviceRequest" | "DeviceSubRequest" => device_count,
        "CustomResourceDefinition" => custom_resource_definition,
        _ => return None,
    })
}

fn volume(volume: &mut Value) {
    if entries(volume).all(|(key, _)| key == "name") {
        set(volume, "emptyDir", json!({}));
    }
}

fn replication_controller(controller: &mut Value) {
    let labels = controller["spec"]["template"]["metadata"]["labels"].clone();
    if !labels.is_null() {
        default(reach(controller, &["spec"]), "selector", labels.clone());
        default(reach(controller, &["metadata"]), "labels", labels);
    }
}

/// One that names its type gets no `rollingUpdate` that it does not have.
fn stateful_set_strategy(strategy: &mut Value) {
    if strategy["type"].is_null() || strategy["rollingUpdate"].is_object() {
        default(strategy, "type", "RollingUpdate");
        rolling_update(strategy, json!({"partition": 0}));
    }
}

fn network_policy(spec: &mut Value) {
    let types = if is_zero(&spec["egress"]) { &["Ingress"][..] } else { &["Ingress", "Egress"] };
    default(spec, "policyTypes", types);
}

fn namespace(namespace: &mut Value) {
    if let Some(name) = namespace["metadata"].get("name").cloned() {
        let labels = reach(namespace, &["metadata", "labels"]);
        set(labels, Labels::NAMESPACE_NAME, name);
        labels.sort_all_objects();
    }
}

fn node_status(status: &mut Value) {
    default(status, "allocatable", status["capacity"].clone());
    drop_if_empty(status, "allocatable");
}

fn limit_range_item(item: &mut Value) {
    if item["type"] != "Container" {
        return;
    }
    for (to, from) in [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")]
    {
        default_entries(item, to, &item[from].clone());
    }
}

fn persistent_volume(volume: &mut Value) {
    let spec = reach(volume, &["spec"]);
    default(spec, "persistentVolumeReclaimPolicy", "Retain");
    default(spec, "volumeMode", "Filesystem");
}

fn load_balancer_status(service: &mut Value) {
    if service["spec"]["type"] != "LoadBalancer" {
        return;
    }
    let balancer = reach(service, &["status", "loadBalancer"]);
    for ingress in items_mut(balancer, "ingress").filter(|it| !it["ip"].is_null()) {
        default(ingress, "ipMode", "VIP");
    }
}

fn rbac_subject(subject: &mut Value) {
    if matches!(text(&subject["kind"]), "User" | "Group") {
        default(subject, "apiGroup", "rbac.authorization.k8s.io");
    }
}

fn device_request(request: &mut Value) {
    if !is_zero(&request["deviceClassName"]) {
        device_count(request);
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
