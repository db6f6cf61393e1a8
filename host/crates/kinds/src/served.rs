//! `Served` is one version of a resource or subresource, as discovery lists it.

use serde::{Deserialize, Serialize};
use tollgate_api::config::RuleOperation;
use tollgate_api::kinds::join;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Served {
    pub group: String,
    pub version: String,
    /// The plural.
    pub resource: String,
    /// Empty for the resource itself.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sub_resource: String,
    /// The kind of the object in a request. For `deployments/scale` it is Scale.
    pub kind: String,
    /// The API version of `kind`. For `deployments/scale` it is `autoscaling/v1`.
    pub kind_version: String,
    pub namespaced: bool,
    pub verbs: Vec<String>,
}

impl Served {
    pub fn api_version(&self) -> String {
        join(&self.group, &self.version)
    }

    /// As a rule writes it, such as `pods` or `pods/exec`.
    pub fn name(&self) -> String {
        match self.sub_resource.as_str() {
            "" => self.resource.clone(),
            sub_resource => format!("{}/{sub_resource}", self.resource),
        }
    }

    /// The operations that reach admission. Reads do not, so a resource may have none.
    pub fn operations(&self) -> Vec<RuleOperation> {
        // Discovery lists the HTTP methods of a subresource that connects, such as `pods/exec`.
        if !self.sub_resource.is_empty() && self.kind.ends_with("Options") {
            return vec![RuleOperation::Connect];
        }
        let verbs = [
            (RuleOperation::Create, ["create", "create"]),
            (RuleOperation::Update, ["update", "patch"]),
            (RuleOperation::Delete, ["delete", "deletecollection"]),
        ];
        let has_any = |wanted: &[&str]| self.verbs.iter().any(|verb| wanted.contains(&&**verb));
        verbs.iter().filter(|(_, verbs)| has_any(verbs)).map(|(operation, _)| *operation).collect()
    }

    /// Whether the API server keeps it from all webhooks, so that none can prevent its own removal.
    pub fn is_kept_from_webhooks(&self) -> bool {
        self.group == "admissionregistration.k8s.io"
    }
}
