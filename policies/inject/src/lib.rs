//! Adds containers, volumes, mounts, variables, labels and annotations to pods.

mod os;
mod settings;

use tollgate_sdk::prelude::*;

use self::settings::Settings;

#[policy(
    mutate,
    rule(groups = [""], versions = ["v1"], resources = ["pods"], operations = [CREATE]),
    prepare = settings::prepare,
    settings_schema = "settings.schema.json",
)]
fn prepared(request: &mut Request, settings: &[u8]) -> Result<Verdict> {
    inject(request, &tollgate_sdk::serde_json::from_slice(settings)?)
}

fn inject(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    let Some(pod) = request.pod_mut()? else { return Ok(allow()) };
    // The rest of the settings usually serve the containers, so they go in together or not at all.
    if let Some(why) = settings.all_containers().find_map(|it| os::misfit(it, &pod["spec"])) {
        return Ok(allow().with_warning(format!("nothing is injected: {why}")));
    }
    for (field, wanted) in [("labels", &settings.labels), ("annotations", &settings.annotations)] {
        for (key, value) in wanted {
            let slot = member(member(member(pod, "metadata")?, field)?, key)?;
            if slot.is_null() {
                *slot = value.as_str().into();
            }
        }
    }
    if !settings.changes_spec() {
        return Ok(allow());
    }
    let spec = member(pod, "spec")?;
    let mut present = Vec::new();
    for list in ["initContainers", "containers"] {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if !settings.all_containers().any(|injected| injected["name"] == container["name"]) {
                let mounts =
                    missing(&settings.volume_mounts, "mountPath", &container["volumeMounts"]);
                add(container, "volumeMounts", mounts, Vec::extend)?;
                let variables = missing(&settings.env, "name", &container["env"]);
                add(container, "env", variables, add_variables)?;
            }
            present.push(json!({"name": container["name"]}));
        }
    }

    // A container's name is unique across both lists.
    let present = Value::Array(present);
    let mut init = missing(&settings.init_containers, "name", &present);
    let mut regular = missing(&settings.containers, "name", &present);
    for container in init.iter_mut().chain(&mut regular) {
        tollgate_sdk::fit_to_pod(container, spec.get("resources").unwrap_or(&Value::Null))?;
    }
    add(spec, "initContainers", init, |list, added| {
        let at = if settings.init_containers_first { 0 } else { list.len() };
        list.splice(at..at, added);
    })?;
    add(spec, "containers", regular, Vec::extend)?;
    let volumes = missing(&settings.volumes, "name", spec.get("volumes").unwrap_or(&Value::Null));
    add(spec, "volumes", volumes, Vec::extend)?;
    Ok(allow())
}

/// A manifest checked offline has not been through the API server's decoding.
fn member<'a>(map: &'a mut Value, key: &str) -> Result<&'a mut Value> {
    if !(map.is_object() || map.is_null()) {
        return Err(format!("cannot read the object: what holds {key} must be a map").into());
    }
    Ok(&mut map[key])
}

/// Has `place` put the items into a list, which is made only if there are any.
fn add(
    parent: &mut Value,
    list: &str,
    items: Vec<Value>,
    place: impl FnOnce(&mut Vec<Value>, Vec<Value>),
) -> Result<()> {
    if !items.is_empty() {
        let slot = member(parent, list)?;
        if slot.is_null() {
            *slot = json!([]);
        }
        let wrong = || format!("cannot read the object: {list} must be a list");
        place(slot.as_array_mut().ok_or_else(wrong)?, items);
    }
    Ok(())
}

fn missing(wanted: &[Value], key: &str, present: &Value) -> Vec<Value> {
    let present = present.as_array().map_or(&[][..], Vec::as_slice);
    let absent = |item: &&Value| !present.iter().any(|other| other[key] == item[key]);
    wanted.iter().filter(absent).cloned().collect()
}

/// Each goes last, or before the first variable that refers to it: `$(NAME)` looks only backwards.
fn add_variables(env: &mut Vec<Value>, added: Vec<Value>) {
    env.extend_from_slice(&added);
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

#[cfg(test)]
mod tests;
