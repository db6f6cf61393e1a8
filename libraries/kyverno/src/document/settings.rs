//! The settings of `std:kyverno`. Its README describes each field.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::exception::Exception;
use super::matching::KindSelector;
use super::rule::Rule;
use super::validation::{Action, ActionOverride};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub rules: Vec<Rule>,
    pub autogen: Vec<KindSelector>,
    pub exceptions: Vec<Exception>,
    pub failure_action: Option<Action>,
    pub failure_action_overrides: Vec<ActionOverride>,
    pub action: Option<Action>,
    pub apply_rules: ApplyRules,
    pub namespace: Option<String>,
    pub kinds: BTreeMap<String, String>,
    pub test: bool,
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
