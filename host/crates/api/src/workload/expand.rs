//! This module makes the object that a workload's controller would send to the API server.
//!
//! The input may come from a mutator, so nothing here counts on its shape.

use serde_json::{Map, Value, json};

use super::WorkloadKind;

/// Stands for the hash of a template, which controllers put in names and labels.
const HASH: &str = "5d8f7c6b94";
/// Stands for the minute at which a CronJob's Job is due.
const SCHEDULED_MINUTE: &str = "29500000";

/// The taints that every DaemonSet's pod tolerates, with their effects.
const DAEMON_TOLERATIONS: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

/// A Deployment's ReplicaSet, a CronJob's Job, or any other workload's pod. Also returns the
/// workload's kind. None for an object that is no workload.
pub fn expand(workload: &Value) -> Option<(Value, &'static WorkloadKind)> {
    let kind = WorkloadKind::find(workload["apiVersion"].as_str()?, workload["kind"].as_str()?)?;
    let name = workload["metadata"]["name"].as_str()?;
    let spec = &workload["spec"];
    let mut child = match kind.kind {
        "CronJob" => job(name, spec)?,
        "Deployment" => replica_set(name, workload)?,
        "DaemonSet" => daemon_pod(name, workload)?,
        "StatefulSet" => stateful_pod(name, spec)?,
        _ => pod(name, spec)?,
    };
    let reference = json!({
        "apiVersion": kind.api_version, "kind": kind.kind, "name": name,
        "uid": workload["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
    });
    set(&mut child, &["metadata", "namespace"], workload["metadata"]["namespace"].clone());
    set(&mut child, &["metadata", "ownerReferences"], json!([reference]));
    Some((child, kind))
}

/// Controllers take only these fields of a template's metadata.
fn from_template(api_version: &str, kind: &str, template: &Value) -> Option<Value> {
    let mut metadata = template["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|key, _| ["labels", "annotations", "finalizers"].contains(&key.as_str()));
    let spec = template["spec"].as_object()?;
    Some(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
}

fn pod(owner: &str, spec: &Value) -> Option<Value> {
    let mut pod = from_template("v1", "Pod", &spec["template"])?;
    set(&mut pod, &["metadata", "generateName"], format!("{owner}-"));
    Some(pod)
}

fn job(owner: &str, spec: &Value) -> Option<Value> {
    let mut job = from_template("batch/v1", "Job", &spec["jobTemplate"])?;
    set(&mut job, &["metadata", "name"], format!("{owner}-{SCHEDULED_MINUTE}"));
    Some(job)
}

fn replica_set(owner: &str, deployment: &Value) -> Option<Value> {
    let mut spec = deployment["spec"].as_object()?.clone();
    spec.retain(|key, _| {
        ["replicas", "minReadySeconds", "selector", "template"].contains(&key.as_str())
    });
    let mut spec = Value::Object(spec);
    set(&mut spec, &["selector", "matchLabels", "pod-template-hash"], HASH);
    set(&mut spec, &["template", "metadata", "labels", "pod-template-hash"], HASH);
    let annotations = deployment["metadata"]["annotations"].as_object();
    let mut annotations = annotations.cloned().unwrap_or_default();
    annotations.shift_remove("kubectl.kubernetes.io/last-applied-configuration");
    let metadata = json!({
        "name": format!("{owner}-{HASH}"),
        "labels": spec["template"]["metadata"]["labels"],
        "annotations": annotations,
    });
    Some(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}))
}

fn daemon_pod(owner: &str, daemon_set: &Value) -> Option<Value> {
    let mut pod = pod(owner, &daemon_set["spec"])?;
    let generation = daemon_set["metadata"]["generation"].as_i64().unwrap_or(1);
    label(&mut pod, "controller-revision-hash", HASH);
    label(&mut pod, "pod-template-generation", &generation.to_string());
    let on_the_host = pod["spec"]["hostNetwork"] == true;
    let of_the_host = on_the_host.then_some(("network-unavailable", "NoSchedule"));
    let mut tolerations = items(&pod["spec"]["tolerations"]).to_vec();
    for (taint, effect) in DAEMON_TOLERATIONS.into_iter().chain(of_the_host) {
        let key = format!("node.kubernetes.io/{taint}");
        let toleration = json!({"key": key, "operator": "Exists", "effect": effect});
        if !tolerations.contains(&toleration) {
            tolerations.push(toleration);
        }
    }
    set(&mut pod, &["spec", "tolerations"], tolerations);
    Some(pod)
}

/// The pod with the lowest ordinal.
fn stateful_pod(owner: &str, spec: &Value) -> Option<Value> {
    let mut pod = pod(owner, spec)?;
    let ordinal = spec["ordinals"]["start"].as_u64().unwrap_or_default();
    let name = format!("{owner}-{ordinal}");
    set(&mut pod, &["metadata", "name"], &*name);
    label(&mut pod, "statefulset.kubernetes.io/pod-name", &name);
    label(&mut pod, "apps.kubernetes.io/pod-index", &ordinal.to_string());
    label(&mut pod, "controller-revision-hash", &format!("{owner}-{HASH}"));
    set(&mut pod, &["spec", "hostname"], &*name);
    set(&mut pod, &["spec", "subdomain"], spec["serviceName"].clone());

    let claims = items(&spec["volumeClaimTemplates"]).iter();
    let claims: Vec<_> = claims.filter_map(|claim| claim["metadata"]["name"].as_str()).collect();
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}});
    let mut volumes: Vec<_> = claims.iter().map(volume).collect();
    let is_replaced = |own: &Value| claims.iter().any(|claim| own["name"] == *claim);
    volumes.extend(items(&pod["spec"]["volumes"]).iter().filter(|own| !is_replaced(own)).cloned());
    set(&mut pod, &["spec", "volumes"], volumes);
    Some(pod)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn label(object: &mut Value, key: &str, value: &str) {
    set(object, &["metadata", "labels", key], value);
}

