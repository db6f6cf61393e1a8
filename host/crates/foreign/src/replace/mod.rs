//! What Tollgate does in an engine's place once the engine is gone: it defines the engine's kinds,
//! and writes their status as the engine would.
//!
//! These are pure functions from documents to documents. The leader makes the writes.

mod constraint_crd;
mod definition;
mod gatekeeper;
mod kubewarden;
mod kyverno;
mod standing;

#[cfg(test)]
mod tests;

pub use constraint_crd::ConstraintCrd;
use serde_json::Value;
pub use standing::{Outcome, Standing, Writer};

use self::definition::Definition;

/// An engine that Tollgate can replace.
pub struct Replaceable {
    pub name: &'static str,
    /// The domain that its API groups end in.
    pub domain: &'static str,
    /// The label that all its webhook configurations have.
    pub webhook_label: (&'static str, &'static str),
    /// What it puts on its policies, and nobody else would take off.
    pub finalizers: &'static [&'static str],
    /// Whether it hands some policies to the API server, as ValidatingAdmissionPolicies.
    pub generates_admission_policies: bool,
    definitions: fn() -> Vec<Definition>,
    status: fn(&Value, &Standing, &Writer) -> Option<Value>,
}

pub const REPLACEABLE: [&Replaceable; 3] =
    [&kyverno::KYVERNO, &gatekeeper::GATEKEEPER, &kubewarden::KUBEWARDEN];

impl Replaceable {
    pub fn named(name: &str) -> Option<&'static Self> {
        REPLACEABLE.into_iter().find(|engine| engine.name == name)
    }

    /// CRDs for the kinds that Tollgate serves or reads, for a cluster that never had the engine.
    pub fn definitions(&self) -> Vec<Value> {
        (self.definitions)().iter().map(Definition::document).collect()
    }

    /// Whether an API version, such as that of an owner reference, is one of the engine's.
    pub fn owns(&self, api_version: &str) -> bool {
        let (group, _) = tollgate_api::kinds::split(api_version);
        group.strip_suffix(self.domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// The merge patch that makes the resource's status say this. None if it says so already, or
    /// if the kind has no status. The patch leaves alone what others write, such as an audit.
    pub fn status_patch(
        &self,
        resource: &Value,
        standing: &Standing,
        writer: &Writer,
    ) -> Option<Value> {
        let patch = (self.status)(resource, standing, writer)?;
        let mut patched = resource["status"].clone();
        json_patch::merge(&mut patched, &patch);
        (patched != resource["status"]).then_some(patch)
    }
}

/// A resource's API group and kind.
fn group_and_kind(resource: &Value) -> (&str, &str) {
    let text = |field| resource[field].as_str().unwrap_or_default();
    (tollgate_api::kinds::split(text("apiVersion")).0, text("kind"))
}
