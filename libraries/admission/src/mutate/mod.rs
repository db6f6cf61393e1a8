//! Mutations, in the words and order of a MutatingAdmissionPolicy.
//!
//! Each is applied to a tree and sees the last one's result, with the API's defaults filled in.
//! The answer is the difference between the first tree and the last.

mod merge;
mod patch;
mod progress;

use serde_json::Value as Json;
use tollgate_cel::{ErrorKind, POLICY_BUDGET, Value};
use tollgate_kubernetes::{Misfit, Place};

use self::progress::Progress;
use crate::conditions::{self, Match};
use crate::error::Fault;
use crate::inputs::Inputs;
use crate::plan::{JSON_PATCH, Plan, Rule, Section};
use crate::validate;
use crate::verdict::{Denial, Reason, Verdict};

/// Applies a JSON Patch as the API server does. None means that a `test` failed.
pub fn apply_patch(object: Json, operations: Vec<Json>) -> Result<Option<Json>, String> {
    patch::apply(object, operations)
}

/// Why a mutation was not applied.
enum Failure {
    /// For the failure policy.
    Error(String),
    /// Also for the failure policy, though Kubernetes fails the request under either.
    Misfit(Misfit),
    Fault(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// Runs the policy once for each of `runs`, which differ in their `params`.
pub fn mutate<'a>(
    plan: Plan<'a>,
    object: Option<&[u8]>,
    runs: impl Iterator<Item = Inputs<'a>>,
) -> Result<Verdict, Fault> {
    let Some(object) = object else { return Ok(Verdict::default()) };
    let mut progress = None::<Progress>;
    let mut audit_annotations = Vec::new();
    for mut inputs in runs {
        if let Some(progress) = &mut progress {
            progress.show(&mut inputs)?;
        }
        match conditions::check(inputs)? {
            Match::Yes => {}
            Match::Error(text) if !plan.ignores_errors => return denied(plan, &text),
            _ => continue,
        }
        let progress = match &mut progress {
            Some(progress) => progress,
            empty => empty.insert(Progress::new(tree(object)?, inputs.host)),
        };
        for rule in plan.rules(Section::Mutations) {
            progress.show(&mut inputs)?;
            match apply(inputs, rule, progress.object()) {
                Ok(None) => {}
                Ok(Some(next)) => progress.advance(next),
                Err(Failure::Error(_) | Failure::Misfit(_)) if plan.ignores_errors => {
                    // Kubernetes passes over the one mutation, and Kyverno over the whole policy.
                    if inputs.extensions.is_some() {
                        return Ok(Verdict::default());
                    }
                }
                Err(Failure::Error(text)) => return denied(plan, &text),
                Err(Failure::Misfit(misfit)) => {
                    return Err(Fault::Unavailable(format!(
                        "its JSON Patch does not fit: {misfit}"
                    )));
                }
                Err(Failure::Fault(fault)) => return Err(fault),
            }
        }
        if plan.has(Section::Annotations) {
            progress.show(&mut inputs)?;
            match validate::annotations(inputs)? {
                Ok(found) => audit_annotations = found,
                Err(_) if plan.ignores_errors => return Ok(Verdict::default()),
                Err(text) => return denied(plan, &text),
            }
        }
    }
    let difference = progress.map(Progress::difference).filter(|it| !it.is_empty());
    let patch = difference.map(|it| text(&it)).transpose()?;
    Ok(Verdict { patch, audit_annotations, ..Verdict::default() })
}

pub fn denial(plan: Plan, text: &str, reason: Reason) -> Result<Denial, Fault> {
    Ok(Denial { message: plan.denial_message("policy", text)?, code: 403, reason })
}

fn denied(plan: Plan, text: &str) -> Result<Verdict, Fault> {
    Ok(Verdict { denial: Some(denial(plan, text, Reason::Invalid)?), ..Verdict::default() })
}

/// Refuses what nests deeper than 128 levels, which bounds the recursion over every tree here.
fn tree(json: &[u8]) -> Result<Json, Fault> {
    serde_json::from_slice(json)
        .map_err(|error| Fault::Unavailable(format!("cannot read JSON: {error}")))
}

fn text(value: &impl serde::Serialize) -> Result<Vec<u8>, Fault> {
    serde_json::to_vec(value).map_err(|error| Fault::Unavailable(error.to_string()))
}

fn as_tree(value: Value) -> Result<Json, Failure> {
    match value.to_json() {
        Ok(json) => Ok(tree(json.as_bytes())?),
        Err(error) => Err(Failure::Error(Fault::unless_ordinary(error)?.to_string())),
    }
}

fn mismatch(why: impl std::fmt::Display) -> Failure {
    Failure::Error(format!("type mismatch: {why}"))
}

/// The mutated object, or `None` if a `test` failed.
fn apply(inputs: Inputs, rule: Rule, object: &Json) -> Result<Option<Json>, Failure> {
    let value = match rule.evaluate(&mut inputs.session(POLICY_BUDGET)) {
        Ok(value) => value,
        Err(error) if error.kind() == ErrorKind::Budget => {
            return Err(Failure::Error(error.to_string()));
        }
        Err(error) => return Err(Failure::Error(rule.failure(&Fault::unless_ordinary(error)?)?)),
    };
    let root = || Place::root_of(inputs.host.kinds(), object);
    if rule.tag()? == JSON_PATCH {
        let patched = patch::apply(object.clone(), operations(value)?)
            .map_err(|why| Failure::Error(format!("JSON Patch: {why}")))?;
        let changed = patched.filter(|patched| patched != object);
        let misfit = changed.as_ref().and_then(|it| root()?.misfit(it, Some(object)));
        return misfit.map_or(Ok(changed), |misfit| Err(Failure::Misfit(misfit)));
    }
    if !matches!(value, Value::Object(_)) {
        let name = value.type_name();
        return Err(Failure::Error(format!(
            "unsupported return type from ApplyConfiguration expression: {name}"
        )));
    }
    value.check_type_names("Object").map_err(mismatch)?;
    let mut configuration = as_tree(value)?;
    // Kubernetes overwrites these with the object's own.
    configuration
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|key, _| key != "apiVersion" && key != "kind"));
    let root = root().ok_or_else(|| unknown_kind(inputs, object))?;
    let merged = merge::apply(object.clone(), configuration, &root, inputs.plan.replaces_atomic);
    merged.map(Some).map_err(|why| Failure::Error(format!("error applying patch: {why}")))
}

fn operations(value: Value) -> Result<Vec<Json>, Failure> {
    let wanted = "JSONPatchType.expression should evaluate to array";
    let Value::List(items) = value else { return Err(mismatch(wanted)) };
    for item in items {
        if item.type_name() != JSON_PATCH {
            return Err(mismatch(format!(
                "{wanted} of JSONPatch, got element of {}",
                item.type_name()
            )));
        }
        if let Some(object @ Value::Object(_)) = item.field("value") {
            object.check_type_names(object.type_name()).map_err(mismatch)?;
        }
    }
    Ok(if let Json::Array(operations) = as_tree(value)? { operations } else { Vec::new() })
}

fn unknown_kind(inputs: Inputs, object: &Json) -> Fault {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let kind = object["kind"].as_str().unwrap_or_default();
    let mut why = format!(
        "an applyConfiguration needs the schema of {kind} in {api_version}, which is not known"
    );
    if let Some((group, _)) = api_version.split_once('/')
        && let Ok(resource) = inputs.envelope_text("/resource/resource")
    {
        why += &format!(
            "; for a custom kind, that is in the CustomResourceDefinition {resource}.{group}"
        );
    }
    Fault::Unavailable(why)
}
