//! Fills in what a pod leaves unset.

mod resources;
mod settings;

use std::collections::BTreeMap;

use tollgate_sdk::prelude::*;
use tollgate_sdk::serde_json;

use crate::resources::{OVERRIDES_ANNOTATION, Resources};
use crate::settings::Settings;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const SECCOMP_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[policy(
    mutate,
    rule(groups = [""], versions = ["v1"], resources = ["pods"], operations = [CREATE]),
    reads = ["/metadata/annotations", "/spec"],
    check = settings::check,
    settings_schema = "settings.schema.json",
)]
fn workload_defaults(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    if request.pod_mut()?.is_none() {
        return Ok(allow());
    }
    let overrides = |object: &Value| {
        object["metadata"]["annotations"][OVERRIDES_ANNOTATION].as_str().map(String::from)
    };
    let on_workload = request.object_mut()?.and_then(|object| overrides(object));
    let Some(pod) = request.pod_mut()?.filter(|pod| pod["spec"].is_object()) else {
        return Ok(allow());
    };

    expect_maps(pod, &["/metadata", "/metadata/annotations", "/spec/securityContext"])?;
    for container in containers(&mut pod["spec"]) {
        expect_maps(container, &["/resources", "/resources/limits", "/resources/requests"])?;
    }

    let mut verdict = allow();
    if let Some(defaults) = &settings.resources {
        let overrides = on_workload.or_else(|| overrides(pod));
        verdict = resources(&mut pod["spec"], defaults, overrides.as_deref().unwrap_or("{}"))?;
    }
    if let Some(profile) = &settings.seccomp_profile {
        seccomp(pod, profile);
    }
    if settings.safe_to_evict_scratch {
        safe_to_evict(pod);
    }
    let spec = &mut pod["spec"];
    if let Some(automount) = settings.automount_service_account_token
        && fill(&mut spec["automountServiceAccountToken"], automount.into())
        && !automount
    {
        remove_token(spec);
    }
    dns(spec, settings);
    if settings.probe_defaults {
        containers(spec).for_each(probes);
    }
    Ok(verdict)
}

/// A manifest checked offline has not been through the API server's decoding.
fn expect_maps(parent: &Value, pointers: &[&str]) -> Result<()> {
    let malformed = |field: &Value| !field.is_object() && !field.is_null();
    match pointers.iter().find(|pointer| parent.pointer(pointer).is_some_and(malformed)) {
        Some(pointer) => Err(format!("cannot read the object: {pointer} must be a map").into()),
        None => Ok(()),
    }
}

