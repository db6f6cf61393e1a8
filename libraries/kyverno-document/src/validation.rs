//! A rule's `validate`.

use serde::{Deserialize, Serialize};

use super::cel::ClassicCel;
use super::conditions::Conditions;
use super::context::ContextEntry;
use super::reader::{Refusal, check_each, exactly_one};
use super::values::{Json, LabelSelector};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Validation {
    pub message: String,
    pub failure_action: Option<Action>,
    pub failure_action_overrides: Option<Vec<ActionOverride>>,
    pub allow_existing_violations: Option<bool>,
    pub pattern: Option<Json>,
    pub any_pattern: Option<Vec<Json>>,
    pub deny: Option<Deny>,
    pub foreach: Option<Vec<ValidateEach>>,
    pub pod_security: Option<PodSecurity>,
    pub cel: Option<Box<ClassicCel>>,
    /// Read by [`super::Manifests::read`].
    pub manifests: Option<Json>,
    /// Refused, by [`super::Rule::unsupported`].
    pub assert: Option<Json>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValidateEach {
    pub list: String,
    pub element_scope: Option<bool>,
    #[serde(default)]
    pub context: Vec<ContextEntry>,
    #[serde(default)]
    pub preconditions: Conditions,
    pub pattern: Option<Json>,
    pub any_pattern: Option<Vec<Json>>,
    pub deny: Option<Deny>,
    pub foreach: Option<Vec<ValidateEach>>,
}

/// What a validation, or one turn of its `foreach`, holds its subject to.
pub enum Check<'a> {
    /// The subject must fit one of them.
    Patterns(&'a [Json]),
    Deny(&'a Conditions),
    Each(&'a [ValidateEach]),
    PodSecurity(&'a PodSecurity),
    Manifests(&'a Json),
    Cel,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Deny {
    pub conditions: Conditions,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodSecurity {
    pub level: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub exclude: Vec<Exclusion>,
}

/// A control of the Pod Security Standards, or a part of one, that is not enforced.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Exclusion {
    pub control_name: String,
    #[serde(default)]
    pub images: Vec<String>,
    pub restricted_field: Option<String>,
    #[serde(default)]
    pub values: Vec<String>,
}

/// Kyverno still takes the actions in lower case. The stronger one is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Action {
    #[serde(alias = "audit")]
    Audit,
    #[serde(alias = "enforce")]
    Enforce,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ActionOverride {
    pub action: Option<Action>,
    pub namespaces: Option<Vec<String>>,
    pub namespace_selector: Option<LabelSelector>,
}

impl ActionOverride {
    pub fn action(&self) -> Action {
        self.action.unwrap_or(Action::Audit)
    }
}

impl Validation {
    pub fn body(&self) -> Result<Check<'_>, Refusal> {
        let alternatives = [
            self.pattern.as_ref().map(|only| Check::Patterns(std::slice::from_ref(only))),
            self.any_pattern.as_deref().map(Check::Patterns),
            self.deny.as_ref().map(|deny| Check::Deny(&deny.conditions)),
            self.foreach.as_deref().map(Check::Each),
            self.pod_security.as_ref().map(Check::PodSecurity),
            self.manifests.as_ref().map(Check::Manifests),
            self.cel.as_ref().map(|_| Check::Cel),
        ];
        exactly_one(alternatives, "pattern, anyPattern, deny, foreach, podSecurity, manifests, cel")
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        self.body()?;
        check_each("foreach", self.foreach.as_deref().unwrap_or_default(), ValidateEach::check)
    }
}

impl ValidateEach {
    pub fn body(&self) -> Result<Check<'_>, Refusal> {
        let alternatives = [
            self.pattern.as_ref().map(|only| Check::Patterns(std::slice::from_ref(only))),
            self.any_pattern.as_deref().map(Check::Patterns),
            self.deny.as_ref().map(|deny| Check::Deny(&deny.conditions)),
            self.foreach.as_deref().map(Check::Each),
        ];
        exactly_one(alternatives, "pattern, anyPattern, deny, foreach")
    }

    /// Adds its context entries, and those of the loops within it.
    pub(super) fn gather_entries<'a>(&'a self, entries: &mut Vec<&'a ContextEntry>) {
        entries.extend(&self.context);
        self.foreach.iter().flatten().for_each(|inner| inner.gather_entries(entries));
    }

    fn check(&self) -> Result<(), Refusal> {
        self.body()?;
        check_each("context", &self.context, ContextEntry::check)?;
        check_each("foreach", self.foreach.as_deref().unwrap_or_default(), Self::check)
    }
}
