//! Doing the costly part of reading settings once, at load, and not for each request.

use serde::Serialize;
use serde_json::{Value, json};

/// What a policy's `prepare` function makes of its settings.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Prepared {
    /// Every call of the policy gets these in place of the settings.
    pub bytes: Vec<u8>,
    pub(crate) needs: Value,
}

impl Prepared {
    /// With the `reads` and rules of the policy's attribute, and no look-up or capability.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), needs: json!({}) }
    }

    /// Sets the JSON Pointers to all that the policy reads or edits of the object with these settings.
    pub fn reads(mut self, pointers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.needs["reads"] = pointers.into_iter().map(Into::<String>::into).collect();
        self
    }

    /// Adds a default rule, written as in `spec.rules`.
    pub fn rule(self, rule: Value) -> Self {
        self.adding("rules", rule)
    }

    /// Says that the policy reads this kind. A Policy whose `spec.lookups` lacks it does not load.
    pub fn looks_up(self, api_version: &str, kind: &str) -> Self {
        self.adding("lookups", json!({"apiVersion": api_version, "kind": kind}))
    }

    /// Says that the policy checks access. A Policy that does not grant that does not load.
    pub fn checks_access(self) -> Self {
        self.adding("capabilities", "authorizer")
    }

    /// Says that the policy reads images. A Policy that grants no registry does not load.
    pub fn reads_registries(self) -> Self {
        self.adding("capabilities", "registries")
    }

    /// Says that the policy calls a service. A Policy that grants no URL does not load.
    pub fn calls_services(self) -> Self {
        self.adding("capabilities", "urls")
    }

    fn adding(mut self, list: &str, item: impl Serialize) -> Self {
        match &mut self.needs[list] {
            Value::Array(items) => items.push(json!(item)),
            absent => *absent = json!([item]),
        }
        self
    }
}
