//! `spec.expansion` makes a validator judge what a workload would create, as Gatekeeper's
//! ExpansionTemplates do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ConfigError, Phase, PolicySpec, Scope, Selector};
use crate::kinds::join;

/// Gatekeeper's bound on nesting.
const MAX_TEMPLATES: usize = 30;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Expansion {
    /// Each is applied to the request's object and to what those before it made. What the last makes is judged.
    pub templates: Vec<ExpansionTemplate>,
    /// A glob of the generated object's name, which is that of its parent, `-` and its kind in lower case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_name: Option<String>,
    /// Matches the labels of the generated object.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub object_selector: Selector,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExpansionTemplate {
    /// Each violation starts with `[Implied by NAME]`.
    pub name: String,
    /// The kinds that it expands.
    pub apply_to: Vec<ApplyTo>,
    /// The field that holds the object, such as `spec.template`.
    pub template_source: String,
    /// The kind of that object.
    #[serde(rename = "generatedGVK")]
    pub generated: GroupVersionKind,
    /// They run on that object in this order, until it stays the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mutators: Vec<GeneratedMutator>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyTo {
    /// With no wildcard. The core group is `""`.
    pub groups: Vec<String>,
    /// With no wildcard.
    pub versions: Vec<String>,
    /// With no wildcard.
    pub kinds: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupVersionKind {
    /// Default the core group.
    #[serde(default)]
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `Pod`.
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GeneratedMutator {
    /// For messages.
    pub name: String,
    /// As for `std:assign` or `std:assign-external`.
    pub settings: Value,
    /// A glob of the generated object's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_name: Option<String>,
    /// Whether the object must be in a namespace, or in none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// Matches the labels of the generated object.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub object_selector: Selector,
    /// Matches the labels of its namespace.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub namespace_selector: Selector,
    /// Globs of the namespaces in which it runs. Default all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Globs of the namespaces in which it does not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude_namespaces: Vec<String>,
}

impl Expansion {
    pub(super) fn validate(&self, spec: &PolicySpec) -> Result<(), ConfigError> {
        let fail = |cause: &str| Err(ConfigError::field("spec.expansion", cause));
        if spec.phase != Phase::Validate || spec.member.is_some() {
            return fail("only a validator that is no member can have one");
        } else if !(1..=MAX_TEMPLATES).contains(&self.templates.len()) {
            return fail("it needs from 1 to 30 templates");
        }
        let mutators = self.templates.iter().flat_map(|template| &template.mutators);
        let selectors = mutators.flat_map(|it| [&it.object_selector, &it.namespace_selector]);
        let checked = selectors.chain([&self.object_selector]).try_for_each(Selector::validate);
        checked.map_err(|error| ConfigError::field("spec.expansion", error))
    }
}

impl ExpansionTemplate {
    pub fn applies_to(&self, kind: &GroupVersionKind) -> bool {
        self.apply_to.iter().any(|it| {
            it.groups.contains(&kind.group)
                && it.versions.contains(&kind.version)
                && it.kinds.contains(&kind.kind)
        })
    }
}

impl GroupVersionKind {
    pub fn api_version(&self) -> String {
        join(&self.group, &self.version)
    }
}
