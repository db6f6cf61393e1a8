//! This module reads what a CustomResourceDefinition says of its kind.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tollgate_api::json::{self, or_default};
use tollgate_api::kinds::join;

use crate::openapi;
use crate::served::Served;
use crate::table::{ModelError, Table};

#[derive(Deserialize)]
struct Spec {
    group: String,
    names: Names,
    scope: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
    plural: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    name: String,
    served: Option<bool>,
    schema: Value,
    subresources: Value,
}

pub fn read(definition: &Value) -> Result<Table, ModelError> {
    let spec = json::typed::<Spec>(&definition["spec"]);
    let mut spec = spec.map_err(|error| ModelError::Definition(format!("spec: {error}")))?;
    if spec.versions.is_empty() {
        // A test's context may give only the names.
        spec.versions.push(Version { name: "v1".into(), ..Version::default() });
    }
    let mut table = Table::default();
    let mut resources = Vec::new();
    let mut schemas = BTreeMap::new();
    for version in spec.versions.iter().filter(|version| version.served != Some(false)) {
        resources.extend(served(&spec, version));
        if let Some(root) = version.schema.get("openAPIV3Schema") {
            let api_version = join(&spec.group, &version.name);
            let name = format!("{api_version}/{}", spec.names.kind);
            openapi::define(&name, root, true, &mut schemas);
            table.roots.entry(api_version).or_default().insert(spec.names.kind.clone(), name);
        }
    }
    table.serve(resources);
    table.define(schemas);
    Ok(table)
}

fn served(spec: &Spec, version: &Version) -> Vec<Served> {
    let resource = Served {
        group: spec.group.clone(),
        version: version.name.clone(),
        resource: spec.names.plural.clone(),
        sub_resource: String::new(),
        kind: spec.names.kind.clone(),
        kind_version: join(&spec.group, &version.name),
        namespaced: spec.scope.as_deref() != Some("Cluster"),
        verbs: ["create", "delete", "get", "list", "update", "watch"].map(String::from).into(),
    };
    let part = |name: &str| {
        version.subresources.get(name).map(|_| Served {
            sub_resource: name.into(),
            verbs: ["get", "update"].map(String::from).into(),
            ..resource.clone()
        })
    };
    let status = part("status");
    let scale = part("scale").map(|scale| Served {
        kind: "Scale".into(),
        kind_version: "autoscaling/v1".into(),
        ..scale
    });
    [Some(resource), status, scale].into_iter().flatten().collect()
}
