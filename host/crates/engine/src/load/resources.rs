//! This module reads the cluster's Policy and NamespacedPolicy resources. Each resource is a unit
//! of its own, so a broken one holds up no other.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde_json::Value;
use tollgate_api::config::{ConfigError, Mode, PolicyDocument, team_of};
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
    pub name: String,
    pub uid: String,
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
        let uid = metadata["uid"].as_str().unwrap_or_default().to_owned();
        Self {
            name: name.to_owned(),
            uid,
            number: metadata["generation"].as_i64().unwrap_or_default(),
        }
    }
}

pub(super) struct Resource {
    /// The stored copy that was read.
    pub object: Object,
    pub generation: Generation,
    /// The whole resource, or null if it is nested too deeply to parse.
    pub document: Value,
    /// A digest of the status fields that decide which version serves if the resource fails.
    pub status_digest: Digest,
    /// Those that have loaded before come first, and then the older.
    precedence: (bool, String),
    settled: Mutex<Option<Settled>>,
}

/// The result of a load that need not be repeated.
#[derive(Clone)]
pub(super) struct Settled {
    pub unit: Unit,
    pub policies: Vec<Arc<Policy>>,
    /// None if loading again could never give anything else.
    pub until: Option<Instant>,
    /// The edition of the API model. A refused policy is tried again when that changes.
    pub edition: u64,
}

/// Resources by name.
pub(super) type Known = HashMap<String, Arc<Resource>>;

/// The resources in order of precedence. Only those that differ from `known` are parsed.
pub(super) fn read(objects: &PolicyObjects, known: &Known) -> Vec<Arc<Resource>> {
    let resource = |(name, object): (String, &Object)| {
        let unchanged = known.get(&name).filter(|known| known.object.is(object));
        unchanged.cloned().unwrap_or_else(|| Resource::parse(&name, object).into())
    };
    let mut resources: Vec<_> = objects.iter().map(resource).collect();
    // In a conflict the later resource is refused, and a new replica must choose as the others did.
    resources.sort_by(|a, b| a.precedence.cmp(&b.precedence));
    resources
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
        let status = &document["status"];
        Self {
            object: object.clone(),
            generation: Generation::of(name, object),
            status_digest: status_digest(object),
            precedence: (
                !status["error"].is_null() || status["lastGood"].is_null(),
                document["metadata"]["creationTimestamp"].to_string(),
            ),
            settled: Mutex::default(),
            document,
        }
    }

    pub fn settled(&self, edition: u64) -> Option<Settled> {
        let settled = self.settled.lock().unwrap_or_else(PoisonError::into_inner).clone();
        settled.filter(|it| {
            it.until.is_none_or(|until| Instant::now() < until && it.edition == edition)
        })
    }

    pub fn settle(&self, settled: Settled) {
        *self.settled.lock().unwrap_or_else(PoisonError::into_inner) = Some(settled);
    }

    pub fn unsettle(&self) {
        *self.settled.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn team(&self) -> Option<&str> {
        team_of(&self.generation.name)
    }

    pub fn artifact(&self) -> Option<OciRef> {
        ModuleRef::parse(self.document["spec"]["module"].as_str()?, Path::new("")).artifact()?.ok()
    }

    pub fn mode(&self) -> Option<Mode> {
        json::typed(&self.document["spec"]["mode"]).ok()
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
