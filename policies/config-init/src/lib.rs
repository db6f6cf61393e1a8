//! Injects an init container that fetches configuration from a Spring Cloud Config server.

mod settings;

use std::collections::BTreeMap;

use tollgate_sdk::prelude::*;
use tollgate_sdk::serde_json;

use crate::settings::{Injection, Settings};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Metadata {
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    init_containers: Vec<Value>,
    containers: Vec<Value>,
    volumes: Vec<Value>,
    resources: Value,
    os: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    volume_mounts: Vec<Value>,
}

#[policy(
    mutate,
    rule(groups = [""], versions = ["v1"], resources = ["pods"], operations = [CREATE]),
    check = settings::check,
    settings_schema = "settings.schema.json",
)]
fn config_init(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    if matches!(request.namespace()?.as_str(), "kube-system" | "kube-public") {
        return Ok(allow());
    }
    Ok(request.edit_pod(|pod| inject(pod, settings))?.unwrap_or_else(allow))
}

fn inject(Pod { metadata, spec }: &mut Pod, settings: &Settings) -> Result<Verdict> {
    let prefix = &settings.annotation_prefix;
    let annotation =
        |key: &str| metadata.annotations.get(&format!("{prefix}{key}")).filter(|v| !v.is_empty());
    let wanted = annotation("inject").map_or(settings.policy == Injection::Enabled, |answer| {
        ["y", "yes", "true", "on"].iter().any(|yes| answer.eq_ignore_ascii_case(yes))
    });
    if !wanted {
        return Ok(allow());
    }
    if spec.os["name"] == "windows" {
        return Ok(allow().with_warning("no configuration is fetched: that takes a Linux container, and this pod runs on Windows"));
    }
    let (command, flag, target) = match (annotation("mapping"), annotation("destination")) {
        (Some(mapping), _) => ("files", "--files", mapping),
        (None, Some(destination)) => ("values", "--destination", destination),
        (None, None) => {
            return Ok(deny!(
                "set the annotation {prefix}mapping or {prefix}destination, or opt out with {prefix}inject: \"false\""
            ));
        }
    };

    let option =
        |key: &str, default: &str| annotation(key).map_or(default, String::as_str).to_owned();
    let default = &settings.default;
    let first = spec.containers.first().and_then(|container| container["name"].as_str());
    let name = option("container-name", &default.container_name);
    let volume = option("volume-name", &default.volume_name);
    let mount = json!({"name": volume, "mountPath": option("volume-mount", &default.volume_mount)});
    let mut fetcher = json!({
        "name": name,
        "image": settings.container_image,
        "args": [
            "get", command,
            "--source", option("source", &default.source),
            "--application", option("application", first.unwrap_or_default()),
            "--profile", option("profile", &default.profile),
            "--label", option("label", &default.label),
            flag, target,
        ],
        "resources": settings.resources()?,
    });
    tollgate_sdk::fit_to_pod(&mut fetcher, &spec.resources)?;
    if !settings.security_context.is_null() {
        fetcher["securityContext"] = settings.security_context.clone();
    }

    // A status that does not parse lists nothing, and a clash below then says what is in the way.
    let status = annotation("status").and_then(|json| serde_json::from_slice(json.as_bytes()).ok());
    let status: Value = status.unwrap_or_default();
    let clash = |what: &str, value: &Value, key: &str| {
        deny!(
            "the pod already has {what} {value}: choose another with the annotation {prefix}{key}"
        )
    };
    if !replace(&mut spec.init_containers, &status["initContainers"], &fetcher, "name")
        || spec.containers.iter().any(|container| container["name"] == name)
    {
        return Ok(clash("a container named", &fetcher["name"], "container-name"));
    }
    let at = spec.init_containers.iter().take_while(|container| container["name"] != name).count();
    spec.init_containers[..=at].rotate_right(1);

    if !replace(
        &mut spec.volumes,
        &status["volumes"],
        &json!({"name": volume, "emptyDir": {}}),
        "name",
    ) {
        return Ok(clash("a volume named", &mount["name"], "volume-name"));
    }
    for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
        let mounted = tollgate_sdk::edit(container, |Container { volume_mounts }| {
            Ok(replace(volume_mounts, &status["volumeMounts"], &mount, "mountPath"))
        })?;
        if !mounted {
            return Ok(clash("a mount at", &mount["mountPath"], "volume-mount"));
        }
    }

    let status = json!({"initContainers": [name], "volumeMounts": [volume], "volumes": [volume]});
    metadata.annotations.insert(format!("{prefix}status"), status.to_string());
    Ok(allow())
}

/// Puts `wanted` in the place of the items whose names are `listed`. False if an item of the pod's
/// own has the same `identity`.
///
/// An item that is already as wanted stays, with whatever the API server has since filled in.
fn replace(items: &mut Vec<Value>, listed: &Value, wanted: &Value, identity: &str) -> bool {
    let injected =
        |item: &Value| listed.as_array().is_some_and(|names| names.contains(&item["name"]));
    items.retain(|item| !injected(item) || includes(item, wanted));
    match items.iter().find(|item| item[identity] == wanted[identity]) {
        Some(present) => injected(present),
        None => {
            items.push(wanted.clone());
            true
        }
    }
}

fn includes(item: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(members) => {
            item.is_object() && members.iter().all(|(key, member)| includes(&item[key], member))
        }
        _ => item == wanted,
    }
}

#[cfg(test)]
mod tests;
