//! The settings as they are written: the fields of Kubernetes' policies and of their bindings.

use serde::{Deserialize, Serialize};
use tollgate_kubernetes::selector::Selector;

use crate::verdict::Reason;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub match_conditions: Vec<Named>,
    pub variables: Vec<Named>,
    pub validations: Vec<Validation>,
    pub audit_annotations: Vec<AuditAnnotation>,
    pub mutations: Vec<Mutation>,
    pub failure_policy: FailurePolicy,
    pub params: Option<serde_json::Value>,
    pub param_kind: Option<ParamKind>,
    pub param_ref: Option<ParamRef>,
    pub param_objects: Option<Vec<serde_json::Value>>,
    pub with_cluster_params: bool,
    pub validation_actions: Option<Vec<Action>>,
    pub every_failure: bool,
    pub policy_name: String,
    pub binding_name: String,
    /// Only for another engine. An apply configuration may then replace what is atomic.
    pub use_server_side_apply: bool,
    /// Only for another engine, which evaluates each when it needs the value.
    pub auxiliaries: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub name: String,
    pub expression: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Validation {
    pub expression: String,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub message_expression: String,
    #[serde(default)]
    pub reason: Reason,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AuditAnnotation {
    pub key: String,
    pub value_expression: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mutation {
    pub patch_type: Option<PatchType>,
    pub json_patch: Option<Patch>,
    pub apply_configuration: Option<Patch>,
}

#[derive(Deserialize)]
pub enum PatchType {
    #[serde(rename = "JSONPatch")]
    JsonPatch,
    ApplyConfiguration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub expression: String,
}

#[derive(Default, Deserialize, PartialEq)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq)]
pub enum Action {
    Deny,
    Warn,
    Audit,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParamKind {
    pub api_version: String,
    pub kind: String,
    /// Kubernetes knows this from discovery. Without it, the objects that exist have to tell.
    pub scope: Option<KindScope>,
}

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq)]
pub enum KindScope {
    Namespaced,
    Cluster,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParamRef {
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub selector: Option<Selector>,
    pub parameter_not_found_action: NotFound,
}

#[derive(Deserialize, Serialize, PartialEq)]
pub enum NotFound {
    Allow,
    Deny,
}
