//! `spec.lookups` lists the kinds of cluster objects that a policy may read.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LookupKind {
    /// Such as `networking.k8s.io/v1`.
    pub api_version: String,
    /// Such as `Ingress`.
    pub kind: String,
}

impl LookupKind {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        let api_version =
            if group.is_empty() { version.into() } else { format!("{group}/{version}") };
        Self { api_version, kind: kind.into() }
    }

    pub fn namespaces() -> Self {
        Self::new("", "v1", "Namespace")
    }

    pub fn definitions() -> Self {
        Self::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition")
    }

    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.api_version == api_version && self.kind == kind
    }

    /// Both fields become part of a URL, so only the characters of a name are allowed.
    pub fn is_well_formed(&self) -> bool {
        let is_name = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        self.api_version.splitn(2, '/').all(is_name) && is_name(&self.kind)
    }
}

impl fmt::Display for LookupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.kind, self.api_version)
    }
}
