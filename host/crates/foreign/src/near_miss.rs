//! A document that no translation knows is passed over, unless it was meant to be a policy. This
//! module tells the two apart, since a policy that is passed over enforces nothing.

use serde_json::Value;
use tollgate_api::config::API_VERSION;
use tollgate_api::kinds::split;
use tollgate_kinds::Model;

use crate::engines::ENGINES;
use crate::input::Input;

/// The kinds of Tollgate's own documents, which need no translation.
pub const OWN_KINDS: [&str; 5] =
    ["Policy", "NamespacedPolicy", "PolicyException", "PolicyOverlay", "PolicyTest"];

/// Other projects have kinds of these names too.
const COMMON_KINDS: [&str; 3] = ["Policy", "ClusterPolicy", "Assign"];

/// Each API version of policies, with its kinds.
fn policy_kinds() -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    let foreign = ENGINES.into_iter().flat_map(|engine| engine.kinds()).copied();
    [(API_VERSION, &OWN_KINDS as &[_])].into_iter().chain(foreign)
}

/// Whether the document may stand in a file although it is no Kubernetes object.
pub fn needs_no_kind(input: &Input) -> bool {
    input.is_unpacked || is_plain_data(&input.value)
}

/// What the document was probably meant to be. `expected` has the API versions and kinds that other
/// documents define or take as parameters.
pub fn meant(input: &Input, expected: &[(&str, &str)], model: &Model) -> Option<String> {
    let api_version = input.api_version();
    let group = input.group();
    let kind = input.kind();
    if is_plain_data(&input.value) {
        return None;
    } else if api_version.is_empty() || kind.is_empty() {
        return Some("it needs an apiVersion and a kind".into());
    }
    let suggest =
        |(api_version, kind): (&str, &str)| format!("did you mean {kind} of {api_version}?");
    let is_known = !model.resource(api_version, kind).is_guess;
    let is_expected = |(wanted_version, wanted_kind): &&(&str, &str)| {
        let is_same = split(wanted_version).0 == group && *wanted_kind == kind;
        is_same || !is_known && is_near(kind, wanted_kind)
    };
    if let Some(wanted) = expected.iter().find(is_expected) {
        return Some(suggest(*wanted));
    }
    let is_of_policies = |own: &str| is_near(group, split(own).0) || api_version == split(own).0;
    let all = policy_kinds().flat_map(|(own, kinds)| kinds.iter().map(move |kind| (own, *kind)));
    let near = all.filter(|(_, own)| is_near(kind, own));
    let near = near.min_by_key(|(own, name)| (*name != kind, !is_of_policies(own)));
    if is_known && Model::is_built_in(group) && near.is_none() {
        return None;
    }
    let is_suspect = !group.contains('.')
        || Model::is_built_in(group)
        || api_version.contains("tollgate")
        || ENGINES.iter().any(|engine| api_version.contains(engine.name()))
        || input.value["spec"]["module"].is_string();
    let own_group = policy_kinds().map(|(own, _)| own).find(|own| is_of_policies(own));
    match (near, own_group) {
        (Some(near), Some(_)) => Some(suggest(near)),
        (Some(near), None) if is_suspect || !is_known && !COMMON_KINDS.contains(&near.1) => {
            Some(suggest(near))
        }
        (_, Some(own)) if split(own).0 == group => Some(format!("{group} has no such kind")),
        (_, Some(own)) => Some(format!("did you mean the API version {own}?")),
        (_, None) => None,
    }
}

/// Whether a value is no Kubernetes object, nor what is left of a policy: a chart's values, a JSON
/// Patch, a package's manifest.
fn is_plain_data(value: &Value) -> bool {
    let Some(fields) = value.as_object() else { return value.is_array() };
    let is_chart = ["v1", "v2"].iter().any(|it| value["apiVersion"] == *it)
        && value["name"].is_string()
        && value["kind"].is_null();
    let is_kustomization = value["kind"] == "Kustomization" && value["apiVersion"].is_null();
    let is_object =
        ["apiVersion", "kind", "metadata", "spec"].iter().any(|it| fields.contains_key(*it));
    // A `policies.yml` of Kubewarden's with a slip in it, or the values of Tollgate's own chart.
    let is_module = |field: &Value| {
        field.as_str().is_some_and(|it| it.starts_with("registry://") || it.ends_with(".wasm"))
    };
    let is_policy = |entry: &Value| {
        entry["module"].is_string()
            || entry.as_object().into_iter().flatten().any(|(_, it)| is_module(it))
    };
    let nested = value["policies"].as_object().into_iter().flatten();
    is_chart
        || is_kustomization
        || !is_object && !fields.iter().chain(nested).any(|(_, it)| is_policy(it))
}

/// One slip in a short name, and two in a longer one. Case does not count.
fn is_near(word: &str, right: &str) -> bool {
    let slips = if right.len() > 8 { 2 } else { 1 };
    word.len().abs_diff(right.len()) <= slips
        && strsim::osa_distance(&word.to_lowercase(), &right.to_lowercase()) <= slips
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_refused(value: Value) -> bool {
        let expected =
            [("constraints.gatekeeper.sh/v1beta1", "K8sLabels"), ("example.com/v1", "Limits")];
        meant(&Input::new(1, value), &expected, &Model::default()).is_some()
    }

    #[test]
    fn what_was_meant_as_a_policy_is_refused() {
        for (api_version, kind) in [
            ("tollgate.dev/v1", "Polcy"),
            ("tollgate.dev/v1", "Rule"),
            ("tollgate.dev/v2", "Policy"),
            ("tollgate.io/v1", "Policy"),
            ("tollgate.dev", "Policy"),
            ("v1", "Policy"),
            ("kyvreno.io/v1", "ClusterPolicy"),
            ("admissionregistration.k8s.io/v1", "ValidatingAdmisionPolicyBinding"),
            ("admissionregistration.k8s.io/v1", "ValidatingPolicyBinding"),
            ("admission.k8s.io/v1", "ValidatingAdmissionPolicy"),
            ("constraint.gatekeeper.sh/v1beta1", "K8sOther"),
            ("gatekeeper.sh/v1beta1", "K8sLabels"),
            ("example.com/v2", "Limits"),
        ] {
            assert!(
                is_refused(json!({"apiVersion": api_version, "kind": kind})),
                "{api_version} {kind}"
            );
        }
        assert!(is_refused(json!({"kind": "Policy", "spec": {}})));
        assert!(is_refused(json!({"a": {"modul": "registry://example.com/a"}})));
        assert!(is_refused(json!({"policies": {"a": {"module": "std:cel"}}})));
        assert!(is_refused(json!("cut sho")));
    }

    #[test]
    fn anything_else_is_not() {
        for (api_version, kind) in [
            ("networking.k8s.io/v1", "NetworkPolicy"),
            ("kustomize.config.k8s.io/v1beta1", "Kustomization"),
            ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
            ("apiregistration.k8s.io/v1", "APIService"),
            ("admission.k8s.io/v1", "AdmissionReview"),
            ("audit.k8s.io/v1", "Policy"),
            ("nvidia.com/v1", "ClusterPolicy"),
            ("v1", "LimitRange"),
        ] {
            assert!(!is_refused(json!({"apiVersion": api_version, "kind": kind})), "{kind}");
        }
        assert!(!is_refused(json!({"resources": ["policy.yaml"]})));
        assert!(!is_refused(json!({"apiVersion": "v2", "name": "chart"})));
        assert!(!is_refused(json!([{"op": "remove", "path": "/spec"}])));
    }
}
