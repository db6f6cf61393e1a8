//! This module translates Kubernetes' own admission policies into Policies on `std:cel`.
//!
//! Each binding becomes one Policy of its name. The expressions are passed on untouched, so they
//! are checked when that Policy loads and not here.

pub mod matching;
mod parameters;
mod versions;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_api::config::{FailurePolicy, PolicySpec};

use self::matching::{Match, Matching};
use self::parameters::Parameters;
use crate::engine::{Context, Engine, Kinds, Library};
use crate::resources::Resources;
use crate::{Dependence, Input, Part, Reason, Translated, fields, unsupported};

pub const GROUP: &str = "admissionregistration.k8s.io";
pub const VALIDATING: &str = "ValidatingAdmissionPolicy";
pub const MUTATING: &str = "MutatingAdmissionPolicy";

pub struct AdmissionPolicies;

/// Whether it is the kind of one of Kubernetes' admission policies, or of their bindings.
pub fn is_admission_kind(group: &str, kind: &str) -> bool {
    group == GROUP && [VALIDATING, MUTATING].contains(&kind.trim_end_matches("Binding"))
}

/// The documents of all sources, since a policy, its bindings and their parameters may be in
/// different ones.
struct Documents<'a> {
    inputs: &'a [Input],
    policies: Vec<&'a Input>,
    resources: Arc<Resources>,
    default_namespace: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionPolicySpec {
    match_constraints: Match,
    #[serde(default)]
    failure_policy: FailurePolicy,
    reinvocation_policy: Option<String>,
    /// These go into the settings, where `std:cel` checks them.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct BindingSpec {
    policy_name: String,
    param_ref: Option<Value>,
    match_resources: Option<Match>,
    validation_actions: Option<Vec<String>>,
}

impl AdmissionPolicySpec {
    /// `std:cel` has more settings than either kind of policy has fields, so those are refused here.
    fn of(input: &Input) -> Result<Self, Reason> {
        let spec = &input.value["spec"];
        let common =
            ["failurePolicy", "matchConditions", "matchConstraints", "paramKind", "variables"];
        let own = match input.kind() {
            MUTATING => ["mutations", "reinvocationPolicy"],
            _ => ["auditAnnotations", "validations"],
        };
        fields::only(spec, "spec.", &[&common[..], &own[..]].concat())?;
        fields::only(&spec["paramKind"], "spec.paramKind.", &["apiVersion", "kind"])?;
        fields::spec(input)
    }
}

impl Engine for AdmissionPolicies {
    fn name(&self) -> &'static str {
        "admissionregistration"
    }

    fn kinds(&self) -> Kinds {
        &[(
            "admissionregistration.k8s.io/v1",
            &[
                VALIDATING,
                "ValidatingAdmissionPolicyBinding",
                MUTATING,
                "MutatingAdmissionPolicyBinding",
            ],
        )]
    }

    fn is_a_policy(&self, input: &Input) -> bool {
        input.group() == GROUP && input.kind().ends_with("PolicyBinding")
    }

    fn library<'a>(&self, context: &Context<'a>) -> Box<dyn Library + 'a> {
        let is_policy =
            |it: &&Input| it.group() == GROUP && [VALIDATING, MUTATING].contains(&it.kind());
        Box::new(Documents {
            inputs: context.inputs,
            policies: context.inputs.iter().filter(is_policy).collect(),
            resources: context.resources.clone(),
            default_namespace: context.default_namespace().to_owned(),
        })
    }

    fn is_imported(&self, spec: &PolicySpec, _abi: &str) -> bool {
        spec.module == "std:cel"
            && spec.settings["policyName"].is_string()
            && spec.settings["bindingName"].is_string()
    }
}

