//! This module translates a ValidatingPolicy or a MutatingPolicy, whose rules are CEL.

use serde_json::{Value, json};
use tollgate_api::json;
use tollgate_kyverno::document::{CelPolicySpec, KindSelector, ValidationAction, autogen};

use super::kinds::Registration;
use super::{Library, remove_blanks, spec_of};
use crate::admission::matching::Matching;
use crate::translated::not_admission;
use crate::{Input, Part, Reason, unsupported};

/// The fields of the spec that are the rule's `cel`.
const SECTIONS: [&str; 6] = [
    "matchConditions",
    "variables",
    "validations",
    "auditAnnotations",
    "mutations",
    "failurePolicy",
];

pub fn translate(input: &Input, library: &Library) -> Result<Part, Reason> {
    let spec: CelPolicySpec = spec_of(input)?;
    let mutates = input.kind().ends_with("MutatingPolicy");
    check(&spec, mutates)?;
    let constraints = json::typed(&spec.match_constraints)
        .or_else(|why| unsupported(format!("spec.matchConstraints: {why}")))?;
    let matching = Matching::of(constraints, None, mutates, &library.resources)?;

    let mut sent = Registration::new(&library.resources);
    sent.rules.extend(matching.rules.iter().map(|rule| json!(rule)));
    let has_autogen = is_for_pods_alone(&spec.match_constraints);
    let workloads = if has_autogen { workloads(&spec) } else { Vec::new() };
    let operations = spec.match_constraints["resourceRules"][0]["operations"].as_array();
    let operations: Vec<_> = operations.into_iter().flatten().filter_map(Value::as_str).collect();
    for workload in &workloads {
        sent.add(workload, &operations, false);
    }

    let mut cel: Value =
        SECTIONS.into_iter().map(|field| (field, input.value["spec"][field].clone())).collect();
    remove_blanks(&mut cel);
    let kind = if has_autogen { "/*/Pod/" } else { "*/*/*/*" };
    let exceptions = library.exceptions.to(input, library.tenant_of(input));
    let fields = json!({
        "phase": mutates.then_some("mutate"),
        "mode": mode(&spec.validation_actions),
        "failurePolicy": spec.failure_policy,
        "audit": (spec.evaluation.background.enabled == Some(false) && !mutates).then_some(false),
        "namespaceSelector": matching.namespace_selector,
        "objectSelector": matching.object_selector,
        "matchConditions": if has_autogen { Vec::new() } else { matching.conditions },
        "settings": {
            "autogen": workloads,
            "rules": [{"match": {"resources": {"kinds": [kind]}}, "cel": cel}],
            "exceptions": exceptions.settings,
        },
    });
    let policy = library.policy(input.name(), input, fields, sent);
    if spec.evaluation.mutate_existing.enabled == Some(true) {
        let why = "mutateExisting is a controller's work";
        return Ok(Part::Partly(vec![policy], not_admission(why)));
    }
    Ok(policy.into())
}

fn check(spec: &CelPolicySpec, mutates: bool) -> Result<(), Reason> {
    if spec.target_match_constraints.is_some() {
        let why = "targetMatchConstraints is for existing objects, a controller's work";
        return Err(not_admission(why));
    } else if spec.evaluation.admission.enabled == Some(false) {
        let why = "with admission not enabled it acts on existing objects, a controller's work";
        return Err(not_admission(why));
    }
    let misplaced = [
        ("validations", mutates && !spec.validations.is_empty()),
        ("validationActions", mutates && !spec.validation_actions.is_empty()),
        ("mutations", !mutates && !spec.mutations.is_empty()),
    ];
    match misplaced.into_iter().find(|(_, is_misplaced)| *is_misplaced) {
        Some((field, _)) => unsupported(format!("spec.{field} is not a field of this kind")),
        None => Ok(()),
    }
}

/// None is to enforce.
fn mode(actions: &[ValidationAction]) -> Option<&'static str> {
    if actions.is_empty() || actions.contains(&ValidationAction::Deny) {
        None
    } else if actions.contains(&ValidationAction::Warn) {
        Some("warn")
    } else {
        Some("audit")
    }
}

/// Unlike a ClusterPolicy's, they leave out ReplicationControllers.
fn workloads(spec: &CelPolicySpec) -> Vec<KindSelector> {
    let chosen = spec.autogen.pod_controllers.controllers.as_ref();
    autogen::workloads()
        .filter(|it| it.kind != "ReplicationController")
        .filter(|it| chosen.is_none_or(|plurals| plurals.iter().any(|plural| plural == it.plural)))
        .map(|it| KindSelector::new([it.group, "v1", it.kind, ""]))
        .collect()
}

/// Only such a policy has autogen.
fn is_for_pods_alone(constraints: &Value) -> bool {
    let Some([rule]) = constraints["resourceRules"].as_array().map(Vec::as_slice) else {
        return false;
    };
    let narrowings = [
        &rule["resourceNames"],
        &constraints["excludeResourceRules"],
        &constraints["namespaceSelector"]["matchLabels"],
        &constraints["namespaceSelector"]["matchExpressions"],
        &constraints["objectSelector"]["matchLabels"],
        &constraints["objectSelector"]["matchExpressions"],
    ];
    rule["apiGroups"] == json!([""])
        && rule["apiVersions"] == json!(["v1"])
        && rule["resources"] == json!(["pods"])
        && narrowings.into_iter().all(|it| [json!(null), json!({}), json!([])].contains(it))
}
