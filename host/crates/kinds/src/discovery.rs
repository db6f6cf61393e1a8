//! `Discovery` gathers what an API server says of itself: its version, its resources and their
//! OpenAPI.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tollgate_api::json::{self, or_default};
use tollgate_api::kinds::join;

use crate::openapi;
use crate::served::Served;
use crate::table::{ModelError, Table};

const LIST_META: &str = "#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.ListMeta";

#[derive(Clone, Default, PartialEq)]
pub struct Discovery(pub(crate) Table);

#[derive(Deserialize)]
struct GroupList {
    items: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    metadata: Value,
    #[serde(default, deserialize_with = "or_default")]
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    version: String,
    /// `Stale` for an aggregated API whose own server does not answer.
    freshness: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    resources: Vec<Listed>,
}

/// A resource, or one of its subresources.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Listed {
    resource: String,
    subresource: String,
    #[serde(deserialize_with = "or_default")]
    response_kind: GroupVersionKind,
    scope: String,
    #[serde(deserialize_with = "or_default")]
    verbs: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    subresources: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersionKind {
    group: String,
    version: String,
    kind: String,
}

/// Of an OpenAPI document, all but its paths, which are most of it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OpenApi {
    components: Components,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: BTreeMap<String, Value>,
}

impl Discovery {
    /// Takes the answer to `/version`. Hosted clusters write a minor version such as `34+`.
    pub fn add_version(&mut self, answer: &[u8]) -> Result<(), ModelError> {
        let version: Value = parse(answer)?;
        let minor = version.get("emulationMinor").unwrap_or(&version["minor"]).as_str();
        self.0.minor_version = minor.and_then(|it| it.trim_end_matches('+').parse().ok());
        Ok(())
    }

    /// Takes the answer to `/api` or `/apis`, as an APIGroupDiscoveryList.
    pub fn add_groups(&mut self, answer: &[u8]) -> Result<(), ModelError> {
        for Group { metadata, versions } in parse::<GroupList>(answer)?.items {
            let group = metadata["name"].as_str().unwrap_or_default();
            if versions.iter().all(|version| version.freshness.as_deref() != Some("Stale")) {
                self.0.whole_groups.insert(group.to_owned());
            }
            self.0.serve(versions.iter().flat_map(|version| served(group, version)).collect());
        }
        Ok(())
    }

    /// Takes the OpenAPI v3 document of one API version.
    pub fn add_openapi(&mut self, answer: &[u8]) -> Result<(), ModelError> {
        let mut schemas = BTreeMap::new();
        for (name, node) in parse::<OpenApi>(answer)?.components.schemas {
            let kinds: Vec<GroupVersionKind> =
                json::typed(&node["x-kubernetes-group-version-kind"]).unwrap_or_default();
            // Such as PodList, which no request holds.
            if node["properties"]["metadata"]["allOf"][0]["$ref"] == LIST_META {
                continue;
            }
            openapi::define(&name, &node, false, &mut schemas);
            // Every group claims DeleteOptions and the like, which are no objects.
            if let Ok([GroupVersionKind { group, version, kind }]) = <[_; 1]>::try_from(kinds) {
                self.0.roots.entry(join(&group, &version)).or_default().insert(kind, name.clone());
            }
        }
        self.0.define(schemas);
        Ok(())
    }

    /// Adds what `newer` has gathered.
    pub fn absorb(&mut self, newer: &Self) {
        self.0.absorb(newer.0.clone());
    }

    /// The resources that the cluster serves.
    pub fn resources(&self) -> impl Iterator<Item = &Served> {
        self.0.resources()
    }

    /// The JSON of an APIModel document, which [`crate::Model::learn`] takes.
    pub fn snapshot(&self) -> Vec<u8> {
        self.0.write()
    }
}

fn parse<T: serde::de::DeserializeOwned>(answer: &[u8]) -> Result<T, ModelError> {
    json::tree(answer).map_err(|error| ModelError::Discovery(error.to_string()))
}

fn served(group: &str, version: &Version) -> Vec<Served> {
    let entry = |parent: &Listed, listed: &Listed| {
        let sent = &listed.response_kind;
        let kind_version = match sent.version.as_str() {
            "" => join(group, &version.version),
            _ => join(&sent.group, &sent.version),
        };
        Served {
            group: group.to_owned(),
            version: version.version.clone(),
            resource: parent.resource.clone(),
            sub_resource: listed.subresource.clone(),
            kind: sent.kind.clone(),
            kind_version,
            namespaced: parent.scope == "Namespaced",
            verbs: listed.verbs.clone(),
        }
    };
    let mut all = Vec::new();
    for resource in &version.resources {
        all.push(entry(resource, resource));
        all.extend(resource.subresources.iter().map(|part| entry(resource, part)));
    }
    all
}
