//! `validate.manifests`, which holds an object to a signed copy in its own annotations.

use serde::Deserialize;
use serde_json::Value;

use super::images::AttestorSet;
use super::reader::{Refusal, read};
use super::values::Inert;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifests {
    pub attestors: Vec<AttestorSet>,
    pub annotation_domain: String,
    pub ignore_fields: Vec<IgnoredFields>,
    dry_run: DryRun,
    repository: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DryRun {
    enable: bool,
    #[serde(rename = "namespace")]
    _namespace: Inert<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IgnoredFields {
    pub fields: Vec<String>,
    /// With none, the fields are ignored in every object.
    pub objects: Vec<ObjectPattern>,
}

/// An empty part fits anything.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ObjectPattern {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Manifests {
    pub fn read(written: &Value) -> Result<Self, Refusal> {
        read(written).map_err(|refusal| refusal.below("manifests"))
    }

    /// See [`super::Rule::unsupported`].
    pub(super) fn unsupported(&self) -> Option<&'static str> {
        Some(if self.attestors.is_empty() {
            "validate.manifests has no attestors, so anyone could sign"
        } else if self.dry_run.enable {
            "manifests.dryRun writes to the cluster; list what the cluster adds in ignoreFields"
        } else if !self.repository.is_empty() {
            "manifests.repository is not read; keep each signature in its object's annotations"
        } else if !self.attestors.iter().all(has_only_public_keys) {
            "an attestor of a manifest must have publicKeys, and nothing in their place"
        } else {
            return None;
        })
    }
}

fn has_only_public_keys(set: &AttestorSet) -> bool {
    set.entries.iter().all(|entry| match (&entry.keys, &entry.attestor, &entry.keyless) {
        (Some(keys), None, None) => !keys.public_keys.trim().is_empty(),
        (None, Some(nested), None) => has_only_public_keys(nested),
        _ => false,
    })
}
