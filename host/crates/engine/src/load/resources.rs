//! This module reads the cluster's Policy and NamespacedPolicy resources. Each resource is a unit
//! of its own, so a broken one holds up no other.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde_json::Value;
use tollgate_api::config::{ConfigError, Mode, PolicyDocument, PolicyOverlay, ScopedMode, team_of};
use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_objects::Object;
use tollgate_oci::OciRef;
use tollgate_plan::{Origin, Unit};

use super::watched::PolicyObjects;
use crate::policy::Policy;
use crate::source::{Contents, Definition, ModuleRef, SourceError};

/// One generation of a Policy resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    pub name: Arc<str>,
    pub uid: Arc<str>,
    pub number: i64,
}

impl Generation {
    pub fn origin(&self) -> Origin {
        Origin::Resource { name: self.name.clone(), uid: self.uid.clone() }
    }

    pub fn of(name: &str, resource: &[u8]) -> Self {
        let metadata: Value = json::member(resource, "metadata")
            .and_then(|raw| json::tree(raw).ok())
            .unwrap_or_default();
        let uid = metadata["uid"].as_str().unwrap_or_default().into();
        Self { name: name.into(), uid, number: metadata["generation"].as_i64().unwrap_or_default() }
    }
}

/// The resources as they were last read.
#[derive(Default)]
pub(super) struct Resources {
    pub objects: PolicyObjects,
    by_name: HashMap<String, Arc<Resource>>,
    by_precedence: BTreeMap<Precedence, Arc<Resource>>,
}

pub(super) struct Resource {
    pub generation: Generation,
    /// The whole resource, or null if it is nested too deeply to parse.
    pub document: Value,
    /// A digest of the status fields that decide which version serves if the resource fails.
    pub status_digest: Digest,
    /// Its module, if that is in a registry.
    pub artifact: Option<OciRef>,
    precedence: Precedence,
    settled: Mutex<Option<Arc<Settled>>>,
}

/// In a conflict the later resource is refused, and a new replica must choose as the others did.
/// The fields count in this order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Precedence {
    /// Whether it fails or has never loaded.
    is_unproven: bool,
    created: String,
    namespace: String,
    name: String,
}

/// The result of a load that need not be repeated.
#[derive(Clone)]
pub(super) struct Settled {
    pub unit: Arc<Unit>,
    pub policies: Vec<Arc<Policy>>,
    /// The overlays under which it was loaded.
    pub overlays: Vec<Arc<PolicyOverlay>>,
    /// None if loading again could never give anything else.
    pub until: Option<Instant>,
    /// The edition of the API model. A refused policy is tried again when that changes.
    pub edition: u64,
    /// Whether the policies' findings are those of that edition.
    pub is_assessed: bool,
}

impl Resources {
    /// Parses only the resources that have changed in a way that a load could notice.
    pub fn update(&mut self, objects: PolicyObjects) {
        for (name, object) in objects.changes_since(&self.objects) {
            if let Some(known) = self.by_name.get(&name) {
                if object.is_some_and(|object| known.loads_like(object)) {
                    continue;
                }
                self.by_precedence.remove(&known.precedence);
                self.by_name.remove(&name);
            }
            if let Some(object) = object {
                let resource = Arc::new(Resource::parse(&name, object));
                self.by_precedence.insert(resource.precedence.clone(), resource.clone());
                self.by_name.insert(name, resource);
            }
        }
        self.objects = objects;
    }

    pub fn get(&self, name: &str) -> Option<&Resource> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    /// In order of precedence.
    pub fn iter(&self) -> impl Iterator<Item = &Resource> {
        self.by_precedence.values().map(Arc::as_ref)
    }
}

fn is_unproven(resource: &[u8]) -> bool {
    let status = json::member(resource, "status").unwrap_or_default();
    let has = |field| json::member(status, field).is_some_and(|value| value != b"null");
    has("error") || !has("lastGood")
}

pub(super) fn status_digest(resource: &[u8]) -> Digest {
    let status = json::member(resource, "status").unwrap_or_default();
    Digest::of(
        ["observedGeneration", "lastGood"]
            .map(|field| json::member(status, field).unwrap_or_default())
            .concat(),
    )
}

impl Resource {
    fn parse(name: &str, object: &Object) -> Self {
        let document: Value = json::tree(object).unwrap_or_default();
        let (namespace, own_name) = object.names();
        let module = document["spec"]["module"].as_str();
        Self {
            generation: Generation::of(name, object),
            status_digest: status_digest(object),
            artifact: module.and_then(|it| ModuleRef::parse(it, Path::new("")).artifact()?.ok()),
            precedence: Precedence {
                is_unproven: is_unproven(object),
                created: document["metadata"]["creationTimestamp"].to_string(),
                namespace: namespace.to_owned(),
                name: own_name.to_owned(),
            },
            settled: Mutex::default(),
            document,
        }
    }

