//! What to add, and what that takes reading of a pod.

use std::collections::{BTreeMap, BTreeSet};

use tollgate_kubernetes::pointer;
use tollgate_sdk::prelude::*;

const TEMPLATES: [&str; 3] = ["", "/spec/template", "/spec/jobTemplate/spec/template"];

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub init_containers: Vec<Value>,
    pub init_containers_first: bool,
    pub containers: Vec<Value>,
    pub volumes: Vec<Value>,
    pub volume_mounts: Vec<Value>,
    pub env: Vec<Value>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

pub fn prepare(settings: Settings) -> Result<Prepared> {
    check(&settings)?;
    let fields = settings.reads();
    let reads = TEMPLATES.iter().flat_map(|at| fields.iter().map(move |it| format!("{at}{it}")));
    Ok(Prepared::new(tollgate_sdk::serde_json::to_vec(&settings)?).reads(reads))
}

impl Settings {
    pub fn changes_spec(&self) -> bool {
        let lists = [
            &self.init_containers,
            &self.containers,
            &self.volumes,
            &self.volume_mounts,
            &self.env,
        ];
        lists.iter().any(|list| !list.is_empty())
    }

    /// JSON Pointers from the pod template.
    fn reads(&self) -> Vec<String> {
        let mut reads = Vec::new();
        for (map, keys) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            let escaped = keys.keys().map(|key| pointer::escape(key));
            reads.extend(escaped.map(|key| format!("/metadata/{map}/{key}")));
        }
        let of_container = [
            ("name", self.changes_spec()),
            ("env/name", !self.env.is_empty()),
            ("env/value", !self.env.is_empty()),
            ("volumeMounts/mountPath", !self.volume_mounts.is_empty()),
        ];
        for (field, _) in of_container.iter().filter(|(_, is_needed)| *is_needed) {
            reads.extend(
                ["initContainers", "containers"].map(|list| format!("/spec/{list}/{field}")),
            );
        }
        if self.all_containers().next().is_some() {
            reads.extend(["/spec/resources".into(), "/spec/os/name".into()]);
        }
        reads.extend(self.volumes.first().map(|_| "/spec/volumes/name".into()));
        reads
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Value> {
        self.init_containers.iter().chain(&self.containers)
    }
}

/// Refuses what the API server would refuse in every pod.
pub fn check(settings: &Settings) -> Result<()> {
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
