//! Converts custom resources between versions from a table of moved fields.

mod path;

use std::collections::BTreeMap;

use tollgate_sdk::prelude::*;
use tollgate_sdk::serde_json;

use crate::path::{Path, put, take};

/// The annotation that keeps the fields for which an object's version has no place.
const STASH: [&str; 3] = ["metadata", "annotations", "tollgate.dev/moved-fields"];

/// Where one field lies in each version that has it.
type Field = BTreeMap<String, Path>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    group: String,
    kind: String,
    versions: Vec<String>,
    #[serde(default)]
    fields: Vec<Field>,
}

#[policy(convert, check = check, settings_schema = "settings.schema.json")]
fn field_move(mut object: Value, api_version: &str, settings: &Settings) -> Result<Option<Value>> {
    let current = object["apiVersion"].as_str().unwrap_or_default();
    if object["kind"] != settings.kind || current.split('/').next() != Some(&settings.group) {
        return Ok(None);
    }
    let from = settings.version(current)?;
    let to = settings.version(api_version)?;

    // Every field is taken out before any is put back, so that two may swap places.
    let mut stash = take_stash(&mut object);
    let mut moving = Vec::new();
    for field in &settings.fields {
        let stashed =
            field.iter().find_map(|(version, path)| stash.remove(&stash_key(version, path)));
        let value = match field.get(from) {
            Some(path) => take(&mut object, &path.keys),
            None => stashed,
        };
        moving.extend(value.map(|value| (field, value)));
    }
    for (field, value) in moving {
        if let Some(path) = field.get(to) {
            if !put(&mut object, &path.keys, value) {
                return Err(
                    format!("moving a field to {} would overwrite another", path.pointer).into()
                );
            }
        } else if let Some((version, path)) = field.first_key_value() {
            stash.insert(stash_key(version, path), value);
        }
    }
    if !stash.is_empty() && !put(&mut object, &STASH, serde_json::to_string(&stash)?.into()) {
        return Err(format!("the annotation {} is not a JSON object: remove it", STASH[2]).into());
    }
    object["apiVersion"] = api_version.into();
    Ok(Some(object))
}

fn stash_key(version: &str, path: &Path) -> String {
    format!("{version}:{}", path.pointer)
}

/// An annotation that does not parse stays as it is: an error would make the object unreadable.
fn take_stash(object: &mut Value) -> BTreeMap<String, Value> {
    let annotation = STASH.iter().fold(&*object, |parent, key| &parent[key]).as_str();
    let stash = annotation.and_then(|json| serde_json::from_slice(json.as_bytes()).ok());
    stash.inspect(|_| drop(take(object, &STASH))).unwrap_or_default()
}

impl Settings {
    fn version(&self, api_version: &str) -> Result<&String> {
        let version = api_version.split_once('/').filter(|(group, _)| *group == self.group);
        version
            .and_then(|(_, version)| self.versions.iter().find(|known| *known == version))
            .ok_or_else(|| {
                format!(
                    "{api_version} is not among the versions of {}: {}",
                    self.kind,
                    self.versions.join(", ")
                )
                .into()
            })
    }
}

fn check(settings: &Settings) -> Result<()> {
    if settings.group.is_empty() || settings.kind.is_empty() || settings.versions.len() < 2 {
        return Err("give a group, a kind and at least two versions".into());
    }
    for (index, field) in settings.fields.iter().enumerate() {
        if field.is_empty() {
            return Err(format!("fields[{index}] names no version").into());
        }
        for (version, path) in field {
            if !settings.versions.contains(version) {
                return Err(format!("fields[{index}]: {version} is not in versions").into());
            }
            let mut earlier =
                settings.fields[..index].iter().filter_map(|other| other.get(version));
            if let Some(other) = earlier.find(|other| {
                other.keys.starts_with(&path.keys) || path.keys.starts_with(&other.keys)
            }) {
                let path = &path.pointer;
                let other = &other.pointer;
                return Err(
                    format!("fields[{index}]: in {version}, {path} overlaps {other}").into()
                );
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
