//! A PolicyException, in Kyverno's two forms and as `std:kyverno` takes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cel::Named;
use super::conditions::Conditions;
use super::matching::Match;
use super::reader::Refusal;
use super::validation::Exclusion;
use super::values::Inert;

/// The spec of a PolicyException of `kyverno.io`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExceptionSpec {
    pub exceptions: Vec<RulesRef>,
    pub r#match: Match,
    #[serde(default)]
    pub conditions: Conditions,
    #[serde(default)]
    pub pod_security: Vec<Exclusion>,
    /// Whether it holds in Kyverno's background scans.
    #[serde(default)]
    pub background: Inert<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RulesRef {
    /// `NAME` for a ClusterPolicy, and `NAMESPACE/NAME` for a Policy.
    pub policy_name: String,
    pub rule_names: Vec<String>,
}

/// The spec of a PolicyException of `policies.kyverno.io`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CelExceptionSpec {
    pub policy_refs: Vec<PolicyRef>,
    #[serde(default)]
    pub match_conditions: Vec<Named>,
    #[serde(default)]
    pub images: Vec<String>,
    #[serde(default)]
    pub allowed_values: Vec<String>,
    pub expires_at: Option<String>,
    // These two are for Kyverno's reports.
    #[serde(default)]
    pub report_result: Inert<String>,
    #[serde(default)]
    pub properties: Inert<BTreeMap<String, String>>,
    /// Kyverno goes by the policies that it names, whatever this says.
    #[serde(default)]
    pub evaluation_mode: Inert<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicyRef {
    pub name: String,
    pub kind: String,
}

/// An exception to some rules of one policy.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Exception {
    /// What a verdict calls it.
    pub name: Option<String>,
    /// Whether it is left out if it cannot run. Otherwise that refuses its policy.
    pub optional: bool,
    /// Globs of the rules' names, autogen's too. An exception within a rule needs none.
    pub rule_names: Vec<String>,
    /// The only namespace in which it counts. None means everywhere.
    pub namespace: Option<String>,
    pub r#match: Match,
    pub conditions: Conditions,
    /// If there are any, it excuses only these.
    pub pod_security: Vec<Exclusion>,
    /// If there are any, they decide in place of `match` and `conditions`.
    pub match_conditions: Vec<Named>,
    /// Whether they decide even if there are none, so that it covers every request.
    pub is_cel: bool,
    /// If it has any of these or of `allowed_values`, the policy still runs, and is told them.
    pub images: Vec<String>,
    pub allowed_values: Vec<String>,
    /// In RFC 3339.
    pub expires_at: Option<String>,
}

impl Exception {
    /// Whether it frees a request from the whole of a rule.
    pub fn is_whole(&self) -> bool {
        self.pod_security.is_empty() && self.images.is_empty() && self.allowed_values.is_empty()
    }
}

impl ExceptionSpec {
    pub fn check(&self) -> Result<(), Refusal> {
        let checked = self.r#match.check().and_then(|()| self.r#match.check_document());
        checked.map_err(|refusal| refusal.below("match"))
    }
}