/// Sets `field` if it is absent, and says whether it was.
fn fill(field: &mut Value, value: Value) -> bool {
    let absent = field.is_null();
    if absent {
        *field = value;
    }
    absent
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Ephemeral containers are left out: they may have no resources or probes.
fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let members = spec.as_object_mut().into_iter().flatten();
    let lists = members.filter(|(key, _)| matches!(key.as_str(), "containers" | "initContainers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter(|item| item.is_object())
}

fn resources(spec: &mut Value, defaults: &Resources, overrides: &str) -> Result<Verdict> {
    let mut overrides = match read_overrides(overrides) {
        Ok(overrides) => overrides,
        Err(error) => {
            let example = r#"{"CONTAINER": {"requests": {"cpu": "50m"}, "limits": {"cpu": "1"}}}"#;
            return Ok(deny!(
                "the annotation {OVERRIDES_ANNOTATION} must be like {example}: {error}"
            ));
        }
    };
    let shared = spec["resources"].clone();
    for container in containers(spec) {
        if let Some(own) = container["name"].as_str().and_then(|name| overrides.remove(name)) {
            own.fill(container, &shared)?;
        }
        defaults.fill(container, &shared)?;
    }
    Ok(overrides.keys().fold(allow(), |verdict, name| {
        verdict.with_warning(format!(
            "the annotation {OVERRIDES_ANNOTATION} names {name:?}, which is not a container"
        ))
    }))
}

fn read_overrides(json: &str) -> Result<BTreeMap<String, Resources>> {
    let overrides: BTreeMap<String, Resources> = serde_json::from_slice(json.as_bytes())?;
    overrides.values().try_for_each(Resources::check)?;
    Ok(overrides)
}

/// The API server refuses the field on a Windows pod, and where the old annotation disagrees.
fn seccomp(pod: &mut Value, profile: &str) {
    let readable = &*pod;
    if readable["spec"]["os"]["name"] != "windows"
        && readable["metadata"]["annotations"][SECCOMP_ANNOTATION].is_null()
    {
        fill(&mut pod["spec"]["securityContext"]["seccompProfile"], json!({"type": profile}));
    }
}

fn safe_to_evict(pod: &mut Value) {
    let scratch =
        items(&pod["spec"]["volumes"]).iter().filter(|volume| volume["emptyDir"].is_object());
    let names = scratch.filter_map(|volume| volume["name"].as_str()).collect::<Vec<_>>().join(",");
    if !names.is_empty() {
        fill(&mut pod["metadata"]["annotations"][SAFE_TO_EVICT], names.into());
    }
}

/// The API server mounts the token before it calls webhooks, so the field alone comes too late.
fn remove_token(spec: &mut Value) {
    let is_token = |volume: &&Value| {
        volume["name"].as_str().is_some_and(|name| name.starts_with("kube-api-access-"))
            && items(&volume["projected"]["sources"])
                .iter()
                .any(|source| source["serviceAccountToken"].is_object())
    };
    let Some(name) =
        items(&spec["volumes"]).iter().find(is_token).map(|volume| volume["name"].clone())
    else {
        return;
    };
    let mut mounted_elsewhere = false;
    for container in containers(spec) {
        remove(container, "volumeMounts", |mount| {
            mount["name"] == name && mount["mountPath"] == TOKEN_PATH
        });
        mounted_elsewhere |=
            items(&container["volumeMounts"]).iter().any(|mount| mount["name"] == name);
    }
    if !mounted_elsewhere {
        remove(spec, "volumes", |volume| volume["name"] == name);
    }
}

/// Removes the `unwanted` items of a list, and the list with its last item.
fn remove(parent: &mut Value, key: &str, unwanted: impl Fn(&Value) -> bool) {
    if let Some(Value::Array(list)) = parent.get_mut(key)
        && list.extract_if(.., |item| unwanted(item)).count() > 0
        && list.is_empty()
    {
        parent[key] = Value::Null;
    }
}

fn dns(spec: &mut Value, settings: &Settings) {
    fill(&mut spec["dnsConfig"], settings.dns_config.clone());
    // The API server has filled in ClusterFirst by now, so that counts as absent.
    let absent = matches!(spec["dnsPolicy"].as_str(), None | Some("" | "ClusterFirst"));
    let has_nameserver = !spec["dnsConfig"]["nameservers"][0].is_null();
    if let Some(policy) = settings.dns_policy.as_deref()
        && absent
        && (policy != "None" || has_nameserver)
    {
        spec["dnsPolicy"] = policy.into();
    }
}

/// Writes what the API server would. It stores no `initialDelaySeconds` of zero, so neither does this.
fn probes(container: &mut Value) {
    let default = |field: &mut Value, value: Value| {
        if field.is_null() || *field == 0 || *field == "" {
            *field = value;
        }
    };
    for kind in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(probe) = container.get_mut(kind).filter(|probe| probe.is_object()) else {
            continue;
        };
        for (field, value) in [
            ("timeoutSeconds", 1),
            ("periodSeconds", 10),
            ("successThreshold", 1),
            ("failureThreshold", 3),
        ] {
            default(&mut probe[field], value.into());
        }
        if probe["httpGet"].is_object() {
            default(&mut probe["httpGet"]["path"], "/".into());
            default(&mut probe["httpGet"]["scheme"], "HTTP".into());
        }
        if probe["grpc"].is_object() {
            default(&mut probe["grpc"]["service"], "".into());
        }
    }
}

#[cfg(test)]
mod tests;
