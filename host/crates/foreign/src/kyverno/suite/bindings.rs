//! A Kyverno test may be of Kubernetes' own admission policies. This module reads those as Kyverno's
//! CLI does, which asks less of them than an API server, and gives their verdicts as its results.

use serde_json::{Value, json};
use tollgate_api::config::Selector;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::review::{Fault, Labels, Request};

use super::expected::{Report, RuleResult};
use crate::admission::{GROUP, MUTATING, VALIDATING};
use crate::suite::{LoadedPolicy, Run, SuiteError};
use crate::{Input, Translated};

/// An expression that errs denies with another code, which is how the two are told apart.
const FAILURE_REASON: &str = "Forbidden";
const FAILURE_CODE: u16 = 403;

/// One binding with its policy.
pub struct Binding {
    policy: Box<dyn LoadedPolicy>,
    /// Denies whatever meets the policy's `matchConditions`, of which a verdict shows nothing.
    /// None if there are no conditions.
    probe: Option<Box<dyn LoadedPolicy>>,
    /// A mutating policy denies only if it errs.
    validates: bool,
}

pub fn is_a_binding(input: &Input) -> bool {
    input.group() == GROUP && input.kind().ends_with("PolicyBinding")
}

fn is_a_policy(input: &Input) -> bool {
    input.group() == GROUP && [VALIDATING, MUTATING].contains(&input.kind())
}

/// A binding to everything, if the document is a policy that has none.
pub fn missing_binding(policy: &Input, all: &[&Input]) -> Option<Input> {
    let kind = format!("{}Binding", policy.kind());
    let binds_it =
        |it: &&Input| it.kind() == kind && it.text("/spec/policyName") == Some(policy.name());
    (is_a_policy(policy) && !all.iter().any(binds_it)).then(|| {
        let binding = json!({
            "apiVersion": policy.api_version(),
            "kind": kind,
            "metadata": {"name": policy.name()},
            "spec": {"policyName": policy.name()},
        });
        Input::new(policy.line, binding)
    })
}

/// Supplies what the CLI lets a document leave out, and makes every failure and error a denial.
pub fn complete(input: &mut Input) {
    let is_binding = is_a_binding(input);
    if !is_binding && !is_a_policy(input) {
        return;
    }
    let validates = input.kind().starts_with(VALIDATING);
    let Some(spec) = input.value.get_mut("spec").filter(|spec| spec.is_object()) else { return };
    for list in ["/matchConstraints/resourceRules", "/matchResources/resourceRules"] {
        for rule in objects_at(spec, list) {
            rule.entry("operations").or_insert(json!(["*"]));
        }
    }
    for validation in objects_at(spec, "/validations") {
        validation.insert("reason".into(), FAILURE_REASON.into());
    }
    if let Some(reference) = spec.get_mut("paramRef").and_then(Value::as_object_mut) {
        reference.entry("parameterNotFoundAction").or_insert("Deny".into());
    }
    if !is_binding {
        spec["failurePolicy"] = "Fail".into();
    } else if validates {
        spec["validationActions"] = json!(["Deny"]);
    }
}

fn objects_at<'a>(
    spec: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut serde_json::Map<String, Value>> + use<'a> {
    let list = spec.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.into_iter().flatten().filter_map(Value::as_object_mut)
}

/// Kubernetes runs a policy once for each parameter that a selector finds. The CLI runs it once,
/// with a list of them. Only a policy that was written for that list gets one.
fn gather_parameters(settings: &mut Value, objects: &[Value]) -> Result<(), SuiteError> {
    let selector = &settings["paramRef"]["selector"];
    if selector.is_null() || !settings.to_string().contains("params.items") {
        return Ok(());
    }
    let selector: Selector = json::typed(selector)?;
    let is_selected = |object: &&Value| {
        object["kind"] == settings["paramKind"]["kind"]
            && selector.matches(&Labels::of(&json::bytes(object)).unwrap_or_default())
    };
    let selected = Vec::from_iter(objects.iter().filter(is_selected));
    settings["params"] = json!({"items": selected});
    remove(settings, &["paramKind", "paramRef", "paramObjects", "withClusterParams"]);
    Ok(())
}

fn probe_of(policy: &Translated) -> Option<Translated> {
    policy.spec["settings"]["matchConditions"].get(0)?;
    let mut probe = policy.clone();
    probe.name += "-conditions";
    remove(&mut probe.spec, &["phase", "reinvocationPolicy"]);
    let settings = &mut probe.spec["settings"];
    remove(settings, &["mutations", "variables", "auditAnnotations"]);
    settings["validations"] = json!([{"expression": "false"}]);
    Some(probe)
}

fn remove(object: &mut Value, keys: &[&str]) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

impl Binding {
    /// `objects` hold the test's parameters.
    pub fn load(
        mut policy: Translated,
        objects: &[Value],
        run: &mut Run,
    ) -> Result<Self, SuiteError> {
        gather_parameters(&mut policy.spec["settings"], objects)?;
        let probe = probe_of(&policy);
        Ok(Self {
            validates: policy.spec["phase"] != "mutate",
            policy: run.harness.load(policy)?,
            probe: probe.map(|probe| run.harness.load(probe)).transpose()?,
        })
    }

    /// `object` is that of the request.
    pub fn report(
        &self,
        request: &Request,
        object: &Value,
        context: &[Document],
    ) -> Result<Report, Fault> {
        let Some(verdict) = self.policy.judge(request, context)? else {
            return Ok(Report::default());
        };
        let result = match verdict.allowed {
            true if self.skips(request, context)? => "skip",
            true => "pass",
            false if verdict.code == Some(FAILURE_CODE) && self.validates => "fail",
            false => "error",
        };
        let mut object = object.clone();
        if let Some(patch) = &verdict.patch {
            let patch: json_patch::Patch =
                json::tree(patch).map_err(|error| Fault::Output(error.to_string()))?;
            json_patch::patch(&mut object, &patch)
                .map_err(|error| Fault::Output(error.to_string()))?;
        }
        let message = verdict.message.unwrap_or_default();
        Ok(Report { results: vec![RuleResult::unnamed(result, message)], object })
    }

    fn skips(&self, request: &Request, context: &[Document]) -> Result<bool, Fault> {
        let Some(probe) = &self.probe else { return Ok(false) };
        Ok(probe.judge(request, context)?.is_none_or(|verdict| verdict.allowed))
    }
}
