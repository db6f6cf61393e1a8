//! The specs of Kyverno's policies, which only the host reads.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cel::{AuditAnnotation, CelMutation, CelValidation, Named};
use super::settings::ApplyRules;
use super::validation::{Action, ActionOverride};
use super::values::{Inert, Json};

/// A whole document. The host has read its type and its metadata already.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Document<Spec> {
    pub spec: Spec,
    pub api_version: Inert<String>,
    pub kind: Inert<String>,
    #[serde(default)]
    pub metadata: Inert<Json>,
    #[serde(default)]
    pub status: Inert<Json>,
}

/// That of a ClusterPolicy or a Policy.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterPolicySpec {
    /// Each is read as a [`super::Rule`] by itself, so that a refusal can name it.
    pub rules: Vec<Value>,
    pub admission: Option<bool>,
    pub background: Option<bool>,
    pub apply_rules: Option<ApplyRules>,
    pub emit_warning: bool,
    pub failure_policy: Option<FailurePolicy>,
    pub validation_failure_action: Option<Action>,
    pub validation_failure_action_overrides: Vec<ActionOverride>,
    pub webhook_configuration: WebhookConfiguration,
    pub webhook_timeout_seconds: Inert<u32>,
    /// Kyverno no longer reads it.
    pub schema_validation: Inert<bool>,
    // These are about `generate` and `mutate.targets`, which are refused.
    pub generate_existing: Inert<bool>,
    pub generate_existing_on_policy_update: Inert<bool>,
    pub mutate_existing_on_policy_update: Inert<bool>,
    pub use_server_side_apply: Inert<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct WebhookConfiguration {
    pub failure_policy: Option<FailurePolicy>,
    pub match_conditions: Vec<Named>,
    pub timeout_seconds: Inert<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

/// That of a policy of one of the CEL kinds, apart from an [`ImageValidation`](super::ImageValidation).
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct CelPolicySpec {
    /// Kubernetes' own type, which the host reads as it does an admission policy's.
    pub match_constraints: Value,
    pub match_conditions: Vec<Named>,
    pub variables: Vec<Named>,
    pub validations: Vec<CelValidation>,
    pub audit_annotations: Vec<AuditAnnotation>,
    pub mutations: Vec<CelMutation>,
    pub validation_actions: Vec<ValidationAction>,
    pub failure_policy: Option<FailurePolicy>,
    pub evaluation: Evaluation,
    pub autogen: Autogen,
    /// Refused, since it names existing objects to mutate.
    pub target_match_constraints: Option<Json>,
    /// These are about those objects too.
    pub target_match_conditions: Inert<Vec<Named>>,
    /// Kyverno runs a policy once, whatever this says.
    pub reinvocation_policy: Inert<Reinvocation>,
    pub webhook_configuration: Inert<WebhookTimeout>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum ValidationAction {
    Deny,
    Warn,
    Audit,
}

#[derive(Deserialize)]
pub enum Reinvocation {
    Never,
    IfNeeded,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct WebhookTimeout {
    pub timeout_seconds: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Evaluation {
    pub admission: Switch,
    pub background: Switch,
    pub mutate_existing: Switch,
    pub use_server_side_apply: bool,
    pub skip_background_requests: Inert<bool>,
    pub mode: Inert<Mode>,
}

/// Kyverno's other modes are for JSON documents and for proxies' requests.
#[derive(Deserialize)]
pub enum Mode {
    Kubernetes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Switch {
    pub enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Autogen {
    pub pod_controllers: PodControllers,
    // Whether Kyverno also writes the policy as one of Kubernetes' own.
    pub validating_admission_policy: Inert<Switch>,
    pub mutating_admission_policy: Inert<Switch>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct PodControllers {
    /// Plurals. None means all.
    pub controllers: Option<Vec<String>>,
}
