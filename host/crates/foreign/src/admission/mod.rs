//! This module translates Kubernetes' own admission policies into Policies on `std:cel`.
//!
//! Each binding becomes one Policy of its name. The expressions are passed on untouched, so they
//! are checked when that Policy loads and not here.

pub mod matching;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_api::config::FailurePolicy;
use tollgate_kinds::Model;

use self::matching::{Match, Matching};
use crate::{Input, Part, Reason, Translated, unsupported};

const GROUP: &str = "admissionregistration.k8s.io";
const VALIDATING: &str = "ValidatingAdmissionPolicy";
const MUTATING: &str = "MutatingAdmissionPolicy";

/// All the documents of one source, since a policy, its bindings and their parameters may be in
/// different files.
pub struct AdmissionPolicies<'a> {
    inputs: &'a [Input],
    kinds: Model,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PolicySpec {
    match_constraints: Match,
    #[serde(default)]
    failure_policy: FailurePolicy,
    reinvocation_policy: Option<String>,
    /// These go into the settings, where `std:cel` refuses any that it does not know.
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

impl<'a> AdmissionPolicies<'a> {
    pub fn of(inputs: &'a [Input]) -> Self {
        let mut kinds = Model::default();
        let definitions = inputs.iter().filter(|input| input.kind() == "CustomResourceDefinition");
        definitions.for_each(|input| drop(kinds.learn_definition(&input.value)));
        Self { inputs, kinds }
    }

    pub fn translate(&self, input: &Input) -> Result<Part, Reason> {
        let kind = if input.group() == GROUP { input.kind() } else { "" };
        Ok(match kind.strip_suffix("Binding") {
            Some(kind @ (VALIDATING | MUTATING)) => {
                let spec = self.bind(input, kind)?;
                let may_need_others = spec["settings"]["paramRef"].is_object();
                Translated { may_need_others, ..Translated::new(input.name(), spec) }.into()
            }
            _ if [VALIDATING, MUTATING].contains(&kind) => {
                let mut bindings = self.of_kind(format!("{kind}Binding"));
                let is_bound = bindings.any(|it| it.text("/spec/policyName") == Some(input.name()));
                if is_bound { Part::Used } else { Part::Unbound }
            }
            _ if self.is_about_parameters(input) => Part::Used,
            _ => Part::Unrelated,
        })
    }

    fn of_kind(&self, kind: String) -> impl Iterator<Item = &'a Input> + use<'a> {
        self.inputs.iter().filter(move |it| it.group() == GROUP && it.kind() == kind)
    }

    fn is_about_parameters(&self, input: &Input) -> bool {
        let policies = self.of_kind(VALIDATING.into()).chain(self.of_kind(MUTATING.into()));
        policies.filter_map(|policy| policy.value.pointer("/spec/paramKind")).any(|kind| {
            is_of(kind, input) || kind["kind"].as_str() == input.text("/spec/names/kind")
        })
    }

    fn bind(&self, input: &Input, kind: &str) -> Result<Value, Reason> {
        let binding: BindingSpec = input.spec()?;
        let name = &binding.policy_name;
        let named: Vec<_> = self.of_kind(kind.into()).filter(|it| it.name() == name).collect();
        let policy: PolicySpec = match named[..] {
            [policy] => {
                policy.spec().or_else(|error| unsupported(format!("{kind} {name}: {error}")))?
            }
            [] => {
                return unsupported(format!(
                    "its {kind} {name} is missing; put it beside the binding"
                ));
            }
            _ => return unsupported(format!("there are two of its {kind} {name}; remove one")),
        };
        let (mutates, actions) = (kind == MUTATING, binding.validation_actions);
        if mutates == actions.is_some() {
            let fix = if mutates {
                "has no validationActions"
            } else {
                "needs validationActions, such as [Deny]"
            };
            return unsupported(format!("such a binding {fix}"));
        }
        let mut settings = Value::from(policy.rest);
        let checks_access = settings.to_string().contains("authorizer");
        settings["policyName"] = name.as_str().into();
        settings["bindingName"] = input.name().into();
        settings["failurePolicy"] = json!(policy.failure_policy);
        // A binding that cannot deny must not block the cluster when the server is down.
        let can_deny = actions.as_ref().is_none_or(|all| all.iter().any(|each| each == "Deny"));
        settings["validationActions"] = json!(actions);
        // Kubernetes ignores the reference of a policy that takes no parameters.
        if let Some(reference) = binding.param_ref.filter(|_| settings["paramKind"].is_object()) {
            self.add_parameters(&mut settings, reference);
        }
        drop_nulls(&mut settings);
        let matching = Matching::of(policy.match_constraints, binding.match_resources, mutates)?;
        let mut spec = json!({
            "module": "std:cel",
            "phase": mutates.then_some("mutate"),
            "failurePolicy": if can_deny { policy.failure_policy } else { FailurePolicy::Ignore },
            "reinvocationPolicy": policy.reinvocation_policy,
            "rules": matching.rules,
            "namespaceSelector": matching.namespace_selector,
            "objectSelector": matching.object_selector,
            "matchConditions": matching.conditions,
            // In Kubernetes every policy may check access.
            "capabilities": checks_access.then(|| json!({"authorizer": true})),
            "settings": settings,
        });
        drop_nulls(&mut spec);
        Ok(spec)
    }

    /// If the source has an object that the reference could name, the cluster is not asked.
    fn add_parameters(&self, settings: &mut Value, reference: Value) {
        let kind = settings["paramKind"].clone();
        let [api_version, kind_name] =
            ["apiVersion", "kind"].map(|it| kind[it].as_str().unwrap_or_default());
        let is_namespaced = self.kinds.resource(api_version, kind_name).namespaced;
        let group = tollgate_api::kinds::split(api_version).0;
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
        let is_scope_known = !is_custom || !self.kinds.resource(api_version, kind_name).is_guess;
        if is_scope_known {
            settings["paramKind"]["scope"] =
                if is_namespaced { "Namespaced" } else { "Cluster" }.into();
        }
        let could_be_named =
            |it: &&Input| reference["name"].as_str().is_none_or(|name| name == it.name());
        let stored = |input: &Input| {
            let mut object = input.value.clone();
            let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
            if let Some(metadata) = metadata.filter(|_| is_scope_known && is_namespaced) {
                metadata.entry("namespace").or_insert("default".into());
            }
            object
        };
        let objects: Vec<_> = self
            .inputs
            .iter()
            .filter(|it| is_of(&kind, it))
            .filter(could_be_named)
            .map(stored)
            .collect();
        settings["paramObjects"] = json!(Some(objects).filter(|all| !all.is_empty()));
        settings["paramRef"] = reference;
    }
}

fn is_of(kind: &Value, input: &Input) -> bool {
    kind["apiVersion"].as_str() == input.text("/apiVersion") && kind["kind"] == input.kind()
}

fn drop_nulls(object: &mut Value) {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
}
