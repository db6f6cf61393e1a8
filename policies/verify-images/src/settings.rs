//! The settings, as they are written and as each request reads them.

use std::collections::BTreeMap;

use serde::Deserialize;
use tollgate_sdk::registry::Trust;

use crate::pattern::Pattern;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub rules: Vec<Rule>,
    #[serde(default)]
    pub exempt: Vec<Pattern>,
    #[serde(default)]
    pub unmatched: Unmatched,
    pub trusted_root: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Unmatched {
    #[default]
    Deny,
    Allow,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    pub images: Vec<Pattern>,
    #[serde(default)]
    pub keys: Vec<String>,
    #[serde(default)]
    pub keyless: Vec<Keyless>,
    threshold: Option<usize>,
    require_signature: Option<bool>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    #[serde(default)]
    pub attestations: Vec<Attestation>,
    pub signature_repository: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keyless {
    pub issuer: String,
    pub subject: String,
    #[serde(default)]
    pub extensions: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Attestation {
    pub predicate_type: String,
    #[serde(default)]
    pub conditions: Vec<String>,
    pub threshold: Option<usize>,
    /// The number of its first condition in the compiled program.
    #[serde(skip)]
    pub first_condition: usize,
}

impl Settings {
    pub fn trust(&self, rule: &Rule) -> Trust {
        let mut trust = Trust::default();
        trust.keys.clone_from(&rule.keys);
        trust.keyless = !rule.keyless.is_empty();
        trust.trusted_root = self.trusted_root.as_ref().filter(|_| trust.keyless).cloned();
        trust.predicate_types.extend(rule.attestations.iter().map(|it| it.predicate_type.clone()));
        trust
    }
}

impl Rule {
    pub fn threshold(&self) -> usize {
        self.threshold.unwrap_or(1)
    }

    pub fn requires_signature(&self) -> bool {
        self.require_signature.unwrap_or(true)
    }
}
