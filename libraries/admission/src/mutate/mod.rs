//! Mutations, in the words and order of a MutatingAdmissionPolicy.
//!
//! Each is applied to a tree and sees the last one's result, and the answer is the difference
//! between the first tree and the last. Kubernetes fills in API defaults between mutations; a
//! webhook cannot, so they appear only once the whole patch is applied.

mod built_in;
mod merge;
mod patch;
mod schema;

use serde_json::Value as Json;
use tollgate_cel::{ErrorKind, POLICY_BUDGET, Value};

use self::schema::Schema;
use crate::conditions::{self, Match};
use crate::error::Fault;
use crate::inputs::{Document, Inputs};
use crate::plan::{JSON_PATCH, Plan, Rule, Section};
use crate::verdict::{Denial, Reason, Verdict};

/// Applies a JSON Patch as the API server does. None means that a `test` failed.
pub fn apply_patch(object: Json, operations: Vec<Json>) -> Result<Option<Json>, String> {
    patch::apply(object, operations)
}

/// The fields that identify an item of a list in a built-in kind. A set has none, and any other list gives None.
pub fn merge_keys(
    group: &str,
    kind: &str,
    parent: &str,
    field: &str,
) -> Option<&'static [&'static str]> {
    built_in::list_keys(kind, parent, field).filter(|_| built_in::has_group(group))
}

/// Why a mutation was not applied.
enum Failure {
    /// For the failure policy.
    Error(String),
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
    let (mut changed, mut definition) = (None::<(Json, &Document)>, None);
    for mut inputs in runs {
        inputs.object = changed.as_ref().map_or(inputs.object, |it| it.1);
        match conditions::check(inputs)? {
            Match::Yes => {}
            Match::Error(text) if !plan.ignores_errors => return denied(plan, &text),
            _ => continue,
        }
        for rule in plan.rules(Section::Mutations) {
            let current = changed.as_ref().map_or_else(|| tree(object), |it| Ok(it.0.clone()))?;
            match apply(inputs, rule, current, &mut definition) {
                Ok(None) => {}
                Ok(Some(next)) => {
                    let json = inputs.arena.alloc_slice_copy(&text(&next)?);
                    inputs.object = Document::new(Some(json), inputs.arena);
                    changed = Some((next, inputs.object));
                }
                Err(Failure::Error(_)) if plan.ignores_errors => {}
                Err(Failure::Error(text)) => return denied(plan, &text),
                Err(Failure::Fault(fault)) => return Err(fault),
            }
        }
    }
    let Some((last, _)) = changed else { return Ok(Verdict::default()) };
    let difference = json_patch::diff(&tree(object)?, &last);
    let patch = (!difference.is_empty()).then(|| text(&difference)).transpose()?;
    Ok(Verdict { patch, ..Verdict::default() })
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

/// The mutated object, or `None` if a `test` failed. `definition` keeps the CRD once it is read.
fn apply(
    inputs: Inputs,
    rule: Rule,
    object: Json,
    definition: &mut Option<Json>,
) -> Result<Option<Json>, Failure> {
    let value = match inputs.session(POLICY_BUDGET).evaluate(rule.expression()) {
        Ok(value) => value,
        Err(error) if error.kind() == ErrorKind::Budget => {
            return Err(Failure::Error(error.to_string()));
        }
        Err(error) => return Err(Failure::Error(rule.failure(&Fault::unless_ordinary(error)?)?)),
    };
    if rule.tag()? == JSON_PATCH {
        let patched = patch::apply(object, operations(value)?);
        return patched.map_err(|why| Failure::Error(format!("JSON Patch: {why}")));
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
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    let schema =
        schema(inputs, object["apiVersion"].as_str().unwrap_or_default(), &kind, definition)?;
    let merged = merge::apply(object, configuration, schema);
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

fn schema<'s>(
    inputs: Inputs,
    api_version: &str,
    kind: &'s str,
    definition: &'s mut Option<Json>,
) -> Result<Schema<'s>, Fault> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if built_in::has_group(group) {
        return Ok(Schema::built_in(kind));
    }
    let name = format!("{}.{group}", inputs.envelope_text("/resource/resource")?);
    if definition.is_none() {
        let found =
            inputs.host.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, &name);
        *definition = found.map_err(Fault::Unavailable)?.map(|json| tree(&json)).transpose()?;
    }
    definition.as_ref().and_then(|it| Schema::of_definition(it, version)).ok_or_else(|| {
        Fault::Unavailable(format!("an applyConfiguration for {kind} needs the CustomResourceDefinition {name}, with {version}"))
    })
}
