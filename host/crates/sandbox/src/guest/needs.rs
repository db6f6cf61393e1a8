//! `Needs` is what a module asks of the host for one value of its settings.
//!
//! It is the module's own word and grants nothing. The caller compares it with the Policy.

use serde::Deserialize;
use tollgate_api::config::{Capabilities, LookupKind, Rule};
use tollgate_api::review::Fault;
use tollgate_kinds::Finding;

use super::{Coverage, Metadata};

/// Unknown fields are passed over, so that a newer SDK can add some.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Needs {
    /// JSON Pointers to all that the policy reads of a new object.
    pub reads: Option<Vec<String>>,
    /// The default for `spec.rules`.
    pub rules: Vec<Rule>,
    pub lookups: Vec<LookupKind>,
    /// The names of more kinds, which it reads in whatever API version they have.
    pub lookups_in_any_version: Vec<String>,
    /// Those of `lookups` that count as empty where there is neither a cluster nor a context.
    pub optional_lookups: Vec<LookupKind>,
    /// Whether it gets the Namespace that a request is in.
    pub namespace: bool,
    /// Whether it reads only the name of that Namespace, which is never a guess.
    pub namespace_name_only: bool,
    /// As `namespace`, for a module that can reach no other, and so needs no grant. Only the host sets it.
    #[serde(skip)]
    pub only_its_namespace: bool,
    /// Whether it gets the CustomResourceDefinition of a custom kind that it meets.
    pub definitions: bool,
    /// Names of fields of `spec.capabilities`.
    pub capabilities: Vec<String>,
    /// What the rules in its settings use. Only a standard interpreter is granted this unasked.
    pub grants: Capabilities,
    /// Whether it calls Rego's builtins through the host.
    pub rego_builtins: bool,
    /// Whether its denials already say which policy they are from.
    pub names_itself: bool,
    /// What in the settings cannot do what it says.
    pub findings: Vec<Finding>,
    pub preconditions: Preconditions,
    /// Its validations and rules, if it was asked for them.
    pub coverage: Option<Coverage>,
}

/// CEL for a webhook entry. Each cannot fail, and is false only where the policy would do nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Preconditions {
    pub of_request: Option<String>,
    /// The same, without reading the objects.
    pub of_envelope: Option<String>,
}

impl Needs {
    pub(super) fn parse(json: &[u8]) -> Result<Self, Fault> {
        let invalid = |cause: &dyn ToString| Fault::Output(format!("needs: {}", cause.to_string()));
        let value: serde_json::Value = serde_json::from_slice(json).map_err(|e| invalid(&e))?;
        let needs: Self = tollgate_api::json::typed(&value).map_err(|e| invalid(&e))?;
        needs.rules.iter().try_for_each(Rule::validate).map_err(|e| invalid(&e))?;
        match needs.lookups.iter().find(|kind| !kind.is_well_formed()) {
            Some(kind) => Err(Fault::Settings(format!(
                "{kind} is no kind; write one such as Ingress of networking.k8s.io/v1"
            ))),
            None => Ok(needs),
        }
    }

    /// Takes from the module's metadata whatever the settings leave open.
    pub(super) fn or(mut self, metadata: &Metadata, takes_reads: bool) -> Self {
        self.reads = self.reads.or_else(|| metadata.reads.clone().filter(|_| takes_reads));
        if self.rules.is_empty() {
            self.rules.clone_from(&metadata.rules);
        }
        self
    }
}