    /// Whether a later copy differs only in what no load reads, such as its conditions.
    fn loads_like(&self, later: &Object) -> bool {
        self.generation == Generation::of(&self.generation.name, later)
            && self.status_digest == status_digest(later)
            && self.precedence.is_unproven == is_unproven(later)
    }

    pub fn settled(&self, edition: u64) -> Option<Arc<Settled>> {
        let settled = self.settled.lock().unwrap_or_else(PoisonError::into_inner).clone();
        settled.filter(|it| {
            it.until.is_none_or(|until| Instant::now() < until && it.edition == edition)
        })
    }

    pub fn settle(&self, settled: Settled) {
        *self.settled.lock().unwrap_or_else(PoisonError::into_inner) = Some(settled.into());
    }

    pub fn unsettle(&self) {
        *self.settled.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn team(&self) -> Option<&str> {
        team_of(&self.generation.name)
    }

    pub fn mode(&self) -> Option<Mode> {
        json::typed(&self.document["spec"]["mode"]).ok()
    }

    /// Its `modes`, or None if they are not valid.
    pub fn modes(&self) -> Option<Vec<ScopedMode>> {
        json::typed::<Option<_>>(&self.document["spec"]["modes"])
            .ok()
            .map(Option::unwrap_or_default)
    }

    pub fn is_status_current(&self) -> bool {
        self.document["status"]["observedGeneration"] == self.generation.number
    }

    pub fn contents(&self) -> Contents {
        let mut contents = Contents::default();
        match definition(&self.generation.name, &self.document["spec"]) {
            Ok(definition) => contents.definitions.push(definition),
            Err(cause) => {
                contents.salvaged.extend(PolicyDocument::salvage(&self.document));
                contents.error = Some(SourceError::Resource(cause));
            }
        }
        contents
    }
}

pub(super) fn definition(name: &str, spec: &Value) -> Result<Definition, ConfigError> {
    let document = PolicyDocument::stored(name, spec)?;
    let shadow = document.spec.shadow.as_ref().and_then(|shadow| shadow.module.as_ref());
    let is_remote = |module: &String| module.starts_with("std:") || module.starts_with("oci://");
    if !shadow.into_iter().chain([&document.spec.module]).all(is_remote) {
        return Err(ConfigError::field(
            "spec.module",
            "a resource cannot name a file; use std: or oci://",
        ));
    }
    Ok(Definition::new(document, Path::new("")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_resource_that_has_loaded_wins_a_conflict_and_then_the_older() {
        let resource = |(created, status)| {
            let resource = json!({"metadata": {"creationTimestamp": created}, "status": status});
            Resource::parse("p", &Object::new("", "p", &json::bytes(&resource)))
        };
        let in_order = [
            ("2026-01-03", json!({"lastGood": {}})),
            ("2026-01-04", json!({"lastGood": {}})),
            ("2026-01-01", json!({"lastGood": {}, "error": "it is broken"})),
            ("2026-01-02", json!({})),
        ];
        assert!(in_order.map(resource).is_sorted_by(|a, b| a.precedence < b.precedence));
    }

    #[test]
    fn a_resource_is_parsed_again_only_if_a_load_could_differ() {
        let mut resources = Resources::default();
        let mut write = |generation: u8, status: Value| {
            let resource = json!({"metadata": {"generation": generation}, "status": status});
            let before = resources.by_name.get("p").cloned();
            resources.update(PolicyObjects::of(&[&Object::new("", "p", &json::bytes(&resource))]));
            assert_eq!(resources.iter().count(), 1);
            before.is_none_or(|before| !Arc::ptr_eq(&before, &resources.by_name["p"]))
        };
        assert!(write(1, json!({})));
        assert!(write(1, json!({"lastGood": {}})));
        assert!(!write(1, json!({"lastGood": {}, "conditions": []})));
        assert!(write(2, json!({"lastGood": {}})));
        assert!(write(2, json!({"lastGood": {}, "error": "it is broken"})));
        resources.update(PolicyObjects::of(&[]));
        assert!(resources.get("p").is_none() && resources.iter().next().is_none());
    }

    #[test]
    fn a_resource_cannot_name_a_file_of_the_server() {
        for (spec, is_taken) in [
            (json!({"module": "std:cel"}), true),
            (json!({"module": "oci://registry.example.com/p:1"}), true),
            (json!({"module": "p.wasm"}), false),
            (json!({"module": "std:cel", "shadow": {"module": "/p.wasm"}}), false),
        ] {
            assert_eq!(definition("p", &spec).is_ok(), is_taken, "{spec}");
        }
    }
}
