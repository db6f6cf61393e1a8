//! A `FollowedResource` says what a replica has made of one resource of another engine.

use std::fmt;
use std::sync::Arc;

use tollgate_plan::Origin;

use super::{Role, Stage};

#[derive(Clone, Debug, PartialEq)]
pub struct FollowedResource {
    pub engine: &'static str,
    pub stage: Stage,
    pub role: Role,
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped resource.
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// The policies that are served for it. For an exception or a template, those that it is part of.
    pub policies: Vec<Arc<str>>,
    /// Why this generation is not in force. Its `policies`, if it has any, are an earlier one's.
    pub error: Option<String>,
    /// What it asks for that is not admission, and so is left to the engine.
    pub left: Vec<String>,
}

impl FollowedResource {
    pub fn origin(&self) -> Origin {
        Origin::Followed {
            kind: self.kind.as_str().into(),
            name: self.full_name().into(),
            uid: self.uid.as_str().into(),
            is_of_a_team: self.is_of_a_tenant(),
        }
    }

    /// `NAMESPACE/NAME` if it is namespaced.
    pub fn full_name(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }

    /// An engine's configuration may be namespaced too, but counts only in the engine's namespace.
    pub fn is_of_a_tenant(&self) -> bool {
        !self.namespace.is_empty() && self.role != Role::Configuration
    }

    pub(super) fn group(&self) -> &str {
        tollgate_api::kinds::split(&self.api_version).0
    }
}

impl fmt::Display for FollowedResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.full_name())
    }
}
