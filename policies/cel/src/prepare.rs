//! Compiles the settings for the Policy's phase, checks their types, and tells the host what they
//! need.

use serde_json::{Value, json};
use tollgate_admission::Prepared;
use tollgate_kubernetes::Kinds;
use tollgate_sdk::Result;

/// The last prepared byte is this if the plan is a policy's `spec.matchConditions`, and else 0.
pub const ONLY_MATCHES: u8 = 1;

/// Returns the prepared bytes and the needs.
pub fn prepare(settings: &[u8], policy: &[u8]) -> Result<(Vec<u8>, Value)> {
    let (mut settings, policy): (Value, Value) =
        (serde_json::from_slice(settings)?, serde_json::from_slice(policy)?);
    let preconditions = preconditions(&settings);
    // One of Kubernetes' own policies has its own default for `failurePolicy`, and its own wording.
    let is_translated = settings["policyName"].as_str().is_some_and(|name| !name.is_empty());
    if let Some(fields) = settings.as_object_mut().filter(|_| !is_translated) {
        fields.entry("failurePolicy").or_insert(policy["failurePolicy"].clone());
    }
    let prepared = tollgate_admission::prepare(&serde_json::to_vec(&settings)?)?;
    let only_matches = policy["phase"] == "match";
    if !only_matches {
        check_phase(&prepared, policy["phase"] == "mutate")?;
    }
    let default_rules =
        if prepared.uses_pod && prepared.validates { workloads() } else { json!([]) };
    let has_rules = policy["rules"].as_array().is_some_and(|rules| !rules.is_empty());
    let model = crate::cluster::model();
    let kinds = model.matched(if has_rules { &policy["rules"] } else { &default_rules });
    let findings = prepared.findings(&model, kinds.as_deref());
    let Prepared { mut bytes, param_kind, .. } = prepared;
    bytes.push(if only_matches { ONLY_MATCHES } else { 0 });
    let lookups = param_kind.map(|(version, kind)| json!({"apiVersion": version, "kind": kind}));
    let needs = json!({
        "reads": prepared.reads,
        "rules": default_rules,
        "lookups": lookups.as_slice(),
        "optionalLookups": lookups.as_ref().filter(|_| prepared.has_param_objects).as_slice(),
        "namespace": prepared.uses_namespace_object,
        "preconditions": preconditions,
        "namespaceNameOnly": prepared.uses_namespace_object && !prepared.reads_namespace_fields,
        // In Kubernetes every policy may check access. A Policy of Tollgate's must be granted that.
        "grants": {"authorizer": prepared.uses_authorizer && is_translated},
        "capabilities": (prepared.uses_authorizer && !is_translated).then_some("authorizer").as_slice(),
        "namesItself": is_translated,
        "findings": findings,
    });
    Ok((bytes, needs))
}

/// What the API server can test of the match conditions before it calls. A binding whose parameters
/// are missing may deny whatever its conditions say, so it has none.
fn preconditions(settings: &Value) -> Value {
    let conditions =
        settings["matchConditions"].as_array().filter(|_| settings["paramRef"].is_null());
    let derive = |reads_objects| {
        let all = conditions.into_iter().flatten().filter_map(|it| it["expression"].as_str());
        tollgate_cel::precondition(all, reads_objects)
    };
    json!({"ofRequest": derive(true), "ofEnvelope": derive(false)})
}

fn check_phase(prepared: &Prepared, mutates: bool) -> Result<(), &'static str> {
    match (prepared.validates, prepared.mutates) {
        (true, _) if mutates => Err(
            "`validations` and `auditAnnotations` do not run under `phase: mutate`; remove the phase",
        ),
        (_, true) if !mutates => {
            Err("`mutations` run only under `phase: mutate`; add that to the spec")
        }
        (false, false) => {
            Err("`matchConditions` alone do nothing; add `validations` or `mutations`")
        }
        _ => Ok(()),
    }
}

/// The requests that have a `pod`.
fn workloads() -> Value {
    let rule = |group: &str, resources: &[&str], operations: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": operations});
    let writes = ["CREATE", "UPDATE"];
    // `kubectl debug` and an in-place resize change a pod's spec through subresources.
    let core = ["pods", "pods/ephemeralcontainers", "pods/resize", "replicationcontrollers"];
    json!([
        rule("", &core, &writes),
        rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"], &writes),
        rule("batch", &["jobs", "cronjobs"], &writes),
    ])
}
