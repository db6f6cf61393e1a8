//! A rule's CEL, in the two forms that Kyverno has for it.

use serde::{Deserialize, Serialize};

use super::values::{Inert, Json, LabelSelector};

/// The sections of a policy of one of the CEL kinds, named as `std:cel` names them.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Cel {
    pub match_conditions: Vec<Named>,
    pub variables: Vec<Named>,
    pub validations: Vec<CelValidation>,
    pub audit_annotations: Vec<AuditAnnotation>,
    pub mutations: Vec<CelMutation>,
    pub failure_policy: Option<String>,
    pub param_kind: Option<ParamKind>,
    pub param_ref: Option<ParamRef>,
    pub use_server_side_apply: bool,
    /// What only an ImageValidatingPolicy has. It is read as a [`super::ImageValidation`].
    #[serde(skip_serializing)]
    pub image_validation: Option<Json>,
    /// The expressions within that, which the prepare step takes out.
    #[serde(skip_deserializing)]
    pub auxiliaries: Vec<String>,
}

/// A ClusterPolicy's `validate.cel`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClassicCel {
    pub expressions: Vec<CelValidation>,
    pub variables: Vec<Named>,
    pub audit_annotations: Vec<AuditAnnotation>,
    pub param_kind: Option<ParamKind>,
    pub param_ref: Option<ParamRef>,
    /// Whether Kyverno also writes the rule as a ValidatingAdmissionPolicy.
    pub generate: Inert<bool>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Named {
    pub name: String,
    pub expression: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CelValidation {
    pub expression: String,
    pub message: Option<String>,
    pub message_expression: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AuditAnnotation {
    pub key: String,
    pub value_expression: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CelMutation {
    pub patch_type: Option<String>,
    pub json_patch: Option<Patch>,
    pub apply_configuration: Option<Patch>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Patch {
    pub expression: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParamKind {
    pub api_version: String,
    pub kind: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParamRef {
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub selector: Option<LabelSelector>,
    pub parameter_not_found_action: String,
}

impl ClassicCel {
    /// `message` is that of the rule, and `conditions` are its `celPreconditions`.
    pub fn into_sections(self, message: &str, conditions: Vec<Named>) -> Cel {
        let mut validations = self.expressions;
        for validation in &mut validations {
            validation.message.get_or_insert_with(|| message.to_owned());
        }
        Cel {
            match_conditions: conditions,
            variables: self.variables,
            validations,
            audit_annotations: self.audit_annotations,
            param_kind: self.param_kind,
            param_ref: self.param_ref,
            ..Cel::default()
        }
    }
}

impl Cel {
    /// As the settings of `std:cel`, with a null for each field that is absent.
    #[inline(never)]
    pub fn tree(&self) -> serde_json::Result<serde_json::Value> {
        serde_json::to_value(self)
    }

    pub fn expressions(&mut self) -> Vec<&mut String> {
        let mut all = Vec::new();
        for named in self.match_conditions.iter_mut().chain(&mut self.variables) {
            all.push(&mut named.expression);
        }
        for validation in &mut self.validations {
            all.push(&mut validation.expression);
            all.extend(&mut validation.message_expression);
        }
        for annotation in &mut self.audit_annotations {
            all.push(&mut annotation.value_expression);
        }
        for mutation in &mut self.mutations {
            for patch in mutation.json_patch.iter_mut().chain(&mut mutation.apply_configuration) {
                all.push(&mut patch.expression);
            }
        }
        all.extend(&mut self.auxiliaries);
        all
    }
}