impl Library for Documents<'_> {
    fn expected_kinds(&self) -> Vec<(&str, &str)> {
        self.parameter_kinds().collect()
    }

    fn translate(&self, input: &Input) -> Result<Part, Reason> {
        let kind = if input.group() == GROUP { input.kind() } else { "" };
        Ok(match kind.strip_suffix("Binding") {
            Some(kind @ (VALIDATING | MUTATING)) => self.bind(input, kind)?.into(),
            _ if [VALIDATING, MUTATING].contains(&kind) => {
                let mut bindings = self.of_kind(format!("{kind}Binding"));
                let is_bound = bindings.any(|it| it.text("/spec/policyName") == Some(input.name()));
                if is_bound { Part::Used } else { Part::Unbound }
            }
            _ if self.parameter_kinds().any(|it| it == (input.api_version(), input.kind())) => {
                Part::Used
            }
            _ => Part::Unrelated,
        })
    }
}

impl<'a> Documents<'a> {
    /// The API version and kind of each policy's parameters.
    fn parameter_kinds(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.policies.iter().filter_map(|&policy| {
            policy.text("/spec/paramKind/apiVersion").zip(policy.text("/spec/paramKind/kind"))
        })
    }

    fn of_kind(&self, kind: String) -> impl Iterator<Item = &'a Input> + use<'a> {
        self.inputs.iter().filter(move |it| it.group() == GROUP && it.kind() == kind)
    }

    fn bind(&self, input: &Input, kind: &str) -> Result<Translated, Reason> {
        let binding: BindingSpec = fields::spec(input)?;
        let name = &binding.policy_name;
        let named = self.policies.iter().filter(|it| it.kind() == kind && it.name() == name);
        let named = input.closest(named.copied());
        let policy: AdmissionPolicySpec = match named[..] {
            [policy] => AdmissionPolicySpec::of(policy)
                .or_else(|error| unsupported(format!("{kind} {name}: {error}")))?,
            [] => {
                let reason = format!("its {kind} {name} is missing; put it among the sources");
                return Err(Reason::Missing(reason));
            }
            _ => return unsupported(format!("there are two of its {kind} {name}; remove one")),
        };
        let mutates = kind == MUTATING;
        let actions = binding.validation_actions;
        if mutates == actions.is_some() {
            let fix = if mutates {
                "has no validationActions"
            } else {
                "needs validationActions, such as [Deny]"
            };
            return unsupported(format!("such a binding {fix}"));
        }
        let mut settings = Value::from(policy.rest);
        settings["policyName"] = name.as_str().into();
        settings["bindingName"] = input.name().into();
        settings["failurePolicy"] = json!(policy.failure_policy);
        // A binding that cannot deny must not block the cluster when the server is down.
        let can_deny = actions.as_ref().is_none_or(|all| all.iter().any(|each| each == "Deny"));
        settings["validationActions"] = json!(actions);
        let mut depends_on = Dependence::Nothing;
        if let Some(reference) = &binding.param_ref {
            let known = ["name", "namespace", "parameterNotFoundAction", "selector"];
            fields::only(reference, "spec.paramRef.", &known)?;
        }
        // Kubernetes ignores the reference of a policy that takes no parameters.
        if let Some(reference) = binding.param_ref.filter(|_| settings["paramKind"].is_object()) {
            let parameters = Parameters {
                inputs: self.inputs,
                model: &self.resources.model,
                default_namespace: &self.default_namespace,
            };
            depends_on = parameters.add(input, reference, &mut settings)?;
        }
        drop_nulls(&mut settings);
        let matching = Matching::of(
            policy.match_constraints,
            binding.match_resources,
            mutates,
            &self.resources,
        )?;
        let mut spec = json!({
            "module": "std:cel",
            "phase": mutates.then_some("mutate"),
            "failurePolicy": if can_deny { policy.failure_policy } else { FailurePolicy::Ignore },
            "reinvocationPolicy": policy.reinvocation_policy,
            "rules": matching.rules,
            "namespaceSelector": matching.namespace_selector,
            "objectSelector": matching.object_selector,
            "matchConditions": matching.conditions,
            "settings": settings,
        });
        drop_nulls(&mut spec);
        Ok(Translated { depends_on, ..Translated::new(input.name(), spec) })
    }
}

fn drop_nulls(object: &mut Value) {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
}
