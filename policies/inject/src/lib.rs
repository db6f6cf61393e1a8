//! Adds containers, volumes, mounts, variables, labels and annotations to pods.

use std::collections::{BTreeMap, BTreeSet};

use tollgate_sdk::prelude::*;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    init_containers: Vec<Value>,
    init_containers_first: bool,
    containers: Vec<Value>,
    volumes: Vec<Value>,
    volume_mounts: Vec<Value>,
    env: Vec<Value>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, Value>,
    annotations: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    init_containers: Vec<Value>,
    containers: Vec<Value>,
    volumes: Vec<Value>,
    resources: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    volume_mounts: Vec<Value>,
    env: Vec<Value>,
}

#[policy(
    mutate,
    rule(groups = [""], versions = ["v1"], resources = ["pods"], operations = [CREATE]),
    check = check,
    settings_schema = "settings.schema.json",
)]
fn inject(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    request.edit_pod(|Pod { metadata, spec }| {
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            if !settings.all_containers().any(|injected| injected["name"] == container["name"]) {
                tollgate_sdk::edit(container, |Container { volume_mounts, env }| {
                    volume_mounts.extend(missing(
                        &settings.volume_mounts,
                        "mountPath",
                        volume_mounts,
                    ));
                    let added = missing(&settings.env, "name", env);
                    add_variables(env, &added);
                    Ok(())
                })?;
            }
        }

        // A container's name is unique across both lists.
        let present = [&spec.init_containers[..], &spec.containers].concat();
        let at = if settings.init_containers_first { 0 } else { spec.init_containers.len() };
        let mut init = missing(&settings.init_containers, "name", &present);
        let mut regular = missing(&settings.containers, "name", &present);
        for container in init.iter_mut().chain(&mut regular) {
            tollgate_sdk::fit_to_pod(container, &spec.resources)?;
        }
        spec.init_containers.splice(at..at, init);
        spec.containers.extend(regular);
        spec.volumes.extend(missing(&settings.volumes, "name", &spec.volumes));

        fill(&mut metadata.labels, &settings.labels);
        fill(&mut metadata.annotations, &settings.annotations);
        Ok(())
    })?;
    Ok(allow())
}

fn missing(wanted: &[Value], key: &str, present: &[Value]) -> Vec<Value> {
    let absent = |item: &&Value| !present.iter().any(|other| other[key] == item[key]);
    wanted.iter().filter(absent).cloned().collect()
}

/// Each goes last, or before the first variable that refers to it: `$(NAME)` looks only backwards.
fn add_variables(env: &mut Vec<Value>, added: &[Value]) {
    env.extend_from_slice(added);
    for variable in added.iter().rev() {
        let reference = format!("$({})", variable["name"].as_str().unwrap_or_default());
        let refers =
            |other: &Value| other["value"].as_str().is_some_and(|it| it.contains(&reference));
        let own = env.iter().position(|other| other == variable).unwrap_or_default();
        if let Some(first) = env[..own].iter().position(refers) {
            env[first..=own].rotate_right(1);
        }
    }
}

fn fill(map: &mut BTreeMap<String, Value>, wanted: &BTreeMap<String, String>) {
    for (key, value) in wanted {
        map.entry(key.clone()).or_insert_with(|| value.as_str().into());
    }
}

impl Settings {
    fn all_containers(&self) -> impl Iterator<Item = &Value> {
        self.init_containers.iter().chain(&self.containers)
    }
}

/// Refuses what the API server would refuse in every pod.
fn check(settings: &Settings) -> Result<()> {
    check_items("initContainers and containers", settings.all_containers(), &["name", "image"])?;
    check_items("volumes", &settings.volumes, &["name"])?;
    check_items("volumeMounts", &settings.volume_mounts, &["mountPath", "name"])?;
    check_items("env", &settings.env, &["name"])?;
    let nested = settings.all_containers().filter_map(|container| container["env"].as_array());
    for variable in nested.flatten().chain(&settings.env) {
        if !matches!(variable["value"], Value::Null | Value::String(_)) {
            return Err(
                format!("env: the value of {} must be text; quote it", variable["name"]).into()
            );
        }
    }
    Ok(())
}

/// Each item must have text under every `required` key, and differ from the rest under the first.
fn check_items<'a>(
    list: &str,
    items: impl IntoIterator<Item = &'a Value>,
    required: &[&str],
) -> Result<()> {
    let mut seen = BTreeSet::new();
    for item in items {
        if let Some(key) = required.iter().find(|key| item[key].as_str().is_none_or(str::is_empty))
        {
            return Err(format!("{list}: every item needs `{key}`").into());
        }
        let identity = &item[required[0]];
        if !seen.insert(identity.as_str()) {
            return Err(format!("{list}: {identity} is given twice").into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
