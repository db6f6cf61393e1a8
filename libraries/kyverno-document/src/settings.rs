//! The settings of `std:kyverno`. Its README describes each field.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::exception::Exception;
use super::matching::KindSelector;
use super::reader::Refusal;
use super::rule::Rule;
use super::validation::{Action, ActionOverride};
use super::values::Json;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub rules: Vec<Rule>,
    pub autogen: Vec<KindSelector>,
    /// Custom workloads. The CEL of a rule for Pods is also run on each pod template within one.
    pub custom_autogen: Vec<KindSelector>,
    pub exceptions: Vec<Exception>,
    /// The specs of GlobalContextEntries by name. Each is read only if a rule names it.
    pub global_context: BTreeMap<String, Json>,
    pub skip: Skip,
    pub failure_action: Option<Action>,
    pub failure_action_overrides: Vec<ActionOverride>,
    pub action: Option<Action>,
    pub apply_rules: ApplyRules,
    pub namespace: Option<String>,
    pub kinds: BTreeMap<String, String>,
    pub test: bool,
}

impl Settings {
    /// Reads them, and checks no rule.
    #[inline(never)]
    pub fn read(value: &serde_json::Value) -> Result<Self, Refusal> {
        super::read(value)
    }
}

/// The requests that Kyverno's own configuration keeps from every policy.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Skip {
    pub resources: Vec<ResourceFilter>,
    // Globs. A request that fits one after `!` is not skipped for any of the four.
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub roles: Vec<String>,
    pub cluster_roles: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResourceFilter {
    pub kind: KindSelector,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum ApplyRules {
    #[default]
    All,
    One,
}

/// A key of `kinds`: `PLURAL.GROUP`, or only the plural in the core group.
pub fn resource_key(group: &str, plural: &str) -> String {
    format!("{}.{group}", plural.to_lowercase()).trim_end_matches('.').into()
}