/// Makes a map of whatever on the way is none.
fn set(mut object: &mut Value, path: &[&str], value: impl Into<Value>) {
    for key in path {
        if !object.is_object() {
            *object = Map::new().into();
        }
        object = &mut object[*key];
    }
    *object = value.into();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;
    use crate::workload::{KINDS, Owner};

    fn workload(kind: &WorkloadKind, template: &Value) -> Value {
        let spec = match kind.kind {
            "CronJob" => json!({"jobTemplate": {"spec": {"template": template}}}),
            _ => json!({"template": template}),
        };
        let metadata = json!({"name": "web", "namespace": "shop", "uid": "1"});
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})
    }

    fn last_descendant(mut object: Value) -> Value {
        while let Some((child, _)) = expand(&object) {
            object = child;
            object["metadata"]["uid"] = "2".into();
        }
        object
    }

    #[test]
    fn each_workload_ends_in_a_pod_that_leads_back_to_it() {
        let metadata = json!({"name": "ignored", "labels": {"app": "web"}});
        let template = json!({"metadata": metadata, "spec": {"containers": [{"name": "app"}]}});
        for kind in &KINDS {
            let pod = last_descendant(workload(kind, &template));
            assert_eq!(pod["kind"], "Pod", "{}", kind.kind);
            assert_eq!(pod["metadata"]["namespace"], "shop");
            assert_eq!(pod["metadata"]["labels"]["app"], "web");
            assert_ne!(pod["metadata"]["name"], "ignored");
            assert_eq!(pod["spec"]["containers"], template["spec"]["containers"]);
            let owner = Owner::topmost(&json::bytes(&pod)).unwrap();
            assert_eq!([&*owner.kind, &*owner.name], [kind.kind, "web"]);
        }
    }

    #[test]
    fn a_claim_takes_the_place_of_the_volume_of_its_name() {
        let volumes = json!([{"name": "data", "hostPath": {}}, {"name": "tmp", "emptyDir": {}}]);
        let kind = WorkloadKind::find("apps/v1", "StatefulSet").unwrap();
        let mut set = workload(kind, &json!({"spec": {"volumes": volumes}}));
        set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
        let claimed = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-web-0"}});
        assert_eq!(last_descendant(set)["spec"]["volumes"], json!([claimed, volumes[1]]));
    }

    #[test]
    fn a_template_of_any_shape_is_survived() {
        for kind in &KINDS {
            for odd in [json!(null), json!(1), json!([])] {
                let pod = last_descendant(workload(kind, &json!({"spec": odd})));
                assert_ne!(pod["kind"], "Pod");
                let template = json!({"metadata": {"labels": odd}, "spec": {"volumes": odd}});
                assert_eq!(last_descendant(workload(kind, &template))["kind"], "Pod");
            }
        }
    }
}
