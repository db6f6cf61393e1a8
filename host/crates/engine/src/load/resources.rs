//! Policy resources as units. Each stands alone: a broken one holds up nothing else.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tollgate_api::config::{ConfigError, PolicyDocument};
use tollgate_api::json;
use tollgate_oci::OciRef;
use tollgate_sandbox::lookup::Store;

use super::attempt::Attempt;
use super::loader::{Loader, Pass};
use crate::policy::Policy;
use crate::source::{Definition, ModuleRef, SourceError, Unit};

/// In place of the index of a source.
pub const RESOURCES: usize = usize::MAX;

/// One generation of a Policy resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    pub name: String,
    pub uid: String,
    pub number: i64,
}

impl Generation {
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

pub struct Resource {
    pub generation: Generation,
    /// Null if it is too deep to read.
    document: Value,
}

/// As last seen, since losing the API server must not remove a policy.
pub fn read(store: &Store) -> Vec<Resource> {
    let mut resources = Vec::new();
    for (_, name, json) in store.last_known().iter(None) {
        let generation = Generation::of(name, json);
        resources.push(Resource { generation, document: json::tree(json).unwrap_or_default() });
    }
    // Of two in conflict the later is refused, and a new replica must choose as the others did.
    resources.sort_by_cached_key(|Resource { document, .. }| {
        (
            !document["status"]["error"].is_null() || document["status"]["lastGood"].is_null(),
            document["metadata"]["creationTimestamp"].to_string(),
        )
    });
    resources
}

impl Resource {
    pub(super) fn artifact(&self) -> Option<OciRef> {
        ModuleRef::parse(self.document["spec"]["module"].as_str()?, Path::new("")).artifact()?.ok()
    }

    fn unit(&self) -> Unit {
        let mut unit =
            Unit { origin: format!("Policy {}", self.generation.name), ..Unit::default() };
        match definition(&self.generation.name, &self.document["spec"]) {
            Ok(definition) => unit.definitions.push(definition),
            Err(cause) => {
                unit.salvaged.extend(PolicyDocument::salvage(&self.document));
                unit.error = Some(SourceError::Resource(cause));
            }
        }
        unit
    }

    fn last_good(&self) -> Option<Definition> {
        let last_good = &self.document["status"]["lastGood"];
        let mut pinned_spec = last_good["spec"].clone();
        *pinned_spec.get_mut("module")? = last_good["module"].clone();
        let pinned = definition(&self.generation.name, &pinned_spec).ok()?;
        // The spec stays as written, so that the revision is the one that other replicas serve.
        Some(Definition {
            module: pinned.module,
            ..definition(&self.generation.name, &last_good["spec"]).ok()?
        })
    }
}

fn definition(name: &str, spec: &Value) -> Result<Definition, ConfigError> {
    let document = PolicyDocument::named(name, spec)?;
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

impl Loader {
    pub(super) async fn attempt_resource(
        &mut self,
        resource: &Resource,
        pass: &mut Pass,
    ) -> Attempt {
        let mut attempt = self.attempt(RESOURCES, resource.unit(), pass).await;
        attempt.resource = Some(resource.generation.clone());
        let is_gated_off = attempt.error.is_none() && attempt.policies.is_empty();
        if !pass.is_reload() && !is_gated_off {
            match resource.last_good() {
                Some(last_good) => {
                    let loaded = self.policy(&last_good, pass).await;
                    attempt.stand_ins.push(
                        loaded
                            .unwrap_or_else(|_| Arc::new(Policy::unavailable(last_good.document))),
                    );
                }
                None => attempt.keep_going(),
            }
        }
        attempt
    }
}
