//! Each engine's documents. A validator named NAME refuses a pod that has the label NAME.

use serde_json::{Value, json};
use tollgate_tests::{kyverno, review::pod_manifest};

const REGO: &str = r#"package forbid
violation[{"msg": msg}] {
  input.review.object.metadata.labels[input.parameters.label]
  msg := sprintf("%v is forbidden", [input.parameters.label])
}"#;

fn document(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn in_namespace(namespace: &str, mut document: Value) -> Value {
    document["metadata"]["namespace"] = namespace.into();
    document
}

fn pod_rule() -> Value {
    json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]})
}

fn pods() -> Value {
    json!({"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]})
}

pub fn pod(label: &str) -> Value {
    let mut pod = pod_manifest("probe", false);
    pod["metadata"]["labels"] = json!({label: "yes"});
    pod
}

pub fn cluster_policy(name: &str) -> Value {
    let pattern = json!({"metadata": {"=(labels)": {format!("X({name})"): "null"}}});
    let validate = json!({"message": format!("{name} is forbidden"), "pattern": pattern});
    kyverno::policy(name, json!({"validate": validate}))
}

pub fn validating_policy(name: &str) -> Value {
    let validation = json!({
        "expression": format!("!has(object.metadata.labels) || !('{name}' in object.metadata.labels)"),
        "message": format!("{name} is forbidden"),
    });
    let spec = json!({
        "validationActions": ["Deny"],
        "evaluation": {"background": {"enabled": false}},
        "matchConstraints": {"resourceRules": [pod_rule()]},
        "validations": [validation],
    });
    document("policies.kyverno.io/v1", "ValidatingPolicy", name, spec)
}

/// Adds the label NAME to every pod.
pub fn kyverno_mutator(name: &str) -> Value {
    let patch = json!({"metadata": {"labels": {name: "yes"}}});
    kyverno::policy(name, json!({"mutate": {"patchStrategicMerge": patch}}))
}

/// Frees the namespace from a ClusterPolicy.
pub fn kyverno_exception(namespace: &str, policy: &str) -> Value {
    let spec = json!({
        "exceptions": [{"policyName": policy, "ruleNames": ["r"]}],
        "match": {"any": [{"resources": {"kinds": ["Pod"], "namespaces": [namespace]}}]},
    });
    in_namespace(namespace, document("kyverno.io/v2", "PolicyException", policy, spec))
}

pub fn template(kind: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"label": {"type": "string"}}});
    let spec = json!({
        "crd": {"spec": {"names": {"kind": kind}, "validation": {"openAPIV3Schema": schema}}},
        "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": REGO}],
    });
    document("templates.gatekeeper.sh/v1", "ConstraintTemplate", &kind.to_lowercase(), spec)
}

pub fn constraint(kind: &str, name: &str) -> Value {
    let spec = json!({"match": pods(), "parameters": {"label": name}});
    document("constraints.gatekeeper.sh/v1beta1", kind, name, spec)
}

/// Adds the label NAME to every pod.
pub fn gatekeeper_mutator(name: &str) -> Value {
    let spec = json!({
        "match": pods(),
        "location": format!("metadata.labels.{name}"),
        "parameters": {"assign": {"value": "yes"}},
    });
    document("mutations.gatekeeper.sh/v1", "AssignMetadata", name, spec)
}

/// Frees these namespaces from every Constraint.
pub fn gatekeeper_config(excluded: &[String]) -> Value {
    let spec = json!({"match": [{"excludedNamespaces": excluded, "processes": ["webhook"]}]});
    in_namespace(
        "gatekeeper-system",
        document("config.gatekeeper.sh/v1alpha1", "Config", "config", spec),
    )
}

pub fn expansion_template(name: &str) -> Value {
    let spec = json!({
        "applyTo": [{"groups": ["batch"], "kinds": ["Job"], "versions": ["v1"]}],
        "templateSource": "spec.template",
        "generatedGVK": {"group": "", "kind": "Pod", "version": "v1"},
    });
    document("expansion.gatekeeper.sh/v1alpha1", "ExpansionTemplate", name, spec)
}

/// With the finalizer that Kubewarden's webhook adds.
pub fn kubewarden_policy(name: &str, module: &str) -> Value {
    let spec = json!({
        "module": module,
        "mutating": false,
        "rules": [pod_rule()],
        "settings": {"forbid": name},
    });
    let mut policy = document("policies.kubewarden.io/v1", "ClusterAdmissionPolicy", name, spec);
    policy["metadata"]["finalizers"] = json!(["kubewarden.io/finalizer"]);
    policy
}

/// One that calls nothing, with the label by which its engine is known.
pub fn webhook_configuration(name: &str, label: &str, value: &str) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name, "labels": {label: value}},
    })
}

/// A binding to no policy, such as an engine generates for `owner`.
pub fn generated_binding(name: &str, owner: &Value) -> Value {
    let spec = json!({"policyName": name, "validationActions": ["Deny"]});
    let mut binding =
        document("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", name, spec);
    binding["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    }]);
    binding
}
