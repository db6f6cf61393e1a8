//! A rule says which requests a policy is for, in the syntax of a webhook configuration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::review::{Attributes, Operation};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// API groups: `""` is the core group and `*` is all.
    pub api_groups: Vec<String>,
    /// The versions that the API server is to send. Default `*`.
    #[serde(default = "any_version")]
    pub api_versions: Vec<String>,
    /// Plural names, such as `pods`, `pods/exec`, `*` or `*/*`.
    pub resources: Vec<String>,
    /// `CREATE`, `UPDATE`, `DELETE`, `CONNECT` or `*`.
    pub operations: Vec<RuleOperation>,
    /// `Namespaced`, `Cluster` or `*` (default).
    #[serde(default)]
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum RuleOperation {
    Create,
    Update,
    Delete,
    Connect,
    #[serde(rename = "*")]
    Any,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
pub enum Scope {
    Cluster,
    Namespaced,
    #[default]
    #[serde(rename = "*")]
    Any,
}

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("{0} is empty, so the rule would match nothing; use [\"*\"] for all")]
    Empty(&'static str),
    #[error(
        "{0} holds * beside other entries, which the API server refuses; keep one or the other"
    )]
    Wildcard(&'static str),
    #[error("{0:?} is no resource; write its lower-case plural, such as pods or pods/exec")]
    Resource(String),
    #[error("{0:?} is no API group; write it without a version, and \"\" for the core group")]
    Group(String),
    #[error("apiVersions holds an empty version; write one such as v1, or * for all")]
    Version,
}

fn any_version() -> Vec<String> {
    vec!["*".to_owned()]
}

fn is_name_or_wildcard(text: &str) -> bool {
    text == "*"
        || text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
}

impl Rule {
    pub fn validate(&self) -> Result<(), RuleError> {
        let starred = |list: &[String]| list.iter().any(|entry| entry == "*");
        let lists = [
            ("apiGroups", self.api_groups.len(), starred(&self.api_groups)),
            ("apiVersions", self.api_versions.len(), starred(&self.api_versions)),
            ("operations", self.operations.len(), self.operations.contains(&RuleOperation::Any)),
            ("resources", self.resources.len(), self.resources.iter().any(|entry| entry == "*/*")),
        ];
        for (field, length, wildcard) in lists {
            match length {
                0 => return Err(RuleError::Empty(field)),
                2.. if wildcard => return Err(RuleError::Wildcard(field)),
                _ => {}
            }
        }
        if let Some(group) = self.api_groups.iter().find(|g| *g == "v1" || !is_name_or_wildcard(g))
        {
            return Err(RuleError::Group(group.clone()));
        }
        if self.api_versions.iter().any(String::is_empty) {
            return Err(RuleError::Version);
        }
        let well_formed = |resource: &&String| {
            resource.splitn(2, '/').all(|part| !part.is_empty() && is_name_or_wildcard(part))
        };
        match self.resources.iter().find(|resource| !well_formed(resource)) {
            Some(resource) => Err(RuleError::Resource(resource.clone())),
            None => Ok(()),
        }
    }

    /// Ignores `apiVersions`, since the API server may have converted the object before the call.
    pub fn matches(&self, request: &Attributes) -> bool {
        let operation = match request.operation {
            Operation::Create => RuleOperation::Create,
            Operation::Update => RuleOperation::Update,
            Operation::Delete => RuleOperation::Delete,
            Operation::Connect => RuleOperation::Connect,
        };
        let target = &request.resource;
        self.covers(
            operation,
            &target.group,
            (&target.resource, &request.sub_resource),
            request.is_namespaced(),
        )
    }

    pub fn covers_creating(&self, group: &str, resource: &str, namespaced: bool) -> bool {
        self.covers(RuleOperation::Create, group, (resource, ""), namespaced)
    }

    fn covers(
        &self,
        operation: RuleOperation,
        group: &str,
        target: (&str, &str),
        namespaced: bool,
    ) -> bool {
        (self.scope == Scope::Any || (self.scope == Scope::Namespaced) == namespaced)
            && self.operations.iter().any(|each| *each == operation || *each == RuleOperation::Any)
            && self.covers_group(group)
            && self.resources.iter().any(|pattern| {
                // Most patterns are ruled out by how they start, with no search for the slash.
                let rest = pattern.strip_prefix('*').or_else(|| pattern.strip_prefix(target.0));
                match rest.map(|rest| (rest, rest.strip_prefix('/'))) {
                    Some(("", _)) => target.1.is_empty(),
                    Some((_, Some(sub_resource))) => fits(sub_resource, target.1),
                    _ => false,
                }
            })
    }

    pub fn covers_version(&self, version: &str) -> bool {
        self.api_versions.iter().any(|pattern| fits(pattern, version))
    }

    pub fn covers_group(&self, group: &str) -> bool {
        self.api_groups.iter().any(|pattern| fits(pattern, group))
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    pattern == "*" || pattern == name
}
